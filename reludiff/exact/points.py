"""Settle a finite part of a region by evaluating both networks at each of its points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import Within
from reludiff.exact.enclosure import enclose
from reludiff.exact.violation import ever_tighter, may_violate, violating_outputs
from reludiff.lowering.intervals import Enclosure
from reludiff.network import Rounding
from reludiff.support.arrays import Floats, Indices, round_down, round_up

# In multiplications.
MAX_CHECKED_WORK = 1 << 40
_LITTLE_WORK = 1 << 31
_WORK_AT_ONCE = 1 << 25
_NEURON_WORK = 64  # what a neuron costs beside its products


class Finding(NamedTuple):
    """Whether a claim holds at all of some points. If it `fails`, then at the point `place`."""

    answer: Literal["holds", "fails", "undecided"]
    place: int = 0


class Points:
    """Some points of one root, with both networks' outputs there in real arithmetic."""

    def __init__(self, query: Query, root: int, points: Floats) -> None:
        self._query, self._root = query, root
        self._inputs = query.claim.region.inputs_at(points)
        with np.errstate(all="ignore"):
            self._a, self._b = (enclose(network, self._inputs) for network in (query.a, query.b))

    def differences(self, outputs: Indices) -> Enclosure:
        """Enclose B - A, with a row for each point. An end that is not known is infinite."""
        with np.errstate(all="ignore"):
            lower = np.nextafter(self._b.lower - self._a.upper, -np.inf)[:, outputs]
            upper = np.nextafter(self._b.upper - self._a.lower, np.inf)[:, outputs]
        is_known = self._is_finite()[:, None]
        return Enclosure(np.where(is_known, lower, -np.inf), np.where(is_known, upper, np.inf))

    def close_differences(self, place: int, outputs: Indices) -> Iterator[Enclosure]:
        """Enclose B - A at one point in ever costlier ways."""
        for a, b in ever_tighter(self._query.a, self._query.b, self._inputs[place], 0.0, "real"):
            lower, upper = (b.lower - a.upper)[outputs], (b.upper - a.lower)[outputs]
            if lower.dtype != object:
                yield Enclosure(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf))
            elif max(*np.abs(lower), *np.abs(upper)) < 1e300:
                yield Enclosure(
                    np.array([*map(round_down, lower)]), np.array([*map(round_up, upper)])
                )

    def judge(self, query: Query) -> Finding:
        """Decide a claim about these networks and this region."""
        claim, finding = query.claim, Finding("holds")
        asked = claim.question, claim.outputs, self._root
        suspects: Indices = np.ones(len(self._inputs), bool)
        if isinstance(claim.question, Within):
            ends = self.differences(np.array(claim.outputs))
            epsilons = claim.question.epsilons(len(claim.outputs))  # `rtol` only adds to them
            suspects = ~np.asarray((np.abs(ends) < epsilons).all(axis=(0, 2)))
        is_finite = self._is_finite()
        for place in np.flatnonzero(suspects).tolist():
            if is_finite[place] and not may_violate(self._a.at(place), self._b.at(place), *asked):
                continue
            at = query.a, query.b, self._inputs[place]
            if violating_outputs(*at, claim.question, claim.outputs, "real", self._root):
                return Finding("fails", place)
            if all(may_violate(a, b, *asked) for a, b in ever_tighter(*at, 0.0, "real")):
                finding = Finding("undecided")
        return finding

    def _is_finite(self) -> Indices:
        return np.asarray(np.isfinite([*self._a, *self._b]).all(axis=(0, 2)))


def rounds(query: Query) -> bool:
    """Whether either network states a rounding."""
    stages = (*query.a.stages, *query.b.stages)
    return any(isinstance(stage.activation, Rounding) for stage in stages)


def is_evaluated(query: Query) -> bool:
    """Whether evaluation takes part. Bounds at a single input do as well, unless it is rounded.

    A float32 claim is about every execution, and so no evaluation settles it.
    """
    region = query.claim.region
    is_wanted = region.whole is not None or rounds(query)
    return query.claim.arithmetic == "real" and is_wanted and region.is_finite


def note_on_ties(query: Query) -> str:
    """Evaluation rounds each value one way, where a bound leaves room for both."""
    if not (is_evaluated(query) and rounds(query)):
        return ""
    return (
        "Each value is rounded as its exact size demands. A runtime may round one that lies midway "
        "between two steps the other way, and then break this bound: --arithmetic float32 allows "
        "for both."
    )


def is_checked_by_points(query: Query) -> bool:
    """Whether a certificate's checker may evaluate every point, so that a proof needs no tree."""
    work = query.claim.region.point_count * work_per_point(query)
    return is_evaluated(query) and work <= (MAX_CHECKED_WORK if rounds(query) else _LITTLE_WORK)


def work_per_point(query: Query) -> int:
    """About how many multiplications evaluating one point costs."""
    networks = query.a, query.b
    neurons = sum(stage.width for network in networks for stage in network.stages)
    return query.a.multiplications + query.b.multiplications + _NEURON_WORK * neurons


def points_at_once(query: Query) -> int:
    return _WORK_AT_ONCE // work_per_point(query) + 1


def points_between(lower: Floats, upper: Floats, places: range | None = None) -> Floats:
    """List a finite box's points, or some of them. The last entry counts fastest."""
    points = np.tile(lower, (len(places or range(count_between(lower, upper))), 1))
    left = np.array(places or range(len(points)))
    for i in np.flatnonzero(lower < upper)[::-1]:
        left, steps = np.divmod(left, int(upper[i] - lower[i]) + 1)
        points[:, i] += steps
    return points


def count_between(lower: Floats, upper: Floats) -> int:
    return math.prod(int(width) + 1 for width in (upper - lower)[lower < upper])
