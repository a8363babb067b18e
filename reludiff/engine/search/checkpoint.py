"""A search that is saved as it runs, and that goes on from what an earlier run saved."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from reludiff.claim.focus import Focus
from reludiff.claim.options import Options
from reludiff.claim.query import Query
from reludiff.engine.evidence import Evidence
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Pulse, Search, Searcher, Start, State, Status
from reludiff.engine.search.checkpoint_file import Saved, read_checkpoint, refusal, write_checkpoint
from reludiff.engine.search.local import local_search
from reludiff.engine.search.states import (
    added,
    added_pulse,
    empty_state,
    open_part,
    settled_part,
    unlisted,
)
from reludiff.exact.points import is_checked_by_points
from reludiff.lowering import Matching
from reludiff.support.arrays import Indices
from reludiff.support.clock import signals_deferred
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, check_writable

SAVE_SECONDS = 5.0

_OTHER = {
    "a": "another network A",
    "b": "another network B",
    "region": "another region",
    "question": "another question, {claim}",
    "outputs": "other outputs",
}


class Checkpoint:
    """The checkpoint file of one query. Making one refuses a file that is for anything else."""

    def __init__(self, path: PathLike, query: Query, options: Options) -> None:
        self._path, self._asked = path, _asked(query, options)
        self._saved = read_checkpoint(path) if os.path.exists(path) else None
        self._earlier_nodes = self._saved.state.nodes if self._saved else 0
        self.failure: str | None = None
        check_writable(path)
        if self._saved:
            _check_same(path, self._saved.asked, self._asked)
            needs_proof = options.get("certificate") is not None and not is_checked_by_points(query)
            if needs_proof and not self._saved.has_proof:
                raise refusal(path, "it was begun without a certificate, and so holds no proof")

    @property
    def matching(self) -> Matching | None:
        """The pairing of neurons that the saved paths refer to."""
        return self._saved.matching if self._saved else None

    @property
    def focus(self) -> Focus | None:
        """The classes that the saved cases are about."""
        return self._saved.focus if self._saved else None

    @property
    def proof(self) -> Indices | None:
        """The records of the earlier runs, if they kept any."""
        return self._saved.state.proof if self._saved and self._saved.has_proof else None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self._earlier_nodes:
            notes.append(
                f"Resumed from {self._path}. The count of boxes includes the "
                f"{self._earlier_nodes:,} of earlier runs, and the time does not."
            )
        if self.failure:
            notes.append(f"The checkpoint is out of date: {self.failure}.")
        return tuple(notes)

    @contextlib.contextmanager
    def search(
        self,
        searcher: Searcher,
        evidence: Evidence,
        problem: Problem,
        settings: Settings,
        start: Start,
    ) -> Iterator[Search]:
        """Search what the file leaves open, or `start` if there is no file yet."""
        layout, earlier = _layout(problem), empty_state(problem, settings)
        saved, self._saved = self._saved, None
        if saved:
            if saved.layout != layout or saved.state.witnesses.shape != earlier.witnesses.shape:
                raise refusal(self._path, "another version of reludiff laid it out")
            settings = settings._replace(record_proof=saved.has_proof)
            earlier, start = _resumed(saved, problem, evidence)
        if not len(start.box_bounds):
            searcher = local_search  # no cluster is needed to read a result again

        def write(state: State) -> None:
            point = evidence.witness
            about = self._asked, layout, problem.matching, problem.focus
            write_checkpoint(self._path, Saved(*about, settings.record_proof, point, state))

        with searcher(problem, settings, start) as inner:
            search = _SavedSearch(inner, earlier, write)
            del saved, earlier, start  # their lists can be as large as the search itself
            try:
                yield search
            finally:
                with signals_deferred():
                    search.stop()
                    self.failure = search.save()


class _SavedSearch:
    """A search plus the runs before it. It keeps the proof, since each save needs all of it."""

    def __init__(self, search: Search, earlier: State, write: Callable[[State], None]) -> None:
        self._search, self._earlier, self._write = search, earlier, write
        self._last_save: float | None = None

    @property
    def threads(self) -> int:
        return self._search.threads

    def wait(self, seconds: float) -> Status:
        if self._last_save is None:
            if failure := self.save():
                raise InputError(failure)
            return "news"  # an earlier run may have been killed before it tried its points
        if time.monotonic() - self._last_save >= SAVE_SECONDS:
            self.save()  # a disk that is full for a while is no reason to give up the search
            seconds = 0
        return self._search.wait(min(seconds, SAVE_SECONDS))

    def pulse(self) -> Pulse:
        return added_pulse(self._earlier, self._search.pulse())

    def state(self, take_boxes: bool = False) -> State:
        if not take_boxes:
            return added(unlisted(self._earlier), self._search.state())
        with signals_deferred():  # the records that are taken exist nowhere else
            whole = added(self._earlier, self._search.state(take_boxes=True))
            self._earlier = self._earlier._replace(proof=whole.proof)
        return whole

    def stop(self) -> None:
        self._search.stop()

    def save(self) -> str | None:
        """Write the file, or leave it as it was and return why."""
        self._last_save = time.monotonic()
        try:
            self._write(self.state(take_boxes=True))
        except InputError as error:
            return str(error)
        return None


def _resumed(saved: Saved, problem: Problem, evidence: Evidence) -> tuple[State, Start]:
    """Return what is not searched again, and what is. A refuted claim needs no more search."""
    state, start = saved.state, open_part(saved.state)
    if saved.counterexample is not None:
        x = saved.counterexample[problem.free]
        for root in np.flatnonzero(((problem.lower <= x) & (x <= problem.upper)).all(axis=1)):
            evidence.try_point(saved.counterexample, int(root))
    if evidence.counterexample:
        return state, start.without_boxes()
    return settled_part(state), start


def _asked(query: Query, options: Options) -> dict[str, Any]:
    """Return all that the saved bounds depend on. Options that change only the effort are free."""
    claim, depth = query.claim, options.get("depth")
    terms = claim.terms()
    outputs = terms.pop("outputs")  # last, since most other changes bring other outputs
    asked = terms | {
        "a": query.a.digest(),
        "b": query.b.digest(),
        "region": _digest_of_parts(claim.region.definition()),
        "outputs": outputs,
        "method": options.get("method", "auto"),
        "depth": None if depth is None else int(depth),
        "claim": query.in_words(),
    }
    asked.pop("as_written", None)  # it changes the verdict, and no bound
    return json.loads(json.dumps(asked, default=_exactly))


def _exactly(number: Any) -> object:
    """Return a NumPy scalar or a Fraction as something that JSON holds without rounding."""
    return number.item() if isinstance(number, np.generic) else str(number)


def _check_same(path: PathLike, stored: dict[str, Any], asked: dict[str, Any]) -> None:
    for name, value in asked.items():
        if name != "claim" and stored.get(name) != value:  # the claim is only the question's words
            other = _OTHER.get(name, "{name}={value}").format(
                name=name, value=stored.get(name), claim=stored.get("claim")
            )
            raise refusal(path, f"it was made for {other}")


def _layout(problem: Problem) -> dict[str, Any]:
    table = problem.table
    return {
        "free": problem.free.tolist(),
        "stages": [[stage.kind, len(stage.bias_a)] for stage in problem.joint.stages],
        "cases": _digest(np.concatenate([table.output, table.case_start, table.member_row])),
    }


def _digest_of_parts(parts: list[Any]) -> str:
    """Parts of one shape, such as boxes, count as one array."""
    if len({np.shape(part) for part in parts}) == 1:
        return _digest(parts)
    return hashlib.sha256("".join(map(_digest, parts)).encode()).hexdigest()


def _digest(numbers: Any) -> str:
    array = np.asarray(numbers, "<f8") + 0.0  # so that -0 is 0
    return hashlib.sha256(f"{array.shape}".encode() + array.tobytes()).hexdigest()
