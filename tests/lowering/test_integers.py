"""Rounding to whole numbers, and to a grid that follows the input."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.exact.compensated import enclose_closely
from reludiff.exact.enclosure import enclose
from reludiff.exact.rational import enclose_exactly
from reludiff.lowering import lower
from reludiff.network import DynamicQuantize, Relu, ToInteger
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact, generators

KINDS = ("integer", "dynamic", "relu", "none")


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e3, 1e30])
def test_random_networks_are_contained_and_enclosed(scale):
    rng = np.random.default_rng(0)
    for _ in range(20):
        network = generators.random_network(rng, KINDS, scale)
        x = rng.normal(size=network.input_size)
        true = exact.evaluate(network, x)
        assert_contains(lower(network), x, true)
        for evaluator in (enclose, enclose_closely, enclose_exactly):
            with np.errstate(all="ignore"):
                ends = evaluator(network, x)
            assert all(low <= y <= high for low, high, y in zip(*ends, true, strict=True))


@pytest.mark.parametrize(
    ("direction", "expected", "reach"),
    [
        ("Floor", [3, 2, -3, -4], (2, 3)),
        ("Ceil", [3, 3, -2, -3], (3, 4)),
        ("Round", [3, 2, -2, -4], (2.5, 3.5)),
    ],
)
def test_whole_numbers_and_ties_are_exact(direction, expected, reach):
    network, x = chain(ToInteger(direction), size=4), np.array([3, 2.5, -2.5, -3.5])
    assert network(x).tolist() == expected
    assert [end.tolist() for end in enclose_exactly(network, x)] == [expected, expected]
    assert np.array(exact.reach(lower(network), x)[0], float) == pytest.approx(reach)


@pytest.mark.parametrize("before", [None, Relu()])
def test_a_dynamic_quantiser_is_granted_half_of_its_own_step(before):
    x = np.array([-1.5, 0.25, 49.5, 3])
    network = chain(before, DynamicQuantize(), size=4)
    step = (49.5 if before else 51) / 255
    ends = np.array(exact.reach(lower(network), x), float)
    assert (ends[:, 1] - ends[:, 0]).min() >= step
    assert ends[2, 1] - ends[2, 0] < 5.1 * step  # intervals do not see the error's terms cancel
    assert_contains(lower(network), x, exact.evaluate(network, x))


def test_a_dynamic_quantiser_that_clips_is_contained():
    """The zero point and the largest value both round up, to 256 in all."""
    network, x = chain(DynamicQuantize(), size=2), np.array([-1.5, 253.5])
    assert exact.evaluate(network, x) == [Fraction(-2), Fraction(253)] == network(x).tolist()
    assert_contains(lower(network), x, exact.evaluate(network, x))
