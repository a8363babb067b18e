"""A region's constraints in the checker: sound for any multipliers, and tight with its own."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

from reludiff import Box, Network, Region
from reludiff.certificate.births import Births
from reludiff.certificate.heuristics import BY_ROWS, Passes
from reludiff.certificate.multipliers import best_multipliers
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.halfspaces import Halfspaces, halfspaces_of
from reludiff.certificate.trusted.layers import pair_of
from reludiff.claim.constraints import Halfspace, normalised
from reludiff.lowering import lower
from reludiff.lowering.joining import alone
from tests.certificate.test_bounds import (
    OUTPUTS,
    RecklessAdvice,
    random_joint,
    run_exactly,
    unknown_ranges,
    usual_advice,
)
from tests.oracles import exact, generators

pytestmark = pytest.mark.usefixtures("quietly")


def through(rng, x):
    """Constraints with factors that no float holds. Most pass through the very point."""
    halfspaces = []
    for _ in range(rng.integers(1, 5)):
        chosen = rng.permutation(len(x))[: rng.integers(1, 4)].tolist()
        terms = tuple((i, Fraction(int(rng.choice([-30, -7, -1, 1, 3, 21])), 21)) for i in chosen)
        level = sum(c * Fraction(x[i]) for i, c in terms) - Fraction(int(rng.random() < 0.3), 10)
        halfspaces.append(Halfspace(terms, level))
        if rng.random() < 0.3 and level == sum(c * Fraction(x[i]) for i, c in terms):
            halfspaces.append(halfspaces[-1].opposite())
    return halfspaces


def rows_of(boxes, per_box, free=None, whole=None):
    """No solver looks for a point of these regions, so they may be as thin as one, or empty."""
    region, size = Region(boxes), boxes[0].size
    region.constraints = tuple(normalised(own, np.zeros(size, bool)) for own in per_box)
    region.whole = whole
    return halfspaces_of(region, np.arange(size) if free is None else free)


class RecklessMultipliers(RecklessAdvice):
    def multipliers(self, halfspaces, on_inputs, low, high):
        shape = len(on_inputs), *halfspaces.offsets.shape
        sizes = self.rng.choice([0.0, 1.0, 1e-320, 1e17, 1e308, np.nan], (*shape[:2], 1))
        return self.rng.normal(size=shape) * sizes


@pytest.mark.parametrize("seed", range(80))
def test_ranges_and_rows_hold_at_a_point_on_the_constraints(seed):
    rng = np.random.default_rng(seed)
    joint = random_joint(rng)
    pair = pair_of(joint)
    boxes = [generators.random_box(rng, joint.input_size, r) for r in (1.0, 1.0, 1.0, 1e-3, 0.0)]
    points = [generators.points_in(rng, box, 2)[seed % 2] for box in boxes]
    halfspaces = rows_of(boxes, [through(rng, x) for x in points])
    passes = BY_ROWS if seed % 4 else Passes(Births(pair), True)
    advice = usual_advice(pair, 5, passes=passes) if seed % 3 else RecklessMultipliers(rng, False)
    ranges = unknown_ranges(pair, boxes)
    bounds = Bounds(pair, ranges, advice, halfspaces)
    rows = rng.normal(size=(2, 4, len(boxes), OUTPUTS))
    upper = bounds.upper(dict(enumerate(rows)), np.zeros(()))

    assert np.isfinite(upper).all()
    assert not bounds.is_empty.any()
    for box, x in enumerate(points):
        (z, y), outputs = run_exactly(rng, joint, x)
        sums = np.array([z, y, y - z])
        assert (ranges.low[:, box].astype(object) <= sums).all()
        assert (sums <= ranges.high[:, box].astype(object)).all()
        for row, bound in enumerate(upper[:, box].tolist()):
            assert np.dot(exact.fractions(rows[:, row, box]), outputs) <= bound


@pytest.mark.parametrize("seed", range(40))
def test_a_point_on_the_constraints_stays_with_whole_and_fixed_entries(seed):
    rng = np.random.default_rng(seed)
    whole, free = rng.random(5) < 0.5, np.sort(rng.permutation(5)[:4])
    x = np.where(whole, rng.integers(-3, 4, 5), rng.normal(size=5))
    box = Box(x - rng.integers(0, 3, 5), x + rng.integers(0, 3, 5))
    halfspaces = rows_of([box], [through(rng, x)], free, whole)
    low, high = box.lower[None, free], box.upper[None, free]
    halfspaces.shrink(low, high)
    assert ((low <= x[free]) & (x[free] <= high)).all()
    assert not halfspaces.excludes(x[None, free]).any()


def test_a_category_that_is_chosen_fixes_the_others():
    one = Halfspace(tuple((i, Fraction(1)) for i in range(3)), Fraction(1))
    halfspaces = rows_of([Box([0] * 3, [1] * 3)], [[one, one.opposite()]], whole=np.ones(3, bool))
    low, high = np.array([[0.0, 1, 0]]), np.ones((1, 3))
    halfspaces.shrink(low, high)
    assert low.tolist() == high.tolist() == [[0, 1, 0]]
    points = np.array([[0.0, 0, 0], [0, 0, 1], [1, 0, 1]])
    assert halfspaces.excludes(points).tolist() == [True, False, True]


@pytest.mark.parametrize(("gap", "is_empty"), [(Fraction(1, 10**6), True), (Fraction(0), False)])
def test_a_circle_of_inequalities_leaves_no_point_unless_all_are_met(gap, is_empty):
    """Shrinking gains a millionth in each round, so it takes the multipliers to see this."""
    circle = [Halfspace(((i, Fraction(1)), ((i + 1) % 3, Fraction(-1))), gap) for i in range(3)]
    box = Box([0.0] * 3, [1.0] * 3)
    pair = pair_of(alone(lower(Network.dense([np.eye(3)], [np.zeros(3)]))))
    ranges, halfspaces = unknown_ranges(pair, [box]), rows_of([box], [circle])
    assert Bounds(pair, ranges, usual_advice(pair, 1), halfspaces).is_empty.tolist() == [is_empty]


@pytest.mark.parametrize("seed", range(30))
def test_the_multipliers_reach_the_optimum_of_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    boxes, count, inputs = 3, rng.integers(1, 7), rng.choice([2, 5, 30])
    weights = rng.integers(-2, 3, (boxes, count, inputs)) * (rng.random((count, inputs)) < 0.5) / 2
    offsets = rng.integers(-2, 4, (boxes, count)) / 4
    if seed % 2:  # the first is an equality
        weights, offsets = (np.hstack([each, -each[:, :1]]) for each in (weights, offsets))
    low = rng.integers(-2, 1, (boxes, inputs)) / 2
    high = low + rng.integers(0, 4, low.shape) / 2
    rows = rng.normal(size=(2, boxes, inputs)).round(seed % 3)
    halfspaces = Halfspaces(weights, offsets, np.zeros(inputs, bool))
    multipliers = best_multipliers(halfspaces, rows, low, high)
    on_inputs, constant = halfspaces.added(multipliers, rows, low, high)
    bounds = constant + np.maximum(on_inputs * low, on_inputs * high).sum(axis=2)
    for (row, box), bound in np.ndenumerate(bounds):
        ends = np.column_stack([low[box], high[box]])
        best = linprog(-rows[row, box], -weights[box], offsets[box], bounds=ends)
        assert bound == pytest.approx(-best.fun, abs=1e-7) if best.success else bound < -1000


@pytest.mark.parametrize("opening", [1e-9, 2e-11, 4e-12])
def test_the_multipliers_find_the_tip_of_a_thin_wedge(opening):
    """x1 >= x0 and x1 <= (1 - opening) * x0 leave no x0 above zero."""
    weights = np.array([[[-1.0, 1.0], [1.0 - opening, -1.0]]])
    halfspaces = Halfspaces(weights, np.zeros((1, 2)), np.zeros(2, bool))
    row, high = np.array([[[1.0, 0.0]]]), np.ones((1, 2))
    multipliers = best_multipliers(halfspaces, row, -high, high)
    on_inputs, constant = halfspaces.added(multipliers, row, -high, high)
    assert 0 <= constant.item() + np.abs(on_inputs).sum() < 0.02
