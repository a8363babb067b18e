"""Counterexamples to top-1 in the thin band between a decision boundary of A and that of B."""

from __future__ import annotations

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.engine.leads import best_class
from reludiff.exact import outputs_violate
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

_HALVINGS = 54  # of a segment, after which its ends are neighbours in float64


def where_they_part(query: Query, question: SameClass, far: Floats, root: int) -> Floats | None:
    """Return a point that seems to break the claim, between `far` and the centre of its box.

    Where both networks have changed class at `far`, they most likely did so at different points
    of the way. A gradient does not find the band between those, but halving does.
    """
    claim, _, a, b = query
    near, classes = claim.region.centre(root), list(claim.outputs)
    with np.errstate(all="ignore"):
        ends = claim.region.inputs_at(np.array([near, far]))
        lead, last = best_class(a(ends, claim.arithmetic)[:, classes], question)
        for _ in range(_HALVINGS if lead != last else 0):
            check_time()
            middle = near / 2 + far / 2
            (x,) = claim.region.inputs_at(middle[None])
            of_a, of_b = a(x, claim.arithmetic), b(x, claim.arithmetic)
            if outputs_violate(question, of_a, of_b, classes, root):
                return middle
            keeps_lead = best_class(of_a[classes], question) == lead
            near, far = (middle, far) if keeps_lead else (near, middle)
    return None
