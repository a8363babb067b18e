"""What the core calls on a box of few points, in place of bounds: `rd_grid` in its header."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.region import Region
from reludiff.engine.cases import CaseTable
from reludiff.exact.points import (
    Points,
    is_evaluated,
    points_at_once,
    points_between,
    rounds,
    work_per_point,
)
from reludiff.lowering.intervals import Enclosure
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import OutOfTime, seconds_left, time_limit

# Evaluating every point is a way to end a search, if it takes at most so many multiplications.
_FEASIBLE_WORK = 2.0**46

# A pass costs about as much as so many points. Where networks round, it seldom closes a box.
_FEW_POINTS, _FEW_POINTS_IF_ROUNDED = 16, 256
_MOST_POINTS, _MOST_POINTS_IF_ROUNDED = 64, 4096

# Closer than these shares of itself and of the largest one, a difference is not worth knowing.
_OWN_SHARE, _SHARE_OF_LARGEST = 2.0**-20, 2.0**-30

_FEW_ENTRIES = 8  # of a point, so that halving them pays
_CERTAIN = 1e300  # the value of a violation that has been replayed, which no other point outdoes


class Findings(NamedTuple):
    """For each case: a bound on a box, a value that it reaches, and at which of the points."""

    bounds: Floats
    reached: Floats
    places: Floats


Evaluate = Callable[[int, Floats, Floats], Findings | None]


class _Kept(NamedTuple):
    """The points of a box that meet the region's constraints, and their places among all."""

    points: Points
    places: Indices


class Evaluation:
    """A finite region's claim, to be settled point by point where bounds fall short.

    Attributes:
        few: A box of at most so many points gets no pass.
        most: An open box of at most so many points is evaluated, and a larger one is split.
        is_exhaustive: The search can get through, and so has no reason to stop at a floor.
        rounds: The core's own values at points are not those of the networks.
    """

    def __init__(self, query: Query) -> None:
        self.query, self.rounds, region = query, rounds(query), query.claim.region
        self.few = _FEW_POINTS_IF_ROUNDED if self.rounds else _FEW_POINTS
        most = _MOST_POINTS_IF_ROUNDED if self.rounds else _MOST_POINTS
        self.most = min(most, points_at_once(query))
        self.is_exhaustive = region.point_count * work_per_point(query) <= _FEASIBLE_WORK or (
            not self.rounds and region.roots[0].size <= _FEW_ENTRIES
        )
        self.is_small = region.point_count <= self.few
        self._known: dict[tuple[int, bytes], _Kept] = {}  # of a small region, for later questions

    @classmethod
    def of(cls, query: Query) -> Evaluation | None:
        return cls(query) if is_evaluated(query) else None

    def asking(self, query: Query) -> Evaluation:
        """Return the evaluation of another claim about the same networks and region."""
        other = Evaluation(query)
        other._known = self._known
        return other

    def on(self, table: CaseTable, free: Indices) -> Evaluate:
        """Return the function of a root and a box. Past the caller's time limit it gives None."""
        deadline = time.monotonic() + seconds_left()

        def evaluate(root: int, lower: Floats, upper: Floats) -> Findings | None:
            try:
                with time_limit(deadline - time.monotonic()), np.errstate(all="ignore"):
                    return _findings(self._points(root, free, lower, upper), self.query, table)
            except OutOfTime:
                return None

        return evaluate

    def _points(self, root: int, free: Indices, lower: Floats, upper: Floats) -> _Kept | None:
        key, region = (root, lower.tobytes() + upper.tobytes()), self.query.claim.region
        if key in self._known:
            return self._known[key]
        ends = np.tile(region.roots[root].lower, (2, 1))
        ends[:, free] = lower, upper
        points = points_between(*ends)
        places = np.flatnonzero(_meeting(region, root, points))
        if not len(places):
            return None
        kept = _Kept(Points(self.query, root, points[places]), places)
        if self.is_small:
            self._known[key] = kept
        return kept


def _meeting(region: Region, root: int, points: Floats) -> Indices:
    """Return which points of a finite root meet its constraints, by sums of whole numbers."""
    box, meets = region.roots[root], np.ones(len(points), bool)
    for terms, threshold, strict in region.constraints[root] if region.constraints else ():
        moving = {i: c for i, c in terms if box.lower[i] < box.upper[i]}
        fixed = sum(c * c.from_float(box.lower[i]) for i, c in terms if i not in moving)
        scale = math.lcm(*(c.denominator for c in moving.values()))
        factors = np.array([c.numerator * scale // c.denominator for c in moving.values()], object)
        sums = points[:, list(moving)].astype(np.int64).astype(object) @ factors
        least = (threshold - fixed) * scale
        meets &= sums >= (math.floor(least) + 1 if strict else math.ceil(least))
    return meets


def _findings(kept: _Kept | None, query: Query, table: CaseTable) -> Findings:
    if kept is None:
        nothing = np.full(table.size, -np.inf)
        return Findings(nothing, nothing, np.zeros(table.size))
    if table.is_about_distance:
        found = _distances(kept.points, table)
    else:
        found = _judged(kept.points, query, table.size)
    return found._replace(places=kept.places[found.places.astype(int)].astype(float))


def _judged(points: Points, query: Query, cases: int) -> Findings:
    """The cases only stand for the claim. Where that holds, none of them need be asked."""
    answer, place = points.judge(query)
    reached = np.full(cases, -np.inf)
    reached[0] = _CERTAIN if answer == "fails" else -np.inf
    bound = -np.inf if answer == "holds" else np.inf
    return Findings(np.full(cases, bound), reached, np.full(cases, float(place)))


def _distances(points: Points, table: CaseTable) -> Findings:
    """Take more care over a point for as long as its own rounding keeps a case open."""
    outputs = table.output[::2]
    lower, upper = points.differences(outputs)

    def is_in_doubt() -> Indices:
        least, most = np.maximum(lower, -upper).max(axis=0), np.maximum(upper, -lower)
        if not table.narrowing:
            return np.asarray(
                (most >= table.threshold).any(axis=1) & (least.max() < table.threshold)
            )
        enough = np.maximum(
            (1 + max(table.gap, _OWN_SHARE)) * least, _SHARE_OF_LARGEST * least.max()
        )
        return np.asarray((most > enough).any(axis=1))

    for place in np.flatnonzero(is_in_doubt()).tolist():
        closer = points.close_differences(place, outputs)
        while is_in_doubt()[place] and (ends := next(closer, None)):
            lower[place] = np.fmax(lower[place], ends.lower)
            upper[place] = np.fmin(upper[place], ends.upper)
    signed = Enclosure(*(np.stack(pair, axis=2) for pair in ((lower, -upper), (upper, -lower))))
    least, most = (end.reshape(len(lower), -1) for end in signed)
    return Findings(most.max(axis=0), least.max(axis=0), least.argmax(axis=0).astype(float))
