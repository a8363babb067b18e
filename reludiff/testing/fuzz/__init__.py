"""`fuzz`: mutate a model until runtimes disagree, as LEMON does (Wang et al., 2020)."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import onnx

from reludiff.runtimes import Builtin, Runtime, installed, opened
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import OutOfTime, time_limit
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike
from reludiff.testing.findings import Finding
from reludiff.testing.fuzz.bugs import Bug, Campaign, OperatorRecord, prepare, save
from reludiff.testing.fuzz.search import Member, Search, collapsed, fitness
from reludiff.testing.localise import Localiser
from reludiff.testing.model import Model, Source, exported_for
from reludiff.testing.mutate import OPERATORS, check_operators
from reludiff.testing.named_inputs import by_columns
from reludiff.testing.samples import anywhere, as_samples, drawn
from reludiff.testing.trial import Trial, rivals, tolerance_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["PATIENCE", "SAMPLES", "SECONDS", "Bug", "Campaign", "fuzz"]

SECONDS = 60.0
SAMPLES = 8
PATIENCE = 10.0
_MOST_DRAWS_WITH_NO_PLACE = 1000


def fuzz(
    model: Source,
    inputs: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    runtimes: Sequence[str | Runtime] = (),
    seconds: float | None = None,
    mutants: int | None = None,
    seed: int = 0,
    guided: bool = True,
    operators: Sequence[str] = tuple(OPERATORS),
    tolerance: float | None = None,
    patience: float = PATIENCE,
    out: PathLike | None = None,
    progress: Callable[[Campaign], None] | None = None,
    on_end: Callable[[Campaign], None] | None = None,
) -> Campaign:
    """Search for models on which runtimes disagree, crash or hang, and shrink each to a few nodes.

    Ctrl-C ends the search, and returns what it has found.

    Args:
        inputs: (n, ...) samples, which every mutant runs. By default, 8 from [-1, 1].
        labels: Their classes. With them the fitness is D_MAD.
        runtimes: By default, all external ones that are installed.
        seconds, mutants: The search stops at whichever comes first; with neither, after 60 s.
        guided: False draws parents and operators uniformly, whatever they have shown.
        tolerance, patience: As in `difftest`.
        on_end: Called with the result before its files are written, which may fail.
        out: A folder for each bug's model and input, and the list `bugs.json`, kept up to date.
        progress: Called after each mutant with the results so far.
    """
    seconds = seconds if seconds is not None else SECONDS if mutants is None else math.inf
    if not seconds > 0 or (mutants or 0) < 0 or seed < 0:
        raise InputError("the time must be positive, and the mutants and the seed zero or more")
    check_operators(operators)
    if not operators:
        raise InputError(f"choose the operators from {', '.join(OPERATORS)}")
    subject = Model.of(exported_for(model, inputs))
    inputs = by_columns(inputs, subject)
    x = as_samples(
        drawn(anywhere(subject), SAMPLES, seed) if inputs is None else inputs, subject.input_size
    )
    subject.check_layout("the inputs", x.shape[1:])
    classes = None if labels is None else np.asarray(labels)
    tolerance = tolerance_for(subject.graph, tolerance)
    if out is not None:
        prepare(out)
    # The built-in runtime refuses much of what mutations insert, so it only fills a gap.
    needs_builtin = subject.network is not None and len(installed()) < 2
    with opened(rivals(runtimes, needs_builtin), patience) as started:
        run = Run(subject, x, classes, started, tolerance)
        run.begin(list(dict.fromkeys(operators)), seed, guided)
        campaign = _search(run, seconds, math.inf if mutants is None else mutants, out, progress)
    try:
        if on_end:
            on_end(campaign)
    finally:
        if out is not None:
            save(campaign, out)
    return campaign


def _search(
    run: Run,
    seconds: float,
    mutants: float,
    out: PathLike | None,
    progress: Callable[[Campaign], None] | None,
) -> Campaign:
    saved = idle = 0
    try:
        while run.seconds < seconds and run.mutants < mutants:
            if out is not None and len(run.campaign().bugs) > saved:
                with contextlib.suppress(InputError):  # the last save tries again, and reports
                    save(run.campaign(), out)
                saved = len(run.campaign().bugs)
            with time_limit(seconds - run.seconds):
                idle = 0 if run.step() else idle + 1
            if idle == _MOST_DRAWS_WITH_NO_PLACE:
                return replace(run.campaign(), notes=("No operator has a place in this model.",))
            if progress:
                progress(run.campaign())
    except KeyboardInterrupt:
        return replace(run.campaign(), interrupted=True)
    except OutOfTime:
        pass  # the mutant under way does not count
    return run.campaign()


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
        trial, _ = self._try(self._model.graph, (), 0)
        if len(trial.failures) == len(self._runtimes) and {f.kind for f in trial.failures} == {
            "error"
        }:
            causes = "; ".join(f"{f.runtime} {f.detail}" for f in trial.failures)
            raise InputError(f"no runtime can run {self._model.name}: {causes}")
        answered = [runtime for runtime in self._runtimes if runtime.name in trial.outputs]
        if len(answered) > 1:  # the others would fail on every mutant, and keep it from the pool
            self._runtimes = answered
        first = Member(self._model.graph, fitness(trial.outputs.values(), self._labels))
        self._search = Search(first, operators, np.random.default_rng(seed), guided)

    def step(self) -> bool:
        """Make and try one mutant. Return whether the operator that was drawn had a place."""
        drawn = self._search.draw()
        if drawn is None:
            return False
        parent, mutant = drawn
        history = (*parent.history, f"{mutant.operator}: {mutant.description}")
        trial, shows_a_bug = self._try(mutant.model, history, self.mutants + 1)
        self.mutants += 1
        outputs = trial.outputs.values()
        self._compared += sum(bool(np.isfinite(values).any()) for values in outputs) > 1
        # A mutant that stops a runtime, or has no finite output, would hide all else in its heirs.
        usable = not trial.failures and all(np.isfinite(values).all() for values in outputs)
        child = None
        if usable and not collapsed(outputs, self._labels):
            child = Member(mutant.model, fitness(outputs, self._labels), history, shows_a_bug)
        self._search.offer(mutant, child, parent)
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

    def _try(
        self, model: onnx.ModelProto, history: tuple[str, ...], number: int
    ) -> tuple[Trial, bool]:
        """Run a model and record its bugs. Also tell whether it has one that mutation made."""
        trial = Trial(model, self._feeds, self._runtimes, self._tolerance)
        refusals = [f.runtime for f in trial.failures if f.kind == "error"]
        # It is no bug if every runtime refuses a mutant, or only the built-in one, which reads few.
        excused = len(refusals) == len(self._runtimes) or (
            refusals == [Builtin.name] and len(trial.failures) == 1
        )
        findings = self._localise(trial) if trial.suspicious and not excused else []
        for key, finding in {_key(f): f for f in reversed(findings)}.items():
            if key in self._bugs:
                self._bugs[key].count += 1
            else:
                name = f"bug-{len(self._bugs) + 1:03}"
                self._bugs[key] = Bug(name, finding, number, self.seconds, history)
        return trial, any(self._bugs[_key(finding)].mutant > 0 for finding in findings)


def _key(finding: Finding) -> object:
    """A wrong value is the same bug whether an envelope or a vote showed it."""
    kind = "fault" if finding.kind == "disagreement" else finding.kind
    return kind, finding.runtime, tuple(node.operator for node in finding.nodes), finding.attribute
