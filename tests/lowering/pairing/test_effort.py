"""A reordered, narrower or fused copy keeps the differential bounds. Effort is counted in nodes."""

from dataclasses import replace

import numpy as np
import pytest

import reludiff
from reludiff.network import Dense, Network, Relu, Stage, Stencil, Term
from tests.limits import HANG
from tests.oracles import generators
from tests.shared_data import shared


def acas():
    network = reludiff.load(shared("paper/nnet/ACASXU_run2a_2_2_batch_2000.nnet"))
    return network, reludiff.paper_property(1, network), 0.05


def generated():
    """A network in which, as after training with weight decay, a few neurons barely count."""
    network = generators.random_mlp(np.random.default_rng(0), [4, 30, 30, 30, 2])
    weights = [stage.terms[0].map.weights.copy() for stage in network.stages]
    for matrix in weights[1:]:
        matrix[:, [7, 19]] *= 2.0**-10
    network = Network.dense(weights, [stage.bias for stage in network.stages])
    return network, reludiff.Region([reludiff.Box(-np.ones(4), np.ones(4))]), 0.02


def nodes(a, b, region, epsilon, **options):
    result = reludiff.verify(a, b, region, epsilon, threads=1, timeout=HANG, **options)
    assert result.verdict == "verified"
    return result.nodes


@pytest.mark.parametrize("case", [acas, generated])
def test_shuffled_or_cut_neurons_take_at_most_three_times_the_nodes(case):
    rng = np.random.default_rng(0)
    a, region, epsilon = case()
    b = generators.in_float16(a)
    values = a.trace(region.sample(500, rng))

    def all_but_the_weakest(layer, _):
        outgoing = np.abs(a.stages[layer + 1].terms[0].map.weights).sum(axis=0)
        return np.sort(np.argsort((values[layer + 1].max(axis=0) + 0.1) * outgoing)[2:])

    cut = generators.with_neurons(b, all_but_the_weakest)
    aligned = nodes(a, b, region, epsilon)
    for copy in (generators.shuffled(rng, b), cut, generators.shuffled(rng, cut)):
        assert nodes(a, copy, region, epsilon) <= 3 * aligned
        assert nodes(copy, a, region, epsilon) <= 3 * aligned
    unpaired = reludiff.verify(a, b, region, epsilon, method="deeppoly", depth=14, threads=1)
    assert unpaired.nodes > 3 * aligned


def test_a_fused_batch_norm_keeps_differential_bounds():
    rng = np.random.default_rng(0)
    apart, fused = [], []
    for channels, side in ((1, 8), (4, 6)):
        kernels, scales = generators.normal(rng, (4, channels, 3, 3), 0.3), rng.uniform(0.5, 2, 4)
        linear, positions = generators.convolution(kernels, side), (side - 2) ** 2
        shifts = np.repeat(generators.normal(rng, 4, 0.1), positions)
        norm = Stencil.identity(len(shifts), np.repeat(scales, positions))
        apart.append(Stage((Term(len(apart), linear),), 0 * shifts))
        apart.append(Stage((Term(len(apart), norm),), shifts, Relu()))
        scaled = linear.with_weights((linear.weights * scales[:, None]).astype(np.float32))
        fused.append(Stage((Term(len(fused), scaled),), shifts, Relu()))
    head = Stage((), np.zeros(2))
    weights = Dense(generators.normal(rng, (2, 64), 0.1))
    a, b = (
        Network(64, (*stages, replace(head, terms=(Term(len(stages), weights),))))
        for stages in (apart, fused)
    )
    centre = rng.random(64)
    box = reludiff.Box(centre - 0.1, centre + 0.1)
    assert nodes(a, b, box, 1e-3, depth=0) == nodes(b, a, box, 1e-3, depth=0) == 1
    assert reludiff.bound(a, b, box, method="deeppoly", depth=0).upper_bound > 0.1
