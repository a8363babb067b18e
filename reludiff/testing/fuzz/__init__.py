"""`fuzz`: mutate a model until runtimes disagree, as LEMON does (Wang et al., 2020)."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from reludiff.errors import InputError
from reludiff.files import PathLike
from reludiff.runtimes import Runtime, installed, opened
from reludiff.testing.choice import rivals
from reludiff.testing.fuzz.bugs import Bug, Campaign, prepare, save
from reludiff.testing.fuzz.run import Run
from reludiff.testing.layout import check_layout
from reludiff.testing.models import Model, Source
from reludiff.testing.samples import anywhere, as_samples, drawn
from reludiff.testing.trial import tolerance_for
from reludiff.transforms.mutate import OPERATORS, check_operators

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
            The mutant under way is finished.
        guided: False draws parents and operators uniformly, and ignores the fitness.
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
    subject = Model.of(model)
    x = as_samples(
        drawn(anywhere(subject), SAMPLES, seed) if inputs is None else inputs, subject.input_size
    )
    check_layout("the inputs", x.shape[1:], subject.input_shape)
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
            idle = 0 if run.step() else idle + 1
            if idle == _MOST_DRAWS_WITH_NO_PLACE:
                return replace(run.campaign(), notes=("No operator has a place in this model.",))
            if progress:
                progress(run.campaign())
    except KeyboardInterrupt:
        return replace(run.campaign(), interrupted=True)
    return run.campaign()
