"""The box around a sample, rounded outwards."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from reludiff.arrays import Floats, round_down, round_up
from reludiff.errors import InputError
from reludiff.floating import in_standard_mode
from reludiff.region import Box


@in_standard_mode
def box_around(center: Box, radius: float, clip: tuple[float, float] | None = None) -> Box:
    """Return the points within `radius` of `center` in every input, and between the `clip` ends.

    The radius and the ends stand for their shortest decimals: 0.1 is one tenth. A point is the box
    `Box(x, x)`.
    """
    low, high = clip or (-math.inf, math.inf)
    if not 0 <= radius < math.inf:
        raise InputError(f"the radius must be a finite number, zero or more, not {radius}")
    if not low <= high:
        raise InputError(f"clipping to [{low}, {high}] leaves no input")
    radii, lows, highs = _bracket(radius), _bracket(low), _bracket(high)
    lower = np.maximum(_add_down(center.lower, -radii[1]), lows[0])
    upper = np.minimum(_add_up(center.upper, radii[1]), highs[1])
    for i in np.flatnonzero(lower > upper):
        raise InputError(
            f"input {i} is {center.lower[i]:g}, more than the radius outside [{low:g}, {high:g}]"
        )
    inner_lower = np.maximum(_add_up(center.inner[0], -radii[0]), lows[1])
    inner_upper = np.minimum(_add_down(center.inner[1], radii[0]), highs[0])
    return Box(lower, upper, (inner_lower, inner_upper))


def _bracket(value: float) -> tuple[float, float]:
    """Return the float64 values on either side of the shortest decimal of `value`."""
    if math.isinf(value):
        return value, value
    decimal = Fraction(repr(float(value)))
    return round_down(decimal), round_up(decimal)


def _add_down(a: Floats, b: float) -> Floats:
    """The largest float64 at most a + b. Knuth's two-sum gives the rounding error exactly."""
    with np.errstate(all="ignore"):
        total = a + b
        b_part = total - a
        error = (a - (total - b_part)) + (b - b_part)
        return np.where(error >= 0, total, np.nextafter(total, -np.inf))


def _add_up(a: Floats, b: float) -> Floats:
    return 0.0 - _add_down(-a, -b)
