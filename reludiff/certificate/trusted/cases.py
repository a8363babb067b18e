"""The ways in which a claim can be false, and the rows that rule them out.

A condition is g = sum(factor * values[place]) + offset, where the values are A's outputs and then
B's. A case holds at an input if each of its hard conditions has g >= 0, and its soft ones together
have sum(exp(-g)) <= 1. Take any multipliers w >= 0, and let M be the sum of the soft ones. Then

    sum(w * g) + the sum over the soft conditions of w * log(w / M) >= 0

wherever the case holds, by Jensen's inequality. So a negative upper bound on that rules it out.

A strict condition is taken with its boundary, which asks for more. A spec's condition is scaled so
that its largest factor is 1. A factor may be one rounding off, which `Cases.bound` pays for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.advice import Tuner
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.layers import LARGEST, A, B
from reludiff.claim.focus import Focus
from reludiff.claim.question import Avoids, Case, Constraint, SameClass, Within
from reludiff.lowering.intervals import LIBRARY_ERROR
from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats, Indices, round_up


class Cases(NamedTuple):
    """The first four arrays have one entry per condition, and in the first two that is a row.

    Attributes:
        members: (cases, members) conditions.
        multipliers: The same shape: those that are tried where there is no hint.
        concerns: (boxes, cases): which must be ruled out where. None stands for all, everywhere.
        roundings: How many there are in a factor times a multiplier. With 1 and -1 there are none.
    """

    places: Indices
    factors: Floats
    offset: Floats
    is_soft: Indices
    members: Indices
    multipliers: Floats
    concerns: Indices | None = None
    roundings: int = 0

    def in_box(self, box: int) -> Indices:
        """Return which cases must be ruled out in one of the region's boxes."""
        return np.ones(len(self.members), bool) if self.concerns is None else self.concerns[box]

    def bound(
        self, bounds: Bounds, members: Indices, multipliers: Floats, tuner: Tuner | None = None
    ) -> Floats:
        """Bound the sum above, for (rows, boxes, members) conditions and their multipliers."""
        multipliers = np.maximum(multipliers, 0.0, dtype=np.float64)
        sizes = np.concatenate(list(bounds.output_sizes), axis=1)
        row, box = np.indices(members.shape[:2])[..., None, None]
        places, factors = self.places[members], self.factors[members]
        on_values = np.zeros((len(members), *sizes.shape))
        np.add.at(on_values, (row, box, places), multipliers[..., None] * factors)
        reach = np.vecdot(multipliers, np.vecdot(np.abs(factors), sizes[box, places]))
        rounding = (self.roundings + members.shape[2] - 1) * 2.0**-51 * reach  # in `on_values`
        rounding += FLOOR * multipliers.sum(axis=2)  # for a factor that underflows

        soft = multipliers * self.is_soft[members]
        shares = np.where(soft > 0, soft / soft.sum(axis=2, keepdims=True), 1.0)
        terms = np.concatenate([multipliers * self.offset[members], soft * np.log(shares)], axis=2)
        size = np.abs(terms).sum(axis=2) + soft.sum(axis=2)
        constant = terms.sum(axis=2) + rounding + (LIBRARY_ERROR + bounds.gamma) * size
        on_a, on_b = np.split(on_values, 2, axis=2)
        return bounds.upper({A: on_a, B: on_b}, constant, tuner)

    def is_ruled_out(self, members: Indices, upper: Floats) -> Indices:
        """Decide for (cases, members) conditions, from an upper bound on each one's g."""
        least = np.where(self.is_soft[members], np.exp(-upper), 0.0).sum(axis=1)
        return np.asarray((upper < 0).any(axis=1) | (least > 1 + members.shape[1] * LIBRARY_ERROR))


