"""The class that leads in each box, on which the cases of a top-1 question focus at first.

Without a confidence, the claim holds on a box just if both networks keep the class that A picks at
its centre: on the way to another class A passes a tie, where B cannot put both classes first. So no
class need be a pick. With a confidence A may change class, and `picks` chooses some. So it
may on a grid, where a step can jump over the tie.
"""

from __future__ import annotations

import numpy as np

from reludiff.claim.focus import Focus, check_classes
from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

# With a confidence, up to this many classes are all picks, which saves the pass that chooses some.
_FEW_CLASSES = 16


def first_focus(query: Query, question: SameClass, may_jump: bool = False) -> Focus:
    """Return a focus that takes no pass to find."""
    classes = len(query.claim.outputs)
    check_classes(classes)
    if (question.confidence is not None or may_jump) and classes <= _FEW_CLASSES:
        return Focus.on_all(classes)
    return on_leads(query, question)


def on_leads(query: Query, question: SameClass) -> Focus:
    """Return the focus with no picks, whose leads are A's classes at the centres of the boxes."""
    region = query.claim.region
    leads, roots, step = [], range(len(region.roots)), query.a.affordable_rows(1024)
    logits = query.a.logits()  # which, unlike their Softmax, do not underflow to a tie
    for first in roots[::step]:
        check_time()
        centres = np.array([*map(region.centre, roots[first : first + step])])
        with np.errstate(all="ignore"):
            scores = logits(region.inputs_at(centres), query.claim.arithmetic)
        leads += best_class(scores[:, query.claim.outputs], question).tolist()
    return Focus(tuple(leads))


def best_class(scores: Floats, question: SameClass) -> Indices:
    return np.asarray(scores.argmin(axis=-1) if question.argmin else scores.argmax(axis=-1))


def lead_in_b(of_a: Floats, of_b: Floats, question: SameClass) -> Floats:
    """For each row of scores, how far B puts A's class ahead of the best other."""
    is_pick = best_class(of_a, question)[:, None] == np.arange(of_a.shape[1])
    scores = -of_b if question.argmin else of_b
    return np.asarray(scores[is_pick] - np.where(is_pick, -np.inf, scores).max(axis=1))
