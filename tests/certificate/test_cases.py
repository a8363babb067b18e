"""The checker's cases are those of the claim, and it numbers them as the search does."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff import Box, Network
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.layers import pair_of
from reludiff.engine.cases import case_table, first_bounds
from reludiff.lowering import lower, side_by_side
from reludiff.question import Avoids, Case, Constraint, SameClass, Within
from tests.certificate.test_bounds import unknown_ranges, usual_advice
from tests.engine.containment import cases_met, rows_at
from tests.engine.test_top1 import random_focus

pytestmark = pytest.mark.usefixtures("quietly")

OUTPUTS, WIDTH, BOXES = (5, 0, 3, 1, 4), 6, 3


def random_spec(rng, threshold):
    """Terms may repeat an output, or cancel. `threshold` gives that of some terms."""

    def constraint():
        a, b = (
            tuple(
                (int(rng.choice(OUTPUTS)), Fraction(int(rng.integers(-9, 10)), 7))
                for _ in range(rng.integers(3))
            )
            for _ in "AB"
        )
        return Constraint(a, b, threshold(a, b))

    def case():
        boxes = None if rng.random() < 0.5 else (int(rng.integers(BOXES)),)
        return Case(tuple(constraint() for _ in range(rng.integers(1, 4))), boxes)

    return Avoids(tuple(case() for _ in range(4)))


QUESTIONS = [
    SameClass(),
    SameClass(0.4),
    SameClass(0.7, argmin=True),
    Within(1.0),
    Within((0.5, 1.0, 1.5, 2.0, 3.0)),
    Within((0.5, 0.0, 1.5, 2.0, 3.0), 0.5),
    random_spec(np.random.default_rng(0), lambda a, b: Fraction(-1, 1000)),
]


@pytest.mark.parametrize("question", QUESTIONS, ids=range(len(QUESTIONS)))
def test_the_same_cases_hold_as_in_the_search(question):
    """Halves make ties."""
    rng, seen = np.random.default_rng(0), set()
    for _ in range(16):
        focus, box = random_focus(rng, len(OUTPUTS), BOXES), int(rng.integers(BOXES))
        table = case_table(question, OUTPUTS, BOXES, focus)
        cases = cases_of(question, OUTPUTS, WIDTH, BOXES, focus)
        for _ in range(8):
            a = rng.integers(-3, 4, WIDTH) * rng.choice([0.5, 1.5])
            b = a + rng.integers(-2, 3, WIDTH) * rng.choice([0.5, 1.5])
            rows = rows_at(table, *([Fraction(y) for y in side] for side in (a, b)))
            met = cases_met(table, np.array(rows, float) - table.threshold)
            met &= first_bounds(table, BOXES)[box] > 0
            g = np.vecdot(np.append(a, b)[cases.places], cases.factors) + cases.offset
            ours = cases.in_box(box) & ~cases.is_ruled_out(cases.members, g[cases.members])
            assert ours.tolist() == met.tolist()
            seen.update(met.tolist())
    assert seen == {False, True}


def least_bounds(rng, question, values):
    """Bound each case with many multipliers, where the networks give just these values."""
    copies = np.split(np.eye(2 * WIDTH), 2)
    pair = pair_of(side_by_side(*(lower(Network.dense([w], [np.zeros(WIDTH)])) for w in copies)))
    bounds = Bounds(pair, unknown_ranges(pair, [Box(values, values)]), usual_advice(pair, 1))
    cases = cases_of(question, OUTPUTS, WIDTH, BOXES)
    members = cases.members[:, None]
    draws = rng.normal(size=(20, *members.shape)) * 10.0 ** rng.integers(-20, 20, (20, 1, 1, 1))
    return np.min([cases.bound(bounds, members, w) for w in draws], axis=0)[:, 0]


@pytest.mark.parametrize("seed", range(20))
def test_a_case_that_is_met_exactly_is_not_ruled_out(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=2 * WIDTH) * 10.0 ** rng.integers(-8, 9, 2 * WIDTH)

    def reached(a, b):
        terms = (*a, *((WIDTH + j, c) for j, c in b))
        return sum((c * Fraction(values[j]) for j, c in terms), Fraction(0))

    assert (least_bounds(rng, random_spec(rng, reached), values) >= 0).all()
    missed = random_spec(rng, lambda a, b: reached(a, b) + 1)
    assert (least_bounds(rng, missed, values) < 0).all()


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_relative_limit_that_is_met_exactly_is_not_ruled_out(sign):
    """B - A is 1 + 0.25 * abs(A) on the first output, and nothing on the others."""
    rng, values = np.random.default_rng(0), np.full(2 * WIDTH, sign * 8)
    values[WIDTH + OUTPUTS[0]] += 3
    assert (least_bounds(rng, Within(1.0, 0.25), values) >= 0).tolist() == [True] + [False] * 9
    assert (least_bounds(rng, Within(1.001, 0.25), values) < 0).all()


@pytest.mark.parametrize("factor", [Fraction(10**400), Fraction(1, 10**400)])
@pytest.mark.parametrize("threshold", [Fraction(-(10**900)), Fraction(0)])
def test_numbers_beyond_floats_rule_out_nothing_that_holds(factor, threshold):
    holds = Constraint(((0, factor), (1, Fraction(-1, 10**500))), (), threshold)
    question = Avoids((Case((holds,)),))
    assert least_bounds(np.random.default_rng(0), question, np.ones(2 * WIDTH)) >= 0
