"""One query from start to result."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from reludiff.claim.emptiness import why_empty
from reludiff.claim.heads import final_softmax
from reludiff.claim.options import Options
from reludiff.claim.query import Query
from reludiff.claim.question import HowFar, SameClass
from reludiff.claim.result import FloorPart, Reason, Result
from reludiff.engine.cases import distance_table, first_bounds
from reludiff.engine.evidence import Evidence
from reludiff.engine.first_bounds import first_start
from reludiff.engine.history import History
from reludiff.engine.notes import costly_notes_on, notes_on, notes_on_distance
from reludiff.engine.picks import with_picks
from reludiff.engine.problem import Problem, make_problem, make_settings
from reludiff.engine.run_files import RunFiles
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from reludiff.engine.stability import a_changes_class
from reludiff.engine.stopping import follow, leaves_its_lead
from reludiff.engine.verdict import Outcome, make_result
from reludiff.engine.withdrawal import heeding_hazards
from reludiff.exact.points import is_checked_by_points, rounds
from reludiff.support.clock import OutOfTime, check_time, seconds_left, time_limit

if TYPE_CHECKING:
    from reludiff.engine.runtime_check import RuntimeCheck

# How long the evidence may still be gathered after a time-out or Ctrl-C.
_GRACE_SECONDS = 0.4

# A bound on abs(B - A) that was not asked for gets this share of the time so far, or these seconds.
_DISTANCE_SHARE, _DISTANCE_SECONDS = 1 / 3, 0.25

_WEIGHTS_SECONDS = 1.0  # the same, for the bound that helps to explain a floor

# How long at least a proof is searched for that a confidence is never reached.
_EMPTINESS_SECONDS = 5.0

# And one that A by itself keeps its class, where top-1 is not proved. Where it is false, that says
# which network is to blame, and is worth more.
_STABILITY_SECONDS, _BLAME_SECONDS = 0.5, 5.0


class Answer(NamedTuple):
    """A result, and the call that writes its certificate if one was asked for and is due."""

    result: Result
    certify: Callable[[], None]


def solve(query: Query, options: Options) -> Answer:
    """Decide a query within its time limit."""
    timeout, run = options.get("timeout") or math.inf, _Run(query, options)
    with run.held, time_limit(timeout + _GRACE_SECONDS):
        with time_limit(timeout):
            run.attempt(run.start_runtime)
            spare = run.runtime.seconds if run.runtime else 0.0
            with time_limit(seconds_left() - spare):
                run.attempt(run.search)
                run.attempt(run.search_the_boundaries)
        with time_limit(seconds_left() - spare):
            run.attempt(run.look_for_counterexample)
            run.attempt(run.bound_distance_once)
            run.attempt(run.measure)
            run.attempt(run.see_if_a_changes_class)
            run.attempt(run.see_if_empty)
            run.attempt(run.explain_floor)
        result = run.result()
    return Answer(result, partial(run.files.certify, run.outcome, result))


class _Run:
    """The steps of one call. Each keeps what it has reached, whenever it is cut short."""

    def __init__(self, query: Query, options: Options) -> None:
        self.query, self.options = query, options
        self.method, self.settings = options.get("method", "auto"), make_settings(options)
        if is_checked_by_points(query):
            self.settings = self.settings._replace(record_proof=False)
        self.history = History(options.get("progress"))
        self.evidence = Evidence(query, self.settings.attack)
        self.files = RunFiles(query, options, self.evidence)
        self.runtime: RuntimeCheck | None = None
        self.held = contextlib.ExitStack()
        self.outcome: Outcome | None = None  # of the search that decides the question
        self.distance: Outcome | None = None  # of one about abs(B - A), which may be the same
        self.stopped: Reason | None = None
        self.empty: str | None = None
        self.may_be_empty = False
        self.a_changes_class: bool | None = None
        self.floor_parts: tuple[FloorPart, ...] = ()
        self.weights_bound: float | None = None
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
            from reludiff.runtimes import opened

            (runtime,) = self.held.enter_context(opened([name]))
            self.runtime = RuntimeCheck(self.query, runtime)
            self.runtime.run_samples()

    def search(self) -> None:
        self.files.open(self.held)
        checkpoint = self.files.checkpoint
        matching, focus = (checkpoint.matching, checkpoint.focus) if checkpoint else (None, None)
        problem = make_problem(self.query, self.method, matching, focus)
        if focus is None:
            problem = self._with_picks(problem, self.evidence)
        searcher = self.files.searcher(problem, self.settings)
        if not checkpoint:  # which may hold the answer already
            check_time()
        start = first_start(self.query, problem, self.settings, self.evidence)
        with searcher(problem, self.settings, start) as search:
            self.stopped = self.stopped or follow(search, problem, self.evidence, self.history)
            search.stop()
            state = search.state(take_boxes=self.settings.record_proof)
            self.outcome = Outcome(problem, state, search.threads)
            self.distance = self.outcome if problem.table.is_about_distance else None
            if checkpoint and not self.outcome.proves:  # so that it saves a counterexample
                self.evidence.look_for_counterexample(problem, state)

    def search_the_boundaries(self) -> None:
        """Where A changes class top-1 is false, and if halving has not shown that, picks may."""
        if self.outcome is None or self.stopped:
            return
        problem, state, _ = self.outcome
        is_false = leaves_its_lead(problem, state.reached.max())
        if is_false and not self.evidence.look_for_counterexample(problem, state):
            problem, depth = with_picks(self.query, problem, state), self.settings.depth
            found, self.stopped = self._search_aside(problem, self.evidence, History(), depth)
            self.evidence.look_for_counterexample(problem, found.state)
            if found.proves and not self.settings.record_proof:  # on a grid, both may jump at once
                self.outcome = found

    def look_for_counterexample(self) -> None:
        if self.outcome and not self.outcome.proves:
            self.evidence.look_for_counterexample(self.outcome.problem, self.outcome.state)

    def bound_distance_once(self) -> None:
        """Every result bounds abs(B - A). Where that was not asked, it gets a share of the time."""
        if self.distance or not self.outcome or self.query.claim.alone:
            return
        query, problem = self.query, self.outcome.problem
        evaluation = problem.evaluation
        depth = None if evaluation and evaluation.is_small else 0
        share = max(_DISTANCE_SECONDS, _DISTANCE_SHARE * self.history.seconds)
        with contextlib.suppress(OutOfTime), time_limit(min(share, seconds_left() * 2 / 3)):
            if isinstance(query.claim.question, SameClass) and any(
                final_softmax(network)[0] for network in (query.a, query.b)
            ):  # the problem may be about the logits alone
                problem = make_problem(query.with_claim(question=HowFar()), self.method)
            table = distance_table(query.claim.outputs)._replace(narrowing=True)
            problem = problem._replace(table=table, evaluation=evaluation)
            self.distance, stopped = self._search_aside(
                problem, Evidence(query, attack=False), History(), depth
            )
            if stopped == "interrupted":
                raise KeyboardInterrupt

    def measure(self) -> None:
        if self.distance:
            self.evidence.measure(self.distance.problem, self.distance.state)
        if self.outcome:
            self.evidence.measure_margin(self.outcome.problem, self.outcome.state)
        self.evidence.try_the_centre()
        if not (self.outcome and self.outcome.proves):
            self.evidence.sample_rounding()

    def see_if_a_changes_class(self) -> None:
        def search(problem: Problem, evidence: Evidence) -> Outcome | None:
            if seconds_left() < _STABILITY_SECONDS:
                return None
            least = _BLAME_SECONDS if self.evidence.counterexample else _STABILITY_SECONDS
            with time_limit(max(least, self.history.seconds)):
                return self._search_quietly(problem, evidence)

        if self.outcome and self.stopped != "interrupted":
            self.a_changes_class = a_changes_class(self.query, self.outcome, search)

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

    def explain_floor(self) -> None:
        """Like any bound that was not asked for, that of the weights alone gets a share of time."""
        outcome = self.outcome
        if not outcome or outcome is not self.distance or self.stopped not in (None, "precision"):
            return
        is_decided = outcome.proves or self.evidence.counterexample
        if is_decided or not (rounds(self.query) and 0 < outcome.state.floor < math.inf):
            return
        from reludiff.engine.floor import floor_parts, weights_alone

        share = max(_WEIGHTS_SECONDS, _DISTANCE_SHARE * self.history.seconds)
        with contextlib.suppress(OutOfTime), time_limit(min(share, seconds_left() * 2 / 3)):
            self.floor_parts = floor_parts(self.query, outcome)
            query = weights_alone(self.query)
            found = self._search_quietly(make_problem(query, "auto"), Evidence(query, attack=False))
            most = float(found.state.bounds.max())
            self.weights_bound = most if most < math.inf else None

    def result(self) -> Result:
        query, outcome, evidence = self.query, self.outcome, self.evidence
        result = make_result(query, outcome, self.distance, self.stopped, evidence, self.history)
        empty = self.empty if result.verdict in ("verified", "bounded") else None
        result = replace(
            result, method=self.method, empty=empty, a_changes_class=self.a_changes_class
        )
        if result.error_floor is not None:
            result = replace(result, floor_parts=self.floor_parts, weights_bound=self.weights_bound)
        if self.runtime:
            result = self.runtime.judged(result, evidence.points_measured())
        result = heeding_hazards(query, result)
        notes = [
            *result.notes,
            *notes_on(query, result, outcome, evidence.estimate, self.may_be_empty),
            *notes_on_distance(query, outcome, self.distance),
        ]
        self.attempt(lambda: notes.extend(costly_notes_on(query, result)))
        notes += self.files.notes(result)
        return replace(result, notes=tuple(notes), failed_writes=self.files.failed_writes)

    def _with_picks(self, problem: Problem, evidence: Evidence) -> Problem:
        """With a confidence among many classes, one pass shows which of them A may reach."""
        question, focus = problem.question, problem.focus
        if not (isinstance(question, SameClass) and question.confidence and focus and focus.leads):
            return problem
        state = self._search_quietly(problem, evidence, depth=0).state
        check_time()
        return problem if evidence.counterexample else with_picks(self.query, problem, state)

    def _search_for_emptiness(self, query: Query) -> tuple[Evidence, Outcome]:
        check_time()
        evidence = Evidence(query, attack=False)
        problem = self._with_picks(make_problem(query, "auto"), evidence)
        outcome = self._search_quietly(problem, evidence)
        evidence.look_for_counterexample(outcome.problem, outcome.state)
        return evidence, outcome

    def _search_quietly(
        self, problem: Problem, evidence: Evidence, depth: int | None = None
    ) -> Outcome:
        outcome, stopped = self._search_aside(problem, evidence, History(), depth)
        if stopped == "interrupted":
            raise KeyboardInterrupt
        return outcome

    def _search_aside(
        self, problem: Problem, evidence: Evidence, history: History, depth: int | None = None
    ) -> tuple[Outcome, Reason | None]:
        """Search on this machine, with no file."""
        settings = self.settings._replace(depth=depth, record_proof=False)
        start = Start.at_roots(first_bounds(problem.table, len(problem.lower)))
        with local_search(problem, settings, start) as search:
            stopped = follow(search, problem, evidence, history)
            return Outcome(problem, search.state(), search.threads), stopped
