"""The checker's bounds contain what exact rational arithmetic gives."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from reludiff import Box, Network
from reludiff.certificate.births import Births
from reludiff.certificate.heuristics import BY_ROWS, STYLES, Heuristics, Passes, tuned
from reludiff.certificate.trusted import forms, maps
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.layers import pair_of
from reludiff.certificate.trusted.lines import Choices
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.lowering import lower, side_by_side
from reludiff.lowering.pairing import pair as paired
from reludiff.network import Stage, Stencil, Term
from reludiff.question import SameClass, Within
from tests.oracles import exact, generators

OUTPUTS = 3

pytestmark = pytest.mark.usefixtures("quietly")


def random_joint(rng):
    scale = float(rng.choice([1e-30, 1e-3, 1.0, 1.0, 1e10]))
    kinds = generators.PIECEWISE + ("relu",) * 4 + generators.ROUNDING * (scale == 1)
    a = generators.random_network(rng, kinds, scale, outputs=OUTPUTS)
    b = generators.perturbed(rng, a, rng.choice([0, 1e-6, 0.3]))
    if rng.random() < 0.2:
        b = generators.random_network(rng, kinds, scale, a.input_size, OUTPUTS)
    arithmetic = "float32" if rng.random() < 0.25 else "real"
    plain = lower(a, arithmetic), lower(b, arithmetic)
    ends = np.ones(a.input_size)
    return side_by_side(*plain) if rng.random() < 0.15 else paired(*plain, -ends, ends)


def unknown_ranges(pair, boxes):
    return Ranges.stacked([Ranges.of_box(pair, box.lower, box.upper) for box in boxes])


def usual_advice(pair, boxes, styles=STYLES[:1], passes=BY_ROWS):
    styles = np.broadcast_to(styles, (boxes, 2))
    return Heuristics(pair, cases_of(Within(1.0), (0,), 1), styles, [{}] * boxes, passes)


class RecklessAdvice:
    """Answers at random, and mostly outside the ranges that are sound."""

    def __init__(self, rng, has_forms):
        self.rng, self.has_forms = rng, has_forms

    def births(self, k, sums, errors, swings):
        """Some errors are left out, and some are named twice."""
        return self.rng.integers(errors.size, size=(3, errors.size // 2))

    def wanted(self, layer, sums, quantity):
        return self.rng.random(sums.low.shape[1:]) < 0.5

    def choices(self, relaxation, sums):
        return self.tuner(None, relaxation)

    def tuner(self, neurons, relaxation):
        return Choices(*self.rng.normal(0.5, 2, (3, *relaxation.signs.shape)))

    def observe(self, on_inputs, radii):
        pass


def without_steps(joint):
    """The checker makes no use of whole steps, so its bounds must hold between them too."""

    def freed(noise):
        return noise and noise._replace(step=0.0)

    stages = (s._replace(noise_a=freed(s.noise_a), noise_b=freed(s.noise_b)) for s in joint.stages)
    return joint._replace(stages=tuple(stages))


def run_exactly(rng, joint, x):
    """Both sides' sums, inputs first, and their outputs, with each noise at an end of its range."""
    signs = rng.choice([-1, 1], (2, len(joint.stages), 64)).tolist()
    shares = (lambda k, i, s=s: s[k][i % 64] for s in signs)
    sides = exact.trace_joint(without_steps(joint), x, *shares, as_stated=True)
    sums = [exact.fractions(x) + [z for layer in side for z in layer.sums] for side in sides]
    return np.array(sums), sides[0][-1].values + sides[1][-1].values


def random_tuning(rng, shape):
    tuning = rng.random((6, *shape)).round(1)
    tuning[4:] *= 3
    return np.where(rng.random(shape) < 0.8, tuning, np.nan)


