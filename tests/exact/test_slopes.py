"""Enclosures of derivatives, against exact difference quotients."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.exact.slopes import has_slopes, slopes_along
from reludiff.lowering.intervals import Enclosure
from reludiff.network import Network
from tests.oracles import exact, generators

KINDS = ("none", "relu", "leaky", "clip", "sigmoid", "tanh", "softplus", "elu", "selu", "celu")


def enclosed(network, box, along, sides=0):
    neurons = sum(stage.width for stage in network.stages)
    boxes = Enclosure(box.lower[None], box.upper[None])
    with np.errstate(all="ignore"):
        return slopes_along(network, boxes, along, np.zeros((1, neurons), np.int8) + sides)


@pytest.mark.parametrize("seed", range(150))
def test_every_difference_quotient_is_enclosed(seed):
    rng = np.random.default_rng(seed)
    network = generators.random_network(rng, KINDS)
    box = generators.random_box(rng, network.input_size, rng.choice([1e-9, 1e-3, 0.1, 2.0]))
    along = int(rng.integers(box.size))
    assert has_slopes(network)
    lower, upper = (end[0].tolist() for end in enclosed(network, box, along).derivative)
    for x in generators.points_in(rng, box, 6):
        y = x.copy()
        y[along] += rng.choice([1, 1e-3]) * (box.lower[along] / 2 + box.upper[along] / 2 - x[along])
        step = Fraction(y[along]) - Fraction(x[along])
        for low, at_x, at_y, high in zip(
            lower, *(exact.evaluate(network, each) for each in (x, y)), upper, strict=True
        ):
            assert low - 1e-60 <= (at_y - at_x) / step <= Fraction(high) + Fraction(1e-60)


def test_weights_of_one_sign_give_a_slope_of_that_sign_exactly():
    network = Network.dense([[[1.0, -3.0], [1e-30, 1.0]], [[1e-30, 2.0]]], [[0, 0], [0]])
    lower, upper = enclosed(network, generators.Box([-1, -1], [1, 1]), 0).derivative
    assert lower == 0
    assert upper == pytest.approx(3e-30, rel=1e-9, abs=0)


def test_a_side_takes_one_slope_of_a_kink():
    network = Network.dense([[[2.0]], [[-3.0]]], [[0], [0]])
    box = generators.Box([-1], [1])
    ends = [np.ravel(enclosed(network, box, 0, side).derivative) for side in (-1, 0, 1)]
    assert np.allclose(ends, [[0, 0], [-6, 0], [-6, -6]])


def test_an_overflow_gives_no_sign():
    network = Network.dense([[[1e200]], [[1e200]], [[1e-90]]], [[1], [0], [0]])
    assert np.isnan(enclosed(network, generators.Box([0], [1]), 0).derivative).all()
