"""The ways in which a claim can be false, and the rows that rule them out.

A condition is g = values[plus] - values[minus] + offset, where the values are A's outputs and then
B's. A case holds at an input if each of its hard conditions has g >= 0, and its soft ones together
have sum(exp(-g)) <= 1. Take any multipliers w >= 0, and let M be the sum of the soft ones. Then

    sum(w * g) + the sum over the soft conditions of w * log(w / M) >= 0

wherever the case holds, by Jensen's inequality. So a negative upper bound on that rules it out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.advice import Tuner
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.layers import A, B
from reludiff.claim.focus import Focus
from reludiff.claim.question import SameClass, Within
from reludiff.lowering.intervals import LIBRARY_ERROR
from reludiff.support.arrays import Floats, Indices


class Cases(NamedTuple):
    """The first four arrays have one entry per condition.

    Attributes:
        members: (cases, members) conditions.
        multipliers: The same shape: those that are tried where there is no hint.
        lead_of_case: A case concerns only the boxes with this lead, unless it is -1.
    """

    plus: Indices
    minus: Indices
    offset: Floats
    is_soft: Indices
    members: Indices
    multipliers: Floats
    lead_of_case: Indices
    lead_of_box: tuple[int, ...] = ()

    def in_box(self, box: int) -> Indices:
        """Return which cases must be ruled out in one of the region's boxes."""
        return np.isin(self.lead_of_case, [-1, *self.lead_of_box[box : box + 1]])

    def bound(
        self, bounds: Bounds, members: Indices, multipliers: Floats, tuner: Tuner | None = None
    ) -> Floats:
        """Bound the sum above, for (rows, boxes, members) conditions and their multipliers."""
        multipliers = np.maximum(multipliers, 0.0, dtype=np.float64)
        sizes = np.concatenate(list(bounds.output_sizes), axis=1)
        row, box = np.indices(members.shape[:2])[..., None]
        plus, minus = self.plus[members], self.minus[members]
        on_values = np.zeros((len(members), *sizes.shape))
        np.add.at(on_values, (row, box, plus), multipliers)
        np.subtract.at(on_values, (row, box, minus), multipliers)
        reach = np.vecdot(multipliers, sizes[box, plus] + sizes[box, minus])
        rounding = (members.shape[2] - 1) * 2.0**-51 * reach  # of the sums in `on_values`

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
    question: Within | SameClass,
    outputs: tuple[int, ...],
    width: int,
    boxes: int = 1,
    focus: Focus | None = None,
) -> Cases:
    """Return cases of which one holds wherever the claim is false, given the outputs' `width`."""
    a = np.array(outputs)
    if isinstance(question, Within):
        return _distances(a, a + width, question.epsilon)
    focus = focus or Focus.on_all(len(outputs))
    focus.check(len(outputs), boxes)
    cases = _class_changes(a, a + width, question.confidence, focus)
    return cases._replace(plus=cases.minus, minus=cases.plus) if question.argmin else cases


def _distances(a: Indices, b: Indices, epsilon: float) -> Cases:
    """For each output in turn: B - A >= epsilon, and A - B >= epsilon."""
    plus, minus = np.column_stack([b, a]).ravel(), np.column_stack([a, b]).ravel()
    return _all_of(plus[:, None], minus[:, None], -epsilon)


def _all_of(plus: Indices, minus: Indices, offset: float, lead: int = -1) -> Cases:
    """Make cases of hard conditions, from arrays that broadcast to (cases, members)."""
    plus, minus = np.broadcast_arrays(plus, minus)
    members, count = np.arange(plus.size).reshape(plus.shape), plus.size
    conditions = plus.ravel(), minus.ravel(), np.full(count, offset), np.zeros(count, bool)
    return Cases(*conditions, members, 1.0 * (members == members[:, :1]), np.full(len(plus), lead))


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
    parts = [_of_pick(a, b, i, np.array(focus.weighed), confidence, odds) for i in picks]
    for c in sorted(set(focus.leads)):
        ahead = [c, *(k for k in picks if k != c)]
        parts.append(_all_of(np.delete(a, ahead)[:, None], a[ahead], -max(odds, 0.0), c))
        if c not in picks:
            parts.append(_all_of(np.delete(b, c)[:, None], b[c], 0.0, c))
    return _joined(parts, focus.leads)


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
    return Cases(plus, minus, offset, is_soft, members, 0.5 * is_used, np.full(n - 1, -1))


def _joined(parts: list[Cases], leads: tuple[int, ...]) -> Cases:
    """A short case is filled up with copies of its first condition, which is a hard one."""
    parts = [part for part in parts if len(part.members)]
    most, first, filled = max(part.members.shape[1] for part in parts), 0, []
    for part in parts:
        missing = most - part.members.shape[1]
        members = first + np.hstack([part.members, part.members[:, [0] * missing]])
        multipliers = np.pad(part.multipliers, ((0, 0), (0, missing)))
        filled.append((*part[:4], members, multipliers, part.lead_of_case))
        first += len(part.plus)
    return Cases._make([*map(np.concatenate, zip(*filled, strict=True)), leads])
