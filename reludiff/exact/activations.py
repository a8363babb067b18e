"""Enclose what an activation makes of enclosed sums, in float64.

Where a sum may lie outside the activation's domain, both ends are NaN.
"""

from __future__ import annotations

from typing import assert_never

import numpy as np

from reludiff.lowering.intervals import (
    LIBRARY_ERROR,
    Enclosure,
    ends_of,
    on_curve,
    times,
    where_defined,
    widened,
)
from reludiff.lowering.noise import SLACK, dot_error, padded
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    DynamicQuantize,
    Elu,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Near,
    Normalise,
    Power,
    Product,
    Quantize,
    Relu,
    Round,
    Rsqrt,
    Softmax,
    Square,
    ToInteger,
)
from reludiff.support.arrays import Floats


def activate(activation: Activation, sums: Enclosure) -> Enclosure:
    """Enclose an activation's results."""
    match activation:
        case Relu() | Clip() | MaxPool() | Round() | ToInteger():  # exact, and never falling
            return Enclosure(*activation(np.stack(sums)))
        case Curve():
            return on_curve(activation, sums)
        case Quantize():  # widened by more than the division can err
            ends = activation(np.stack(widened(*sums, SLACK)))
        case Near():  # y - share * abs(y) and y + share * abs(y) both rise with y
            lower, upper = widened(*on_curve(activation.curve, sums), activation.share + SLACK)
            return widened(lower - activation.gap, upper + activation.gap, SLACK)
        case LeakyRelu() | Elu():
            ends = np.stack(with_kink(sums, *activation(np.stack(sums))))
        case Power():
            ends = np.stack(with_kink(sums, *activation(np.stack(sums))))
            return where_defined(widened(ends[0], ends[1], LIBRARY_ERROR), activation.domain, sums)
        case DynamicQuantize():
            return _on_own_grid(sums)
        case Product():
            u, v = (sums.at(side) for side in activation.pairs.T)
            return times(u, v)
        case Normalise():
            return _standardised(activation, sums)
        case Softmax() | LogSoftmax():
            return _shares(activation, sums)
        case _:
            assert_never(activation)
    return widened(ends[0], ends[1], LIBRARY_ERROR)


def with_kink(sums: Enclosure, at_lower: Floats, at_upper: Floats) -> Enclosure:
    """Enclose a function that is monotone on each side of (0, 0), from its values at the ends."""
    inside = np.where((sums.lower < 0) & (sums.upper > 0), 0, at_lower)
    candidates = np.stack([at_lower, at_upper, inside])
    return Enclosure(candidates.min(axis=0), candidates.max(axis=0))


def _on_own_grid(sums: Enclosure) -> Enclosure:
    """Enclose the step, the zero point and the integers in turn. A tiny step moves little."""
    steps = DynamicQuantize.STEPS
    below = Enclosure(*(-end.min(keepdims=True, initial=0) for end in sums[::-1]))
    above = (end.max(keepdims=True, initial=0) for end in sums)
    least, most = ((low + high) / steps for low, high in zip(below, above, strict=True))
    step = widened(least, most, SLACK)
    if not step.lower[0] > 0:
        return widened(sums.lower - step.upper, sums.upper + step.upper, SLACK)
    per_step = widened(1 / step.upper, 1 / step.lower, SLACK)
    zero, counts = (np.rint(times(x, per_step)) for x in (below, sums))
    integers = np.clip(counts, -zero[::-1], steps - zero[::-1])
    return times(Enclosure(*integers), step)


def _standardised(normalise: Normalise, sums: Enclosure) -> Enclosure:
    groups = normalise.groups
    c = sums.at(groups)
    if normalise.centred:
        mean = _mean(c)
        c = widened(c.lower - mean.upper, c.upper - mean.lower, SLACK)
    least, most = _mean(on_curve(Square(), c))
    spread = widened(least + normalise.epsilon, most + normalise.epsilon, SLACK)
    ends = np.empty((2, groups.size))
    ends[:, groups] = times(c, on_curve(Rsqrt(), spread))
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
    return widened(np.exp(logarithms.lower), np.exp(logarithms.upper), LIBRARY_ERROR)
