"""The result that follows from a search's bounds and from the evidence."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reludiff.arrays import Floats
from reludiff.engine.cases import CaseTable, epsilon_of
from reludiff.engine.evidence import Evidence
from reludiff.engine.problem import Problem
from reludiff.engine.query import Query
from reludiff.engine.search import State
from reludiff.engine.watch import Watch
from reludiff.engine.wording import claim_of, notes_on
from reludiff.question import HowFar
from reludiff.result import (
    Counterexample,
    DepthBound,
    Method,
    OutputBound,
    Progress,
    Reason,
    Result,
    Verdict,
)
from reludiff.transforms.units import to_network_units, to_raw_units


class Outcome(NamedTuple):
    """`distance` is the state of a search about abs(B - A): `state` itself, where that is one."""

    state: State
    distance: State
    stopped: Reason | None
    threads: int

    def proves(self, table: CaseTable) -> bool:
        """The only test behind "verified". It reads bounds and no flags, and a NaN fails it."""
        return not table.narrowing and bool((self.state.bounds < table.threshold).all())


def make_result(
    query: Query,
    problem: Problem,
    method: Method,
    outcome: Outcome,
    evidence: Evidence,
    watch: Watch,
) -> Result:
    state, table = outcome.state, problem.table
    bounds = outcome.distance.bounds
    upper, lower = float(bounds.max()), float(evidence.found.max())
    if upper < lower or (outcome.proves(table) and evidence.counterexample):
        raise RuntimeError("a proved bound is broken at a real input; please report this")
    verdict, reason = _decide(query, table, outcome, evidence)
    finite_upper = upper if upper < math.inf else None
    proved = 1.0 if verdict == "verified" else min(1.0, state.proved / len(problem.lower))
    has_floor = reason == "precision" and table.is_about_distance and state.floor > 0
    seconds = watch.seconds
    result = Result(
        verdict=verdict,
        reason=reason,
        upper_bound=finite_upper,
        lower_bound=lower,
        counterexample=_in_network_units(query, evidence.counterexample),
        outputs=query.outputs,
        nodes=state.nodes,
        seconds=seconds,
        claim=claim_of(query),
        region=query.region.description,
        epsilon=epsilon_of(query.question),
        units=query.units,
        arithmetic=query.arithmetic,
        method=method,
        layer=query.layer,
        logits=query.logits,
        proved=proved,
        error_floor=min(state.floor, upper) if has_floor else None,
        worst_input=evidence.worst_input,
        per_output=tuple(map(OutputBound, query.outputs, *_ends(bounds), evidence.found.tolist())),
        closed_at_depth=tuple(state.closed_at_depth.tolist()),
        depth_bounds=_depth_bounds(outcome) if table.is_about_distance else (),
        history=(*watch.history, Progress(seconds, state.nodes, proved, lower, finite_upper)),
        idle_share=max(0.0, 1 - state.busy_seconds / (outcome.threads * seconds)),
    )
    notes = notes_on(query, result)
    return replace(result, notes=notes) if notes else result


def _decide(
    query: Query, table: CaseTable, outcome: Outcome, evidence: Evidence
) -> tuple[Verdict, Reason | None]:
    if evidence.counterexample:
        return "falsified", None
    if outcome.proves(table):
        return "verified", None
    reason = outcome.stopped or ("depth" if len(outcome.state.depth_bounds) else "precision")
    if not isinstance(query.question, HowFar):
        return "unknown", reason
    per_output = outcome.state.bounds.reshape(-1, 2).max(axis=1)
    if not per_output.max() < math.inf:
        return "unknown", reason
    within_gap = (per_output / (1 + query.question.gap) <= evidence.found).all()
    return "bounded", None if within_gap else reason


def _ends(bounds: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The least and the most that B - A can be on each output."""
    return tuple((-bounds[1::2]).tolist()), tuple(bounds[::2].tolist())


def _depth_bounds(outcome: Outcome) -> tuple[DepthBound, ...]:
    """Open boxes were not counted at the depths below them, so their bounds stand in."""
    state = outcome.state
    return tuple(
        DepthBound(depth, *_ends(np.maximum(bounds, state.open)))
        for depth, bounds in enumerate(state.depth_bounds)
    )


def _in_network_units(query: Query, found: Counterexample | None) -> Counterexample | None:
    with_header = next((network for network in query.given if network.header), None)
    if found is None or with_header is None:
        return found
    if query.units == "raw":
        return found._replace(
            input=to_network_units(with_header, found.input), raw_input=found.input
        )
    return found._replace(raw_input=to_raw_units(with_header, found.input))
