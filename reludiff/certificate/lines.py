"""Linear bounds on one layer of ReLUs, for many boxes at once.

A neuron has the sum z and the output a = relu(z) in A, y and b = relu(y) in B, and the differences
delta = y - z and d = b - a. For any number t,

    p * a + q * b = (p + t) * a + (q - t) * b + t * d.

Each of the three terms then takes a line in its own sum, on the side of its coefficient. For d the
lines come of -relu(-delta) <= d <= relu(delta). Where a sum's sign is known, any multiple of its
magnitude may be added too.

Rounding. Each error that is made in finding a line or in using it is a small share of the term's
coefficient times the magnitude of the sums that the line concerns. So every line is moved outwards
by `gamma` times that magnitude, and a row that uses it needs no further correction.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.arrays import Floats
from reludiff.certificate.layers import DELTA, A, B
from reludiff.lowering.noise import FLOOR


class Lines(NamedTuple):
    """lower_slope * x + lower_offset <= f <= upper_slope * x + upper_offset"""

    upper_slope: Floats
    upper_offset: Floats
    lower_slope: Floats
    lower_offset: Floats

    def apply(self, on_f: Floats) -> tuple[Floats, Floats]:
        """Return `on_x` and `constant` with sum(on_f * f) <= sum(on_x * x) + constant."""
        positive = np.maximum(on_f, 0.0)
        negative = on_f - positive
        constant = np.vecdot(positive, self.upper_offset) + np.vecdot(negative, self.lower_offset)
        positive *= self.upper_slope
        negative *= self.lower_slope
        positive += negative
        return positive, constant


class Relaxation(NamedTuple):
    """The lines of a, b and d, and the free choices that go with them.

    Attributes:
        shares: t / q where q is positive, and where it is negative.
        signs: Of z and y: 1 or -1 where that is known, else 0.
        margins: `gamma` times the magnitudes of z and y.
    """

    lines: tuple[Lines, Lines, Lines]
    shares: tuple[Floats, Floats]
    signs: tuple[Floats, Floats]
    margins: tuple[Floats, Floats]
    multipliers: tuple[Floats, Floats] | None = None

    def apply(self, on: dict[int, Floats]) -> tuple[dict[int, Floats], Floats]:
        """Turn coefficients of a and b, by side, into coefficients of z and y and a constant."""
        on, on_sums = dict(on), {}
        on_delta, constant = None, np.zeros(())
        if len(on) == 2:
            on_d = on[B] * np.where(on[B] > 0, *self.shares)
            on[A], on[B] = on[A] + on_d, on[B] - on_d
            on_delta, constant = self.lines[DELTA].apply(on_d)
        for side, coefficients in on.items():
            on_sums[side], cost = self.lines[side].apply(coefficients)
            constant = constant + cost
        if on_delta is not None:
            on_sums[A] -= on_delta
            on_sums[B] += on_delta
        for side, multipliers in enumerate(self.multipliers or ()):
            on_sums[side] = on_sums.get(side, 0.0) + multipliers * self.signs[side]
            constant = constant + np.vecdot(multipliers, self.margins[side])
        return on_sums, constant

    def tuned(self, tuning: Floats) -> Relaxation:
        """Take the six fields of `Hint.tuning`, from the first axis. A NaN keeps the default."""
        given = ~np.isnan(tuning[0])
        a, b, d = self.lines
        slope_a = np.where(given & (self.signs[A] == 0), tuning[0], a.lower_slope)
        slope_b = np.where(given & (self.signs[B] == 0), tuning[1], b.lower_slope)
        bends = given & (self.signs[A] * self.signs[B] < 1)
        above, below = self.shares
        return self._replace(
            lines=(a._replace(lower_slope=slope_a), b._replace(lower_slope=slope_b), d),
            shares=(np.where(bends, tuning[2], above), np.where(bends, tuning[3], below)),
            multipliers=(np.where(given, tuning[4], 0.0), np.where(given, tuning[5], 0.0)),
        )


def relax(low: Floats, high: Floats, gamma: float, rules: Floats) -> Relaxation:
    """Return a relaxation for (3, boxes, neurons) ranges of z, y and delta.

    `rules` has a lean and a preference for each box. They steer choices, all of which are sound.
    """
    lean, preference = rules.T[..., None]
    margin = gamma * np.maximum(-low, high) + FLOOR
    margin[DELTA] += margin[A] + margin[B]
    slope, offset = _chord(low, high)
    # Under a ReLU, any slope from 0 to 1 through the origin holds.
    floor = (high > -lean * low).astype(np.float64)
    a, b = (Lines(slope[s], offset[s] + margin[s], floor[s], -margin[s]) for s in (A, B))
    mirror_slope, mirror_offset = _chord(-high[DELTA], -low[DELTA])
    d = Lines(
        slope[DELTA], offset[DELTA] + margin[DELTA], mirror_slope, -(mirror_offset + margin[DELTA])
    )
    signs = (low >= 0).astype(np.float64) - (high <= 0)
    is_linear = signs[A] * signs[B] == 1
    gains = _gains(a, b, d, (low + high) / 2)
    above, below = (np.where(is_linear, 0.0, gain + preference > 0) for gain in gains)
    return Relaxation((a, b, d), (above, below), (signs[A], signs[B]), (margin[A], margin[B]))


def _gains(a: Lines, b: Lines, d: Lines, centre: Floats) -> tuple[Floats, Floats]:
    """By how much d's own upper and lower line beat b's less a's, at the centre of the ranges."""
    z, _, delta = centre
    y = z + delta
    above = b.upper_slope * y + b.upper_offset - a.lower_slope * z
    below = b.lower_slope * y - a.upper_slope * z - a.upper_offset
    return (
        above - (d.upper_slope * delta + d.upper_offset),
        d.lower_slope * delta + d.lower_offset - below,
    )


def _chord(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A line above relu. That is convex, so any line will do that is above it at both ends."""
    top, bottom = np.maximum(high, 0.0), np.maximum(low, 0.0)
    slope = top / (top + np.maximum(-low, 0.0) + FLOOR)
    return slope, np.maximum(top - slope * high, bottom - slope * low)
