"""Where one call's work goes: its checkpoint, its certificate and its cluster.

What serves each of them is imported only if it is asked for.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from reludiff.claim.options import Options
from reludiff.claim.query import Query
from reludiff.claim.result import Result
from reludiff.engine.evidence import Evidence
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Searcher
from reludiff.engine.search.local import local_search
from reludiff.engine.verdict import Outcome
from reludiff.support.files import locked
from reludiff.support.floating import in_standard_mode

if TYPE_CHECKING:
    from reludiff.engine.search.checkpoint import Checkpoint
    from reludiff.engine.search.recording import Recording


class RunFiles:
    """The options of the role `file`, at work."""

    def __init__(self, query: Query, options: Options, evidence: Evidence) -> None:
        self._query, self._options, self._evidence = query, options, evidence
        self._certificate = options.get("certificate")
        self._recording: Recording | None = None
        self.checkpoint: Checkpoint | None = None

    def open(self, held: contextlib.ExitStack) -> None:
        """Take the checkpoint for as long as `held` lasts, and read it."""
        if (path := self._options.get("checkpoint")) is not None:
            from reludiff.engine.search.checkpoint import Checkpoint

            held.enter_context(locked(path))
            self.checkpoint = Checkpoint(path, self._query, self._options)

    def searcher(self, problem: Problem, settings: Settings) -> Searcher:
        """Return the search that serves them all, or refuse one that no certificate could cover."""
        searcher: Searcher = local_search
        if self._certificate is not None:
            from reludiff.engine.certify import refuse_uncertifiable

            refuse_uncertifiable(self._certificate, self._query, problem, settings)
        if (scheduler := self._options.get("scheduler")) is not None:
            from reludiff.engine.search.cluster import cluster_search

            searcher = partial(cluster_search, scheduler)
        earlier = self.checkpoint.proof if self.checkpoint else None
        if earlier is not None or settings.record_proof:
            from reludiff.engine.search.recording import Recording

            self._recording = Recording(problem, settings, earlier)
            searcher = partial(self._recording.search, searcher)
        if self.checkpoint:
            searcher = partial(self.checkpoint.search, searcher, self._evidence)
        return searcher

    @property
    def failed_writes(self) -> tuple[str, ...]:
        return (self.checkpoint.failure,) if self.checkpoint and self.checkpoint.failure else ()

    def notes(self, result: Result) -> Iterator[str]:
        yield from self.checkpoint.notes if self.checkpoint else ()
        if self._recording and self._recording.excess and result.reason == "memory":
            yield self._recording.excess
        if (path := self._certificate) is not None and not self._has_evidence(result):
            cause = "nothing was decided" if result.verdict == "unknown" else "it takes a runtime"
            earlier = f" {path} is from an earlier run." if os.path.exists(path) else ""
            yield f"No certificate was written, since {cause}.{earlier}"

    @in_standard_mode
    def certify(self, outcome: Outcome | None, result: Result) -> None:
        if self._certificate is not None and self._has_evidence(result):
            from reludiff.engine.certify import write_evidence

            write_evidence(self._certificate, self._query, outcome, result, self._evidence.witness)

    def _has_evidence(self, result: Result) -> bool:
        """What only a runtime shows is nothing that the checker could replay."""
        is_replayable = result.verdict != "falsified" or self._evidence.counterexample is not None
        return result.verdict != "unknown" and is_replayable
