"""One fuzzing run: mutate, try each mutant on every runtime, and collect the bugs."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
import onnx

from reludiff.arrays import Floats, Indices
from reludiff.errors import InputError
from reludiff.graphs import feeds_for
from reludiff.runtimes import Builtin, Runtime
from reludiff.testing.findings import Finding
from reludiff.testing.fuzz.bugs import Bug, Campaign, OperatorRecord
from reludiff.testing.fuzz.search import Member, Search, collapsed, fitness
from reludiff.testing.localise import Localiser
from reludiff.testing.models import Model
from reludiff.testing.trial import Trial
from reludiff.transforms.mutate import mutate


class Run:
    """Holds the state between mutants. Only the seed, and never the clock, steers it."""

    def __init__(
        self,
        model: Model,
        x: Floats,
        labels: Indices | None,
        runtimes: Sequence[Runtime],
        tolerance: float,
    ) -> None:
        self._model, self._labels = model, labels
        self._runtimes, self._tolerance = runtimes, tolerance
        self._names = tuple(runtime.name for runtime in runtimes)
        self._feeds = feeds_for(model.graph, x)
        self._bugs: dict[object, Bug] = {}
        self._localise = Localiser()
        self._began = time.monotonic()
        self.mutants = self._compared = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def begin(self, operators: Sequence[str], seed: int, guided: bool) -> None:
        """Try the original model, and start the pool with it."""
        self._seed, self._guided, self._operators = seed, guided, operators
        self._rng = np.random.default_rng(seed)
        trial = self._try(self._model.graph, ())
        if len(trial.failures) == len(self._runtimes) and {f.kind for f in trial.failures} == {
            "error"
        }:
            causes = "; ".join(f"{f.runtime} {f.detail}" for f in trial.failures)
            raise InputError(f"no runtime can run {self._model.name}: {causes}")
        answered = [runtime for runtime in self._runtimes if runtime.name in trial.outputs]
        if len(answered) > 1:  # the others would fail on every mutant, and keep it from the pool
            self._runtimes = answered
        first = Member(self._model.graph, fitness(trial.outputs.values(), self._labels))
        self._search = Search(first, operators, self._rng, guided)

    def step(self) -> bool:
        """Make and try one mutant. Return whether the operator that was drawn had a place."""
        parent, operator = self._search.parent(), self._search.operator()
        mutant = mutate(parent.model, operator, self._rng)
        if mutant is None:
            return False
        self.mutants += 1
        history = (*parent.history, f"{operator}: {mutant.description}")
        trial = self._try(mutant.model, history)
        outputs = trial.outputs.values()
        self._compared += sum(bool(np.isfinite(values).any()) for values in outputs) > 1
        # A mutant that stops a runtime, or has no finite output, would hide all else in its heirs.
        usable = not trial.failures and all(np.isfinite(values).all() for values in outputs)
        if usable and not collapsed(outputs, self._labels):
            child = Member(mutant.model, fitness(outputs, self._labels), history)
            self._search.offer(child, parent, operator)
        return True

    def campaign(self) -> Campaign:
        uses, gains = self._search.uses, self._search.gains
        return Campaign(
            self._model.name,
            self._names,
            self._seed,
            self._guided,
            self.mutants,
            self.seconds,
            tuple(self._bugs.values()),
            {name: OperatorRecord(uses[name], gains[name]) for name in self._operators},
            compared=self._compared,
        )

    def _try(self, model: onnx.ModelProto, history: tuple[str, ...]) -> Trial:
        trial = Trial(model, self._feeds, self._runtimes, self._tolerance)
        refusals = [f.runtime for f in trial.failures if f.kind == "error"]
        # It is no bug if every runtime refuses a mutant, or only the built-in one, which reads few.
        excused = len(refusals) == len(self._runtimes) or (
            refusals == [Builtin.name] and len(trial.failures) == 1
        )
        if trial.suspicious and not excused:
            for key, finding in {_key(f): f for f in reversed(self._localise(trial))}.items():
                if key in self._bugs:
                    self._bugs[key].count += 1
                else:
                    name = f"bug-{len(self._bugs) + 1:03}"
                    self._bugs[key] = Bug(name, finding, self.mutants, self.seconds, history)
        return trial


def _key(finding: Finding) -> object:
    """A wrong value is the same bug whether an envelope or a vote showed it."""
    kind = "fault" if finding.kind == "disagreement" else finding.kind
    return kind, finding.runtime, tuple(node.operator for node in finding.nodes), finding.attribute
