"""Enclosures of one layer of smooth neurons, all from one rule for the band around a function.

A neuron has the sum z and the output a = f(z) in A, y and b = f(y) in B, and the differences
delta = y - z and d = b - a. Bands around f give a and b. A band around f' gives d, which is delta
times the mean of f' between z and y.

Where a sum may leave its curve's domain, its output's range and band are NaN, and bound nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.curves import DOUBT, Curve
from reludiff.certificate.trusted.layers import DELTA, A, B
from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats, Indices

_CELLS = 8  # of a range, before the knots cut it. A band is too wide by about 1 / _CELLS**2.
_FAR_WAVE = 2.0**20  # beyond it, a multiple of pi / 2 cannot be given to nine places


class Bands(NamedTuple):
    """The first three arrays have an entry for each of a, b and d:

        a is within error[A] of slope[A] * z + shift[A], and likewise b in y;
        d is within error[DELTA] of tilt * z + slope[DELTA] * delta + shift[DELTA].

    Attributes:
        is_tied: Where d's band is the better way to bound b - a. Any choice is sound.
    """

    slope: Floats
    shift: Floats
    error: Floats
    tilt: Floats
    is_tied: Indices


class Enclosure(NamedTuple):
    """`low` and `high` are the ends of a, b and d, and `means` are those of d / delta."""

    bands: Bands
    low: Floats
    high: Floats
    means: Floats


def enclose(curve: Curve, low: Floats, high: Floats) -> Enclosure:
    """Take (3, ...) ranges of z, y and delta through a curve."""
    first, last = low.copy(), high.copy()
    first[DELTA], last[DELTA] = np.minimum(low[A], low[B]), np.maximum(high[A], high[B])
    points, is_whole = _points(curve, first, last)

    # Three functions g: f on z's range, f on y's, and f' on the hull of both.
    g, rises, bends = curve.jet(points)
    g, rises = (
        np.concatenate([own[:, :DELTA], derived[:, DELTA:]], axis=1)
        for own, derived in ((g, rises), (rises, bends))
    )
    g[:, ~curve.is_defined(first, last)] = np.nan
    least, most = g.min(axis=0), g.max(axis=0)  # g is monotone from each point to the next
    unit = np.zeros_like(first)
    unit[DELTA] = curve.unit
    least, most = least - _doubt(np.abs(least) + unit), most + _doubt(np.abs(most) + unit)

    slope, under, over = _band(points, g, rises, curve.unit)
    is_flat = is_whole | ~(over - under < most - least)
    slope = np.where(is_flat, 0.0, slope)
    under, over = np.where(is_flat, least, under), np.where(is_flat, most, over)
    shift, error = (under + over) / 2, (over - under) / 2 + _doubt(np.maximum(-under, over))

    # The mean of a line is its value at the midpoint of z and y.
    ends = np.stack([low[A] + low[B], high[A] + high[B]]) * (slope[DELTA] / 2) + shift[DELTA]
    reach = error[DELTA] + _doubt(np.abs(slope[DELTA]) * np.maximum(-first, last)[DELTA])
    means = np.stack([ends.min(axis=0) - reach, ends.max(axis=0) + reach])
    means = np.clip(means, least[DELTA], most[DELTA])

    corners = np.concatenate([means * low[DELTA], means * high[DELTA]])
    lowest = np.fmax(corners.min(axis=0), least[B] - most[A])
    highest = np.fmin(corners.max(axis=0), most[B] - least[A])
    least[DELTA], most[DELTA] = lowest - _doubt(np.abs(lowest)), highest + _doubt(np.abs(highest))
    return Enclosure(_with_plane(slope, shift, error, means, low, high), least, most, means)


def _points(curve: Curve, first: Floats, last: Floats) -> tuple[Floats, Indices]:
    """Return ascending points along a new first axis: each range's ends, its knots, and others.

    Where a wave is long or far away they are those of one whole period instead, which is marked.
    """
    is_whole = np.zeros(first.shape, bool)
    knots = np.reshape(curve.knots, (-1, *[1] * first.ndim))
    if curve.is_wave:
        is_whole = ~((last - first < 7) & (np.abs(first) < _FAR_WAVE))
        first, last = np.where(is_whole, 0.0, first), np.where(is_whole, 7.0, last)
        knots = np.add.outer(np.arange(7), np.floor(first / (np.pi / 2))) * (np.pi / 2)
    between = first + np.multiply.outer(np.arange(1, _CELLS) / _CELLS, last - first)
    inner = [np.clip(each, first, last) for each in (between, knots)]
    return np.sort(np.concatenate([[first], *inner, [last]]), axis=0), is_whole


def _band(x: Floats, g: Floats, rises: Floats, unit: float) -> tuple[Floats, Floats, Floats]:
    """Return a slope and the range of h = g - slope * x, from g and g' at the points x.

    Any slope will do; it is the chord's. From one point to the next h is convex or concave, and so
    monotone unless h' changes sign. If that does, h lies between its chord and any weighted mean of
    its tangents at the two points, and one such mean is level.

    Rounding. That mean errs by a share of its own terms. A wrong sign, or a mean that is not quite
    level, comes of the error in an h' that is small, and costs that error times the cell's width.
    """
    width, reach = x[-1] - x[0], np.maximum(-x[0], x[-1])
    is_narrow = width <= 2.0**-30 * (reach + unit)  # the chord would be mostly rounding
    slope = np.where(is_narrow, rises[0], (g[-1] - g[0]) / width)
    h, rises = g - slope * x, rises - slope
    left, right, cells = rises[:-1], rises[1:], np.diff(x, axis=0)
    level = h[1:] + (h[:-1] - h[1:]) / (1 - left / right) + cells / (1 / left - 1 / right)
    is_monotone = np.sign(left) * np.sign(right) >= 0
    h = np.concatenate([h, np.where(is_monotone, h[1:], level)])
    under, over = h.min(axis=0), h.max(axis=0)
    size = np.maximum(-under, over) + np.abs(slope) * reach + unit * (1 + width)
    return slope, under - _doubt(8 * size), over + _doubt(8 * size)


def _with_plane(
    slope: Floats, shift: Floats, error: Floats, means: Floats, low: Floats, high: Floats
) -> Bands:
    """Replace the band around f' by d's.

    d = s * delta, where s is the mean of f'. Let S and D be the middles of their ranges. Then

        d = S * delta + D * (s - S) + (s - S) * (delta - D).

    The last term is at most the product of their radii. In the one before it, s is within the
    band's error of its line at z + delta / 2. Where b's band less a's is no worse, d takes that.
    """
    sizes = np.maximum(-low, high)
    mean, middle = (means[0] + means[1]) / 2, (low[DELTA] + high[DELTA]) / 2
    tilt = middle * slope[DELTA]
    own_slope, own_shift = mean + tilt / 2, middle * (shift[DELTA] - mean)
    own_error = (means[1] - means[0]) * (high[DELTA] - low[DELTA]) / 4
    own_error += np.abs(middle) * error[DELTA]
    size = np.maximum(-means[0], means[1]) + np.abs(shift[DELTA]) + error[DELTA]
    own_error += _doubt((size + np.abs(slope[DELTA]) * sizes.sum(axis=0)) * sizes[DELTA])

    apart = error[A] + error[B]
    is_tied = own_error < apart
    size = (np.abs(slope[:DELTA]).sum(axis=0) * sizes[A]) + np.abs(shift[:DELTA]).sum(axis=0)
    tilt = np.where(is_tied, tilt, slope[B] - slope[A])
    slope[DELTA] = np.where(is_tied, own_slope, slope[B])
    shift[DELTA] = np.where(is_tied, own_shift, shift[B] - shift[A])
    error[DELTA] = np.where(is_tied, own_error, apart + _doubt(size + apart))
    return Bands(slope, shift, error, tilt, is_tied)


def _doubt(size: Floats) -> Floats:
    """Cover a curve's error in a value of this size, and a few roundings of such values."""
    return 2 * DOUBT * size + FLOOR
