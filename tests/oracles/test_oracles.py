"""The oracles against hand-worked cases and plain floating-point evaluation."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.network import Network
from tests.oracles import exact, generators, milp
from tests.oracles.float32_runs import Runtime, execute


@pytest.mark.parametrize("seed", range(40))
def test_rational_evaluation_agrees_with_float64(seed):
    rng = np.random.default_rng(seed)
    network = generators.random_network(rng)
    x = rng.normal(size=network.input_size)
    assert np.allclose(np.array(exact.evaluate(network, x), float), network(x), 1e-9, 1e-12)


def test_rounding_agrees_with_numpy():
    rng = np.random.default_rng(0)
    for value in [*(rng.normal(size=300) * 2.0 ** rng.integers(-28, 13, 300)), 2049.0, 2051.0, 0.0]:
        assert exact.rounded(Fraction(value), "float16") == float(np.float16(value))


def test_the_order_of_a_float32_sum_matters():
    network = Network.dense([[[1.0, 2.0**30, -(2.0**30)]]], [[0.0]])
    assert execute(network, [1, 1, 1], Runtime("forward")) == [0]
    assert execute(network, [1, 1, 1], Runtime("backward")) == [1]


@pytest.mark.parametrize("seed", range(3))
def test_the_largest_difference_is_reached_and_not_exceeded(seed):
    rng = np.random.default_rng(seed)
    a, box = generators.random_mlp(rng, [2, 4, 3, 2]), generators.random_box(rng, 2, 2.0)
    b = generators.perturbed(rng, a, 0.1)
    largest, x = milp.largest_difference(a, b, box)
    points = generators.points_in(rng, box, 2000)
    assert np.abs(b(x) - a(x)).max() == pytest.approx(largest, abs=1e-5)
    assert np.abs(b(points) - a(points)).max() <= largest + 1e-6


def test_class_changes_of_a_shifted_boundary():
    a = Network.dense([[[1.0], [0.0]]], [[0.0, 0.0]])
    b = Network.dense([[[1.0], [0.0]]], [[-1.0, 0.0]])
    box = Box([-3], [3])
    assert milp.class_change_margin(a, b, box) == pytest.approx(1)
    assert milp.class_change_margin(a, b, box, 0.9) == pytest.approx(1 - np.log(9), abs=1e-5)
    assert milp.class_change_margin(a, b, box, 0.99) == -np.inf
    assert milp.class_change_margin(a, b, Box([2], [3]), argmin=True) == pytest.approx(-1)
