"""One query from start to result."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from reludiff.claim.emptiness import why_empty
from reludiff.claim.heads import final_softmax
from reludiff.claim.options import Options
from reludiff.claim.query import Query
from reludiff.claim.question import HowFar, SameClass
from reludiff.claim.result import Reason, Result
from reludiff.engine.cases import distance_table, first_bounds
from reludiff.engine.evidence import Evidence
from reludiff.engine.history import History
from reludiff.engine.notes import costly_notes_on, notes_on
from reludiff.engine.problem import Problem, make_problem, make_settings
from reludiff.engine.search import Searcher, Start
from reludiff.engine.search.local import local_search
from reludiff.engine.stopping import follow
from reludiff.engine.verdict import Outcome, make_result
from reludiff.engine.withdrawal import heeding_hazards
from reludiff.support.clock import OutOfTime, check_time, seconds_left, time_limit
from reludiff.support.files import locked
from reludiff.support.floating import in_standard_mode

if TYPE_CHECKING:
    from reludiff.engine.runtime_check import RuntimeCheck
    from reludiff.engine.search.checkpoint import Checkpoint
    from reludiff.engine.search.recording import Recording

# How long the evidence may still be gathered after a time-out or Ctrl-C.
_GRACE_SECONDS = 0.4

# How long at least a proof is searched for that a confidence is never reached.
_EMPTINESS_SECONDS = 5.0


class Answer(NamedTuple):
    """A result, and the call that writes its certificate if one was asked for and is due."""

    result: Result
    certify: Callable[[], None]


def solve(query: Query, options: Options) -> Answer:
    """Decide a query within its time limit."""
    path, timeout = options.get("checkpoint"), options.get("timeout") or math.inf
    run = _Run(query, options)
    lock = contextlib.nullcontext() if path is None else locked(path)
    with lock, run.held, time_limit(timeout + _GRACE_SECONDS):
        with time_limit(timeout):
            run.attempt(run.start_runtime)
            spare = run.runtime.seconds if run.runtime else 0.0
            with time_limit(seconds_left() - spare):
                run.attempt(run.search)
        with time_limit(seconds_left() - spare):
            run.attempt(run.gather_evidence)
            run.attempt(run.see_if_empty)
        result = run.result()
    return Answer(result, partial(run.certify, result))


class _Run:
    """The steps of one call. Each keeps what it has reached, whenever it is cut short."""

    def __init__(self, query: Query, options: Options) -> None:
        self.query, self.options = query, options
        self.method, self.settings = options.get("method", "auto"), make_settings(options)
        self.history = History(options.get("progress"))
        self.evidence = Evidence(query, self.settings.attack)
        self.checkpoint: Checkpoint | None = None
        self.recording: Recording | None = None
        self.runtime: RuntimeCheck | None = None
        self.held = contextlib.ExitStack()
        self.outcome: Outcome | None = None  # of the search that decides the question
        self.distance: Outcome | None = None  # of one about abs(B - A), which may be the same
        self.stopped: Reason | None = None
        self.empty: str | None = None
        self.may_be_empty = False
        self._last_moment = math.inf  # for any step, once Ctrl-C has been pressed

    def attempt(self, step: Callable[[], None]) -> None:
        try:
            with time_limit(self._last_moment - self.history.seconds):
                step()
        except KeyboardInterrupt:
            self.stopped = "interrupted"
        except OutOfTime:
            self.stopped = self.stopped or "timeout"
        if self.stopped == "interrupted":
            self._last_moment = min(self._last_moment, self.history.seconds + _GRACE_SECONDS)

    def start_runtime(self) -> None:
        if (name := self.options.get("runtime")) is not None:
            from reludiff.engine.runtime_check import RuntimeCheck
            from reludiff.runtimes import open_runtime

            self.runtime = RuntimeCheck(self.query, self.held.enter_context(open_runtime(name)))
            self.runtime.run_samples()

    def search(self) -> None:
        if (path := self.options.get("checkpoint")) is not None:
            from reludiff.engine.search.checkpoint import Checkpoint

            self.checkpoint = Checkpoint(path, self.query, self.options)
        matching = self.checkpoint.matching if self.checkpoint else None
        problem = make_problem(self.query, self.method, matching)
        if (path := self.options.get("certificate")) is not None:
            from reludiff.engine.certify import refuse_uncertifiable

            refuse_uncertifiable(path, self.query, problem, self.settings)
        searcher = self._searcher(problem)
        if not problem.table.is_about_distance:
            self._bound_distance_once(problem)
        bounds = first_bounds(self.query.claim.question, problem.table, len(problem.lower))
        with searcher(problem, self.settings, Start.at_roots(bounds)) as search:
            self.stopped = self.stopped or follow(search, problem, self.evidence, self.history)
            search.stop()
            state = search.state(take_boxes=self.settings.record_proof)
            self.outcome = Outcome(problem, state, search.threads)
            self.distance = self.distance or self.outcome
            if self.checkpoint and not self.outcome.proves:  # so that it saves a counterexample
                self.evidence.look_for_counterexample(problem, state)

    def gather_evidence(self) -> None:
        evidence, outcome = self.evidence, self.outcome
        is_proved = outcome is not None and outcome.proves
        if outcome and not is_proved:
            evidence.look_for_counterexample(outcome.problem, outcome.state)
        if self.distance:
            evidence.measure(self.distance.problem, self.distance.state)
        if not is_proved:
            evidence.try_the_centre()
            evidence.sample_rounding()

    def see_if_empty(self) -> None:
        if self.outcome and (self.outcome.proves or self.outcome.problem.table.narrowing):
            self.may_be_empty, undecided = True, []

            def is_never_met(query: Query) -> bool:
                evidence, outcome = self._search_for_emptiness(query)
                undecided.append(not (outcome.proves or evidence.counterexample))
                return outcome.proves

            with time_limit(max(_EMPTINESS_SECONDS, self.history.seconds)):
                self.empty = why_empty(self.query, is_never_met)
            self.may_be_empty = any(undecided)

    def result(self) -> Result:
        query, outcome, evidence = self.query, self.outcome, self.evidence
        result = make_result(query, outcome, self.distance, self.stopped, evidence, self.history)
        empty = self.empty if result.verdict in ("verified", "bounded") else None
        result = replace(result, method=self.method, empty=empty)
        if self.runtime:
            result = self.runtime.judged(result, evidence.inputs_measured())
        result = heeding_hazards(query, result)
        notes = [
            *result.notes,
            *notes_on(query, result, outcome, evidence.estimate, self.may_be_empty),
        ]
        self.attempt(lambda: notes.extend(costly_notes_on(query, result)))
        failure = self.checkpoint and self.checkpoint.failure
        notes += self._file_notes(result)
        return replace(result, notes=tuple(notes), failed_writes=(failure,) if failure else ())

    @in_standard_mode
    def certify(self, result: Result) -> None:
        path = self.options.get("certificate")
        if path is not None and self._has_evidence(result):
            from reludiff.engine.certify import write_evidence

            write_evidence(path, self.query, self.outcome, result)

    def _has_evidence(self, result: Result) -> bool:
        """What only a runtime shows is nothing that the checker could replay."""
        is_replayable = result.verdict != "falsified" or self.evidence.counterexample is not None
        return result.verdict != "unknown" and is_replayable

    def _searcher(self, problem: Problem) -> Searcher:
        searcher: Searcher = local_search
        if (scheduler := self.options.get("scheduler")) is not None:
            from reludiff.engine.search.cluster import cluster_search

            searcher = partial(cluster_search, scheduler)
        earlier = self.checkpoint.proof if self.checkpoint else None
        if earlier is not None or self.settings.record_proof:
            from reludiff.engine.search.recording import Recording

            self.recording = Recording(problem, self.settings, earlier)
            searcher = partial(self.recording.search, searcher)
        if self.checkpoint:
            searcher = partial(self.checkpoint.search, searcher, self.evidence)
        return searcher

    def _bound_distance_once(self, problem: Problem) -> None:
        """Every result bounds abs(B - A), whatever its question."""
        query = self.query
        if isinstance(query.claim.question, SameClass) and any(
            final_softmax(network)[0] for network in (query.a, query.b)
        ):  # the problem may be about the logits alone
            problem = make_problem(query.with_claim(question=HowFar()), self.method)
        table = distance_table(query.claim.outputs)._replace(narrowing=True)
        self.distance, self.stopped = self._search_aside(
            problem._replace(table=table), self.evidence, self.history, depth=0
        )
        self.history.points.clear()

    def _search_for_emptiness(self, query: Query) -> tuple[Evidence, Outcome]:
        check_time()
        evidence = Evidence(query, attack=False)
        outcome, stopped = self._search_aside(make_problem(query, "auto"), evidence, History())
        if stopped == "interrupted":
            raise KeyboardInterrupt
        evidence.look_for_counterexample(outcome.problem, outcome.state)
        return evidence, outcome

    def _search_aside(
        self, problem: Problem, evidence: Evidence, history: History, depth: int | None = None
    ) -> tuple[Outcome, Reason | None]:
        """Search on this machine, with no file."""
        settings = self.settings._replace(depth=depth, record_proof=False)
        start = Start.at_roots(first_bounds(HowFar(), problem.table, len(problem.lower)))
        with local_search(problem, settings, start) as search:
            stopped = follow(search, problem, evidence, history)
            return Outcome(problem, search.state(), search.threads), stopped

    def _file_notes(self, result: Result) -> list[str]:
        notes = list(self.checkpoint.notes if self.checkpoint else ())
        if self.recording and self.recording.excess and result.reason == "memory":
            notes.append(self.recording.excess)
        path = self.options.get("certificate")
        if path is not None and not self._has_evidence(result):
            cause = "nothing was decided" if result.verdict == "unknown" else "it takes a runtime"
            earlier = f" {path} is from an earlier run." if os.path.exists(path) else ""
            notes.append(f"No certificate was written, since {cause}.{earlier}")
        return notes
