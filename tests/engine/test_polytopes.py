"""The core on boxes that halfspaces cut, against linear programs and exact values."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

from reludiff import Box, Network
from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox
from reludiff.claim.question import HowFar
from reludiff.claim.region import Region
from reludiff.engine.halfspaces import Halfspaces
from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.exact.points import points_between
from reludiff.network import Round
from tests.engine.containment import ON_INPUT, assert_encloses, decision, path_to, truth_at
from tests.engine.problems import PASSES, at_least, close_pair, cube, linear, problem_of, searched
from tests.oracles import exact, generators, milp

MODES = [
    *(Settings(passes=passes) for passes in PASSES),
    Settings(precise=True),
    Settings(branching="neurons"),
    Settings(windows=True),
]


def sum_is_one(inputs):
    least = Halfspace(tuple((i, Fraction(1)) for i in inputs), Fraction(1))
    return [least, least.opposite()]


def with_rows(problem, weights, offsets):
    """The rows go to the core as they are, even if they leave nothing."""
    rows, inputs = np.nonzero(weights)
    starts = np.searchsorted(rows, np.arange(len(offsets) + 1))
    halfspaces = Halfspaces([0, len(offsets)], starts, inputs, weights[rows, inputs], offsets)
    return problem._replace(halfspaces=halfspaces)


def rows_through(rng, points, count):
    """Sparse rows that all the points meet, each with one of them exactly on it.

    The points are multiples of 1/64 and the weights small whole numbers, so nothing rounds.
    """
    weights = rng.integers(-3, 4, (count, points.shape[1])).astype(float)
    weights *= rng.random(weights.shape) < rng.uniform(0.2, 1)
    values = points @ weights.T
    is_level = np.ptp(values, axis=0) == 0
    offsets = -values.min(axis=0)
    return np.vstack([weights, -weights[is_level]]), np.append(offsets, -offsets[is_level])


def coarse_points(rng, count, size):
    return rng.integers(-64, 65, (count, size)) / 64


def witnesses_of(state):
    return state.witnesses[state.witness_roots >= 0]


def largest_difference(a, b, domain):
    """Of networks with one output."""
    return milp.nearest_violation(a, b, domain, [[([-sign], [sign], 0)] for sign in (1, -1)])


def table_region(groups, reals):
    """Some one-hot groups of these sizes, and then inputs from 0 to 1."""
    size, ends = sum(groups) + reals, itertools.pairwise(np.cumsum([0, *groups]).tolist())
    steps = [Fraction(1)] * sum(groups) + [Fraction(0)] * reals
    halfspaces = [each for first, end in ends for each in sum_is_one(range(first, end))]
    box = SteppedBox([Fraction(0)] * size, [Fraction(1)] * size, steps)
    return box.with_constraints([halfspaces]), halfspaces


@pytest.mark.parametrize("passes", PASSES)
@pytest.mark.parametrize("seed", range(40))
def test_the_bound_on_a_linear_function_is_that_of_the_linear_program(seed, passes):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 25))
    points = coarse_points(rng, rng.choice([1, 2, 12]), size)
    weights, offsets = rows_through(rng, points, rng.integers(1, size + 4))
    slopes = generators.normal(rng, (3, size)) * (rng.random((3, size)) < 0.8)
    problem = problem_of(linear(0 * slopes, np.zeros(3)), linear(slopes, np.zeros(3)), cube(size))
    problem = with_rows(problem, weights, offsets)
    _, bounds = assert_encloses(
        problem, Settings(passes=passes, precise=True), [truth_at(problem, x) for x in points]
    )
    objectives = [sign * row for row in slopes for sign in (1, -1)]
    largest = [-linprog(-row, -weights, offsets, bounds=(-1, 1)).fun for row in objectives]
    assert bounds == pytest.approx(largest, abs=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_ranges_and_bounds_hold_at_points_on_the_faces(seed):
    rng = np.random.default_rng(seed)
    size, kinds = int(rng.choice([2, 3, 5, 10])), generators.ALL if seed % 3 else ("relu",)
    a = generators.random_network(rng, kinds, inputs=size, outputs=2)
    arithmetic = "float32" if seed % 4 == 0 else "real"
    problem = problem_of(a, generators.perturbed(rng, a, 0.1), cube(size), arithmetic=arithmetic)
    points = coarse_points(rng, rng.integers(1, 5), size)
    points[:, 0] = np.sign(points[:, 0])
    weights, offsets = rows_through(rng, points, rng.integers(1, 7))
    scales = 2.0 ** rng.choice([-200, -20, 0, 0, 30, 200], len(offsets))
    problem = with_rows(problem, weights * scales[:, None], offsets * scales)
    truths = [truth_at(problem, x, rng) for x in points]
    for settings in MODES:
        assert_encloses(problem, settings, truths)
        for truth in truths:
            assert_encloses(problem, settings, [truth], path_to(rng, problem, truth, 5))


@pytest.mark.parametrize("seed", range(20))
def test_rounding_is_paid_for_at_the_tip_of_a_thin_wedge(seed):
    """Its sides are almost parallel, so the multipliers are a million times the slopes."""
    rng = np.random.default_rng(seed)
    side, tip, slopes = rng.uniform(0.5, 1, 2) * [1, -1], rng.uniform(0.1, 0.3, 2), [1.0, 1.0]
    weights = np.array([side, -side - 1e-6])
    offsets = -weights @ tip
    p, q, r, s, u, v = exact.fractions([*weights.ravel(), *offsets])
    peak = (q * v - s * u + r * u - p * v) / (p * s - q * r)
    problem = problem_of(linear([[0.0, 0.0]], [0.0]), linear([slopes], [0.0]), cube(2))
    for passes in PASSES:
        settings = Settings(passes=passes, precise=True)
        _, (bound, _) = bound_once(with_rows(problem, weights, offsets), settings)
        assert peak <= Fraction(bound) < peak + Fraction(1, 10**7)


@pytest.mark.parametrize("seed", range(20))
def test_a_shrunk_range_keeps_an_end_that_is_no_float(seed):
    """The offset all but cancels the second input's term, so their sum's rounding is large."""
    rng = np.random.default_rng(seed)
    weights = np.array([[-rng.uniform(2, 3), rng.uniform(1, 2) * 1e6]])
    offsets = -0.7 * weights[:, 1] + rng.random(1)
    problem = problem_of(*close_pair(0, [2, 3, 1]), cube(2, 0.7))
    ranges, _ = bound_once(with_rows(problem, weights, offsets), Settings())
    first, second, offset = exact.fractions([*weights[0], *offsets])
    end = (offset + second * Fraction(0.7)) / -first
    assert end <= Fraction(ranges[0, 0, 1]) < end + Fraction(1, 10**7)


def test_one_pass_knows_that_a_constraint_keeps_a_neuron_off():
    b = Network.dense([[[-1.0, 1.0]], [[1.0]]], [[-0.125], [0.0]])
    a = Network.dense([[[-1.0, 1.0]], [[0.0]]], [[-0.125], [0.0]])
    _, on_the_box = bound_once(problem_of(a, b, cube(2)), Settings())
    ranges, bounds = bound_once(problem_of(a, b, cube(2).where([at_least([1, -1], 0)])), Settings())
    assert on_the_box[0] >= 1.875
    assert (ranges[:2, 0] == [-1, 1]).all()  # no input's own range is any narrower
    assert ranges[2, 0] == pytest.approx([-2.125, -0.125], abs=1e-4)
    assert bounds.max() < 1e-4


def test_a_one_hot_group_is_bounded_by_its_best_member():
    slopes = np.array([[3.0, 1.0, 2.0, 5.0, 4.0, -1.0, -2.0]])
    region, _ = table_region([5, 2], 0)
    problem = problem_of(linear(0 * slopes, [0.0]), linear(slopes, [0.0]), region)
    assert bound_once(problem, Settings())[1] == pytest.approx([4, 1], abs=1e-3)
    ranges, bounds = bound_once(problem, Settings(), path=(decision(2, ON_INPUT, 1),))
    assert ranges[:5, 0].tolist() == [[0, 0], [0, 0], [1, 1], [0, 0], [0, 0]]
    assert bounds == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "offsets"),
    [
        ([[1, 1, 0]], [-2.5]),
        ([[0, 0, 0]], [-1.0]),
        ([[1, -1, 0], [0, 1, -1], [-1, 0, 1]], [0, 0, -1e-6]),  # no row shows it alone
    ],
)
def test_a_box_with_nothing_left_closes_at_once_and_gives_no_point(weights, offsets):
    problem = problem_of(*close_pair(0, [3, 6, 2]), cube(3), HowFar())
    state = searched(with_rows(problem, np.array(weights, float), np.array(offsets)))
    assert state.nodes == 1
    assert (state.bounds == -np.inf).all()
    assert (state.reached == -np.inf).all()
    assert not len(witnesses_of(state))


def test_each_root_has_its_own_rows():
    slopes = np.array([[1.0, 1.0]])
    region = Region([cube(2)] * 3).with_constraints(
        [[at_least([-1, -1], -0.5)], [], [at_least([-1, -1], 1)]]
    )
    problem = problem_of(linear(0 * slopes, [0.0]), linear(slopes, [0.0]), region)
    bounds = [bound_once(problem, Settings(), root)[1][0] for root in range(3)]
    assert bounds == pytest.approx([0.5, 2, -1], abs=1e-4)


SHAPES = {
    "ordered": (4, [at_least(row, 0) for row in np.eye(3, 4) - np.eye(3, 4, 1)]),
    "simplex": (5, sum_is_one(range(5))),
    "wide simplex": (12, sum_is_one(range(12))),
    "overlapping": (6, [*sum_is_one([0, 1, 2]), *sum_is_one([2, 3]), at_least([1, 0, 0, -1], 0)]),
    "budget": (10, [at_least(-np.arange(1, 11) / 3, -2)]),
}


@pytest.mark.parametrize("branching", ["auto", "inputs"])
@pytest.mark.parametrize("shape", SHAPES)
def test_narrowing_closes_in_on_the_largest_value_of_the_polytope(shape, branching):
    size, halfspaces = SHAPES[shape]
    (a, b), box = close_pair(size, [size, 5, 4, 1], 0.1), Box(np.zeros(size), np.ones(size))
    largest = largest_difference(a, b, milp.Domain(box, halfspaces=halfspaces))
    state = searched(problem_of(a, b, box.where(halfspaces), HowFar(0.01)), branching=branching)
    assert state.reached.max() - 1e-6 <= largest <= state.bounds.max() + 1e-6
    assert state.bounds.max() <= 1.01 * state.reached.max()
    assert state.nodes < 20_000
    for x, (terms, threshold, _) in itertools.product(witnesses_of(state), halfspaces):
        assert sum(c * x[i] for i, c in terms) >= threshold - 1e-11


@pytest.mark.parametrize(("groups", "reals"), [([3, 4], 2), ([6, 5, 4], 1), ([4, 3, 5], 0)])
@pytest.mark.parametrize("seed", range(3))
def test_narrowing_on_one_hot_groups_reaches_a_row_of_the_table(seed, groups, reals):
    region, halfspaces = table_region(groups, reals)
    a, b = close_pair(seed, [region.size, 6, 4, 1], 0.1)
    domain = milp.Domain(region.roots[0], region.whole, halfspaces=halfspaces)
    largest = largest_difference(a, b, domain)
    state = searched(problem_of(a, b, region, HowFar(0.01)))
    assert state.reached.max() - 1e-6 <= largest <= state.bounds.max() + 1e-6
    assert state.bounds.max() <= 1.01 * state.reached.max()
    for x in witnesses_of(state):
        parts = np.split(x, np.cumsum(groups))[:-1]
        assert [sorted(part) for part in parts] == [[0] * (n - 1) + [1] for n in groups]


@pytest.mark.parametrize("seed", range(10))
def test_evaluation_sees_just_the_points_of_a_grid_that_meet_the_constraints(seed):
    rng = np.random.default_rng(seed)
    lower, upper = (list(map(Fraction, ends)) for ends in ([-2, -1, -3], [2, 3, 1]))
    grid = SteppedBox(lower, upper, [Fraction(1)] * 3)
    points = points_between(grid.roots[0].lower, grid.roots[0].upper)
    inner, on_face = rng.choice(points, 2, replace=False)
    factors = [Fraction(int(c), 3) for c in rng.choice([-7, -2, 1, 5], 3)]
    sums = np.array([np.dot(factors, exact.fractions(x)) for x in (inner, on_face, *points)])
    sign, strict = (1 if sums[0] >= sums[1] else -1), seed % 2 == 1 and sums[0] != sums[1]
    halfspace = Halfspace(tuple(enumerate(sign * np.array(factors))), sign * sums[1], strict)
    room = sign * (sums[2:] - sums[1])
    meets = room > 0 if strict else room >= 0
    a, b = close_pair(seed, [3, 5, 2], 0.1)
    problem = problem_of(a, b, grid.with_constraints([[halfspace]]), HowFar())
    evaluate = problem.evaluation.on(problem.table, problem.free)
    seen = [evaluate(0, x, x).reached[0] > -np.inf for x in points[:, problem.free]]
    assert seen == meets.tolist()
    found = evaluate(0, problem.lower[0], problem.upper[0])
    inputs = grid.inputs_at(points)
    apart = np.where(meets, (b(inputs) - a(inputs))[:, 0], -np.inf)
    assert apart[int(found.places[0])] == pytest.approx(apart.max())
    assert found.bounds[0] == pytest.approx(apart.max())


@pytest.mark.parametrize("strict", [False, True])
def test_evaluation_leaves_out_a_single_input_on_a_strict_face(strict):
    region = Region([Box(x, x) for x in ([0.5, 0.5], [0.75, 0.5])])
    region = region.where([at_least([1, -1], 0)._replace(strict=strict)])
    a = linear([[1.0, 1.0]], [0.0])
    b = Network(2, (replace(a.stages[0], activation=Round("float16")),))
    problem = problem_of(a, b, region)
    evaluate = problem.evaluation.on(problem.table, problem.free)
    bounds = [evaluate(root, x, x).bounds[0] for root, x in enumerate(problem.lower)]
    assert np.isneginf(bounds).tolist() == [strict, False]


def test_the_attack_alone_finds_the_best_member_of_each_group():
    rng = np.random.default_rng(0)
    region, _ = table_region([8] * 6, 1)
    slopes = rng.uniform(1, 2, (1, region.size))
    best = slopes[0, :48].reshape(6, 8).max(axis=1).sum() + slopes[0, 48]
    a, b = (Network.dense([slopes, [[size]]], [[0.5 - best], [0.0]]) for size in (0.0, 1.0))
    state = searched(problem_of(a, b, region, HowFar()), depth=0)
    assert state.reached[0] == pytest.approx(0.5)


def test_a_peak_between_whole_values_is_split_before_inputs_that_do_not_matter():
    """The linear program takes part of the second item, and only splitting it ends that."""
    size, steps = 23, [Fraction(0)] * 20 + [Fraction(1)] * 3
    region = SteppedBox([Fraction(0)] * size, [Fraction(1)] * size, steps)
    region = region.with_constraints([[at_least([0] * 20 + [-3, -4, -5], -6)]])
    slopes = np.array([[0.0] * 20 + [4.0, 5.0, 6.0]])
    state = searched(problem_of(linear(0 * slopes, [0.0]), linear(slopes, [0.0]), region, HowFar()))
    assert (state.reached[0], state.bounds[0]) == pytest.approx((6, 6), rel=0.05)
    assert state.nodes < 16


@pytest.mark.parametrize(
    "change",
    [
        {"root_start": [0]},
        {"input": [0, 2]},
        {"row_start": [0, 3]},
        {"weight": [1.0, np.nan]},
        {"offset": [np.inf]},
    ],
    ids=str,
)
def test_the_binding_refuses_rows_that_do_not_fit(change):
    problem = with_rows(problem_of(*close_pair(0, [2, 3, 1]), cube(2)), np.ones((1, 2)), [0.0])
    with pytest.raises(ValueError, match="the native core was given"):
        bound_once(problem._replace(halfspaces=problem.halfspaces._replace(**change)), Settings())


@pytest.mark.threads
@pytest.mark.parametrize("reals", [0, 2])
def test_threads_narrow_a_bound_under_halfspaces_to_the_same_answer(reals):
    region, _ = table_region([5, 4, 4], reals)
    problem = problem_of(*close_pair(0, [region.size, 12, 8, 1], 0.1), region, HowFar(0.01))
    alone, shared = (searched(problem, threads=threads) for threads in (1, 4))
    assert alone.nodes > 10
    assert alone.reached.max() <= shared.bounds.max() <= 1.01 * shared.reached.max()
    assert shared.reached.max() <= alone.bounds.max()
