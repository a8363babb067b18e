"""One query from start to result."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from reludiff.engine.cases import distance_table, first_bounds
from reludiff.engine.evidence import Evidence
from reludiff.engine.options import Options
from reludiff.engine.problem import Problem, Settings, make_problem, make_settings
from reludiff.engine.query import Query
from reludiff.engine.search import Searcher, Start, State, local_search
from reludiff.engine.verdict import Outcome, make_result
from reludiff.engine.watch import Watch
from reludiff.files import locked
from reludiff.question import HowFar
from reludiff.result import Reason, Result

if TYPE_CHECKING:
    from reludiff.engine.checkpoint import Checkpoint
    from reludiff.engine.recording import Recording

_NO_WORKERS = "The cluster had no workers."


def solve(query: Query, options: Options) -> Result:
    path = options.get("checkpoint")
    with contextlib.nullcontext() if path is None else locked(path):
        return _solve(query, options)


def _solve(query: Query, options: Options) -> Result:
    watch = Watch(options.get("timeout"), options.get("progress"))
    method = options.get("method", "auto")
    checkpoint = _checkpoint(query, options)
    problem = make_problem(query, method, checkpoint.matching if checkpoint else None)
    settings = make_settings(options)
    evidence = Evidence(query, problem, settings.attack)
    certificate = options.get("certificate")
    if certificate is not None:
        from reludiff.engine import certify

        certify.refuse_uncertifiable(certificate, query, problem, settings)
    searcher = _searcher(options.get("scheduler"))
    recording = _recording(problem, settings, checkpoint)
    if recording:
        searcher = partial(recording.search, searcher)
    if checkpoint:
        searcher = partial(checkpoint.search, searcher, evidence)

    distance, stopped = None, None
    if not problem.table.is_about_distance:
        distance, stopped = _one_pass_distance(query, problem, settings, watch)
        evidence.measure(distance)

    start = Start.at_roots(first_bounds(query.question, problem.table, len(problem.lower)))
    with searcher(problem, settings, start) as search:
        stopped = stopped or watch.follow(search, problem, evidence)
        search.stop()
        state = search.state(take_boxes=settings.record_proof)
        outcome = Outcome(state, distance or state, stopped, max(search.threads, 1))
        _gather_evidence(evidence, outcome, problem)

    result = make_result(query, problem, method, outcome, evidence, watch)
    notes = (*(checkpoint.notes if checkpoint else ()), *(() if search.threads else [_NO_WORKERS]))
    if recording and recording.excess and result.reason == "memory":
        notes = (*notes, recording.excess)
    if notes:
        result = replace(result, notes=(*result.notes, *notes))
    if checkpoint and checkpoint.failure:
        result = replace(result, failed_writes=(checkpoint.failure,))
    if certificate is not None:
        return certify.certified(certificate, query, problem, state.proof, result)
    return result


def _checkpoint(query: Query, options: Options) -> Checkpoint | None:
    path = options.get("checkpoint")
    if path is None:
        return None
    from reludiff.engine.checkpoint import Checkpoint

    return Checkpoint(path, query, options)


def _recording(
    problem: Problem, settings: Settings, checkpoint: Checkpoint | None
) -> Recording | None:
    earlier = checkpoint.proof if checkpoint else None
    if earlier is None and not settings.record_proof:
        return None
    from reludiff.engine.recording import Recording

    return Recording(problem, settings, earlier)


def _searcher(scheduler: object) -> Searcher:
    if scheduler is None:
        return local_search
    from reludiff.engine.cluster.driver import cluster_search

    return partial(cluster_search, scheduler)


def _one_pass_distance(
    query: Query, problem: Problem, settings: Settings, watch: Watch
) -> tuple[State, Reason | None]:
    """Every result bounds abs(B - A), whatever its question."""
    problem = problem._replace(table=distance_table(query.outputs)._replace(narrowing=True))
    start = Start.at_roots(first_bounds(HowFar(), problem.table, len(problem.lower)))
    with local_search(problem, settings._replace(depth=0, record_proof=False), start) as search:
        stopped = watch.follow(search, problem, Evidence(query, problem, attack=False))
        watch.history.clear()
        return search.state(), stopped


def _gather_evidence(evidence: Evidence, outcome: Outcome, problem: Problem) -> None:
    is_proved = outcome.proves(problem.table)
    if not is_proved:
        evidence.look_for_counterexample(outcome.state)
    evidence.measure(outcome.distance)
    if outcome.stopped != "interrupted" and not is_proved:
        evidence.sample_rounding()
