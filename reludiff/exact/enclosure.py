"""Evaluate a network at one input in float64, with a running bound on the error."""

from __future__ import annotations

from typing import NamedTuple, assert_never

import numpy as np

from reludiff.lowering.noise import FLOOR, SLACK, absolute_map, bias_magnitude, dot_error, padded
from reludiff.network import (
    Activation,
    Clip,
    Dense,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Network,
    Quantize,
    Relu,
    RisingCurve,
    Round,
    Softmax,
    Stage,
)
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

# Assumed of NumPy's float64 exp, log and tanh, and of short formulas in them: the relative error.
LIBRARY_ERROR = 2.0**-44

# Weights taken at once. A copy of a whole wide layer costs more in fresh pages than its product.
_BLOCK = 1 << 14


class Enclosure(NamedTuple):
    """lower <= the true values <= upper, as arrays of floats or of Fractions."""

    lower: Floats
    upper: Floats


def enclose(network: Network, x: Floats, doubt: Floats | float = 0.0) -> Enclosure:
    """Enclose the real outputs within `doubt` of x. After an overflow some ends are not finite."""
    values = [(x, np.zeros(len(x)) + doubt)]
    for stage in network.stages:
        check_time()
        centre, radius = _sums(stage, values)
        if isinstance(stage.activation, Relu):
            radius *= radius > -centre  # a neuron that is certainly off is exactly zero
            centre = np.maximum(centre, 0.0)
        elif stage.activation:
            lower, upper = activate(stage.activation, ends_of(centre, radius))
            centre = lower / 2 + upper / 2
            radius = padded(np.maximum(upper - centre, centre - lower))
        values.append((centre, radius))
    return ends_of(*values[-1])


def activate(activation: Activation, sums: Enclosure) -> Enclosure:
    """Enclose an activation's results, in floats."""
    match activation:
        case Relu() | Clip() | MaxPool() | Round():  # these never fall, and are exact in float64
            return Enclosure(*activation(np.stack(sums)))
        case RisingCurve():
            ends = activation(np.stack(sums))
        case Quantize():  # widened by more than the division can err
            ends = activation(np.stack(_widened(*sums, SLACK)))
        case LeakyRelu():
            ends = np.stack(with_kink(sums, *activation(np.stack(sums))))
        case Softmax() | LogSoftmax():
            return _normalised(activation, sums)
        case _:
            assert_never(activation)
    return _widened(ends[0], ends[1], LIBRARY_ERROR)


def with_kink(sums: Enclosure, at_lower: Floats, at_upper: Floats) -> Enclosure:
    """Enclose a function that is linear on each side of (0, 0), from its values at the ends."""
    inside = np.where((sums.lower < 0) & (sums.upper > 0), 0, at_lower)
    candidates = np.stack([at_lower, at_upper, inside])
    return Enclosure(candidates.min(axis=0), candidates.max(axis=0))


def _sums(stage: Stage, values: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Return the centre and radius of the stage's sums.

    With rounding and the weights' tolerance together a share g of each term, the radius is
    abs(W) @ (radius + g * (abs(centre) + radius)) + g * bias_magnitude. Doubling the middle term
    covers that formula's own rounding, and taking g out of the product makes the radius overflow
    whenever the centre does. FLOOR covers underflow.
    """
    share = stage.tolerance
    for term in stage.terms:
        share += dot_error(term.map.fan_in)
    total, size = stage.bias, bias_magnitude(stage)
    for source, linear in stage.terms:
        centre, radius = values[source]
        reach = np.abs(centre + centre)
        reach += radius * (2 + 1 / share)
        if isinstance(linear, Dense):
            total = total + linear.weights.dot(centre)
            step = _BLOCK // linear.fan_in + 1
            for first in range(0, stage.width, step):
                rows = slice(first, first + step)
                size[rows] += np.abs(linear.weights[rows]).dot(reach)
        else:
            total = total + linear(centre[None])[0]
            size += absolute_map(linear, reach[None])[0]
    return total, size * share + FLOOR


def _normalised(activation: Softmax | LogSoftmax, sums: Enclosure) -> Enclosure:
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


def ends_of(centre: Floats, radius: Floats) -> Enclosure:
    """Round centre - radius and centre + radius outwards."""
    return Enclosure(np.nextafter(centre - radius, -np.inf), np.nextafter(centre + radius, np.inf))


def _widened(lower: Floats, upper: Floats, share: float) -> Enclosure:
    return Enclosure(
        lower - (share * np.abs(lower) + FLOOR), upper + (share * np.abs(upper) + FLOOR)
    )
