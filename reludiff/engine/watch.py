"""Keeping watch over a running search: time, interrupts, progress and news."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from reludiff.engine.evidence import Evidence
from reludiff.engine.problem import Problem
from reludiff.engine.search import Pulse, Search
from reludiff.result import Progress, Reason

_FIRST_LOOK, _LOOK_PERIOD = 0.01, 0.1
_HISTORY = 256

# Once rounding alone rules out a proof, the search goes on for this long, to find a counterexample
# or a bound that does hold.
_SECONDS_PAST_FLOOR = 1.0

# The core tries no point before its first pass ends. If that takes longer than this, we try one.
_SECONDS_TO_FIRST_BOX = 2.0


class Watch:
    """The clock of one call, and the record of how its bounds moved."""

    def __init__(self, timeout: float | None, report: Callable[[Progress], None] | None) -> None:
        self._started = time.perf_counter()
        self._timeout = math.inf if timeout is None else timeout
        self._report = report
        self._looks, self._stride = 0, 1
        self.history: list[Progress] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def follow(self, search: Search, problem: Problem, evidence: Evidence) -> Reason | None:
        """Wait until the search ends or should end, and stop it. Returns what cut it short."""
        try:
            return self._follow(search, problem, evidence)
        except KeyboardInterrupt:
            return "interrupted"
        finally:
            search.stop()

    def _follow(self, search: Search, problem: Problem, evidence: Evidence) -> Reason | None:
        next_look, give_up = self.seconds + _FIRST_LOOK, math.inf
        while True:
            status = search.wait(min(next_look, self._timeout) - self.seconds)
            if status in ("finished", "out of memory"):
                return None if status == "finished" else "memory"
            if status == "news" and evidence.look_for_counterexample(search.state()):
                return None
            now = self.seconds
            if now >= min(self._timeout, give_up):
                return "timeout" if give_up == math.inf else "precision"
            if now >= next_look:
                next_look = now + min(now, _LOOK_PERIOD)
                pulse = self._look(search, problem, evidence)
                floor = pulse.floor
                if floor == math.inf or (floor > -math.inf and not problem.table.narrowing):
                    give_up = min(give_up, now + _SECONDS_PAST_FLOOR)
                # Running a point takes about as long as the setting up did, and cannot be cut.
                is_slow = not pulse.nodes and _SECONDS_TO_FIRST_BOX < now < self._timeout / 3
                if is_slow and evidence.try_the_centre():
                    return None

    def _look(self, search: Search, problem: Problem, evidence: Evidence) -> Pulse:
        pulse = search.pulse()
        lower, upper = float(evidence.found.max()), None
        if problem.table.is_about_distance:
            lower = max(lower, pulse.reached)
            upper = pulse.bound if pulse.bound < math.inf else None
        proved = min(1.0, pulse.proved / len(problem.lower))
        progress = Progress(self.seconds, pulse.nodes, proved, lower, upper)
        if self._looks % self._stride == 0:
            self.history.append(progress)
        self._looks += 1
        if len(self.history) > _HISTORY:
            self.history, self._stride = self.history[::2], 2 * self._stride
        if self._report:
            self._report(progress)
        return pulse
