"""Lowering over the reals: the plain network can give exactly what the original gives."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reludiff.lowering import lower
from reludiff.network import (
    Clip,
    Dense,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Network,
    Quantize,
    Relu,
    Round,
    Softmax,
    Stage,
    Stencil,
    Term,
)
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact, generators


@pytest.mark.parametrize("scale", generators.SCALES)
def test_random_networks_are_contained(scale):
    rng = np.random.default_rng(0)
    for _ in range(60):
        network = generators.random_network(rng, scale=scale)
        x = rng.normal(size=network.input_size)
        assert_contains(lower(network), x, exact.evaluate(network, x), digits=scale + 1)


@pytest.mark.parametrize("kind", generators.PIECEWISE + generators.SMOOTH)
def test_rewrites_of_exact_activations_add_next_to_nothing(kind):
    rng = np.random.default_rng(1)
    for _ in range(25):
        network = generators.random_network(rng, (kind,))
        x = rng.normal(size=network.input_size)
        ends = np.array(exact.reach(lower(network), x), float)
        assert np.allclose(ends, network(x)[:, None], rtol=0, atol=1e-12)


def test_a_plain_network_keeps_its_maps():
    network = generators.random_mlp(np.random.default_rng(0), [3, 4, 2])
    for plain, stage in zip(lower(network).stages, network.stages, strict=True):
        assert plain.terms[0].map is stage.terms[0].map
        assert plain.noise is None


@pytest.mark.parametrize(
    ("ends", "kinds"),
    [
        ((0, np.inf), ["relu"]),
        ((0, 6), ["relu", "relu", "linear"]),
        ((-np.inf, 1), ["linear", "relu", "linear"]),
        ((-np.inf, np.inf), ["linear"]),
    ],
)
def test_a_clip_has_no_stage_for_an_infinite_side(ends, kinds):
    assert [stage.kind for stage in lower(chain(Clip(*ends))).stages] == kinds


def test_a_far_lower_end_does_not_drown_the_sum():
    ((low, high),) = exact.reach(lower(chain(Clip(-3e38, 3e38), bias=0.1)), [0.5])
    assert low == high == Fraction(0.1) + Fraction(0.5)


@pytest.mark.parametrize(
    "activation",
    [Clip(1e-20, 1), Clip(-0.1, 0.7), LeakyRelu(1e-20), LeakyRelu(0.1), Quantize(0.1, -3, 7)],
)
@pytest.mark.parametrize("x", [-2.0, -0.3, 0.01, 0.4, 2.0])
def test_constants_that_round_are_carried_as_noise(activation, x):
    network = chain(activation, bias=0.3)
    assert_contains(lower(network), [x], exact.evaluate(network, [x]))


def test_a_quantiser_errs_by_half_a_step_and_no_more():
    plain = lower(chain(Quantize(0.25, -4, 4)))

    def extremes(x):
        ends = (exact.trace_plain(plain, [x], lambda *_, s=sign: s) for sign in (-1, 1))
        return [float(layers[-1].values[0]) for layers in ends]

    low, high = extremes(0.125)
    assert -1e-4 < low <= 0
    assert 0.25 <= high < 0.2501
    assert extremes(5) == [1, 1]


def test_a_quantiser_may_pick_its_step_in_float32():
    scale = np.float32(0.1)
    network = chain(Quantize(scale, -128, 127))
    for x in (np.arange(60, 120, dtype=np.float32) + np.float32(0.5)) * scale:
        step = int(np.rint(x / scale))
        assert_contains(lower(network, "float32"), [x], [step * Fraction(float(scale))])


@pytest.mark.parametrize("x", [2049.0, 2051.0, 1.0005, 3e-8, 6e-5, -1000.3])
def test_a_round_covers_rounding_skipping_and_flushing(x):
    assert_contains(lower(chain(Round("float16"))), [x], [Fraction(float(np.float16(x)))])
    plain = lower(chain(Round("float16")), "float32")
    for result in (float(np.float16(x)), x, x * (abs(x) >= 2**-14)):
        assert_contains(plain, [x], [Fraction(result)])


def test_nothing_is_known_where_a_round_may_overflow():
    plain = lower(chain(Round("float16"), None, Relu(), bias=-60000.0))
    with pytest.raises(OverflowError):
        exact.reach(plain, [125530.0])


def test_a_float16_layer_is_one_stage():
    half = Round("float16")
    (stage,) = lower(chain(half, half, Relu(), half)).stages
    assert stage.kind == "relu"
    assert stage.noise.of_sum == pytest.approx(2**-11)


def test_a_rounding_before_the_bias_is_measured_before_the_bias():
    network = chain(Round("float16"), Round("float16"), bias=-2048.0)
    plain = lower(network)
    assert len(plain.stages) == 1
    for x in (4097.0, 4099.0, 2049.0):
        assert_contains(plain, [x], exact.evaluate(network, [x]))


def test_a_value_with_two_readers_is_not_merged_away():
    copy = Stencil.identity(1)
    stages = chain(Round("float16"), Relu()).stages
    network = Network(1, (*stages, Stage((Term(1, copy), Term(2, copy)), np.zeros(1))))
    assert_contains(lower(network), [-3.3], exact.evaluate(network, [-3.3]))


def test_a_tolerance_covers_the_true_weights():
    stored = Stage((Term(0, Dense([[1.0, -1.0]])),), np.zeros(1))
    stored = replace(stored, tolerance=2.0**-20, bias_magnitude=np.array([4.0]))
    assert_contains(lower(Network(2, (stored,))), [1, 1], [Fraction(6, 2**20)])


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_pooling_reads_a_relu_in_place(arithmetic):
    plain = lower(chain(Relu(), MaxPool(np.arange(8).reshape(2, 4)), size=8), arithmetic)
    assert [len(stage.bias) for stage in plain.stages[-5:]] == [8, 4, 4, 2, 2]
    assert plain.stages[-5].kind == "relu"


@pytest.mark.parametrize("activation", [Softmax, LogSoftmax])
@pytest.mark.parametrize("size", [2, 3, 7, 10, 33])
def test_a_softmax_takes_few_neurons(activation, size):
    network = chain(activation([np.arange(size)]), size=size)
    plain, x = lower(network), np.random.default_rng(size).normal(size=size) * 5
    assert sum(len(stage.bias) for stage in plain.stages) <= 8 * size
    assert_contains(plain, x, exact.evaluate(network, x), digits=1)
