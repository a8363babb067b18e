"""A question as cases to refute: the rows and members of `rd_question` in the core's header."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.claim.focus import Focus
from reludiff.claim.question import (
    Avoids,
    Constraint,
    HowFar,
    Question,
    SameClass,
    Within,
    epsilon_of,
)
from reludiff.support.arrays import Floats, Indices, round_up
from reludiff.support.errors import InputError

# How close a search comes to an error floor that it cannot get below.
_FLOOR_GAP = 0.05

# Replay gives a hair less than the core's own values, so the core aims a little inside the gap.
_GAP_SHARE = 0.995


class CaseTable(NamedTuple):
    """The claim holds once every case is bounded below `threshold` on every box.

    If it `is_about_distance`, the cases are B - A and A - B for each chosen output in turn.
    `concerns` is a (boxes, cases) mask, if some cases are for some boxes only.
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
    concerns: Indices | None = None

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


def case_table(
    question: Question, outputs: Sequence[int], boxes: int, focus: Focus | None = None
) -> CaseTable:
    """Return the cases of a question about the given outputs, on so many boxes."""
    if isinstance(question, HowFar):
        return distance_table(outputs)._replace(narrowing=True, gap=question.gap * _GAP_SHARE)
    if isinstance(question, SameClass):
        focus = focus or Focus.on_all(len(outputs))
        focus.check(len(outputs), boxes)
        return _class_changes(question, np.array(outputs), focus)
    epsilon = epsilon_of(question)
    if epsilon is not None:
        return distance_table(outputs)._replace(threshold=epsilon)
    if isinstance(question, Within):
        question = question.as_cases(outputs)
    return _forbidden_cases(question, boxes)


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


def first_bounds(table: CaseTable, boxes: int) -> Floats:
    """Return (boxes, cases) bounds that know nothing, but for cases that do not concern a box."""
    if table.concerns is None:
        return np.full((boxes, table.size), np.inf)
    return np.where(table.concerns, np.inf, -np.inf)


def _class_changes(question: SameClass, classes: Indices, focus: Focus) -> CaseTable:
    """The cases of the picks, then for each lead in rising order those of A and those of B.

    Let A pick class i where the claim is false, in a box whose lead is c. If i is a pick, one of
    its own cases holds. If it is c, then B scores a rival no worse than c. Any other i scores no
    worse in A than c and the picks, and by the log odds better if the softmax gives the confidence.
    """
    picks, everyone = focus.weighed[: focus.picks], np.arange(len(classes))
    sign, odds = -1.0 if question.argmin else 1.0, max(_log_odds(question) or 0.0, 0.0)
    parts = [(-1, _of_picks(question, classes, focus))] if picks else []
    for lead in sorted(set(focus.leads)):
        in_a = classes[np.setdiff1d(everyone, [lead, *picks])]
        ahead = classes[list(dict.fromkeys([lead, *picks]))]
        parts.append((lead, _drawing_level(in_a, ahead, sign, 0.0, odds)))
        if lead not in picks:
            in_b = classes[everyone != lead]
            parts.append((lead, _drawing_level(in_b, classes[[lead]], sign, sign, 0.0)))
    lead_of_case = np.concatenate([np.full(part.size, lead) for lead, part in parts])
    concerns = np.equal.outer(focus.leads, lead_of_case) | (lead_of_case < 0)
    table = _joined([part for _, part in parts])
    return table._replace(concerns=concerns) if focus.leads else table


def _log_odds(question: SameClass) -> float | None:
    """softmax[i] >= C means sum(exp(-(z[i] - z[k] - log odds))) <= 1. Less odds is safe."""
    if question.confidence is None or question.scores not in ("logits", None):
        return None
    return math.log(question.confidence) - math.log1p(-question.confidence) - 1e-12


def _drawing_level(
    rivals: Indices, leaders: Indices, on_a: float, on_delta: float, by: float
) -> CaseTable:
    """One case for each rival: that it is ahead of all the leaders, `by` so much or more."""
    pairs = np.stack(np.meshgrid(rivals, leaders, indexing="ij"), axis=-1)
    count = len(rivals) * len(leaders)
    steps, signs = np.arange(count + 1, dtype=np.int32), np.tile([1.0, -1.0], count)
    return CaseTable(
        row_start=2 * steps,
        output=pairs.ravel(),
        on_a=on_a * signs,
        on_delta=on_delta * signs,
        offset=np.full(count, -by),
        case_start=steps[:: len(leaders)],
        member_row=steps[:-1],
        member_is_soft=np.zeros(count, bool),
        member_weight=1.0 * (steps[:-1] % len(leaders) == 0),
    )


