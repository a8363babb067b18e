"""How far each rounding of a network can move its outputs at one input, to first order.

These are estimates. They steer the attack and explain a floor, and no bound rests on them.
"""

from __future__ import annotations

from typing import NamedTuple, assert_never

import numpy as np

from reludiff.network import (
    Activation,
    DynamicQuantize,
    LogSoftmax,
    MaxPool,
    Network,
    Product,
    Quantize,
    Round,
    Rounding,
    ToInteger,
)
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

_NUDGE = 2.0**-24


class Slopes(NamedTuple):
    """The sums of each stage at one input, and a function's derivative in each value there."""

    sums: list[Floats]
    of_values: list[Floats]


def slopes_at(network: Network, x: Floats, weights: Floats) -> Slopes:
    """Differentiate `weights` @ outputs, as if each rounding passed its input on."""
    values, sums = [x[None]], []
    for stage in network.stages:
        sums.append(stage.sums(values))
        values.append(stage.activation(sums[-1]) if stage.activation else sums[-1])
    slopes = [*(np.zeros(value.shape[1]) for value in values[:-1]), weights]
    for k, stage in reversed(list(enumerate(network.stages))):
        check_time()
        of_sums = through(stage.activation, sums[k][0], slopes[k + 1])
        for source, linear in stage.terms:
            slopes[source] += linear.transposed(of_sums[None])[0]
    return Slopes([row for (row,) in sums], slopes)


def spacing(rounding: Rounding, z: Floats) -> Floats:
    """Return the distance between the two results on either side of each sum."""
    match rounding:
        case Round():
            return rounding.spacing(z)
        case Quantize():
            return rounding.scale + 0 * z
        case DynamicQuantize():
            return np.full(z.shape, (z.max(initial=0) - z.min(initial=0)) / rounding.STEPS)
        case ToInteger():
            return np.ones(z.shape)
    assert_never(rounding)


def through(activation: Activation | None, z: Floats, slopes: Floats) -> Floats:
    """Take derivatives in an activation's results back to its sums."""
    match activation:
        case Quantize():
            steps = z / activation.scale
            return np.asarray(
                slopes * ((activation.lowest - 0.5 < steps) & (steps < activation.highest + 0.5))
            )
        case None | Round() | DynamicQuantize() | ToInteger():
            return slopes
        case MaxPool():
            windows = activation.windows
            return np.bincount(windows[range(len(windows)), z[windows].argmax(1)], slopes, len(z))
        case Product():
            pairs = activation.pairs
            return np.bincount(pairs.ravel(), (slopes[:, None] * z[pairs[:, ::-1]]).ravel(), len(z))
        case LogSoftmax():
            totals = np.empty(len(z))
            totals[activation.groups] = slopes[activation.groups].sum(axis=1, keepdims=True)
            return np.asarray(slopes - np.exp(activation(z[None])[0]) * totals)
    # The others' Jacobians are symmetric, so the way back is a difference quotient forwards.
    size = _NUDGE * (1 + np.abs(z).max()) / (np.abs(slopes).max() or 1)
    below, above = activation(np.stack([z - size * slopes, z + size * slopes]))
    return np.asarray(np.nan_to_num((above - below) / (2 * size)))
