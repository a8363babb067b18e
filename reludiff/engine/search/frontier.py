"""The driver's account of a search: what is settled, what waits, and what tasks have borrowed.

A borrowed box stays open, with the bounds that it had, until the state of its task is added in its
place. So a task that fails, or never returns, loses nothing.
"""

from __future__ import annotations

import heapq
import itertools
import math
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from reludiff.engine.search import Pulse, Start, State
from reludiff.engine.search.states import (
    added,
    added_pulse,
    largest_bounds,
    open_part,
    settled_part,
    unlisted,
)
from reludiff.support.arrays import Floats, Indices

_WORD = 4
_BOX_OVERHEAD = 160  # what Python adds to a box's bytes


class _Box(NamedTuple):
    """The order of these tuples puts the worst box first."""

    minus_bound: float
    words: bytes
    bounds: bytes

    @property
    def size(self) -> int:
        return len(self.words) + len(self.bounds) + _BOX_OVERHEAD


class Frontier:
    """Boxes wait worst first. Past `most_bytes` they wait newest first, which keeps them few.

    Any thread may call any method.
    """

    def __init__(self, empty: State, start: Start, most_bytes: int) -> None:
        self._lock = threading.Lock()
        self._settled = empty._replace(reached=start.reached)
        self._proof: list[Indices] = []
        self._heap: list[_Box] = []
        self._stack: list[_Box] = []
        self._loans: dict[int, list[_Box]] = {}
        self._numbers = itertools.count()
        self._room = most_bytes
        self._put(_boxes_of(start))

    @property
    def waiting(self) -> int:
        with self._lock:
            return len(self._heap) + len(self._stack)

    @property
    def is_finished(self) -> bool:
        with self._lock:
            return not (self._heap or self._stack or self._loans)

    def lend(self, count: int) -> tuple[int, Start]:
        """Set aside `count` of the waiting boxes, and return the loan's number with them."""
        with self._lock:
            number = next(self._numbers)
            boxes = self._loans[number] = []
            for _ in range(count):
                self._move_next(boxes)
            return number, Start(self._words(boxes), self._bounds(boxes), self._settled.reached)

    def call_in(self, loan: int) -> None:
        """Let a loan's boxes wait again, as they were."""
        with self._lock:
            self._put(self._loans[loan])
            del self._loans[loan]  # last, so that an exception leaves its boxes open

    def settle(self, loan: int, state: State) -> None:
        """Replace a loan's boxes by the state of a search of them."""
        boxes = list(_boxes_of(open_part(state)))
        with self._lock:
            self._settled = added(self._settled, settled_part(unlisted(state)))
            if len(state.proof):
                self._proof.append(state.proof)
            self._put(boxes)
            del self._loans[loan]  # last, so that an exception leaves its boxes open

    def pulse(self) -> Pulse:
        with self._lock:
            suspects = itertools.chain(self._heap[:1], self._stack, *self._loans.values())
            bound = max((-box.minus_bound for box in suspects), default=-math.inf)
            return added_pulse(self._settled, Pulse(0, 0.0, -math.inf, bound, -math.inf, 0.0))

    def state(self, take_boxes: bool = False) -> State:
        with self._lock:
            settled, proof = self._settled, self._proof
            boxes = list(itertools.chain(self._heap, self._stack, *self._loans.values()))
            if take_boxes:
                self._proof = []
        bounds = self._bounds(boxes)
        state = settled._replace(open=largest_bounds(bounds))
        if not take_boxes:
            return state
        records = np.concatenate([settled.proof, *proof])
        return state._replace(boxes=self._words(boxes), box_bounds=bounds, proof=records)

    def _put(self, boxes: Iterable[_Box]) -> None:
        for box in boxes:
            if self._room > 0 and not self._stack:
                heapq.heappush(self._heap, box)
                self._room -= box.size
            else:
                self._stack.append(box)

    def _move_next(self, loan: list[_Box]) -> None:
        """A box joins the loan before it leaves its place, so that an exception cannot lose it."""
        loan.append(self._stack[-1] if self._stack else self._heap[0])
        if self._stack:
            self._stack.pop()
        else:
            self._room += heapq.heappop(self._heap).size

    @staticmethod
    def _words(boxes: list[_Box]) -> Indices:
        return np.frombuffer(b"".join([box.words for box in boxes]), np.uint32)

    def _bounds(self, boxes: list[_Box]) -> Floats:
        bounds = np.frombuffer(b"".join([box.bounds for box in boxes]))
        return bounds.reshape(len(boxes), len(self._settled.open))


def _boxes_of(start: Start) -> Iterator[_Box]:
    words, at = np.asarray(start.boxes, np.uint32).tobytes(), 0
    bounds = np.asarray(start.box_bounds, np.float64)
    largest = bounds.max(axis=1)
    for row, bound in zip(
        bounds, np.where(np.isnan(largest), np.inf, largest).tolist(), strict=True
    ):
        end = at + 2 + int(start.boxes[at + 1])
        yield _Box(-bound, words[_WORD * at : _WORD * end], row.tobytes())
        at = end
    if at != len(start.boxes):
        raise ValueError("the boxes and their bounds do not match")
