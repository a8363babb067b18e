"""When a running search should stop: at a counterexample, a limit, or an error floor."""

from __future__ import annotations

import math

from reludiff.claim.question import SameClass
from reludiff.claim.result import Progress, Reason
from reludiff.engine.evidence import Evidence
from reludiff.engine.history import History
from reludiff.engine.problem import Problem
from reludiff.engine.search import Pulse, Search
from reludiff.support.clock import OutOfTime, seconds_left

_FIRST_LOOK, _LOOK_PERIOD = 0.01, 0.1

# Once rounding alone rules out a proof, the search goes on for this long, to find a counterexample
# or a bound that does hold.
_SECONDS_PAST_FLOOR = 1.0

# The core tries no point before its first pass ends. If that takes longer than this, we try one.
_SECONDS_TO_FIRST_BOX = 0.5


def follow(search: Search, problem: Problem, evidence: Evidence, history: History) -> Reason | None:
    """Wait until the search ends or should end, and stop it. Returns what cut it short."""
    try:
        return _follow(search, problem, evidence, history)
    except KeyboardInterrupt:
        return "interrupted"
    except OutOfTime:
        return "timeout"
    finally:
        search.stop()


def _follow(
    search: Search, problem: Problem, evidence: Evidence, history: History
) -> Reason | None:
    next_look, give_up = history.seconds + _FIRST_LOOK, math.inf
    while not evidence.counterexample:
        status = search.wait(min(next_look - history.seconds, seconds_left()))
        if status in ("finished", "out of memory"):
            return None if status == "finished" else "memory"
        if status == "news" and evidence.look_for_counterexample(problem, search.state()):
            break
        now = history.seconds
        if now >= give_up or seconds_left() <= 0:
            return "timeout" if give_up == math.inf else "precision"
        if now >= next_look:
            next_look = now + min(now, _LOOK_PERIOD)
            pulse = search.pulse()
            history.add(_progress(pulse, problem, evidence, now))
            if leaves_its_lead(problem, pulse.reached):
                return None
            if _meets_floor(pulse, problem):
                give_up = min(give_up, now + _SECONDS_PAST_FLOOR)
            if not pulse.nodes and now > _SECONDS_TO_FIRST_BOX:
                evidence.try_the_centre()
    return None


def _meets_floor(pulse: Pulse, problem: Problem) -> bool:
    """A search that narrows can still end at a floor, unless that is an overflow."""
    return pulse.floor == math.inf or (pulse.floor > -math.inf and not problem.table.narrowing)


def leaves_its_lead(problem: Problem, reached: float) -> bool:
    """Whether a point has shown that the two networks do not both keep a box's class."""
    question, focus = problem.question, problem.focus
    if not isinstance(question, SameClass) or problem.table.is_about_distance:
        return False
    if problem.is_exhaustive:
        return False  # where a lead is left, the points are judged by the claim itself
    return not question.confidence and focus is not None and not focus.picks and reached >= 0


def _progress(pulse: Pulse, problem: Problem, evidence: Evidence, seconds: float) -> Progress:
    lower, upper = float(evidence.found.max()), None
    if problem.table.is_about_distance:
        lower = max(lower, pulse.reached)
        upper = pulse.bound if pulse.bound < math.inf else None
    return Progress(seconds, pulse.nodes, min(1.0, pulse.proved / len(problem.lower)), lower, upper)