def _of_picks(question: SameClass, classes: Indices, focus: Focus) -> CaseTable:
    """One case for each pick i and each rival j that B may score as well.

    Its members are B's lead of j over i, then A's lead of i over the classes that are weighed: as
    hard rows, as soft rows less the log odds of the confidence, or both. Where A gives
    probabilities, the confidence is one more hard row. To leave a class out only weakens a case.
    """
    n, picks, odds = len(classes), np.array(focus.weighed[: focus.picks]), _log_odds(question)
    leads = [] if odds is not None and (question.confidence or 0) >= 0.5 else [(0.0, False)]
    leads += [] if odds is None else [(odds, True)]

    # There is a row for each pair in each block: first B's, then one block for each kind of lead.
    place, rival = np.nonzero(picks[:, None] != np.arange(n))
    cases, blocks = np.arange(len(place), dtype=np.int32), 1 + len(leads)
    score = np.tile([-1.0, 1.0] if question.argmin else [1.0, -1.0], len(cases))
    pair_of = np.full((len(picks), n), -1, np.int32)
    pair_of[place, rival] = cases
    weighed = pair_of[:, focus.weighed]
    weighed = weighed[weighed >= 0].reshape(len(picks), -1)[place]
    is_left_out = ~np.isin(rival, focus.weighed)
    weighed[is_left_out, -1] = cases[is_left_out]
    members = np.hstack([cases[:, None], *(k * len(cases) + weighed for k in range(1, blocks))])
    soft = np.repeat([False, *(is_soft for _, is_soft in leads)], len(cases))
    # Half on B's row and half on A's lead over j leaves the differences: the differential bound.
    is_used = (members == cases[:, None]) | (members == len(cases) + cases[:, None])
    table = CaseTable(
        row_start=np.arange(0, 2 * blocks * len(cases) + 1, 2),
        output=np.tile(classes[np.column_stack([picks[place], rival])].ravel(), blocks),
        on_a=np.concatenate([-score, np.tile(score, blocks - 1)]),
        on_delta=np.concatenate([-score, np.zeros(len(score) * (blocks - 1))]),
        offset=np.repeat([0.0, *(-by for by, _ in leads)], len(cases)),
        case_start=np.arange(0, members.size + 1, members.shape[1]),
        member_row=members.ravel(),
        member_is_soft=soft[members].ravel(),
        member_weight=0.5 * is_used.ravel(),
    )
    if question.confidence is None or odds is not None:
        return table
    is_log = question.scores == "log-probabilities"
    least = math.log(question.confidence) - 1e-12 if is_log else question.confidence
    return _with_least_scores(table, classes[picks], least)


def _with_least_scores(table: CaseTable, picks: Indices, least: float) -> CaseTable:
    """Add the member A[i] >= least to each case in which A picks class i."""
    n, rows = len(picks), len(table.offset)

    def extended(members: Indices, last: Indices | float) -> Indices:
        by_case = members.reshape(table.size, -1)
        return np.column_stack([by_case, np.broadcast_to(last, table.size)]).ravel()

    return table._replace(
        row_start=np.append(table.row_start, table.row_start[-1] + np.arange(1, n + 1)),
        output=np.append(table.output, picks),
        on_a=np.append(table.on_a, np.ones(n)),
        on_delta=np.append(table.on_delta, np.zeros(n)),
        offset=np.append(table.offset, np.full(n, -least)),
        case_start=table.case_start + np.arange(table.size + 1),
        member_row=extended(table.member_row, rows + np.repeat(np.arange(n), table.size // n)),
        member_is_soft=extended(table.member_is_soft, False),
        member_weight=extended(table.member_weight, 0.0),
    )


def _joined(tables: Sequence[CaseTable]) -> CaseTable:
    """The cases of several tables, one after another."""

    def starts(name: str) -> Indices:
        return np.cumsum(np.concatenate([[0], *(np.diff(getattr(t, name)) for t in tables)]))

    def whole(name: str) -> Floats:
        return np.concatenate([getattr(t, name) for t in tables])

    first_rows = np.cumsum([0, *(len(t.offset) for t in tables)]).tolist()
    return CaseTable(
        row_start=starts("row_start"),
        output=whole("output"),
        on_a=whole("on_a"),
        on_delta=whole("on_delta"),
        offset=whole("offset"),
        case_start=starts("case_start"),
        member_row=np.concatenate([t.member_row + first_rows[k] for k, t in enumerate(tables)]),
        member_is_soft=whole("member_is_soft"),
        member_weight=whole("member_weight"),
    )


def scale_of(constraint: Constraint) -> Fraction:
    """Return what makes a constraint's coefficients short in binary, and the largest about 1."""
    factors = [factor for pair in _coefficients(constraint).values() for factor in pair]
    multiple = math.lcm(*(factor.denominator for factor in factors))
    divisor = math.gcd(*(int(factor * multiple) for factor in factors)) or 1
    largest = int(max(map(abs, factors), default=0) * multiple / divisor)
    return Fraction(multiple, divisor << max(0, largest.bit_length() - 1))


def _coefficients(constraint: Constraint) -> dict[int, list[Fraction]]:
    """Those of A and of B - A, for each output."""
    pairs: dict[int, list[Fraction]] = {}
    for of_b, terms in enumerate((constraint.a, constraint.b)):
        for output, factor in terms:
            pair = pairs.setdefault(output, [Fraction(0), Fraction(0)])
            pair[0] += factor
            pair[1] += factor * of_b  # B = A + (B - A)
    return pairs


def _row_of(constraint: Constraint) -> _Row:
    pairs, scale = _coefficients(constraint), scale_of(constraint)
    if any(float(factor * scale) != factor * scale for pair in pairs.values() for factor in pair):
        raise InputError("an output constraint's coefficients have too many digits for float64")
    if abs(constraint.threshold * scale) > 1e300:
        raise InputError("an output constraint's constant is too large for float64")
    entries = tuple((j, float(a * scale), float(d * scale)) for j, (a, d) in pairs.items())
    return _Row(entries, round_up(-constraint.threshold * scale))


def _forbidden_cases(question: Avoids, boxes: int) -> CaseTable:
    members = [_row_of(each) for case in question.cases for each in case.constraints]
    rows = {row: number for number, row in enumerate(dict.fromkeys(members))}
    entries = np.array([entry for row in rows for entry in row.entries]).reshape(-1, 3)
    sizes = np.array([len(case.constraints) for case in question.cases])
    concerns = np.ones((boxes, len(sizes)), bool)
    for c, case in enumerate(question.cases):
        if case.boxes is not None:
            concerns[:, c] = np.isin(np.arange(boxes), case.boxes)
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
        concerns=concerns,
    )
