"""Evaluate a network at one input with twice float64's digits, and a running bound on the error.

Such a bound grows with each layer's absolute weights: by 1e25 through a ResNet-18, which is far too
large for Fractions. So a value is carried as the sum of two floats. For a product, both factors are
cut into slices of so few bits that float64 multiplies and adds the leading ones without error.
"""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from reludiff.exact.activations import activate
from reludiff.lowering.intervals import Enclosure, ends_of
from reludiff.lowering.noise import FLOOR, absolute_map, bias_magnitude, dot_error, padded
from reludiff.network import Activation, Clip, LinearMap, MaxPool, Network, Relu, Stage
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

_ROUNDING = 2.0**-53
_MOST_SLICES = 4
_LEAST_SCALE = 2.0**-200  # so that no product of two slices underflows

# A point is asked for up to three times in a row: to bound it, to replay it and to measure it.
_latest: WeakKeyDictionary[Network, tuple[bytes, Enclosure]] = WeakKeyDictionary()


class _Value(NamedTuple):
    """Within `radius` of high + low, where `high` is the float nearest to that sum."""

    high: Floats
    low: Floats
    radius: Floats

    def plus(self, exact: Floats) -> _Value:
        high, lost = _two_sum(self.high, exact)
        low = self.low + lost
        return _Value(*_two_sum(high, low), self.radius + _ROUNDING * _above(np.abs(low)))

    def ends(self) -> Enclosure:
        """A value that is known exactly stays so, which decides the ties of a later rounding."""
        reach = self.radius + np.abs(self.low)
        lower, upper = ends_of(self.high, padded(reach))
        return Enclosure(np.where(reach, lower, self.high), np.where(reach, upper, self.high))


def enclose_closely(network: Network, x: Floats, doubt: Floats | float = 0.0) -> Enclosure:
    """Like `enclose`, at about five times its cost."""
    values = [_Value(x, np.zeros(len(x)), np.zeros(len(x)) + doubt)]
    point = np.stack(values[0]).tobytes()
    if (latest := _latest.get(network)) and latest[0] == point:
        return latest[1]
    for stage in network.stages:
        sums = _sums(stage, values)
        values.append(_activated(stage.activation, sums) if stage.activation else sums)
    _latest[network] = latest = point, values[-1].ends()
    return latest[1]


def _sums(stage: Stage, values: list[_Value]) -> _Value:
    tolerance = 0.0 if stage.folds_exactly else stage.tolerance
    total = _Value(stage.bias, np.zeros(stage.width), tolerance * padded(bias_magnitude(stage)))
    for source, linear in stage.terms:
        x = values[source]
        reach = x.radius + tolerance * (padded(np.abs(x.high)) + x.radius)
        inherited = absolute_map(linear, padded(reach)[None])[0] if reach.any() else np.zeros(1)
        products, error = _products(linear, x, good_enough=float(inherited.mean()))
        for product in products:
            total = total.plus(product)
        total = total._replace(radius=_above(total.radius + inherited + error))
    return total


def _products(linear: LinearMap, x: _Value, good_enough: float) -> tuple[list[Floats], float]:
    """Return vectors that add up to the map of high + low, and a bound on that sum's error.

    Slice i of a factor is a whole multiple of its scale * 2**(-bits * (i + 1)), and what is left
    before it is at most scale * 2**(-bits * i). With n slices, the products of slices i and j are
    exact and are formed for i + j < n. The others come in n + 1 plain products, of slice i of the
    weights (or all that is left) with what is left of x before slice n - i.
    """
    if linear.fan_in == 1 and (np.abs(linear.weights) == 1).all():
        return list(linear(np.stack([x.high, x.low] if x.low.any() else [x.high]))), 0.0
    bits = (53 - math.ceil(math.log2(max(linear.fan_in, 1)))) // 2
    scale_w, scale_x = _scale(linear.weights), _scale(x.high)
    plain = dot_error(linear.fan_in) * linear.fan_in * scale_w * scale_x
    errors = [(n + 1) * plain * 2.0 ** (-bits * n) + FLOOR for n in range(_MOST_SLICES + 1)]
    n = next((n for n, error in enumerate(errors) if error <= good_enough), _MOST_SLICES)
    x_slices, x_left = _sliced(x.high, x.low, scale_x, bits, n)
    w_slices, w_left = _sliced(linear.weights, None, scale_w, bits, n)
    factors = [*w_slices, w_left[n]]
    products: list[Floats] = []
    for i, weights in enumerate(factors):
        check_time()
        rows = [row for row in (*x_slices[: n - i], x_left[n - i]) if row.any()]
        if rows and weights.any():
            products.extend(linear.with_weights(weights)(np.stack(rows)))
    is_exact = not any(w.any() and x_left[n - i].any() for i, w in enumerate(factors))
    return products, 0.0 if is_exact else errors[n]


def _above(bound: Floats) -> Floats:
    """Like `padded`, for a sum of bounds, which is zero only if they all are."""
    return np.where(bound, padded(bound), 0.0)


def _scale(values: Floats) -> float:
    """Return a power of two above every magnitude; it is not finite if one of them is not."""
    largest = max(np.abs(values).max(initial=0.0), _LEAST_SCALE)
    return float(np.ldexp(1.0, math.frexp(largest)[1])) if largest < math.inf else math.inf


def _sliced(
    high: Floats, low: Floats | None, scale: float, bits: int, count: int
) -> tuple[list[Floats], list[Floats]]:
    """Return the slices, and the nearest floats to what is left before each and after the last."""
    slices, left = [], [high]
    for _ in range(count):
        scale *= 2.0**-bits
        slices.append(np.rint(high / scale) * scale)
        high = high - slices[-1]
        if low is not None:
            high, low = _two_sum(high, low)
        left.append(high)
    return slices, left


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the rounded sum, and exactly what rounding took from it (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _activated(activation: Activation, z: _Value) -> _Value:
    """Clips and maxima select, so they move no error further. Pairs compare by `high` first."""
    if isinstance(activation, Relu):
        return _clipped(z, 0.0, math.inf)
    if isinstance(activation, Clip):
        return _clipped(z, activation.lower, activation.upper)
    if isinstance(activation, MaxPool):
        highs, lows, radii = (part[activation.windows] for part in z)
        high = highs.max(axis=1)
        low = np.where(highs == high[:, None], lows, -np.inf).max(axis=1)
        return _Value(high, low, radii.max(axis=1))
    lower, upper = activate(activation, z.ends())
    centre = np.where(lower == upper, lower, lower / 2 + upper / 2)
    return _Value(centre, 0 * centre, _above(np.maximum(upper - centre, centre - lower)))


def _clipped(z: _Value, lower: Floats | float, upper: Floats | float) -> _Value:
    least, most = z.ends()
    is_cut = (z.high < lower) | (z.high > upper)
    is_cut |= ((z.high == lower) & (z.low < 0)) | ((z.high == upper) & (z.low > 0))
    is_flat = (most < lower) | (least > upper)
    return _Value(np.clip(z.high, lower, upper), z.low * ~is_cut, z.radius * ~is_flat)
