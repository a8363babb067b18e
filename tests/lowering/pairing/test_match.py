"""The heuristics find the neurons that correspond, and never change what is computed."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff.lowering import Link, lower
from reludiff.lowering.pairing import match, pair
from reludiff.lowering.pairing.aligned import is_aligned
from reludiff.network import Clip, Dense, MaxPool, Network, Relu, Stage, Stencil, Term
from tests.lowering.joints import assert_joint_of
from tests.oracles import exact, generators

SIZES = [5, 30, 30, 30, 3]
IN_ORDER = tuple(Link(k, k) for k in range(4))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def paired(a, b, rng):
    ones = np.ones(a.input_size)
    plains = lower(a), lower(b)
    joint = pair(*plains, -ones, ones)
    assert_joint_of(joint, *plains, rng)
    return joint


def relu_gaps(joint, rng):
    """For each paired ReLU stage, how far apart the two sides' sums are at a random point."""
    sides = exact.trace_joint(joint, rng.uniform(-1, 1, joint.input_size))
    return [
        np.abs(np.array(a.sums, float) - np.array(b.sums, float))
        for stage, a, b in zip(joint.stages, *sides, strict=True)
        if stage.kind == "relu" and not stage.shared
    ]


@pytest.mark.parametrize("scale", generators.SCALES)
def test_random_pairs_keep_both_networks(rng, scale):
    for k in range(12):
        a = generators.random_network(rng, scale=scale, inputs=3, outputs=2 * (k % 2))
        other = generators.random_network(rng, scale=scale, inputs=3, outputs=a.output_size)
        paired(a, generators.perturbed(rng, a, 0.1) if k % 3 else other, rng)


def test_an_aligned_copy_is_recognised_and_not_copied(rng):
    a = generators.random_mlp(rng, SIZES)
    b = generators.in_float16(a)
    assert is_aligned(lower(a), lower(b))
    for stage, old, new in zip(paired(a, b, rng).stages, a.stages, b.stages, strict=True):
        assert stage.terms == ((old.terms[0].source, old.terms[0].map, new.terms[0].map),)


def test_larger_changes_stay_aligned(rng):
    a = generators.random_mlp(rng, SIZES)
    pruned = generators.with_numbers(a, lambda w: w * (np.abs(w) > np.quantile(np.abs(w), 0.3)))
    b = generators.perturbed(rng, pruned, 0.05)
    assert match(lower(a), lower(b), -np.ones(5), np.ones(5)) == IN_ORDER


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_shuffled_neurons_are_found(rng, scale):
    a = generators.random_mlp(rng, SIZES, scale)
    b = generators.shuffled(rng, generators.perturbed(rng, a, 1e-4))
    gaps = np.array(relu_gaps(paired(a, b, rng), rng))
    assert gaps.shape == (3, 30)
    assert gaps.max() < 1e-2 * scale


def test_two_swapped_neurons_are_found(rng):
    a = generators.random_mlp(rng, SIZES)
    order = np.array([1, 0, *range(2, 30)])
    b = generators.with_neurons(a, lambda layer, _: order if layer == 1 else np.arange(30))
    assert match(lower(a), lower(b), -np.ones(5), np.ones(5))[1].neurons_b.tolist() == list(order)


def test_only_cut_neurons_get_twins(rng):
    a = generators.random_mlp(rng, SIZES)
    b = generators.with_neurons(a, lambda layer, n: rng.permutation(n)[3 * (layer == 2) :])
    for old, new in ((a, b), (b, a)):
        gaps = np.array(relu_gaps(paired(old, new, rng), rng))
        assert (gaps > 0).sum() == 3


def test_equal_leading_layers_are_shared(rng):
    a = generators.random_mlp(rng, SIZES)
    b = replace(a, stages=a.stages[:2] + generators.in_float16(a).stages[2:])
    assert [stage.shared for stage in paired(a, b, rng).stages] == [True, True, False, False]


def test_unrelated_networks_stay_unpaired(rng):
    a, b = generators.random_mlp(rng, [20, 30, 30, 3]), generators.random_mlp(rng, [20, 10, 3])
    assert [stage.shared for stage in paired(a, b, rng).stages] == [True, True, True, False]


def test_a_clip_pairs_with_a_relu(rng):
    a = generators.random_mlp(rng, SIZES)
    stages = generators.in_float16(a).stages
    clipped = [replace(s, activation=Clip(0, 6)) if s.activation else s for s in stages]
    gaps = relu_gaps(paired(a, replace(a, stages=tuple(clipped)), rng), rng)
    assert sum(gap.max() < 1e-2 for gap in gaps) == 3


def test_convolutions_are_matched_by_channel(rng):
    kernels, head = generators.normal(rng, (2, 4, 4, 2, 2)), generators.normal(rng, (2, 4, 4))

    def network(order):
        first = generators.convolution(kernels[0][order], 6)
        second = generators.convolution(kernels[1][order][:, order], 5)
        windows = np.arange(16 * len(order)).reshape(-1, 4)
        stages = (
            Stage((Term(0, first),), np.repeat(order / 10, 25), Relu()),
            Stage((Term(1, second),), np.zeros(second.output_size), Relu()),
            Stage(
                (Term(2, Stencil.identity(windows.size)),), 0.0 * windows.ravel(), MaxPool(windows)
            ),
            Stage((Term(3, Dense(head[:, order].reshape(2, -1))),), np.zeros(2)),
        )
        return Network(first.input_size, stages)

    joint = paired(network(np.arange(4)), network(np.array([2, 0, 3, 1])), rng)
    gaps = relu_gaps(joint, rng)
    assert [len(gap) for gap in gaps] == [100, 64, 32, 16]
    assert not np.concatenate(gaps).any()
    maps = [m for stage in joint.stages[:-1] for term in stage.terms for m in term[1:] if m]
    assert all(isinstance(linear, Stencil) for linear in maps)
