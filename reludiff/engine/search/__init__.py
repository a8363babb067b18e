"""What every search offers: boxes go in, and whatever is still open comes out.

`local` and `cluster` do the work. `recording` and `checkpoint` wrap a search, and are searches too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from reludiff.engine.problem import Problem, Settings
from reludiff.support.arrays import Floats, Indices

Status = Literal["running", "news", "finished", "out of memory"]


class Pulse(NamedTuple):
    """The cheap summary of a running search: `rd_progress` in the core's header."""

    nodes: int
    proved: float
    reached: float
    bound: float
    floor: float
    busy_seconds: float


class State(NamedTuple):
    """A consistent copy of a search: `rd_snapshot` in the core's header explains the fields.

    `settled` and `open` together bound each case on all the boxes that the search began with.
    `boxes`, `box_bounds` and `proof` are empty unless the boxes were asked for.
    """

    nodes: int
    proved: float
    floor: float
    busy_seconds: float
    settled: Floats
    open: Floats
    reached: Floats
    closed_at_depth: Indices
    depth_bounds: Floats
    witnesses: Floats
    witness_roots: Indices
    boxes: Indices
    box_bounds: Floats
    proof: Indices

    @property
    def bounds(self) -> Floats:
        return np.maximum(self.settled, self.open)


class Start(NamedTuple):
    """The boxes to search, as in `State`, and the values that the cases are known to reach."""

    boxes: Indices
    box_bounds: Floats
    reached: Floats

    @classmethod
    def at_roots(cls, bounds: Floats) -> Start:
        """Begin with every root, given (roots, cases) bounds."""
        boxes = np.zeros(2 * len(bounds), np.uint32)
        boxes[::2] = np.arange(len(bounds))
        return cls(boxes, bounds, np.full(bounds.shape[1], -np.inf))

    def without_boxes(self) -> Start:
        return Start(self.boxes[:0], self.box_bounds[:0], self.reached)


class Search(Protocol):
    """A search that runs in the background from the moment it is made."""

    @property
    def threads(self) -> int:
        """The most threads that it has had at one time."""

    def wait(self, seconds: float) -> Status:
        """Return as soon as there is news or the search ends, and after `seconds` at the latest."""

    def pulse(self) -> Pulse: ...

    def state(self, take_boxes: bool = False) -> State:
        """With `take_boxes`, list the open boxes and hand over the proof recorded so far."""

    def stop(self) -> None:
        """Stop for good, within a second. The state can still be read."""


Searcher: TypeAlias = Callable[
    [Problem, Settings, Start], contextlib.AbstractContextManager[Search]
]
