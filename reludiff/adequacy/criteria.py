"""The one form of a coverage criterion: numbered items, and which of them each input hits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reludiff.adequacy.data import check_count
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, check_positive

MISS = -1
MAX_ITEMS = 1 << 30
_SLACK = 1e-6  # a range holds its own ends even when another batch size rounds them differently


@dataclass(frozen=True)
class CoverageSettings:
    """The parameters of the criteria.

    Attributes:
        threshold: NC's t, for activations scaled to [0, 1].
        sections: KMNC's k.
        top: TKNC's k.
        layer: The affine layer that LSC and DSC read. By default, the last hidden one.
        buckets: How many buckets LSC and DSC have.
        lsa_upper: Where LSC's last bucket ends.
        dsa_upper: Where DSC's last bucket ends.
        important: How many of a recurrent layer's units are important at each step.
        state_grid: The principal components, and the intervals on each, that make the states.
        transition_grid: The same for transitions.
        boundary_steps: How far from the training states boundary coverage reaches.
    """

    threshold: float = 0.1
    sections: int = 1000
    top: int = 3
    layer: int | None = None
    buckets: int = 1000
    lsa_upper: float = 100.0
    dsa_upper: float = 2.0
    important: int = 1
    state_grid: tuple[int, int] = (6, 10)
    transition_grid: tuple[int, int] = (3, 10)
    boundary_steps: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise InputError(f"the threshold must be from 0 to below 1, not {self.threshold}")
        for name in ("sections", "top", "buckets", "important"):
            check_count(getattr(self, name), name)
        check_count(self.boundary_steps, "the boundary steps", most=100)
        check_positive(self.lsa_upper, "the upper end of LSA")
        check_positive(self.dsa_upper, "the upper end of DSA")
        for components, intervals in (self.state_grid, self.transition_grid):
            check_count(components, "a grid's components", most=62)
            check_count(intervals, "a grid's intervals")


@dataclass(frozen=True)
class Criterion:
    """`total` things that tests should reach.

    Attributes:
        hits: Maps what a profile observed of n inputs to an (n, any) array of items, or MISS.
        weights: What each item counts for, where they do not count equally.
        note: Why there is nothing to cover, where `total` is zero, or else a reason for doubt.
    """

    total: int
    hits: Callable[[Any], Indices]
    weights: Floats | None = None
    note: str = ""

    def __post_init__(self) -> None:
        if self.total > MAX_ITEMS:
            raise InputError(f"a criterion may have {MAX_ITEMS:,} items, not {self.total:,}")

    @classmethod
    def undefined(cls, note: str) -> Criterion:
        """Return a criterion that this model and training set give no meaning to."""
        return cls(0, lambda seen: np.full((len(seen.outputs), 1), MISS), note=note)

    @classmethod
    def joined(cls, parts: Sequence[Criterion]) -> Criterion:
        """Return the criterion whose items are those of all the parts, one after another."""
        starts = np.cumsum([0, *(part.total for part in parts)])

        def hits(seen: object) -> Indices:
            items = [part.hits(seen) for part in parts]
            pairs = zip(items, starts, strict=False)
            return np.hstack([np.where(item == MISS, MISS, item + start) for item, start in pairs])

        weights = [part.weights for part in parts if part.weights is not None]
        return cls(int(starts[-1]), hits, np.concatenate(weights) if weights else None)


class Tally:
    """The items of a criterion that have been hit so far."""

    def __init__(self, criterion: Criterion) -> None:
        self.criterion = criterion
        self._is_hit = np.zeros(criterion.total + 1, bool)
        self._is_hit[MISS] = True  # a spare entry, so that a miss is never news

    def add(self, seen: object) -> Indices:
        """Take in a batch, and return which of its inputs were the first to hit some item."""
        hits = self.criterion.hits(seen)
        inputs, columns = np.nonzero(~self._is_hit[hits])
        items, first = np.unique(hits[inputs, columns], return_index=True)
        self._is_hit[items] = True
        return np.unique(inputs[first])

    @property
    def covered(self) -> int:
        return int(np.count_nonzero(self._is_hit)) - 1

    @property
    def share(self) -> float | None:
        """The coverage, from 0 to 1, or None if there is nothing to cover."""
        if not self.criterion.total:
            return None
        return float(np.average(self._is_hit[:-1], weights=self.criterion.weights))


def interval_of(values: Floats, low: Floats | float, high: Floats | float, count: int) -> Floats:
    """Return which of `count` equal intervals of [low, high] each value lies in.

    `high` belongs to the last interval. Outside the range the numbers go on below 0 and from
    `count` up; where the range is a single point, to infinity.
    """
    slack = _SLACK * np.maximum(np.abs(low), np.abs(high))
    with np.errstate(all="ignore"):
        position = np.floor(count * (values - low) / (high - low))
    inside = (low - slack <= values) & (values <= high + slack)
    return np.where(inside, np.clip(np.where(high > low, position, 0), 0, count - 1), position)


def items_where(condition: Floats, items: Floats) -> Indices:
    """Return the items where the condition holds, and MISS elsewhere."""
    return np.where(condition, items, MISS).astype(np.int64)


def largest(values: Floats, count: int) -> Indices:
    """Return the places of the `count` largest values along the last axis. Ties go by index."""
    return np.argsort(-values, axis=-1, kind="stable")[..., :count]