@pytest.mark.parametrize("has_forms", [False, True])
@pytest.mark.parametrize("seed", range(150))
def test_ranges_and_rows_hold_at_points_that_meet_the_splits(seed, has_forms, monkeypatch):
    rng = np.random.default_rng(seed)
    joint = random_joint(rng)
    assert np.isfinite(bounds_that_hold(rng, joint, seed, has_forms, monkeypatch)).all()


def bounds_that_hold(rng, joint, seed, has_forms, monkeypatch):
    """Boxes of no width leave nothing but rounding between the bound and the value."""
    if seed % 5 < 3:
        monkeypatch.setattr(maps, "SMALL", 0)
    if seed % 7 == 0:
        monkeypatch.setattr(forms, "MOST_ENTRIES", 30)
    pair = pair_of(joint)
    boxes = [generators.random_box(rng, joint.input_size, r) for r in (1.0, 1.0, 0.1, 1e-3, 0.0)]
    runs = [run_exactly(rng, joint, generators.points_in(rng, box, 2)[seed % 2]) for box in boxes]
    ranges = unknown_ranges(pair, boxes)
    for box, (sums, _) in enumerate(runs):
        is_split = rng.random(sums.shape) < 0.1 * (box % 2)
        is_split[:, : joint.input_size] = False
        ranges.low[:2, box][is_split & (sums >= 0)] = 0
        ranges.high[:2, box][is_split & (sums < 0)] = 0
    if seed % 3:
        passes = Passes(Births(pair), seed % 4 == 0) if has_forms else BY_ROWS
        advice = usual_advice(pair, len(boxes), rng.choice(STYLES, len(boxes)), passes)
        tuner = partial(tuned, random_tuning(rng, (4, *ranges.low.shape[1:])))
    else:
        advice = RecklessAdvice(rng, has_forms)
        tuner = advice.tuner
    bounds = Bounds(pair, ranges, advice)

    rows = rng.normal(size=(2, 4, len(boxes), OUTPUTS))
    rows[0, :2] = -rows[1, :2]
    on_outputs, zero = dict(enumerate(rows)), np.zeros(())
    upper = np.minimum(bounds.upper(on_outputs, zero), bounds.upper(on_outputs, zero, tuner))

    assert not bounds.is_empty.any()
    for box, ((z, y), outputs) in enumerate(runs):
        sums = np.array([z, y, y - z])
        assert (ranges.low[:, box].astype(object) <= sums).all()
        assert (sums <= ranges.high[:, box].astype(object)).all()
        for row, bound in enumerate(upper[:, box].tolist()):
            assert np.dot(exact.fractions(rows[:, row, box]), outputs) <= bound
    return upper


@pytest.fixture(params=["rows", "forms"])
def bound_distance(request):
    def bound(a, b, box, arithmetic="real"):
        plain = lower(a, arithmetic), lower(b, arithmetic)
        pair = pair_of(paired(*plain, box.lower, box.upper))
        passes = BY_ROWS if request.param == "rows" else Passes(Births(pair), False)
        bounds = Bounds(pair, unknown_ranges(pair, [box]), usual_advice(pair, 1, passes=passes))
        signs = np.array([1.0, -1.0]).reshape(2, 1, 1)
        return bounds.upper({0: -signs, 1: signs}, np.zeros(())).max()

    return bound


ZERO = Network.dense([[[0.0]]], [[0.0]])


def test_a_small_term_between_large_ones_is_not_lost(bound_distance):
    big = 2.0**60
    b = Network.dense([[[1.0]] * 3, [[big, 1.0, -big]]], [[0.0] * 3, [0.0]])
    assert bound_distance(ZERO, b, Box([1.0], [1.0])) >= 1


def test_a_small_weight_between_repeated_taps_is_not_lost(bound_distance):
    stencil = Stencil([[2.0**60, 1.0, -(2.0**60)]], [[0, 0, 0]], [0], [0], 1)
    assert not stencil.matrix().any()
    b = Network(1, (Stage((Term(0, stencil),), np.zeros(1)),))
    assert bound_distance(ZERO, b, Box([1.0], [1.0])) >= 1


