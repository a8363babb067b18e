"""Regions under linear constraints, and the points that stand for their inputs."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

from reludiff import Box, InputError, Network, Region, verify
from reludiff.claim import constraints
from reludiff.claim.constraints import Halfspace, normalised
from reludiff.engine.halfspaces import halfspaces_of
from tests.campaign.families import optima
from tests.limits import HANG
from tests.oracles import generators

UNIT = Box([0, 0, 0], [1, 1, 1])


def at_least(factors, threshold, strict=False):
    return Halfspace(tuple(enumerate(map(Fraction, factors))), Fraction(threshold), strict)


def equal(factors, value):
    return [at_least(factors, value), at_least(factors, value).opposite()]


def excess(halfspace, x):
    return sum(c * Fraction(x[i]) for i, c in halfspace.terms) - halfspace.threshold


@pytest.mark.parametrize("seed", range(40))
def test_a_settled_point_meets_the_constraints_within_its_doubt(seed):
    rng = np.random.default_rng(seed)
    case = optima.constrained(rng)
    region, given = case.region(), case.domain.halfspaces
    for point in [*generators.points_in(rng, case.domain.box, 4), *region.sample_points(4, rng)]:
        x, doubt = region.input_at(region.settled(point, 0), 0)
        assert region.holds(x, 0)
        assert doubt.max() < 1e-15
        for each in given:
            room = sum(abs(c) * Fraction(doubt[i]) for i, c in each.terms)
            assert excess(each, x) + room > 0 if each.strict else excess(each, x) + room >= 0


@pytest.mark.parametrize("seed", range(40))
def test_the_cores_rows_hold_wherever_the_constraints_do(seed):
    """The first input is fixed, and left out as the lowering leaves it."""
    rng = np.random.default_rng(seed)
    x = np.append(0.1, rng.uniform(-1, 1, 2))
    factors = [Fraction(int(n), 21) for n in rng.integers(1, 50, 3) * rng.choice([-1, 1], 3)]
    through_x = at_least(factors, excess(at_least(factors, 0), x))
    region = Box([0.1, -1, -1], [0.1, 1, 1]).where([through_x])
    rows = halfspaces_of(region, np.array([1, 2]))
    products = (
        Fraction(w) * Fraction(x[1 + i]) for i, w in zip(rows.input, rows.weight, strict=True)
    )
    assert 0 <= Fraction(rows.offset[0]) + sum(products) < 1e-15


def test_samples_fill_a_simplex():
    x = UNIT.where(equal([1, 1, 1], 1)).sample(2000, np.random.default_rng(0))
    assert np.allclose(x.sum(axis=1), 1)
    assert np.allclose(x.mean(axis=0), 1 / 3, atol=0.03)
    assert (x.max(axis=0) > 0.9).all()


def test_a_strict_constraint_leaves_out_its_face():
    point = np.array([0.5, 0.5, 0.0])
    assert UNIT.where([at_least([1, -1], 0)]).holds(point, 0)
    assert not UNIT.where([at_least([1, -1], 0, strict=True)]).holds(point, 0)


def test_a_sum_of_whole_entries_rises_to_its_next_value():
    whole = np.array([True, True, False])
    assert normalised([at_least([4, -4], 0, strict=True)], whole) == (at_least([1, -1], 1),)
    assert normalised([at_least([2, 4], 3)], whole) == (at_least(["1/2", 1], 1),)
    assert normalised([at_least([1, 1, 1], 0, True)], whole) == (at_least([1, 1, 1], 0, True),)


@pytest.mark.parametrize(
    "halfspaces",
    [
        [at_least([1, 1], "2.001")],
        [at_least([1, 1], 2, strict=True)],
        [at_least([1, -1], 0, strict=True), at_least([-1, 1], 0)],
        [*equal([1, 1], 1), *equal([1, 1], "1.000000000000000000001")],
        [at_least([0], 1)],
    ],
)
def test_a_region_with_no_input_is_refused(halfspaces):
    with pytest.raises(InputError, match=r"no input of a box of 3 inputs .* meets the constraints"):
        UNIT.where(halfspaces)


def test_a_box_that_is_left_empty_gives_no_counterexample_and_hides_none():
    region = Region([Box([0], [1]), Box([2], [3])]).where([at_least([1], "1.5")])
    a, b = (Network.dense([[[slope]]], [[bias]]) for slope, bias in ((0.0, 0.0), (-1.0, 3.0)))
    assert verify(a, b, region, 1.01, timeout=HANG).verdict == "verified"
    assert 2 <= verify(a, b, region, 0.99, timeout=HANG).counterexample.input[0] <= 2.01


@pytest.mark.parametrize(
    ("halfspace", "cause"),
    [
        (Halfspace(((3, 1),), 0), "names input 3, but there are 3"),
        (Halfspace(((0, float("nan")),), 0), "finite numbers"),
        (at_least([1], 10**200), "constant is over"),
    ],
)
def test_a_bad_constraint_is_refused(halfspace, cause):
    with pytest.raises(InputError, match=cause):
        UNIT.where([halfspace])


def test_too_many_constraints_are_refused():
    with pytest.raises(InputError, match="too many constraints"):
        UNIT.where([at_least([1, 1], 0)] * (constraints.MAX_HALFSPACES + 1))


def test_constraints_tell_a_region_from_its_box_and_survive_pickling():
    regions = [Region([UNIT]), *(UNIT.where([at_least([1, -1], 0, s)]) for s in (False, True))]
    assert len({repr(region.definition()) for region in regions}) == 3
    assert not hasattr(regions[1], "boxes")
    assert pickle.loads(pickle.dumps(regions[2])).constraints == regions[2].constraints
