"""Bounds on gates, norms and attention: they hold, and they are near what is reached."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box, load, read_samples, truncate
from reludiff.engine.envelope import envelope
from reludiff.network import (
    Dense,
    Gelu,
    Network,
    Normalise,
    Product,
    Round,
    Sigmoid,
    Stage,
    Stencil,
    Tanh,
    Term,
)
from tests.engine.problems import METHODS, bound, differences, problem_of
from tests.oracles import generators
from tests.shared_data import shared

WIDTH = 8


def dense(rng, source, activation=None, inputs=WIDTH, outputs=WIDTH, scale=1.0):
    weights = Dense(generators.normal(rng, (outputs, inputs), scale / inputs**0.5))
    return Stage((Term(source, weights),), generators.normal(rng, outputs, 0.3 * scale), activation)


def times(first, second):
    every = np.arange(2 * WIDTH)
    halves = np.where(every < WIDTH, every, -1), np.where(every < WIDTH, -1, every - WIDTH)
    terms = map(Term, (first, second), (Stencil.selection(half, WIDTH) for half in halves))
    return Stage(tuple(terms), 0.0 * every, Product(every.reshape(2, -1).T), is_layer=False)


def gated(rng, scale=1.0):
    """A norm, then two gates, of which the first scales a value of this size."""
    stages = (
        dense(rng, 0, Normalise([range(WIDTH)], 2.0**-16)),
        dense(rng, 1, Sigmoid()),
        dense(rng, 1, scale=scale),
        times(2, 3),
        replace(dense(rng, 4, Gelu(), scale=1 / scale), bias=np.zeros(WIDTH)),
        dense(rng, 1, Tanh()),
        times(5, 6),
        dense(rng, 7, outputs=2),
    )
    return Network(WIDTH, stages)


def rounding(network):
    """The network with a stage that rounds to float32 after each of its own."""
    stages = []
    for stage in network.stages:
        stages.append(replace(stage, terms=tuple(Term(2 * k, m) for k, m in stage.terms)))
        copy = Term(len(stages), Stencil.identity(stage.output_size))
        stages.append(Stage((copy,), np.zeros(stage.output_size), Round("float32"), is_layer=False))
    return Network(network.input_size, tuple(stages))


def around(rng, radius):
    centre = rng.normal(size=WIDTH)
    return Box(centre - radius, centre + radius)


@pytest.mark.parametrize("method", METHODS)
def test_bounds_on_random_networks_hold(method):
    rng = np.random.default_rng(METHODS.index(method))
    kinds = (*generators.COMPOUND, *generators.CURVED[:4], "product", "layernorm", "softmax")
    for _ in range(8):
        a = generators.random_network(rng, kinds, outputs=2, depth=3)
        b = generators.perturbed(rng, a)
        box = generators.random_box(rng, a.input_size, 10 ** rng.uniform(-3, 0), fixed=0.2)
        result = bound(a, b, box, method=method, depth=2)
        assert result.upper_bound is not None
        for x in [*generators.points_in(rng, box, 3), result.worst_input]:
            for apart, output in zip(differences(a, b, x), result.per_output, strict=True):
                assert output.least <= apart <= output.most


@pytest.mark.parametrize("scale", [2.0**-12, 1.0, 2.0**12])
@pytest.mark.parametrize("change", [lambda network: network, rounding], ids=["plain", "rounding"])
def test_one_pass_is_tight_whatever_the_factors_sizes(scale, change):
    rng = np.random.default_rng(0)
    a = gated(rng, scale)
    result = bound(a, change(generators.perturbed(rng, a, 1e-3)), around(rng, 0.01), depth=0)
    assert result.upper_bound < 1.3 * result.lower_bound


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_every_curve_keeps_its_partner_past_extra_roundings(arithmetic):
    rng = np.random.default_rng(0)
    a = gated(rng)
    b = rounding(generators.perturbed(rng, a, 1e-3))
    problem = problem_of(a, b, around(rng, 0.01), arithmetic=arithmetic)
    for link, stage in zip(problem.matching, problem.joint.stages, strict=False):
        if stage.kind != "linear":
            assert min(link.a, link.b) >= 0
            assert (link.neurons_a, link.neurons_b) == (None, None)


def test_a_wide_region_has_a_bound_that_the_ranges_of_the_gates_allow():
    rng = np.random.default_rng(0)
    stages = [dense(rng, 0, Tanh())]
    for _ in range(12):
        stages.append(dense(rng, len(stages), Sigmoid(), scale=4.0))
        stages.append(times(len(stages), len(stages) - 1))
    a = Network(WIDTH, tuple(stages))
    assert bound(a, generators.perturbed(rng, a), around(rng, 100), depth=0).upper_bound < 2.001


@pytest.mark.parametrize(
    "name", ["table_elu", "table_gelu", "table_silu", "table_ln", "lstm", "gru", "transformer"]
)
def test_one_pass_on_a_trained_model_is_within_twice_what_is_found(name):
    folder = shared("deployed/trained")
    a = load(folder / f"{name}.onnx")
    if name.startswith("table"):
        table = read_samples(folder / "table_train.csv").inputs
        x, radius = table[1], 0.01 * table.std(axis=0)
    else:
        x, radius = np.load(folder / "sequences.npy")[1].astype(float).ravel(), 0.01
    result = bound(a, truncate(a), Box(x - radius, x + radius), depth=0)
    assert result.upper_bound <= 2 * result.lower_bound


def test_an_envelope_holds_an_execution():
    rng = np.random.default_rng(0)
    network, x = gated(rng), rng.normal(size=(3, WIDTH))
    (lower, upper), y = envelope(network, x), network(x, "float32")
    assert ((lower <= y) & (y <= upper)).all()
    assert (upper - lower).max() < 2e-3
