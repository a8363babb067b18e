"""A region's linear constraints, and the two ways in which they narrow a box.

Each row says that h = offset + sum(weight * x) >= 0. So for any multipliers m >= 0, to add
sum(m * h) to a function only raises it, wherever the constraints hold.

Rounding. The weights are rounded, and so is any sum of a row's terms. Those errors are a small
share of the terms' magnitudes on the box, which is added to the offset. A strict constraint is
taken with its boundary, which asks for more.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.layers import LARGEST
from reludiff.claim.region import Region
from reludiff.lowering.noise import FLOOR, SLACK
from reludiff.support.arrays import Floats, Indices, round_up

_MOST_ROUNDS, _LEAST_GAIN = 32, 1 / 32


class Halfspaces(NamedTuple):
    """(boxes, rows, inputs) weights and (boxes, rows) offsets. A row of zeros says nothing.

    Attributes:
        is_whole: Which inputs take whole numbers only.
    """

    weights: Floats
    offsets: Floats
    is_whole: Indices

    def of(self, boxes: Sequence[int]) -> Halfspaces:
        return self._replace(weights=self.weights[boxes, :], offsets=self.offsets[boxes, :])

    def excludes(self, points: Floats) -> Indices:
        """Mark the (points, inputs) of a single box that are certain to break a constraint."""
        values = self.raised_offsets(points, points) + points @ self.weights[0].T
        return np.asarray((values < 0).any(axis=1))

    def shrink(self, low: Floats, high: Floats) -> None:
        """Narrow (boxes, inputs) ends in place. They may cross if a box holds no point.

        If h is at most `top` on the box, no input is over top / abs(weight) from its best end.
        """
        sizes = np.abs(self.weights)
        for _ in range(_MOST_ROUNDS):
            widths = high - low
            best = np.where(self.weights > 0, high[:, None], low[:, None])
            top = self.raised_offsets(low, high) + np.vecdot(self.weights, best)
            reach = top[..., None] / sizes
            reach += SLACK * (np.abs(reach) + np.abs(best)) + FLOOR
            least = np.fmax.reduce(best - reach, 1, where=self.weights > 0, initial=-np.inf)
            most = np.fmin.reduce(best + reach, 1, where=self.weights < 0, initial=np.inf)
            is_open = (widths >= 0).all(axis=1, keepdims=True)
            np.fmax(low, np.where(self.is_whole, np.ceil(least), least), out=low, where=is_open)
            np.fmin(high, np.where(self.is_whole, np.floor(most), most), out=high, where=is_open)
            if not (is_open & (high - low < (1 - _LEAST_GAIN) * widths)).any():
                return

    def added(
        self, multipliers: Floats, on_inputs: Floats, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """Return the coefficients and the constant of some rows, with sum(m * h) added to each."""
        multipliers = np.maximum(multipliers, 0.0, dtype=np.float64)
        constant = np.vecdot(multipliers, self.raised_offsets(low, high))
        return on_inputs + np.einsum("rbm,bmi->rbi", multipliers, self.weights), constant

    def raised_offsets(self, low: Floats, high: Floats) -> Floats:
        """Add the rows' errors. A box that is too large gets NaN, which is no bound."""
        sizes = np.maximum(np.abs(low), np.abs(high))[:, None]
        mass = np.vecdot(np.abs(self.weights), np.where(sizes < LARGEST, sizes, np.nan))
        share = math.ldexp(sum(self.weights.shape[1:]) + 16, -51)
        return np.asarray(self.offsets + (share * (mass + np.abs(self.offsets)) + FLOOR))


def halfspaces_of(region: Region, free: Indices) -> Halfspaces | None:
    """State each root's constraints on the `free` entries of a point. Others take their best ends.

    A region's constraints name no entry twice, and have no factor above 1.
    """
    constraints, roots, whole = region.constraints, region.roots, region.whole
    if not constraints:
        return None
    shape = len(roots), max(map(len, constraints))
    weights, offsets = np.zeros((*shape, len(free))), np.zeros(shape)
    places = {entry: place for place, entry in enumerate(free.tolist())}
    for root, (box, own) in enumerate(zip(roots, constraints, strict=True)):
        for row, (terms, threshold, _) in enumerate(own):
            for entry, factor in terms:
                if entry in places:
                    weights[root, row, places[entry]] = factor
                else:
                    threshold -= factor * Fraction((box.upper if factor > 0 else box.lower)[entry])
            offsets[root, row] = round_up(-threshold)
    return Halfspaces(weights, offsets, np.zeros(len(free), bool) if whole is None else whole[free])
