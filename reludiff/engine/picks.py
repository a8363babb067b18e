"""Choose the few classes of a top-1 question that get a case for each rival."""

from __future__ import annotations

import math

import numpy as np

from reludiff.claim.focus import MAX_MEMBERS, Focus
from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.engine.leads import best_class
from reludiff.engine.problem import Problem
from reludiff.engine.search import State
from reludiff.support.arrays import Indices

_SAMPLES = 1024


def with_picks(query: Query, problem: Problem, state: State) -> Problem:
    """Pick the classes that a search with no picks left open, the likeliest first."""
    question, outputs = problem.question, query.claim.outputs
    assert isinstance(question, SameClass)
    assert problem.focus is not None
    leads, n = problem.focus.leads, len(outputs)
    is_open, reached = np.zeros(n, bool), np.full(n, -np.inf)
    by_lead = (each.reshape(-1, 2, n - 1) for each in (state.bounds, state.reached))
    for lead, (in_a, in_b), (values, _) in zip(sorted(set(leads)), *by_lead, strict=True):
        others = np.arange(n) != lead
        is_open[others] |= ~(in_a < 0)
        is_open[lead] |= not (in_b < 0).all()
        reached[others] = np.maximum(reached[others], values)
    if not is_open.any():
        return problem
    wins = np.bincount([*leads, *_classes_at_random(query, question)], minlength=n)
    ranking = tuple(np.lexsort((-reached, -wins, ~is_open)).tolist())
    return problem.asking(question, outputs, _widest(leads, ranking, int(is_open.sum())))


def _classes_at_random(query: Query, question: SameClass) -> Indices:
    points = query.claim.region.sample(query.a.affordable_rows(_SAMPLES), np.random.default_rng(0))
    with np.errstate(all="ignore"):
        return best_class(query.a.logits()(points)[:, query.claim.outputs], question)


def _widest(leads: tuple[int, ...], ranking: tuple[int, ...], wanted: int) -> Focus:
    """Take as many picks as there is room for, and weigh as many classes as then still fit."""
    classes = len(ranking)
    for picks in range(min(wanted, math.isqrt(MAX_MEMBERS // classes)), 0, -1):
        focus = Focus(leads if picks < classes else (), ranking, picks)
        if (room := MAX_MEMBERS // focus.most_cases(classes)) >= max(picks, 2):
            return focus._replace(weighed=ranking[:room])
    return Focus(leads)
