"""Each curve's relaxations, on every pass, against its definition in high precision."""

from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest

from reludiff.engine._native import KINDS
from reludiff.engine.cases import case_table
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search.local import bound_once
from reludiff.lowering.joint import Joint, JointStage, JointTerm
from reludiff.network import Cos, Dense, Log, Network, Sin, Square, Stage, Tanh, Term
from reludiff.question import Within
from tests.engine.containment import rows_at
from tests.engine.problems import bound, cube, verify
from tests.oracles import curves

CURVES = [kind for kind in KINDS if kind not in ("linear", "relu")]
SETTINGS = [
    Settings("forward"),
    Settings("backward"),
    Settings("backward", precise=True),
    Settings(branching="neurons"),  # which tunes
    Settings(windows=True),
]
ORACLE_ERROR = Fraction(1, 10**100)
POSITIVE = ("log", "sqrt", "rsqrt", "reciprocal")
LARGEST = {"exp": 700.0, "square": 2.0**500}

value = cache(curves.value)


def stage(kind, *terms, known=None):
    joint_terms = tuple(JointTerm(source, Dense(a), Dense(b)) for source, a, b in terms)
    zeros = np.zeros(len(terms[0][1]))
    return JointStage(joint_terms, zeros, zeros, kind, None, None, False, known, known)


def problem_on(stages, *ranges):
    lower, upper = np.array(ranges, float).T
    table = case_table(Within(1.0), range(len(stages[-1].bias_a)), 1, None)
    free = np.arange(len(ranges))
    return Problem(Joint(len(ranges), tuple(stages)), None, free, lower[None], upper[None], table)


def neuron(kind, known=None):
    """Its sums are z = x[0] and y = x[0] + x[1]."""
    return stage(kind, (0, [[1.0, 0.0]], [[1.0, 1.0]]), known=known)


def secant(function, low, high):
    slope = (function(Fraction(high)) - function(Fraction(low))) / Fraction(high - low or 1)
    return float(slope) if abs(slope) < 1e300 else 0.0


def probes(kind, z, delta):
    """A stage whose differences are d, and what is left of a, b and d beside the best planes.

    So their bounds are the relaxations' own offsets, and hide no fault in those.
    """
    z_mid, delta_mid = Fraction(z[0] / 2 + z[1] / 2), Fraction(delta[0] / 2 + delta[1] / 2)
    of_a = secant(lambda x: value(kind, x), *z)
    of_b = secant(lambda x: value(kind, x), z[0] + delta[0], z[1] + delta[1])
    on_z = secant(lambda x: value(kind, x + delta_mid) - value(kind, x), *z)
    on_delta = secant(lambda x: value(kind, z_mid + x), *delta)
    planes = np.array([[0, 0], [-of_a, 0], [of_b, of_b], [on_z, on_delta]])
    return stage("linear", (1, [[1], [1], [0], [1]], [[1], [0], [1], [1]]), (0, planes, 0 * planes))


def outputs_at(kind, probe, z, delta):
    a, b = value(kind, z), value(kind, z + delta)
    (_, of_a, of_b), (_, planes, _) = probe.terms
    rest = [Fraction(p) * z + Fraction(q) * delta for p, q in planes.weights]
    outputs_a = [Fraction(w) * a + r for (w,), r in zip(of_a.weights, rest, strict=True)]
    return outputs_a, [Fraction(w) * b for (w,) in of_b.weights]


def spread(low, high, count):
    return {Fraction(low) + (Fraction(high) - Fraction(low)) * k / count for k in range(count + 1)}


def bounds_and_truth(kind, z, delta, steps=6):
    """The bounds of each pass on the probes, and the largest values on a grid."""
    probe = probes(kind, z, delta)
    problem = problem_on([neuron(kind), probe], z, delta)
    rows = [
        rows_at(problem.table, *outputs_at(kind, probe, *point))
        for point in product(spread(*z, steps), spread(*delta, 1))
    ]
    truth = [max(column) for column in zip(*rows, strict=True)]
    return [bound_once(problem, settings, 0, ())[1] for settings in SETTINGS], truth


def assert_encloses(kind, z, delta):
    all_bounds, truth = bounds_and_truth(kind, z, delta)
    for settings, bounds in zip(SETTINGS, all_bounds, strict=True):
        holds = [t - ORACLE_ERROR <= float(b) for t, b in zip(truth, bounds, strict=True)]
        assert all(holds), (settings, z, delta, holds, bounds)
    return all_bounds


def ordinary_ranges(rng, kind):
    width = 10 ** rng.uniform(-3, 1)
    low = 10 ** rng.uniform(-2, 1) if kind in POSITIVE else rng.uniform(-4, 4) - width / 2
    size = min(width, low if kind in POSITIVE else 1) * rng.choice([1e-4, 0.1, 0.9])
    delta = np.sort(rng.uniform(-size, size, 2))[rng.choice([[0, 1], [0, 1], [0, 0]])]
    if kind == "reciprocal" and rng.random() < 0.5:
        return (-low - width, -low), tuple(delta)
    return (low, low + width), tuple(delta)


@pytest.mark.parametrize("kind", CURVES)
def test_relaxations_hold_on_ordinary_ranges(kind):
    rng = np.random.default_rng(list(kind.encode()))
    for _ in range(8):
        assert np.isfinite(assert_encloses(kind, *ordinary_ranges(rng, kind))).all()


