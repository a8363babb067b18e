"""The search on this machine's threads: boxes go in, and whatever is still open comes out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from reludiff.arrays import Floats, Indices
from reludiff.engine import _native
from reludiff.engine.blas import gemms
from reludiff.engine.problem import Problem, Settings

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


class _LocalSearch:
    def __init__(self, search: _native.Search, threads: int) -> None:
        self._search, self.threads = search, threads

    def wait(self, seconds: float) -> Status:
        return self._search.wait(seconds)

    def pulse(self) -> Pulse:
        return Pulse(**self._search.progress())

    def state(self, take_boxes: bool = False) -> State:
        return State(**self._search.snapshot(take_boxes))

    def stop(self) -> None:
        self._search.stop()


@contextlib.contextmanager
def local_search(problem: Problem, settings: Settings, start: Start) -> Iterator[Search]:
    """Run a search on this machine's threads. They have ended when the block does."""
    with _prepared(problem, settings) as prepared:
        search = _native.Search(prepared, *start)
        del start  # the core has its own copy, and there may be very many boxes
        try:
            search.start()
            yield _LocalSearch(search, settings.threads)
        finally:
            search.stop()


def bound_once(
    problem: Problem, settings: Settings, root: int = 0, path: tuple[int, ...] = ()
) -> tuple[Floats, Floats]:
    """Make one pass over one box, on the caller's thread.

    Returns a bound per case, after (neurons, 3, 2) ranges: for the inputs and then each stage's
    neurons, the ends of A's sum, of B's and of their difference.
    """
    with _prepared(problem, settings) as prepared:
        return prepared.bound_once(root, path)


@contextlib.contextmanager
def _prepared(problem: Problem, settings: Settings) -> Iterator[_native.Prepared]:
    with gemms(problem, settings) as capsules:
        joint, table = problem.joint, problem.table
        yield _native.Prepared(joint, table, problem.lower, problem.upper, settings, capsules)
