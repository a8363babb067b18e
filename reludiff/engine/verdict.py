"""The result that follows from a search's bounds and from the evidence."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from reludiff.claim.claim import Claim
from reludiff.claim.query import Query
from reludiff.claim.question import HowFar, Within, epsilon_of
from reludiff.claim.result import (
    Counterexample,
    DepthBound,
    OutputBound,
    Progress,
    Reason,
    Result,
    Verdict,
)
from reludiff.claim.units import to_network_units, to_raw_units
from reludiff.engine.evidence import Evidence
from reludiff.engine.history import History
from reludiff.engine.margins import has_margin, proved_margin
from reludiff.engine.problem import Problem
from reludiff.engine.search import State
from reludiff.support.arrays import Floats


class Outcome(NamedTuple):
    """Where a search ended, and the most threads that it had."""

    problem: Problem
    state: State
    threads: int

    @property
    def proves(self) -> bool:
        """The only test behind "verified". It reads bounds and no flags, and a NaN fails it."""
        table = self.problem.table
        return not table.narrowing and bool((self.state.bounds < table.threshold).all())


def make_result(
    query: Query,
    outcome: Outcome | None,
    distance: Outcome | None,
    stopped: Reason | None,
    evidence: Evidence,
    history: History,
) -> Result:
    """`distance` is of a search about abs(B - A). Either is None if its search never began."""
    claim = query.claim
    bounds = _distances(claim, outcome, distance)
    upper, lower = float(bounds.max()), float(evidence.found.max())
    if upper < lower or (outcome and outcome.proves and evidence.counterexample):
        raise RuntimeError("a proved bound is broken at a real input; please report this")

    verdict, reason = _decide(query, outcome, stopped, evidence)
    finite_upper = upper if upper < math.inf else None
    seconds = history.seconds
    effort = _effort(outcome, verdict, seconds)
    is_distance = outcome is not None and outcome is distance
    floor = outcome.state.floor if outcome and is_distance and reason == "precision" else 0.0
    last = Progress(seconds, effort.nodes, effort.proved, lower, finite_upper)
    per_output = map(OutputBound, claim.outputs, *_ends(bounds), evidence.found.tolist())
    margin = evidence.margin
    if evidence.counterexample and has_margin(claim.question):
        margin = min(margin, 0.0)  # whatever plain evaluation makes of a tie
    worst, proved = evidence.worst_input, None
    if outcome and outcome.proves:
        proved = proved_margin(query, outcome.problem, outcome.state.bounds)
    return Result(
        verdict=verdict,
        reason=reason,
        upper_bound=finite_upper,
        lower_bound=lower,
        counterexample=in_network_units(query, evidence.counterexample),
        outputs=claim.outputs,
        seconds=seconds,
        claim=query.in_words(),
        region=claim.region.description,
        epsilon=epsilon_of(claim.question),
        units=claim.units,
        arithmetic=claim.arithmetic,
        as_written=claim.as_written,
        layer=claim.layer,
        logits=claim.logits,
        error_floor=min(floor, upper) if 0 < floor < math.inf else None,
        worst_input=None if worst is None else claim.region.inputs_of(worst)[0],
        worst_parameters=evidence.worst_parameters,
        overflow=evidence.overflow,
        per_output=() if claim.alone else tuple(per_output),
        alone=claim.alone,
        margin=margin if margin < math.inf else None,
        proved_margin=proved,
        depth_bounds=_depth_bounds(outcome.state) if outcome and is_distance else (),
        history=(*history.points, last),
        **effort._asdict(),
    )


def _distances(claim: Claim, outcome: Outcome | None, distance: Outcome | None) -> Floats:
    """Bound B - A and A - B on each output. A proof of an epsilon for each is such a bound too."""
    count, question = len(claim.outputs), claim.question
    bounds = distance.state.bounds if distance else np.full(2 * count, np.inf)
    if isinstance(question, Within) and not question.rtol and outcome and outcome.proves:
        return np.minimum(bounds, np.repeat(question.epsilons(count), 2))
    return bounds


class _Effort(NamedTuple):
    nodes: int = 0
    proved: float = 0.0
    closed_at_depth: tuple[int, ...] = ()
    idle_share: float = 0.0


def _effort(outcome: Outcome | None, verdict: Verdict, seconds: float) -> _Effort:
    if outcome is None:
        return _Effort()
    problem, state, threads = outcome
    proved = 1.0 if verdict == "verified" else min(1.0, state.proved / len(problem.lower))
    idle = max(0.0, 1 - state.busy_seconds / (max(threads, 1) * seconds))
    return _Effort(state.nodes, proved, tuple(state.closed_at_depth.tolist()), idle)


def _decide(
    query: Query, outcome: Outcome | None, stopped: Reason | None, evidence: Evidence
) -> tuple[Verdict, Reason | None]:
    question = query.claim.question
    too_late: Reason | None = "interrupted" if stopped == "interrupted" else None
    if evidence.counterexample:
        return "falsified", too_late
    if outcome is None:
        return "unknown", stopped
    if outcome.proves:
        return "verified", too_late
    reason = stopped or ("depth" if len(outcome.state.depth_bounds) else "precision")
    if not isinstance(question, HowFar):
        return "unknown", reason
    per_output = outcome.state.bounds.reshape(-1, 2).max(axis=1)
    if not per_output.max() < math.inf:
        return "unknown", reason
    within_gap = (per_output / (1 + question.gap) <= evidence.found).all()
    return "bounded", too_late if within_gap else reason


def _ends(bounds: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The least and the most that B - A can be on each output."""
    return tuple((-bounds[1::2]).tolist()), tuple(bounds[::2].tolist())


def _depth_bounds(state: State) -> tuple[DepthBound, ...]:
    """Open boxes were not counted at the depths below them, so their bounds stand in."""
    return tuple(
        DepthBound(depth, *_ends(np.maximum(bounds, state.open)))
        for depth, bounds in enumerate(state.depth_bounds)
    )


def in_network_units(query: Query, found: Counterexample | None) -> Counterexample | None:
    """Restate a counterexample whose input is the region's, in the claim's units."""
    if found is None:
        return None
    with_header = next((network for network in query.given if network.header), None)
    x, raw = query.claim.region.inputs_of(found.input)[0], None
    if with_header and query.claim.units == "raw":
        x, raw = to_network_units(with_header, x), x
    elif with_header:
        raw = to_raw_units(with_header, x)
    return found._replace(input=x, raw_input=raw).with_parameters(found.parameters)