EXTREME_RANGES = [
    *((x, x) for x in (0.0, 3.0, -3.0, 1e-300, 1e22)),
    *[(-3.0, 3.0), (-3.0, 0.0), (0.0, 5e-324), (0.0, 2.0), (3.0, np.nextafter(3, 4))],
    *[(-1e-200, 1e-200), (1e-290, 1e-280), (1e-120, 1.0), (-45.0, -30.0), (30.0, 690.0)],
    *[(-760.0, -740.0), (1.6e7, 1.6e7 + 4), (1e15, 1e15 + 2), (-1e38, 1e39), (1.0, 1e150)],
    *[(-1e300, 1.0), (1e299, 1e300), (-1e307, 1e307)],
]


@pytest.mark.parametrize("kind", CURVES)
def test_relaxations_hold_on_huge_tiny_and_degenerate_ranges(kind):
    for count, (low, high) in enumerate(EXTREME_RANGES):
        is_defined = kind not in POSITIVE or low > 0 or (kind == "sqrt" and low == 0)
        if is_defined and max(high, -low * (kind == "square")) < LARGEST.get(kind, np.inf):
            step = abs(high) / 1024
            assert_encloses(kind, (low, high), [(0.0, 0.0), (0.0, step), (step, step)][count % 3])


@pytest.mark.parametrize("kind", CURVES)
def test_a_difference_has_slack_of_second_order(kind):
    """Slopes alone would leave about 1e-3 * 1e-2 * f'' beside the best plane."""
    all_bounds, _ = bounds_and_truth(kind, (0.89, 0.91), (0.00099, 0.00101))
    assert max(bounds[-2:].sum() for bounds in all_bounds[1:]) < 1.5e-6


@pytest.mark.parametrize("kind", CURVES)
def test_lines_are_within_a_few_percent_of_the_closest(kind):
    for z in [(0.1, 6.0)] if kind in POSITIVE else [(-1.9, 2.1), (-3.5, -0.5)]:
        all_bounds, truth = bounds_and_truth(kind, z, (0.0, 0.0), steps=24)
        assert all_bounds[2][2:4].sum() <= 1.08 * float(sum(truth[2:4]))


@pytest.mark.parametrize(
    ("kind", "z", "delta"),
    [
        ("log", (0.0, 1.0), (0.0, 0.0)),
        ("log", (0.5, 1.0), (-0.6, 0.0)),
        ("sqrt", (-1e-300, 1.0), (0.5, 0.5)),
        ("rsqrt", (-2.0, -1.0), (0.0, 0.0)),
        ("reciprocal", (-1.0, 1.0), (0.0, 0.0)),
        ("exp", (0.0, 710.0), (0.0, 0.0)),
        ("square", (-1e155, 0.0), (0.0, 0.0)),
    ],
)
@pytest.mark.parametrize("last", ["linear", "tanh"])
def test_a_sum_that_may_leave_its_domain_leaves_no_bound_though_nothing_reads_it(
    kind, z, delta, last
):
    problem = problem_on([neuron(kind), stage(last, (0, [[0.0, 0.0]], [[0.0, 0.0]]))], z, delta)
    for settings in SETTINGS:
        assert (bound_once(problem, settings, 0, ())[1] == np.inf).all(), settings


def test_a_known_range_keeps_a_root_in_its_domain():
    """The root of a ReLU, whose computed range is widened to below 0."""
    root = stage("sqrt", (1, [[1.0]], [[1.0]]))
    known = np.array([[0.0, np.inf]])
    for settings in SETTINGS:
        without, with_it = (
            bound_once(problem_on([neuron("relu"), last], (-1, 4), (0, 1)), settings, 0, ())[1]
            for last in (root, root._replace(known_a=known, known_b=known))
        )
        assert (without == np.inf).all()
        assert 1 <= with_it.max() < 2.3


def chain_ending_in_log(margin, scale):
    """log(sin(3 x) ** 2 + cos(3 x) ** 2 - 1 + margin), beside five inputs that hardly count."""
    one, idle = (Term(0, Dense(3 * np.eye(6)[[2]])),), Term(0, Dense(np.full((1, 6), 1e-12)))
    both = Term(1, Dense([[1.0], [0.0]])), Term(2, Dense([[0.0], [1.0]]))
    stages = (
        Stage(one, [0.0], Sin()),
        Stage(one, [0.0], Cos()),
        Stage(both, [0.0, 0.0], Square()),
        Stage((Term(3, Dense([[1.0, 1.0]])), idle), [margin - 1], Log()),
        Stage((Term(4, Dense([[scale]])),), [0.0], None),
    )
    return Network(6, stages)


@pytest.mark.parametrize(("margin", "most_boxes"), [(0.1, 40), (1e-5, 6000)])
def test_boxes_with_no_bound_are_split_where_it_helps(margin, most_boxes):
    """The smaller margin is below float32's rounding."""
    a, b = (chain_ending_in_log(margin, scale) for scale in (1.0, 1.001))
    result = verify(a, b, cube(6), epsilon=1.0)
    assert result.verdict == "verified"
    assert 1 < result.nodes <= most_boxes


def test_a_bound_on_a_wide_box_is_within_the_curves_own_ranges():
    rng = np.random.default_rng(0)
    a, b = (
        Network(
            2,
            (
                Stage((Term(0, Dense(rng.normal(size=(4, 2)))),), np.zeros(4), Tanh()),
                Stage((Term(1, Dense(np.ones((1, 4)))),), [0.0], None),
            ),
        )
        for _ in "ab"
    )
    assert bound(a, b, cube(2, 50.0), depth=0).upper_bound <= 8 + 1e-9
