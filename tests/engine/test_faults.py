"""Kinds of fault reported against other verifiers, each ruled out for every method."""

import math
from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.network import Network
from reludiff.support.errors import InputError
from tests.engine.problems import (
    STRATEGIES,
    assert_falsified,
    bound,
    cube,
    linear,
    name_of,
    verify,
)
from tests.formats.onnx.graphs import Graph
from tests.toy_files import relu


@pytest.fixture(
    params=[*STRATEGIES, *(strategy | {"attack": False} for strategy in STRATEGIES)], ids=name_of
)
def options(request, no_wait_at_the_floor):
    return request.param


def test_a_witness_replays(options):
    a, b = relu(), relu(shift=0.5)
    assert verify(a, b, cube(1), 1, **options).verdict == "verified"
    assert_falsified(verify(a, b, cube(1), 0.25, **options), a, b, cube(1))
    assert verify(a, b, cube(1), 0.5, **options).verdict != "verified"


@pytest.mark.parametrize(
    ("lower", "upper", "is_float32"),
    [("0.3", "0.3000001", True), ("0.300000001", "0.300000002", False), ("0.5", "0.5", True)],
)
def test_a_witness_lies_in_the_box_as_a_float32_where_one_serves(options, lower, upper, is_float32):
    box = Box.exact([Fraction(lower)], [Fraction(upper)])
    (x,) = verify(relu(), relu(slope=2.0), box, 0.25, **options).counterexample.input.tolist()
    assert Fraction(lower) <= x <= Fraction(upper)
    assert (float(np.float32(x)) == x) == is_float32


def test_a_violation_in_one_corner_by_one_part_in_a_million_is_found(options):
    a = linear([[0.0] * 3], [0.0])
    b = Network.dense([[[1.0, -1.0, 1.0]], [[8.0]]], [[-2.875], [0.0]])
    assert_falsified(verify(a, b, cube(3), 1 - 1e-6, **options), a, b, cube(3))
    assert verify(a, b, cube(3), 1 + 1e-6, **options).verdict == "verified"


def test_a_spike_that_no_gradient_leads_to_is_found(options):
    steep = 2.0**20
    shifts = [1 - 0.3 * steep, -0.3 * steep, -1 - 0.3 * steep]
    b = Network.dense([[[steep]] * 3, [[1.0, -2.0, 1.0]]], [shifts, [0.0]])
    a = Network.dense([[[steep]] * 3, [[0.0] * 3]], [shifts, [0.0]])
    assert_falsified(verify(a, b, cube(1), 0.5, **options), a, b, cube(1))


@pytest.mark.parametrize("large", [2.0**30, 2.0**60])
def test_weights_that_cancel_do_not_swallow_a_small_term(options, large):
    a, b = (
        Network.dense([[[1.0]] * 3, [[large, small, -large]]], [[0.0] * 3, [0.0]])
        for small in (0.0, 1.0)
    )
    result = verify(a, b, cube(1), 0.5, **options)
    assert result.verdict != "verified"
    assert result.upper_bound >= 1


@pytest.mark.parametrize("layers", [2, 4])
def test_bounds_that_overflow_are_no_proof(options, layers):
    a, b = (
        Network.dense([[[1e300]]] * layers + [[[last]]], [[0.0]] * (layers + 1)) for last in (1, 2)
    )
    for result in (verify(a, b, cube(1), 1e308, **options), bound(a, b, cube(1), **options)):
        assert result.verdict in ("falsified", "unknown")
        assert result.upper_bound is None


def test_a_box_as_wide_as_float64_allows_is_no_proof(options):
    result = verify(relu(), relu(slope=1.5), cube(1, 1.7e308), 1e300, **options)
    assert result.verdict != "verified"
    assert (result.upper_bound or math.inf) >= 0.85e308


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Box([1], [0]), "empty"),
        (lambda: Box([0], [math.inf]), "unbounded"),
        (lambda: Box([math.nan], [1]), "unbounded"),
        (lambda: relu(slope=math.nan), "NaN or infinite"),
        (lambda: relu(shift=math.inf), "NaN or infinite"),
    ],
)
def test_an_empty_or_broken_query_cannot_be_made(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_three_spellings_of_a_layer_are_proved_the_same_function():
    gemm, product, convolution = (Graph([1, 3]) for _ in range(3))
    weights, bias = gemm.random(2, 3), gemm.random(2)
    gemm.Relu(gemm.Gemm(gemm.x, weights, bias, transB=1))
    product.Relu(product.Add(product.MatMul(product.x, weights.T), bias))
    image = convolution.Reshape(convolution.x, [1, 3, 1, 1])
    convolution.Relu(convolution.Conv(image, weights[..., None, None], bias))
    for other in (product, convolution):
        assert verify(gemm.network(), other.network(), cube(3), 1e-9).verdict == "verified"


def test_a_failure_says_what_was_found_and_how_to_get_a_provable_bound():
    (note,) = verify(relu(), relu(shift=0.5), cube(1), 1e-5).notes
    assert "differ by at least 0." in note
    assert "reludiff bound" in note
