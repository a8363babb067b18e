"""A question as cases to refute: the rows and members of `rd_question` in the core's header."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reludiff.claim.question import Avoids, Constraint, HowFar, Question, SameClass, epsilon_of
from reludiff.support.arrays import Floats, Indices, round_up
from reludiff.support.errors import InputError

MAX_CLASSES = 128

# How close a search comes to an error floor that it cannot get below.
_FLOOR_GAP = 0.05

# Replay gives a hair less than the core's own values, so the core aims a little inside the gap.
_GAP_SHARE = 0.995


class CaseTable(NamedTuple):
    """The claim holds once every case is bounded below `threshold` on every box.

    If it `is_about_distance`, the cases are B - A and A - B for each chosen output in turn.
    """

    row_start: Indices
    output: Indices
    on_a: Floats
    on_delta: Floats
    offset: Floats
    case_start: Indices
    member_row: Indices
    member_is_soft: Indices
    member_weight: Floats
    threshold: float = 0.0
    gap: float = _FLOOR_GAP
    narrowing: bool = False
    is_about_distance: bool = False

    @property
    def size(self) -> int:
        return len(self.case_start) - 1

    @property
    def group(self) -> int:
        """How many cases in a row share a threshold while it narrows."""
        return 2 if self.is_about_distance else 1


class _Row(NamedTuple):
    entries: tuple[tuple[int, float, float], ...]  # output, coefficient of A, of B - A
    offset: float


def case_table(question: Question, outputs: Sequence[int]) -> CaseTable:
    """Return the cases of a question about the given outputs."""
    if isinstance(question, HowFar):
        return distance_table(outputs)._replace(narrowing=True, gap=question.gap * _GAP_SHARE)
    if isinstance(question, SameClass):
        return _class_changes(question, outputs)
    epsilon = epsilon_of(question)
    if epsilon is not None:
        return distance_table(outputs)._replace(threshold=epsilon)
    assert isinstance(question, Avoids)
    return _forbidden_cases(question)


def distance_table(outputs: Sequence[int]) -> CaseTable:
    """Return the cases B - A and A - B of each output, with a threshold of 0."""
    count = 2 * len(outputs)
    steps, zeros = np.arange(count + 1, dtype=np.int32), np.zeros(count)
    signs = np.array([1.0, -1.0] * len(outputs))
    output = np.repeat(outputs, 2)
    return CaseTable(
        steps,
        output,
        zeros,
        signs,
        zeros,
        steps,
        steps[:-1],
        zeros,
        zeros + 1,
        is_about_distance=True,
    )


def first_bounds(question: Question, table: CaseTable, boxes: int) -> Floats:
    """Return (boxes, cases) bounds that know nothing, but for cases that do not concern a box."""
    bounds = np.full((boxes, table.size), np.inf)
    if isinstance(question, Avoids) and not table.is_about_distance:
        for c, case in enumerate(question.cases):
            if case.boxes is not None:
                bounds[np.setdiff1d(np.arange(boxes), case.boxes), c] = -np.inf
    return bounds


def _class_changes(question: SameClass, classes: Sequence[int]) -> CaseTable:
    """One case for each class i that A may pick and each rival j that B may score as well.

    Its members are B's lead of j over i, then A's lead of i over every other class: as hard rows,
    as soft rows less the log odds of the confidence, or both. Where A gives probabilities, the
    confidence is one more hard row.
    """
    n, confidence = len(classes), question.confidence
    if confidence and question.scores not in ("logits", None):
        least = confidence if question.scores == "probabilities" else math.log(confidence) - 1e-12
        table = _class_changes(SameClass(), classes)
        return _with_least_scores(table, classes, least)
    if not 2 <= n <= MAX_CLASSES:
        raise InputError(f"top-1 needs from 2 to {MAX_CLASSES} outputs, not {n}")
    leads = [] if confidence and confidence >= 0.5 else [(0.0, False)]
    if confidence:
        # softmax_i >= C means sum(exp(-(lead - log odds))) <= 1. Less odds is safe.
        leads.append((math.log(confidence) - math.log1p(-confidence) - 1e-12, True))

    # There is a row for each pair in each block: first B's, then one block for each kind of lead.
    pairs = np.argwhere(~np.eye(n, dtype=bool))
    cases, blocks = np.arange(len(pairs)), 1 + len(leads)
    score = np.tile([-1.0, 1.0] if question.argmin else [1.0, -1.0], len(pairs))
    of_same_pick = pairs[:, :1] * (n - 1) + np.arange(n - 1)
    members = np.hstack(
        [cases[:, None], *(k * len(pairs) + of_same_pick for k in range(1, blocks))]
    )
    soft = np.repeat([False, *(is_soft for _, is_soft in leads)], len(pairs))
    # Half on B's row and half on A's lead over j leaves the differences: the differential bound.
    weights = 0.5 * (members % len(pairs) == cases[:, None]) * (members < 2 * len(pairs))
    return CaseTable(
        row_start=np.arange(0, 2 * blocks * len(pairs) + 1, 2),
        output=np.tile(np.asarray(classes)[pairs].ravel(), blocks),
        on_a=np.concatenate([-score, np.tile(score, blocks - 1)]),
        on_delta=np.concatenate([-score, np.zeros(len(score) * (blocks - 1))]),
        offset=np.repeat([0.0, *(-odds for odds, _ in leads)], len(pairs)),
        case_start=np.arange(0, members.size + 1, members.shape[1]),
        member_row=members.ravel(),
        member_is_soft=soft[members].ravel(),
        member_weight=weights.ravel(),
    )


def _with_least_scores(table: CaseTable, classes: Sequence[int], least: float) -> CaseTable:
    """Add the member A[i] >= least to each case in which A picks class i."""
    n, rows = len(classes), len(table.offset)

    def extended(members: Indices, last: Indices | float) -> Indices:
        by_case = members.reshape(table.size, -1)
        return np.column_stack([by_case, np.broadcast_to(last, table.size)]).ravel()

    return table._replace(
        row_start=np.append(table.row_start, table.row_start[-1] + np.arange(1, n + 1)),
        output=np.append(table.output, classes),
        on_a=np.append(table.on_a, np.ones(n)),
        on_delta=np.append(table.on_delta, np.zeros(n)),
        offset=np.append(table.offset, np.full(n, -least)),
        case_start=table.case_start + np.arange(table.size + 1),
        member_row=extended(table.member_row, rows + np.repeat(np.arange(n), n - 1)),
        member_is_soft=extended(table.member_is_soft, False),
        member_weight=extended(table.member_weight, 0.0),
    )


def _row_of(constraint: Constraint) -> _Row:
    """Scale a constraint so that its coefficients are float64 values, the largest about 1."""
    from fractions import Fraction

    pairs: dict[int, list[Fraction]] = {}
    for of_b, terms in enumerate((constraint.a, constraint.b)):
        for output, factor in terms:
            pair = pairs.setdefault(output, [Fraction(0), Fraction(0)])
            pair[0] += factor
            pair[1] += factor * of_b  # B = A + (B - A)
    factors = [factor for pair in pairs.values() for factor in pair]
    multiple = math.lcm(*(factor.denominator for factor in factors))
    divisor = math.gcd(*(int(factor * multiple) for factor in factors)) or 1
    largest = int(max(map(abs, factors), default=0) * multiple / divisor)
    scale = Fraction(multiple, divisor << max(0, largest.bit_length() - 1))
    if any(float(factor * scale) != factor * scale for factor in factors):
        raise InputError("an output constraint's coefficients have too many digits for float64")
    if abs(constraint.threshold * scale) > 1e300:
        raise InputError("an output constraint's constant is too large for float64")
    entries = tuple((j, float(a * scale), float(d * scale)) for j, (a, d) in pairs.items())
    return _Row(entries, round_up(-constraint.threshold * scale))


def _forbidden_cases(question: Avoids) -> CaseTable:
    members = [_row_of(each) for case in question.cases for each in case.constraints]
    rows = {row: number for number, row in enumerate(dict.fromkeys(members))}
    entries = np.array([entry for row in rows for entry in row.entries]).reshape(-1, 3)
    sizes = np.array([len(case.constraints) for case in question.cases])
    return CaseTable(
        row_start=np.cumsum([0, *(len(row.entries) for row in rows)]),
        output=entries[:, 0].astype(np.int32),
        on_a=entries[:, 1],
        on_delta=entries[:, 2],
        offset=np.array([row.offset for row in rows]),
        case_start=np.cumsum([0, *sizes]),
        member_row=np.array([rows[row] for row in members]),
        member_is_soft=np.zeros(len(members), bool),
        member_weight=np.repeat(1 / sizes, sizes),
    )