def cases_of(
    question: Within | SameClass | Avoids,
    outputs: tuple[int, ...],
    width: int,
    boxes: int = 1,
    focus: Focus | None = None,
) -> Cases:
    """Return cases of which one holds wherever the claim is false, given the outputs' `width`."""
    a = np.array(outputs)
    if isinstance(question, Within):
        return _distances(a, a + width, question)
    if isinstance(question, Avoids):
        return _forbidden(question.cases, width, boxes)
    focus = focus or Focus.on_all(len(outputs))
    focus.check(len(outputs), boxes)
    cases = _class_changes(a, a + width, question.confidence, focus)
    return cases._replace(factors=-cases.factors) if question.argmin else cases


def _distances(a: Indices, b: Indices, question: Within) -> Cases:
    """For each output in turn: B - A >= epsilon + rtol * abs(A), and the same of A - B.

    abs(A) is the larger of A and -A, so with `rtol` a case has a condition for each.
    """
    slopes = [question.rtol, -question.rtol] if question.rtol else [0.0]
    output, sign, slope = (
        each.ravel() for each in np.meshgrid(range(len(a)), [1.0, -1.0], slopes, indexing="ij")
    )
    places, factors = np.column_stack([b, a])[output], np.column_stack([sign, -sign - slope])
    offset = -np.array(question.epsilons(len(a)))[output]
    members = np.arange(len(offset)).reshape(-1, len(slopes))
    multipliers = np.full(members.shape, 1 / len(slopes))
    conditions = places, factors, offset, np.zeros(len(offset), bool)
    return Cases(*conditions, members, multipliers, roundings=2 if question.rtol else 0)


def _forbidden(cases: Sequence[Case], width: int, boxes: int) -> Cases:
    """A short case is filled up with copies of its first condition, and a short row with zeros."""
    numbers: dict[Constraint, int] = {}
    members = np.zeros((len(cases), max(len(case.constraints) for case in cases)), int)
    multipliers, concerns = np.zeros(members.shape), np.ones((boxes, len(cases)), bool)
    for c, (constraints, own_boxes) in enumerate(cases):
        own = [numbers.setdefault(each, len(numbers)) for each in constraints]
        members[c] = own + own[:1] * (members.shape[1] - len(own))
        multipliers[c, : len(own)] = 1 / len(own)
        if own_boxes is not None:
            concerns[:, c] = np.isin(np.arange(boxes), own_boxes)

    shape = len(numbers), max(1, *(len(each.a) + len(each.b) for each in numbers))
    places, factors, offset = np.zeros(shape, int), np.zeros(shape), np.zeros(len(numbers))
    for k, (a, b, threshold, _) in enumerate(numbers):
        terms: dict[int, Fraction] = {}
        for place, factor in (*a, *((width + j, factor) for j, factor in b)):
            terms[place] = terms.get(place, Fraction(0)) + factor
        scale = max(map(abs, terms.values()), default=0) or Fraction(1)
        places[k, : len(terms)] = list(terms)
        factors[k, : len(terms)] = [float(factor / scale) for factor in terms.values()]
        if -threshold / scale < LARGEST:
            offset[k] = round_up(max(-threshold / scale, Fraction(-LARGEST)))
        else:  # to leave a condition out asks for more
            factors[k] = 0.0
    is_soft = np.zeros(len(numbers), bool)
    return Cases(places, factors, offset, is_soft, members, multipliers, concerns, roundings=2)


def _differences(plus: Indices, minus: Indices) -> tuple[Indices, Floats]:
    """Return the places and the factors of values[plus] - values[minus]."""
    return np.column_stack([plus.ravel(), minus.ravel()]), np.tile([1.0, -1.0], (plus.size, 1))


def _all_of(plus: Indices, minus: Indices, offset: float) -> Cases:
    """Make cases of hard conditions, from arrays that broadcast to (cases, members)."""
    plus, minus = np.broadcast_arrays(plus, minus)
    members, count = np.arange(plus.size).reshape(plus.shape), plus.size
    conditions = *_differences(plus, minus), np.full(count, offset), np.zeros(count, bool)
    return Cases(*conditions, members, 1.0 * (members == members[:, :1]))


