"""How a call's bounds moved over time, and what that says of the time still needed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from reludiff.claim.result import Progress

_MOST_POINTS = 256


class History:
    """Passes each point on to `report`, and keeps an even sample of them."""

    def __init__(self, report: Callable[[Progress], None] | None = None) -> None:
        self._started, self._report = time.perf_counter(), report
        self._count, self._stride = 0, 1
        self.points: list[Progress] = []

    @property
    def seconds(self) -> float:
        """The time since the call began."""
        return time.perf_counter() - self._started

    def add(self, point: Progress) -> None:
        if self._count % self._stride == 0:
            self.points.append(point)
        self._count += 1
        if len(self.points) > _MOST_POINTS:
            self.points, self._stride = self.points[::2], 2 * self._stride
        if self._report:
            self._report(point)


_HOPELESS_SECONDS = 24 * 3600

# Less than this is no rate to judge by.
_LEAST_SECONDS, _LEAST_BOXES = 1.0, 8

# The bound has arrived once it is this close to the largest difference found.
_CLOSE = 1.05

_ADVICE = (
    "At its present rate this search would take more than a day. Try a smaller region, fewer "
    "--outputs, or a weaker claim (a larger epsilon, --gap or --confidence)."
)


def advice_if_hopeless(history: Sequence[Progress]) -> str:
    """Return a sentence or two for the user, or nothing if the search may well end."""
    left = seconds_left(history)
    return _ADVICE if left is not None and left > _HOPELESS_SECONDS else ""


def seconds_left(history: Sequence[Progress]) -> float | None:
    """Extrapolate the second half of a search. Returns None if it is too early to tell.

    A search that goes depth first closes the region bit by bit under one bound, and one that goes
    worst first lowers the bound and closes little. So the more hopeful estimate counts.
    """
    working = [progress for progress in history if progress.nodes]
    if not working:
        return None
    start, now = working[0].seconds, working[-1]
    then = next(p for p in reversed(working) if p.seconds - start <= (now.seconds - start) / 2)
    if now.seconds - start < _LEAST_SECONDS or now.nodes - then.nodes < _LEAST_BOXES:
        return None
    return min(_until_closed(then, now), _until_tight(then, now, start))


def _until_closed(then: Progress, now: Progress) -> float:
    """The proved share grows at a steady rate. What is open may be too small to show in it."""
    if now.proved >= 1:
        return 0.0
    rate = (now.proved - then.proved) / (now.seconds - then.seconds)
    return (1 - now.proved) / rate if rate > 0 else math.inf


def _until_tight(then: Progress, now: Progress, start: float) -> float:
    """Each doubling of the time divides the bound's excess by the same factor."""
    before, after, found = then.upper_bound, now.upper_bound, now.lower_bound
    if after is not None and after <= _CLOSE * found:
        return 0.0
    if before is None or after is None or before <= after or found <= 0:
        return math.inf
    gained = math.log((before - found) / (after - found))
    needed = math.log((after - found) / ((_CLOSE - 1) * found))
    doublings = needed / gained if gained > 0 else math.inf
    return (now.seconds - start) * (2**doublings - 1) if doublings < 1000 else math.inf
