"""Linear bounds on one layer of ReLUs or curves, for many boxes at once.

A neuron has the sum z and the output a = f(z) in A, y and b = f(y) in B, and the differences
delta = y - z and d = b - a. For any number t,

    p * a + q * b = (p + t) * a + (q - t) * b + t * d.

Each of the three terms then takes a line in its own sum, on the side of its coefficient. A curve's
d may lean on z as well. Where a sum's sign is known, any multiple of its magnitude may be added.

Rounding. Each error that is made in finding a line or in using it is a small share of the term's
coefficient times the line's size: its offset, and its slopes times the magnitudes of the sums that
it concerns. So every line is moved outwards by `gamma` times that size, and a row that uses it
needs no further correction. For a ReLU, the sums' magnitudes will do as the size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.bands import Enclosure
from reludiff.certificate.trusted.layers import DELTA, A, B
from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats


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


class Choices(NamedTuple):
    """What is free in a relaxation. Each array has two entries along its first axis.

    Attributes:
        slopes: Of the lines under ReLUs in A and in B, from 0 to 1.
        shares: t / q where q is positive, and where it is negative.
        multipliers: Of the magnitudes of z and y, from 0 up; or empty.
    """

    slopes: Floats
    shares: Floats
    multipliers: Floats = np.zeros(0)


class Relaxation(NamedTuple):
    """The lines of a, b and d, and the `Choices` that go with them.

    Attributes:
        signs: Of z and y: 1 or -1 where that is known, else 0.
        margins: `gamma` times the magnitudes of z and y.
        tilt: What both of d's lines take of z; None for ReLUs.
    """

    lines: tuple[Lines, Lines, Lines]
    signs: Floats
    margins: Floats
    tilt: Floats | None
    shares: Floats = np.zeros(2)
    multipliers: Floats = np.zeros(0)

    @classmethod
    def of_relus(cls, low: Floats, high: Floats, gamma: float) -> Relaxation:
        """Relax (3, boxes, neurons) ranges of z, y and delta, with zero for every choice.

        The lines of d come of -relu(-delta) <= d <= relu(delta).
        """
        margin = gamma * np.maximum(-low, high) + FLOOR
        margin[DELTA] += margin[A] + margin[B]
        slope, offset = chord(low, high)
        offset += margin
        a, b = (Lines(slope[side], offset[side], np.zeros(()), -margin[side]) for side in (A, B))
        mirror_slope, mirror_offset = chord(-high[DELTA], -low[DELTA])
        d = Lines(slope[DELTA], offset[DELTA], mirror_slope, -(mirror_offset + margin[DELTA]))
        return cls((a, b, d), _signs(low, high), margin[:DELTA], None)

    @classmethod
    def of_curves(cls, enclosure: Enclosure, low: Floats, high: Floats, gamma: float) -> Relaxation:
        """Take the edges of each band, or for d those of a wedge where that is narrower.

        With the means m <= M, d lies between M * delta - (M - m) * relu(delta) and
        m * delta + (M - m) * relu(delta).
        """
        (slope, shift, error, tilt, _), _, _, (least, most) = enclosure
        sizes = np.maximum(-low, high)
        sizes[DELTA] += sizes[A] + sizes[B]
        size = np.abs(slope) * sizes + np.abs(shift) + error
        size[DELTA] += np.abs(tilt) * sizes[A]
        reach = error + gamma * size + FLOOR
        a, b, plane = map(Lines, slope, shift + reach, slope, shift - reach)

        rise, lift = (most - least) * np.array(chord(low[DELTA], high[DELTA]))
        lift += gamma * (np.abs(least) + np.abs(most)) * sizes[DELTA] + FLOOR
        wedge = Lines(least + rise, lift, most - rise, -lift)
        is_wedge = (most - least) * (np.abs(low) + np.abs(high))[DELTA] < 4 * error[DELTA]
        d = Lines(*np.where(is_wedge, wedge, plane))
        margins = gamma * sizes[:DELTA] + FLOOR
        return cls((a, b, d), _signs(low, high), margins, np.where(is_wedge, 0.0, tilt))

    def with_choices(self, choices: Choices) -> Relaxation:
        """Any line through the origin with a slope from 0 to 1 lies under a ReLU."""
        a, b, d = self.lines
        if self.tilt is None:
            slopes = np.clip(choices.slopes, 0.0, 1.0)
            a, b = a._replace(lower_slope=slopes[A]), b._replace(lower_slope=slopes[B])
        multipliers = np.maximum(choices.multipliers, 0.0)
        return self._replace(lines=(a, b, d), shares=choices.shares, multipliers=multipliers)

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
            if self.tilt is not None:
                on_sums[A] += on_d * self.tilt
        for side, multipliers in enumerate(self.multipliers):
            on_sums[side] = on_sums.get(side, 0.0) + multipliers * self.signs[side]
            constant = constant + np.vecdot(multipliers, self.margins[side])
        return on_sums, constant


def _signs(low: Floats, high: Floats) -> Floats:
    return (low[:DELTA] >= 0).astype(np.float64) - (high[:DELTA] <= 0)


def chord(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A line above relu. That is convex, so any line will do that is above it at both ends."""
    top, bottom = np.maximum(high, 0.0), np.maximum(low, 0.0)
    slope = top / (top + np.maximum(-low, 0.0) + FLOOR)
    return slope, np.maximum(top - slope * high, bottom - slope * low)