def _class_changes(a: Indices, b: Indices, confidence: float | None, focus: Focus) -> Cases:
    """Where the claim is false, A picks a class i, and B scores another as well as i.

    If i is one of the focus's picks, it has a case for each such rival. Otherwise let c be the
    box's lead. If i is c, then B[k] >= B[c] for some other k. If not, then for k = c and for each
    pick k, A[i] >= A[k], and with a confidence C also A[i] - A[k] >= log(C / (1 - C)).
    """
    odds = 0.0
    if confidence is not None:
        logs = math.log(confidence), math.log1p(-confidence)
        odds = logs[0] - logs[1] + LIBRARY_ERROR * sum(logs)  # rounded down, which asks for more
    picks = focus.weighed[: focus.picks]
    parts = [(-1, _of_pick(a, b, i, np.array(focus.weighed), confidence, odds)) for i in picks]
    for c in sorted(set(focus.leads)):
        ahead = [c, *(k for k in picks if k != c)]
        parts.append((c, _all_of(np.delete(a, ahead)[:, None], a[ahead], -max(odds, 0.0))))
        if c not in picks:
            parts.append((c, _all_of(np.delete(b, c)[:, None], b[c], 0.0)))
    leads = np.concatenate([np.full(len(part.members), lead) for lead, part in parts])
    concerns = np.equal.outer(focus.leads, leads) | (leads < 0) if focus.leads else None
    return _joined([part for _, part in parts])._replace(concerns=concerns)


def _of_pick(
    a: Indices, b: Indices, i: int, weighed: Indices, confidence: float | None, odds: float
) -> Cases:
    """For each rival j: B scores j as well as i, although A picks i.

    There are three tables of conditions, each with an entry for every class k:

        0: B[k] >= B[i]      1: A[i] >= A[k]      2, soft: A[i] - A[k] - log(C / (1 - C))

    Table 2 says that softmax(A)[i] >= C. From C = 1/2 on, that implies table 1. A case may take any
    entries of tables 1 and 2, if it takes none twice and none for k = i.
    """
    n = len(a)
    plus, minus = np.append(b, np.full(2 * n, a[i])), np.concatenate([np.full(n, b[i]), a, a])
    offset, is_soft = np.repeat([0.0, 0.0, -odds], n), np.repeat([False, False, True], n)
    tables = [1] if confidence is None else [1, 2] if confidence < 0.5 else [2]

    rivals = np.delete(np.arange(n), i)  # one case each
    others = np.tile(weighed[weighed != i], (n - 1, 1))
    is_left_out = ~np.isin(rivals, weighed)
    others[is_left_out, -1] = rivals[is_left_out]
    members = np.column_stack([rivals, *(table * n + others for table in tables)])
    # Half on B's change and half on A's lead over the same rival leaves differences alone.
    is_used = (members == rivals[:, None]) | (members == tables[0] * n + rivals[:, None])
    return Cases(*_differences(plus, minus), offset, is_soft, members, 0.5 * is_used)


def _joined(parts: list[Cases]) -> Cases:
    """A short case is filled up with copies of its first condition, which is a hard one."""
    parts = [part for part in parts if len(part.members)]
    most, first, filled = max(part.members.shape[1] for part in parts), 0, []
    for part in parts:
        missing = most - part.members.shape[1]
        members = first + np.hstack([part.members, part.members[:, [0] * missing]])
        multipliers = np.pad(part.multipliers, ((0, 0), (0, missing)))
        filled.append((*part[:4], members, multipliers))
        first += len(part.offset)
    places, factors, offset, is_soft, members, multipliers = map(
        np.concatenate, zip(*filled, strict=True)
    )
    return Cases(places, factors, offset, is_soft, members, multipliers)
