"""Measuring the coverage of a test set, against a profile of the training set."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.criteria import CoverageSettings, Tally
from reludiff.adequacy.data import rows_for
from reludiff.adequacy.neuron_criteria import Activity, NeuronProfile
from reludiff.adequacy.recurrent_criteria import Recurrence, RecurrentProfile
from reludiff.claim.result import SCHEMA, plain
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.testing.model import Model, Source, exported_for, running

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Score(NamedTuple):
    """One criterion's coverage, from 0 to 1. None comes with a note that says why."""

    share: float | None
    covered: int
    total: int
    note: str = ""


@dataclass(frozen=True)
class Coverage:
    """The scores by criterion, of so many inputs.

    Attributes:
        surprise: Each input's "lsa" and "dsa", where LSC and DSC were measured.
    """

    scores: dict[str, Score]
    inputs: int
    surprise: dict[str, Floats] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, tallies: dict[str, Tally], inputs: int) -> Coverage:
        scores = {
            name: Score(tally.share, tally.covered, tally.criterion.total, tally.criterion.note)
            for name, tally in tallies.items()
        }
        return cls(scores, inputs)

    def to_json(self) -> dict[str, Any]:
        measured = {"criteria": self.scores, "surprise": self.surprise}
        return {"schema": SCHEMA, "inputs": self.inputs} | plain(measured)


class Profile:
    """A model with what it does on its training inputs, for measuring any number of test sets."""

    def __init__(
        self,
        model: Model | Network,
        training: ArrayLike | None,
        settings: CoverageSettings,
        progress: data.OnProgress,
    ) -> None:
        self._model = model = Model.of(model)
        network = None if model.is_recurrent else model.network
        self.model, self.progress = network or model, progress
        rows = np.empty((0, 0))
        if training is not None:
            rows = rows_for(model, training, "the training inputs")
        self._kind = (
            NeuronProfile(network, rows, settings, progress)
            if network
            else RecurrentProfile(model, rows, settings, progress)
        )
        self.names = self._kind.untrained if training is None else self._kind.names

    def observe(self, rows: Floats) -> Activity | Recurrence:
        """Run a batch, and return its outputs with all that the criteria look at."""
        return self._kind.observe(rows)

    def measure(self, tests: ArrayLike, criteria: Sequence[str] | None = None) -> Coverage:
        """Score the tests by the named criteria, or by all that apply."""
        rows = rows_for(self._model, tests, "the test inputs")
        measured = Coverage.of(self.tallies(rows, criteria), len(rows))
        if isinstance(self._kind, NeuronProfile):
            return replace(measured, surprise=self._kind.surprise(measured.scores, rows))
        return measured

    def tallies(self, rows: Floats, criteria: Sequence[str] | None) -> dict[str, Tally]:
        """Return what the rows hit, ready to take in more."""
        names = self.names if criteria is None else criteria
        for name in names:
            if name not in self._kind.names:
                known = ", ".join(self._kind.names)
                raise InputError(f"this model's criteria are {known}, and {name!r} is not one")
            if name not in self.names:
                raise InputError(f"the criterion {name} needs the training inputs")
        tallies = {name: Tally(self._kind.criterion(name, rows)) for name in names}
        for batch in data.batches(rows, "measuring", self.progress):
            seen = self.observe(batch)
            for tally in tallies.values():
                tally.add(seen)
        return tallies


@contextlib.contextmanager
def profile(
    model: Source,
    training: ArrayLike | None = None,
    settings: CoverageSettings | None = None,
    progress: data.OnProgress = data.silent,
) -> Iterator[Profile]:
    """Open a model for measuring. The runtime that an LSTM or a GRU needs ends with the block."""
    with running(exported_for(model, training)) as opened:
        yield Profile(opened, training, settings or CoverageSettings(), progress)


def coverage(
    model: Source,
    tests: ArrayLike,
    training: ArrayLike | None = None,
    *,
    criteria: Sequence[str] | None = None,
    settings: CoverageSettings | None = None,
    progress: data.OnProgress = data.silent,
) -> Coverage:
    """Measure how much of a model the tests exercise. Most criteria need the training inputs."""
    with profile(exported_for(model, tests), training, settings, progress) as profiled:
        return profiled.measure(tests, criteria)
