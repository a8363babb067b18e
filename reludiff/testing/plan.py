"""What `difftest` was asked to do, checked."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, cast, get_args

import numpy as np

from reludiff.claim.intake import Intake
from reludiff.claim.options import OPTIONS, Options, check_options
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import SameClass, Within, epsilon_of
from reludiff.claim.region import Region
from reludiff.network import Network
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges
from reludiff.testing.findings import Comparison, Drawn, Share
from reludiff.testing.metrics import (
    CONFIDENCE,
    changes_class,
    d_class,
    d_mad,
    differences,
    share_bound,
)
from reludiff.testing.samples import MAX_DRAWN_VALUES, drawn, most_revealing, spread
from reludiff.workflows.centres import region_around

When = Literal["flagged", "always", "never"]

PROOF_TIMEOUT = 30.0

# The verifier's options that `difftest` sets itself or that belong to one search.
LEFT_OUT = (
    "layer",
    "logits",
    "runtime",
    "depth",
    "attack",
    "certificate",
    "checkpoint",
    "scheduler",
)


class Draws(NamedTuple):
    """Inputs that were drawn from a region, to be tested beside those that were given."""

    region: str
    x: Floats


@dataclass(frozen=True)
class Plan:
    """The arguments of `difftest`, which says what they mean.

    Attributes:
        raw: The networks as they were given, if their headers have been applied.
        to_draw: How many inputs to draw from the region, if `x` did not come from there.
    """

    x: Floats
    labels: Indices | None
    region: Region | None
    question: Within | SameClass | None
    perturbation: Perturbation
    budget: int
    when: When
    tolerance: float | None
    options: Options
    status: Callable[[str], None]
    raw: tuple[Network, ...] = ()
    to_draw: int = 0
    seed: int = 0
    intake: Intake = field(default_factory=Intake)
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        for name in self.options.keys() - (OPTIONS.keys() - LEFT_OUT):
            raise InputError(f"difftest has no option {name!r}")
        check_options(self.options)
        if isinstance(self.question, Within) and self.epsilon is None:
            raise InputError("difftest takes one epsilon for all outputs; verify takes several")
        chosen = self.options.get("outputs")
        names = [chosen] if isinstance(chosen, str) else () if chosen is None else chosen
        if any(isinstance(name, str) and name != "all" for name in names):
            raise InputError("difftest takes outputs by their indices; verify takes names too")
        if self.budget < 1:
            raise InputError(f"the budget must be at least one box, not {self.budget}")
        if self.when not in get_args(When):
            raise InputError(f"verify must be one of {get_args(When)}, not {self.when!r}")
        if self.region is None:  # refuse a bad radius or clip now, and not after the tests
            flat = self.x.reshape(len(self.x), -1)
            for end in {flat.min(axis=1).argmin(), flat.max(axis=1).argmax()}:
                self._around(self.x[end : end + 1], "an input")

    @property
    def epsilon(self) -> float | None:
        return None if self.question is None else epsilon_of(self.question)

    @property
    def seconds_left(self) -> float:
        return self.started + (self.options.get("timeout") or math.inf) - time.monotonic()

    @property
    def seconds_to_verify(self) -> float:
        return self.seconds_left if self.options.get("timeout") else PROOF_TIMEOUT

    @property
    def has_region(self) -> bool:
        """Whether the claim is about more than the samples."""
        return self.region is not None or self.moves

    @property
    def moves(self) -> bool:
        """Whether the inputs were given changes, such as a radius."""
        return self.perturbation.has_parameters or bool(np.asarray(self.perturbation.radius).any())

    @cached_property
    def draws(self) -> Draws | None:
        """Inputs from the region, or around the samples. Large inputs get fewer."""
        if not (self.to_draw and self.has_region):
            return None
        count = min(self.to_draw, MAX_DRAWN_VALUES // self.x[0].size)
        centres = spread(self.x, count)
        region = self.region or self._around(centres, counted(len(centres), "sample"))
        return Draws(
            region.description, drawn(region, count, self.seed).reshape(-1, *self.x[0].shape)
        )

    @property
    def chosen_outputs(self) -> list[int] | None:
        """None means all."""
        chosen = self.options.get("outputs")
        if chosen is None and self.region is not None:
            chosen = self.region.outputs
        return None if chosen is None or isinstance(chosen, str) else list(cast(list[int], chosen))

    def gaps(self, a: Floats, b: Floats) -> Floats:
        """Return each sample's largest difference on the chosen outputs."""
        chosen = self.chosen_outputs
        if chosen is not None and not (chosen and 0 <= min(chosen) <= max(chosen) < a.shape[1]):
            raise InputError(f"the outputs must be chosen from 0 to {a.shape[1] - 1}, not {chosen}")
        return np.asarray(differences(a, b)[:, chosen or slice(None)].max(axis=1))

    def breaks(self, a: Floats, b: Floats) -> Floats:
        """Return whether each sample breaks the claim."""
        if not isinstance(self.question, SameClass):
            return self.gaps(a, b) >= (self.epsilon or np.nan)
        classes, sign = self.chosen_outputs or range(a.shape[1]), -1 if self.question.argmin else 1
        if len(set(classes)) < 2:
            raise InputError("top-1 needs at least two outputs")
        return changes_class(*(sign * y[:, sorted(set(classes))] for y in (a, b)))

    def measured(self, names: tuple[str, str], a: Floats, b: Floats) -> Comparison:
        """Return an undecided comparison with the figures of two sides' outputs."""
        gaps, labels = self.gaps(a, b), self.labels
        labelled = (a[: len(labels)], b[: len(labels)], labels) if labels is not None else None
        return replace(
            self.unanswered(names),
            share=_share(self.x, self.breaks(a, b)) if self.question else None,
            outputs=tuple(self.chosen_outputs or range(a.shape[1])),
            units=self.options.get("units", "network"),
            largest_difference=float(gaps.max()),
            worst_sample=int(gaps.argmax()),
            worst_input=self.x[gaps.argmax()].ravel(),
            d_mad=labelled and float(d_mad(*labelled).max()),
            d_class=labelled and float(d_class(*labelled).max()),
        )

    def measured_draws(self, a: Floats, b: Floats) -> Drawn:
        assert self.draws is not None
        (region, x), gaps, breaks = self.draws, self.gaps(a, b), self.breaks(a, b)
        worst = np.lexsort((gaps, breaks))[-1]
        return Drawn(region, len(x), float(gaps.max()), x[worst].ravel(), _share(x, breaks))

    def cut_short(self, found: Comparison) -> Comparison:
        """Return what was found by the time limit, which can be a difference but no pass."""
        return replace(found, doubt="the time ran out before the tests were done", timed_out=True)

    def unanswered(self, names: tuple[str, str]) -> Comparison:
        """Return an undecided comparison of sides that did not both give outputs."""
        top1 = isinstance(self.question, SameClass)
        return Comparison("undecided", "", *names, len(self.x), self.epsilon, top1=top1)

    def region_around(self, samples: Indices, scores: Floats) -> Region:
        """Return the given region, or else one around the most revealing of these samples."""
        if self.region is not None:
            return self.region
        picks = sorted(samples[most_revealing(self.x[samples], scores, self.budget)].tolist())
        which = f"{counted(len(picks), 'sample')} ({index_ranges(picks)})"
        return self._around(self.x[picks], which)

    def _around(self, samples: Floats, name: str) -> Region:
        return region_around(samples, name, self.perturbation, self.intake)


def _share(x: Floats, breaks: Floats) -> Share:
    """An input that comes twice is no new evidence for the claim, but counts twice against it."""
    distinct = np.unique(x.reshape(len(x), -1), axis=0, return_index=True)[1]
    broken = max(int(breaks[distinct].sum()), int(breaks.any()))
    first = int(breaks.argmax()) if broken else None
    most = max(share_bound(broken, len(distinct)), share_bound(int(breaks.sum()), len(x)))
    return Share(broken, len(distinct), first, most, CONFIDENCE)
