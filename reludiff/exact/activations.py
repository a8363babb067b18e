"""Enclose what an activation makes of enclosed sums, in float64.

Where a sum may lie outside the activation's domain, both ends are NaN.
"""

from __future__ import annotations

from typing import NamedTuple, assert_never

import numpy as np

from reludiff.lowering.noise import FLOOR, SLACK, dot_error, padded
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    Elu,
    Gelu,
    GeluTanh,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Normalise,
    Power,
    Product,
    Quantize,
    Relu,
    Round,
    Rsqrt,
    Softmax,
    Square,
)
from reludiff.network.curves import Domain, stays_inside
from reludiff.support.arrays import Floats

# Assumed of NumPy's and SciPy's float64 functions, and short formulas in them: the relative error.
LIBRARY_ERROR = 2.0**-44

# A Gelu's tail is exp(-t), which magnifies the rounding of t by t. Below FLOOR, t is at most 280.
_TAIL_ERROR = 16 * LIBRARY_ERROR


class Enclosure(NamedTuple):
    """lower <= the true values <= upper, as arrays of floats or of Fractions."""

    lower: Floats
    upper: Floats


def activate(activation: Activation, sums: Enclosure) -> Enclosure:
    """Enclose an activation's results."""
    match activation:
        case Relu() | Clip() | MaxPool() | Round():  # these never fall, and are exact in float64
            return Enclosure(*activation(np.stack(sums)))
        case Curve():
            return _on_curve(activation, sums)
        case Quantize():  # widened by more than the division can err
            ends = activation(np.stack(_widened(*sums, SLACK)))
        case LeakyRelu() | Elu():
            ends = np.stack(with_kink(sums, *activation(np.stack(sums))))
        case Power():
            ends = np.stack(with_kink(sums, *activation(np.stack(sums))))
            return _where_defined(
                _widened(ends[0], ends[1], LIBRARY_ERROR), activation.domain, sums
            )
        case Product():
            u, v = (Enclosure(sums.lower[side], sums.upper[side]) for side in activation.pairs.T)
            return _product(u, v)
        case Normalise():
            return _standardised(activation, sums)
        case Softmax() | LogSoftmax():
            return _shares(activation, sums)
        case _:
            assert_never(activation)
    return _widened(ends[0], ends[1], LIBRARY_ERROR)


def with_kink(sums: Enclosure, at_lower: Floats, at_upper: Floats) -> Enclosure:
    """Enclose a function that is monotone on each side of (0, 0), from its values at the ends."""
    inside = np.where((sums.lower < 0) & (sums.upper > 0), 0, at_lower)
    candidates = np.stack([at_lower, at_upper, inside])
    return Enclosure(candidates.min(axis=0), candidates.max(axis=0))


def ends_of(centre: Floats, radius: Floats) -> Enclosure:
    """Round centre - radius and centre + radius outwards."""
    return Enclosure(np.nextafter(centre - radius, -np.inf), np.nextafter(centre + radius, np.inf))


def _on_curve(curve: Curve, sums: Enclosure) -> Enclosure:
    """The extremes lie at the ends or at a turn. The curve is flat there, so it may be rounded."""
    candidates = list(curve(np.stack(sums)))
    for turn in curve.turns:
        if curve.period:  # some whole number of periods lies between the ends
            reach = SLACK * (1 + np.abs(np.stack(sums)).max(axis=0))
            first, last = ((end - turn) / curve.period for end in sums)
            is_inside = np.ceil(first - reach) <= last + reach
        else:
            is_inside = (sums.lower <= turn) & (turn <= sums.upper)
        candidates.append(np.where(is_inside, curve(np.array(turn)), candidates[0]))
    share = _TAIL_ERROR if isinstance(curve, Gelu | GeluTanh) else LIBRARY_ERROR
    ends = _widened(np.min(candidates, axis=0), np.max(candidates, axis=0), share)
    return _where_defined(Enclosure(*np.clip(ends, *curve.values)), curve.domain, sums)


def _where_defined(ends: Enclosure, domain: Domain, sums: Enclosure) -> Enclosure:
    return Enclosure(*np.where(stays_inside(domain, *sums), ends, np.nan))


def _product(u: Enclosure, v: Enclosure) -> Enclosure:
    corners = np.stack([first * second for first in u for second in v])
    return _widened(corners.min(axis=0), corners.max(axis=0), SLACK)


def _standardised(normalise: Normalise, sums: Enclosure) -> Enclosure:
    groups = normalise.groups
    c = Enclosure(sums.lower[groups], sums.upper[groups])
    if normalise.centred:
        mean = _mean(c)
        c = _widened(c.lower - mean.upper, c.upper - mean.lower, SLACK)
    least, most = _mean(_on_curve(Square(), c))
    spread = _widened(least + normalise.epsilon, most + normalise.epsilon, SLACK)
    ends = np.empty((2, groups.size))
    ends[:, groups] = _product(c, _on_curve(Rsqrt(), spread))
    return Enclosure(*ends)


def _mean(rows: Enclosure) -> Enclosure:
    share = dot_error(rows.lower.shape[1])
    lower, upper = (
        end.mean(axis=1, keepdims=True) + sign * padded(share * np.abs(end).mean(1, keepdims=True))
        for sign, end in zip((-1, 1), rows, strict=True)
    )
    return Enclosure(lower, upper)


def _shares(activation: Softmax | LogSoftmax, sums: Enclosure) -> Enclosure:
    """LogSoftmax moves by at most the widest range in the group, each way, from the lower ends."""
    groups = activation.groups
    centre = LogSoftmax(groups)(sums.lower[None])[0]
    radius = np.empty(len(centre))
    radius[groups] = (sums.upper - sums.lower)[groups].max(axis=1, keepdims=True)
    radius += LIBRARY_ERROR * (groups.shape[1] + np.abs(centre))
    lower, upper = ends_of(centre, padded(radius))
    logarithms = Enclosure(lower, np.minimum(upper, 0.0))
    if isinstance(activation, LogSoftmax):
        return logarithms
    return _widened(np.exp(logarithms.lower), np.exp(logarithms.upper), LIBRARY_ERROR)


def _widened(lower: Floats, upper: Floats, share: float) -> Enclosure:
    return Enclosure(
        lower - (share * np.abs(lower) + FLOOR), upper + (share * np.abs(upper) + FLOOR)
    )
