"""What `difftest` was asked to do, checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from reludiff.claim.options import OPTIONS, Options
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import Within
from reludiff.claim.region import Region
from reludiff.network import Network
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges
from reludiff.testing.findings import Comparison
from reludiff.testing.metrics import d_class, d_mad, differences
from reludiff.testing.samples import most_revealing

When = Literal["flagged", "always", "never"]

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


@dataclass(frozen=True)
class Plan:
    """The arguments of `difftest`, which says what they mean.

    Attributes:
        raw: The networks as they were given, if their headers have been applied.
    """

    x: Floats
    labels: Indices | None
    region: Region | None
    epsilon: float | None
    perturbation: Perturbation
    budget: int
    when: When
    tolerance: float | None
    options: Options
    status: Callable[[str], None]
    raw: tuple[Network, ...] = ()

    def __post_init__(self) -> None:
        for name in self.options.keys() - (OPTIONS.keys() - LEFT_OUT):
            raise InputError(f"difftest has no option {name!r}")
        if self.epsilon is not None:
            Within(self.epsilon)
        if self.budget < 1:
            raise InputError(f"the budget must be at least one box, not {self.budget}")
        if self.when not in get_args(When):
            raise InputError(f"verify must be one of {get_args(When)}, not {self.when!r}")
        if self.region is None:  # refuse a bad radius or clip now, and not after the tests
            flat = self.x.reshape(len(self.x), -1)
            for end in {flat.min(axis=1).argmin(), flat.max(axis=1).argmax()}:
                self.perturbation.region(self.x[end : end + 1], "an input")

    @property
    def chosen_outputs(self) -> list[int] | None:
        """None means all."""
        chosen = self.options.get("outputs")
        if chosen is None and self.region is not None:
            chosen = self.region.outputs
        return None if chosen is None or isinstance(chosen, str) else list(chosen)

    def gaps(self, a: Floats, b: Floats) -> Floats:
        """Return each sample's largest difference on the chosen outputs."""
        chosen = self.chosen_outputs
        if chosen is not None and not (chosen and 0 <= min(chosen) <= max(chosen) < a.shape[1]):
            raise InputError(f"the outputs must be chosen from 0 to {a.shape[1] - 1}, not {chosen}")
        return np.asarray(differences(a, b)[:, chosen or slice(None)].max(axis=1))

    def measured(self, names: tuple[str, str], a: Floats, b: Floats) -> Comparison:
        """Return an undecided comparison with the figures of two sides' outputs."""
        gaps, labels = self.gaps(a, b), self.labels
        return Comparison(
            "undecided",
            "",
            *names,
            samples=len(self.x),
            epsilon=self.epsilon,
            outputs=tuple(self.chosen_outputs or range(a.shape[1])),
            units=self.options.get("units", "network"),
            largest_difference=float(gaps.max()),
            worst_sample=int(gaps.argmax()),
            worst_input=self.x[gaps.argmax()].ravel(),
            d_mad=None if labels is None else float(d_mad(a, b, labels).max()),
            d_class=None if labels is None else float(d_class(a, b, labels).max()),
        )

    def unanswered(self, names: tuple[str, str]) -> Comparison:
        """Return an undecided comparison of sides that did not both give outputs."""
        return Comparison("undecided", "", *names, len(self.x), self.epsilon)

    def region_around(self, samples: Indices, scores: Floats) -> Region:
        """Return the given region, or else one around the most revealing of these samples."""
        if self.region is not None:
            return self.region
        picks = sorted(samples[most_revealing(self.x[samples], scores, self.budget)].tolist())
        which = f"{counted(len(picks), 'sample')} ({index_ranges(picks)})"
        return self.perturbation.region(self.x[picks], which)
