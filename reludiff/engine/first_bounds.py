"""What is known before any pass. On a large network even intervals take seconds.

The core also carries its rounding as intervals, which a network as deep as ResNet-18 blows up
beyond use. So at a single input, large networks are simply evaluated.

A claim of monotonicity may be settled by slopes, which no pass could do.
"""

from __future__ import annotations

import contextlib

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.untied import Untied
from reludiff.engine.cases import first_bounds
from reludiff.engine.evidence import Evidence
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Start
from reludiff.exact.compensated import enclose_closely
from reludiff.lowering.magnitudes import largest_difference
from reludiff.network import Rounding
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime, seconds_left, time_limit

_BARELY = -(2.0**-1020)  # the bound of a case that is ruled out, but with no margin
_LARGE = 1 << 26  # multiplications, in both networks

# A generous guess at what evaluating costs. With less time, the core's intervals are the safer use.
_SECONDS_PER_MULTIPLICATION = 4e-9


def first_start(query: Query, problem: Problem, settings: Settings, evidence: Evidence) -> Start:
    """Return every root, with its first bounds. A checker could not repeat them in a proof."""
    start = Start.at_roots(first_bounds(problem.table, len(problem.lower)))
    if settings.record_proof:
        return start
    if not problem.table.is_about_distance:
        return (
            _by_slopes(query, start, evidence) if isinstance(query.claim.region, Untied) else start
        )
    if (work := query.a.multiplications + query.b.multiplications) < _LARGE:
        return start
    with np.errstate(all="ignore"):
        if _is_one_evaluation(query) and work * _SECONDS_PER_MULTIPLICATION < seconds_left():
            most = _differences(query)
            if np.isfinite(most).all():
                return start._replace(
                    box_bounds=most.reshape(1, -1), reached=-most[:, ::-1].ravel()
                )
        inputs = float(np.maximum(-problem.lower, problem.upper).max())
        return start._replace(
            box_bounds=np.minimum(start.box_bounds, largest_difference(problem.joint, inputs))
        )


def _by_slopes(query: Query, start: Start, evidence: Evidence) -> Start:
    from reludiff.engine.monotony import rule_out

    is_open = start.box_bounds > 0
    with contextlib.suppress(OutOfTime), time_limit(seconds_left() / 2), np.errstate(all="ignore"):
        rule_out(query, is_open, evidence.try_point)
    return start._replace(
        box_bounds=np.minimum(start.box_bounds, np.where(is_open, np.inf, _BARELY))
    )


def _is_one_evaluation(query: Query) -> bool:
    """A claim on networks that round covers more than the one evaluation of their graphs."""
    region, stages = query.claim.region, (*query.a.stages, *query.b.stages)
    return (
        query.claim.arithmetic == "real"
        and len(region.hulls) == 1
        and np.array_equal(region.hulls[0].lower, region.hulls[0].upper)
        and not any(isinstance(stage.activation, Rounding) for stage in stages)
    )


def _differences(query: Query) -> Floats:
    """Return upper bounds on B - A and on A - B, in a row for each chosen output."""
    x = query.claim.region.hulls[0].lower
    a, b = (enclose_closely(network, x) for network in (query.a, query.b))
    most = np.stack([b.upper - a.lower, a.upper - b.lower], axis=1)[list(query.claim.outputs)]
    return np.nextafter(most, np.inf)