def test_a_coefficient_that_underflows_is_not_lost(bound_distance):
    b = Network.dense([[[1e300]], [[1e-170]], [[1e-170]]], [[0.0]] * 3)
    assert bound_distance(ZERO, b, Box([1.0], [1.0])) >= 0.99e-40


def test_an_overflow_bounds_nothing(bound_distance):
    b = Network.dense([[[1e200]], [[-1e200]]], [[0.0]] * 2)
    assert bound_distance(ZERO, b, Box([1.0], [2.0])) == math.inf


def test_a_float32_overflow_bounds_nothing_even_in_a_neuron_that_is_off(bound_distance):
    b = Network.dense([[[-1e37], [1.0]], [[0.0, 1.0]]], [[0.0] * 2, [0.0]])
    assert bound_distance(b, b, Box([1.0], [2.0]), "float32") < 1e-5
    assert bound_distance(b, b, Box([100.0], [200.0]), "float32") == math.inf


def test_splits_that_contradict_each_other_leave_an_empty_box():
    a = Network.dense([[[1.0]], [[1.0]], [[1.0]]], [[0.0], [-0.5], [0.0]])
    box = Box([-1.0], [1.0])
    pair = pair_of(paired(lower(a, "real"), lower(a, "real"), box.lower, box.upper))
    ranges = unknown_ranges(pair, [box, box])
    ranges.high[0, 0, 1] = ranges.low[0, 1, 1] = 0  # x <= 0 on one box, and x >= 0 on the other
    ranges.low[0, :, 2] = 0  # relu(x) >= 0.5
    assert Bounds(pair, ranges, usual_advice(pair, 2)).is_empty.tolist() == [True, False]


def is_violated(question, a, b):
    if isinstance(question, Within):
        return max(abs(Fraction(y) - Fraction(z)) for z, y in zip(a, b, strict=True)) >= 1
    a, b = (-a, -b) if question.argmin else (a, b)
    shares = np.exp(a) / np.exp(a).sum()
    return any(
        np.delete(b, i).max() >= b[i] and shares[i] >= (question.confidence or 0)
        for i in np.flatnonzero(a == a.max())
    )


@pytest.mark.parametrize(
    "question",
    [Within(1.0), SameClass(), SameClass(0.4), SameClass(0.7), SameClass(0.6, argmin=True)],
)
def test_no_multipliers_rule_out_every_case_where_the_claim_is_false(question):
    """The networks copy their inputs, and whole numbers among those make ties."""
    rng = np.random.default_rng(0)
    a, b = (Network.dense([np.eye(6)[s]], [np.zeros(3)]) for s in (slice(3), slice(3, 6)))
    pair = pair_of(side_by_side(lower(a, "real"), lower(b, "real")))
    points = np.concatenate([rng.normal(size=(200, 6)), rng.integers(-1, 2, (200, 6))])
    ranges = unknown_ranges(pair, [Box(x, x) for x in points])
    bounds = Bounds(pair, ranges, usual_advice(pair, len(points)))
    cases = cases_of(question, (0, 1, 2), 3)
    members = np.repeat(cases.members[:, None], len(points), axis=1)
    draws = [rng.random(members.shape) ** 4 * (rng.random(members.shape) < 0.6) for _ in range(80)]
    draws.append(rng.normal(size=members.shape))  # negative ones must count as zero
    closed = np.any([cases.bound(bounds, members, w) < 0 for w in draws], axis=0).all(axis=0)
    violated = np.array([is_violated(question, x[:3], x[3:]) for x in points])
    values = np.vecdot(points[:, cases.places], cases.factors) + cases.offset
    by_conditions = [cases.is_ruled_out(cases.members, g[cases.members]).all() for g in values]
    assert by_conditions == (~violated).tolist()
    assert violated.any()
    assert not (closed & violated).any()
    assert closed[~violated].mean() > 0.95
