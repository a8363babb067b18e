"""Tell a top-1 claim that B breaks from one on a region where A is unstable by itself."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import Avoids, Case, Constraint, SameClass
from reludiff.engine.evidence import Evidence
from reludiff.engine.leads import on_leads
from reludiff.engine.problem import Problem
from reludiff.engine.verdict import Outcome


def a_changes_class(
    query: Query, outcome: Outcome, search: Callable[[Problem, Evidence], Outcome | None]
) -> bool | None:
    """Return True if an input shows it on replay, False if bounds rule it out, and else None.

    Args:
        outcome: Of the search about the claim, which often settles this too.
        search: Works on a problem for a while, if there is time.
    """
    question, problem = query.claim.question, outcome.problem
    if not isinstance(question, SameClass) or (outcome.proves and question.confidence):
        return None
    if problem.whole is not None or problem.evaluation:  # a proof on a grid lets A change class
        if outcome.proves:
            return None
    elif outcome.proves or (not question.confidence and _rules_out_those_of_a(outcome)):
        return False
    alone = query.with_claim(question=drawing_level_in_a(query, question))
    evidence = Evidence(alone, attack=False)
    if evidence.look_for_counterexample(problem, outcome.state):
        return True
    problem = problem._replace(evaluation=problem.evaluation and problem.evaluation.asking(alone))
    own = search(problem.asking(alone.claim.question, alone.claim.outputs), evidence)
    if own is None:
        return None
    if own.proves:
        return False
    return evidence.look_for_counterexample(own.problem, own.state) or None


def _rules_out_those_of_a(outcome: Outcome) -> bool:
    """With no picks each case is one row, which reads either A or B."""
    focus, table = outcome.problem.focus, outcome.problem.table
    if focus is None or focus.picks:
        return False
    return bool((outcome.state.bounds[table.on_delta[table.row_start[:-1]] == 0] < 0).all())


def drawing_level_in_a(query: Query, question: SameClass) -> Avoids:
    """In some box, A scores a class no worse than the one that it picks at the centre."""
    classes, sign = query.claim.outputs, Fraction(-1 if question.argmin else 1)
    leads, cases = on_leads(query, question).leads, []
    for lead in sorted(set(leads)):
        boxes = tuple(np.flatnonzero(np.equal(leads, lead)).tolist())
        for rival in (*classes[:lead], *classes[lead + 1 :]):
            draws_level = Constraint(((rival, sign), (classes[lead], -sign)), (), Fraction(0))
            cases.append(Case((draws_level,), boxes))
    return Avoids(tuple(cases))
