"""Ending a search as soon as its proof has outgrown memory, or the format of a certificate."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from reludiff.certificate import storage
from reludiff.engine.certify import stored_size
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Pulse, Search, Searcher, Start, State, Status
from reludiff.support.arrays import Indices
from reludiff.support.clock import signals_deferred

# The records are copied when they are saved, read back, or grown into a tree.
_COPIES = 4

_COLLECT_SECONDS = 2.0


class Recording:
    """The size of one query's proof, with the records of `earlier` runs."""

    def __init__(self, problem: Problem, settings: Settings, earlier: Indices | None) -> None:
        self._problem = problem
        self._memory, self._bytes, self._hints = 0, 0, 0
        self._most_memory = settings.memory_limit // _COPIES
        if earlier is not None:
            self.count(earlier)

    def count(self, records: Indices) -> None:
        size, hints = stored_size(self._problem, records)
        self._memory += records.nbytes
        self._bytes += size
        self._hints += hints

    @property
    def excess(self) -> str:
        """In words, the limit that the proof has passed, if any."""
        if self._bytes > storage.MAX_BYTES or self._hints > storage.MAX_ROWS:
            limit = "what a certificate can hold"
        elif self._memory > self._most_memory:
            limit = f"its share of the memory, {self._most_memory >> 20:,} MiB"
        else:
            return ""
        return (
            f"The proof outgrew {limit}. Certify smaller regions one by one, or start afresh "
            "without --certificate, which records no proof."
        )

    @contextlib.contextmanager
    def search(
        self, searcher: Searcher, problem: Problem, settings: Settings, start: Start
    ) -> Iterator[Search]:
        with searcher(problem, settings, start) as search:
            del start  # there may be very many boxes
            yield _RecordedSearch(search, self)


class _RecordedSearch:
    """It takes the records from the core or the cluster as they come, to count them."""

    def __init__(self, search: Search, recording: Recording) -> None:
        self._search, self._recording = search, recording
        self._records: list[Indices] = []
        self._collected = time.monotonic()

    @property
    def threads(self) -> int:
        return self._search.threads

    def wait(self, seconds: float) -> Status:
        status = self._search.wait(seconds)
        if status == "finished":
            return status
        if time.monotonic() - self._collected >= _COLLECT_SECONDS:
            self._collect()
        return "out of memory" if self._recording.excess else status

    def pulse(self) -> Pulse:
        return self._search.pulse()

    def state(self, take_boxes: bool = False) -> State:
        if not take_boxes:
            return self._search.state()
        with signals_deferred():
            state = self._collect()
            records, self._records = np.concatenate(self._records), []
        return state._replace(proof=records)

    def stop(self) -> None:
        self._search.stop()

    def _collect(self) -> State:
        with signals_deferred():  # the records that are taken exist nowhere else
            state = self._search.state(take_boxes=True)
            self._records.append(state.proof)
        self._recording.count(state.proof)
        self._collected = time.monotonic()
        return state
