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
from reludiff.claim.question import SameClass, Within
from reludiff.exact.enclosure import LIBRARY_ERROR
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

MAX_CLASSES = 128


class Cases(NamedTuple):
    """The first four arrays have one entry per condition.

    Attributes:
        members: (cases, members) conditions.
        multipliers: The same shape: those that are tried where there is no hint.
    """

    plus: Indices
    minus: Indices
    offset: Floats
    is_soft: Indices
    members: Indices
    multipliers: Floats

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


def cases_of(question: Within | SameClass, outputs: tuple[int, ...], width: int) -> Cases:
    """Return cases of which one holds wherever the claim is false, given the outputs' `width`."""
    a = np.array(outputs)
    if isinstance(question, Within):
        return _distances(a, a + width, question.epsilon)
    if not 2 <= len(outputs) <= MAX_CLASSES:
        raise InputError(f"top-1 needs from 2 to {MAX_CLASSES} outputs, not {len(outputs)}")
    return _class_changes(a, a + width, question)


def _distances(a: Indices, b: Indices, epsilon: float) -> Cases:
    """For each output in turn: B - A >= epsilon, and A - B >= epsilon."""
    plus, minus = np.column_stack([b, a]).ravel(), np.column_stack([a, b]).ravel()
    count = len(plus)
    offset, is_soft = np.full(count, -epsilon), np.zeros(count, bool)
    return Cases(plus, minus, offset, is_soft, np.arange(count)[:, None], np.ones((count, 1)))


def _class_changes(a: Indices, b: Indices, question: SameClass) -> Cases:
    """For each class i and each rival j: B scores j as well as i, although A picks i.

    There are three tables of conditions, each with an entry for every i and k:

        0: B[k] >= B[i]      1: A[i] >= A[k]      2, soft: A[i] - A[k] - log(C / (1 - C))

    Table 2 says that softmax(A)[i] >= C. From C = 1/2 on, that implies table 1.
    """
    n, confidence = len(a), question.confidence
    i, k = np.indices((n, n)).reshape(2, -1)
    plus, minus = np.concatenate([b[k], a[i], a[i]]), np.concatenate([b[i], a[k], a[k]])
    if question.argmin:
        plus, minus = minus, plus
    tables, odds = [1], 0.0
    if confidence is not None:
        tables = [1, 2] if confidence < 0.5 else [2]
        logs = math.log(confidence), math.log1p(-confidence)
        odds = logs[0] - logs[1] + LIBRARY_ERROR * sum(logs)  # rounded down, which asks for more

    changes = np.flatnonzero(i != k)  # one case each
    rivals = np.repeat(changes.reshape(n, n - 1), n - 1, axis=0)
    members = np.column_stack([changes, *(table * n * n + rivals for table in tables)])
    # Half on B's change and half on A's lead over the same rival leaves differences alone.
    is_used = (members % (n * n) == changes[:, None]) & (members < (tables[0] + 1) * n * n)
    offset, is_soft = np.repeat([0.0, 0.0, -odds], n * n), np.repeat([False, False, True], n * n)
    return Cases(plus, minus, offset, is_soft, members, 0.5 * is_used)
