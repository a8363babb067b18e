"""Evaluate a network at one input in float64, with a running bound on the error."""

from __future__ import annotations

import numpy as np

from reludiff.exact.activations import activate
from reludiff.lowering.intervals import Enclosure, ends_of
from reludiff.lowering.noise import FLOOR, absolute_map, bias_magnitude, dot_error, padded
from reludiff.network import Dense, Network, Relu, Stage
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

# Weights taken at once. A copy of a whole wide layer costs more in fresh pages than its product.
_BLOCK = 1 << 14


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
