"""Constants fold into their layer, and the stage owns up to every error that this makes."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from reludiff.formats.onnx.affine import MAX_SPAN
from reludiff.lowering.float32 import FOLDED_RANGE, sum_noise
from tests.formats.onnx.graphs import Graph, activations, inputs_for, run

exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("shape", [(), (4,), (3, 1, 1), (1, 3, 4, 4), (2, 1, 1, 1)])
@pytest.mark.parametrize("after_conv", [False, True])
def test_arithmetic_with_a_constant(kind, shape, after_conv):
    g = Graph([1, 3, 4, 4])
    x = g.Conv(g.x, g.random(3, 3, 3, 3), g.random(3), pads=[1] * 4) if after_conv else g.x
    g.check(getattr(g, kind)(x, g.positive(*shape)))
    if kind != "Div":
        g.check(getattr(g, kind)(g.positive(*shape), x))


def test_residual_sums_broadcast_and_subtract():
    g = Graph([2, 3])
    centred = g.Sub(g.x, g.ReduceMean(g.x, [1]))
    g.Sum(g.Neg(centred), g.Add(g.x, g.x), g.Sub(g.Relu(g.x), g.Gemm(g.x, g.random(3, 3))), 1.0)
    assert len(g.check().layers) == 1


def test_opset_6_broadcasts_from_an_axis():
    g = Graph([1, 2, 2], opset=6)
    g.Add(g.x, [10.0, 20.0], broadcast=1, axis=1)
    assert g.network()(np.zeros(4)).tolist() == [10, 10, 20, 20]


@pytest.mark.parametrize("opset", [7, 9, 15])
@pytest.mark.parametrize("shape", [(2, 3), (1, 3, 4), (2, 3, 2, 2)])
def test_batch_normalization(opset, shape):
    g = Graph(shape, opset)
    g.normalised(g.normalised(g.x, 3), 3, epsilon=0.1, momentum=0.5)
    assert len(g.check().stages) == 1


def test_batch_normalization_per_entry():
    g = Graph([2, 3, 4], opset=7)
    g.BatchNormalization(g.x, *(g.positive(3, 4) for _ in range(4)), spatial=0)
    g.check()


def residual_block(g):
    hidden = g.Relu(g.normalised(g.Conv(g.x, g.random(3, 3, 3, 3), pads=[1] * 4), 3))
    branch = g.normalised(g.Conv(hidden, g.random(3, 3, 3, 3), g.random(3), pads=[1] * 4), 3)
    return g.Relu(g.Div(g.Add(g.x, g.Mul(branch, g.random(3, 1, 1))), 3.0))


def test_a_residual_block_is_two_stages_named_after_its_convolutions():
    g = Graph([1, 3, 4, 4])
    network = g.check(residual_block(g))
    assert [(s.name, s.is_layer) for s in network.stages] == [("conv0", True), ("conv3", True)]
    assert activations(network) == ["Relu", "Relu"]


def test_sums_with_two_readers_are_computed_once():
    g = Graph([1, 3])
    sums = g.Gemm(g.x, g.random(3, 3), g.random(3))
    g.Add(g.Relu(sums), g.Mul(sums, 2.0))
    assert g.check().layers == (0,)


@pytest.mark.parametrize("seed", range(20))
def test_the_true_weights_and_bias_are_within_the_tolerance(seed):
    g = Graph([1, 3], seed=seed)
    w, c, other, divisor = g.random(4, 3), g.random(4) * 1e6, g.random(4), g.positive(4)
    scale, shift, mean, variance = g.random(4), g.random(4), c * np.float32(0.7), g.positive(4)
    layer = g.Add(g.Gemm(g.x, w, c, alpha=0.3, beta=0.7, transB=1), other)
    g.Div(g.BatchNormalization(layer, scale, shift, mean, variance, epsilon=0.25), divisor)
    (stage,) = g.network().stages
    with localcontext(prec=80):
        alpha, beta = exact(np.float32([0.3, 0.7]))
        factor = exact(scale) / np.sqrt(exact(variance) + Decimal("0.25")) / exact(divisor)
        parts = [beta * exact(c) * factor, exact(other) * factor, -exact(mean) * factor]
        parts.append(exact(shift) / exact(divisor))
        stored, tolerance = exact(stage.terms[0].map.weights), Decimal(stage.tolerance)
        assert np.all(abs(alpha * exact(w) * factor[:, None] - stored) <= tolerance * abs(stored))
        assert np.all(sum(map(abs, parts)) <= exact(stage.bias_magnitude))
        assert np.all(
            abs(sum(parts) - exact(stage.bias)) <= tolerance * exact(stage.bias_magnitude)
        )
    assert 0 < stage.tolerance < 1e-14


@pytest.mark.parametrize("optimised", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_counted_roundings_cover_a_float32_run(optimised, seed):
    g = Graph([1, 1, 500], seed=seed)
    sums = g.Conv(g.x, g.random(8, 1, 1), g.random(8))
    for _ in range(3):
        large = g.random(8, 1) * 1000
        sums = g.Sub(g.Div(g.Add(g.normalised(sums, 8), large), 1.001), large)
    network = g.network()
    (stage,), x = network.stages, inputs_for(network).astype(float)
    linear, noise = stage.terms[0].map, sum_noise(stage, stage.bias_magnitude)
    size = linear.with_weights(abs(linear.weights))(abs(x)) + stage.bias_magnitude
    allowed = noise.of_terms * size + noise.of_sum * abs(network(x)) + noise.absolute
    error = abs(run(g.model(), x, optimised=optimised) - network(x))
    assert np.all(error <= allowed)
    assert error.max() > 2.0**-24 * abs(network(x)).max()  # more than the result's own rounding


@pytest.mark.parametrize("factors", [[1e-30], [1e30], [0.0], [1e6, 1e-6]])
def test_extreme_factors_keep_a_stage_of_their_own(factors):
    g = Graph([1, 2])
    sums = g.MatMul(g.x, g.random(2, 2))
    for factor in factors:
        sums = g.Mul(sums, factor)
    layer, scaling = g.check().stages
    assert not scaling.is_layer
    assert layer.roundings > 0
    assert scaling.roundings >= 2


def test_a_subnormal_weight_is_not_scaled_out_of_sight():
    g = Graph([1, 1])
    g.Mul(g.MatMul(g.x, [[1e-40]]), 1000.0)
    assert g.network().stages[0].terms[0].map.weights.item() == np.float32(1e-40)


def test_float64_weights_do_not_overflow_or_vanish_in_a_fold():
    for weight, factor in ((1e305, 1e5), (1e-320, 1e-5)):
        g = Graph([1, 1], dtype=float)
        g.Mul(g.MatMul(g.x, [[weight]]), factor)
        assert [s.terms[0].map.weights.item() for s in g.network().stages] == [weight, factor]


def test_lowering_allows_for_the_range_that_is_folded():
    assert MAX_SPAN <= FOLDED_RANGE
