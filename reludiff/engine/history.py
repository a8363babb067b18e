"""How a call's bounds moved over time, for its progress display and its report."""

from __future__ import annotations

import time
from collections.abc import Callable

from reludiff.result import Progress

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
