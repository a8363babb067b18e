"""How far a claim is from being broken, in the units of the outputs."""

from __future__ import annotations

import math

import numpy as np

from reludiff.claim.heads import final_softmax
from reludiff.claim.query import Query
from reludiff.claim.question import (
    Avoids,
    Constraint,
    HowFar,
    Question,
    SameClass,
    Within,
    epsilon_of,
)
from reludiff.engine.cases import scale_of
from reludiff.engine.leads import lead_in_b
from reludiff.engine.problem import Problem
from reludiff.support.arrays import Floats

_LEAST = 1e-300  # anything smaller is no margin


def has_margin(question: Question) -> bool:
    """For one epsilon the bounds say it all. A confidence leaves out inputs with thin leads."""
    if isinstance(question, SameClass):
        return question.confidence is None
    return not isinstance(question, HowFar) and epsilon_of(question) is None


def margins_at(query: Query, x: Floats, root: int) -> Floats:
    """Return the margin at each row of inputs by plain evaluation; infinity where there is none.

    For top-1 it is B's lead of A's class over the best other. Otherwise it is how far the outputs
    are from the nearest violation, which is as far as the constraint that they meet least.
    """
    claim, question, chosen = query.claim, query.claim.question, list(query.claim.outputs)
    with np.errstate(all="ignore"):
        a = query.a(x, claim.arithmetic).astype(np.float64)
        b = a if claim.alone else query.b(x, claim.arithmetic).astype(np.float64)
        if isinstance(question, SameClass):
            margins = lead_in_b(a[:, chosen], b[:, chosen], question)
        elif isinstance(question, Within):
            room = (question.rtol * np.abs(a) - np.abs(b - a))[:, chosen]
            margins = (room + question.epsilons(len(chosen))).min(axis=1)
        else:
            assert isinstance(question, Avoids)
            margins = np.full(len(x), np.inf)
            for constraints, boxes in question.cases:
                if boxes is None or root in boxes:
                    shortfalls = [_shortfall(each, a, b) for each in constraints]
                    margins = np.minimum(margins, np.max(shortfalls, axis=0))
    return np.where(np.isnan(margins), np.inf, margins)


def proved_margin(query: Query, problem: Problem, bounds: Floats) -> float | None:
    """Return a margin that every input keeps, from the bounds of a proof.

    The core bounds a case by a mean of its rows, whose weights add up to 1 within 2^-22. So at each
    input some row is about that low, and its constraint is missed by that over the row's scale.
    A box that was settled by evaluation has no such bound, and one that was settled by slopes has
    a bound that stands for its sign alone.
    """
    table, question = problem.table, query.claim.question
    if not has_margin(question) or problem.evaluation or bounds.max() > -_LEAST:
        return None
    if isinstance(question, SameClass):
        on_logits = not any(final_softmax(each)[0] for each in (query.a, query.b))
        if len(table.member_row) > table.size or not on_logits:
            return None
        bounds = bounds[table.on_delta[table.row_start[:-1]] != 0]  # those of B's lead
    scales = np.ones(len(bounds))
    if isinstance(question, Within):
        question = question.as_cases(query.claim.outputs)
    if isinstance(question, Avoids):
        scales = np.array([float(max(map(scale_of, c.constraints))) for c in question.cases])
    least = float((-bounds / scales).min(initial=math.inf)) * (1 - 2.0**-19)
    return least if _LEAST < least < math.inf else None


def _shortfall(constraint: Constraint, a: Floats, b: Floats) -> Floats:
    sides = (a, constraint.a), (b, constraint.b)
    terms = (float(factor) * outputs[:, i] for outputs, own in sides for i, factor in own)
    return np.asarray(float(constraint.threshold) - sum(terms, np.zeros(len(a))))
