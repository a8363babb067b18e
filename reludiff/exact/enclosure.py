"""Evaluate a network in float64, with a running bound on the error."""

from __future__ import annotations

import numpy as np

from reludiff.exact.activations import activate
from reludiff.exact.boundaries import Value, decided, source_of
from reludiff.lowering.intervals import Enclosure, ends_of
from reludiff.lowering.noise import FLOOR, absolute_map, bias_magnitude, dot_error, padded
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    Dense,
    MaxPool,
    Network,
    Quantize,
    Relu,
    Round,
    Stage,
    ToInteger,
)
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

# Weights taken at once. A copy of a whole wide layer costs more in fresh pages than its product.
_BLOCK = 1 << 14


def enclose(network: Network, x: Floats, doubt: Floats | float = 0.0) -> Enclosure:
    """Enclose the real outputs within `doubt` of x, or of each of its rows.

    After an overflow some ends are not finite. What a network rounds is mostly known exactly, so
    there the error starts afresh.
    """
    outputs = enclose_all(network, np.atleast_2d(x), doubt)[-1]
    return Enclosure(*(end.reshape(*np.shape(x)[:-1], -1) for end in _ends(outputs)))


def enclose_all(network: Network, rows: Floats, doubt: Floats | float) -> list[Value]:
    """Enclose the input and each stage's output. Outside a domain they are NaN."""
    values = [Value(rows, np.zeros(rows.shape) + doubt)]
    for stage in network.stages:
        check_time()
        centre, radius = sums = _sums(stage, values)
        if isinstance(stage.activation, Relu):  # a neuron that is certainly off is exactly zero
            sums = Value(np.maximum(centre, 0.0), radius * (radius > -centre))
        elif isinstance(stage.activation, Round | Quantize):
            sums = _around(decided(network, stage, _ends(sums), values))
        elif stage.activation:
            sums = _around(_activated(stage.activation, _ends(sums)))
        values.append(sums)
    return values


def _activated(activation: Activation, sums: Enclosure) -> Enclosure:
    if isinstance(activation, MaxPool):
        return Enclosure(*map(activation, sums))
    if isinstance(activation, Curve | Clip | ToInteger):
        return activate(activation, sums)
    rows = [activate(activation, Enclosure(*row)) for row in zip(*sums, strict=True)]
    return Enclosure(*np.stack(rows, axis=1))


def _ends(value: Value) -> Enclosure:
    is_exact = value.radius == 0
    return Enclosure(*(np.where(is_exact, value.centre, end) for end in ends_of(*value)))


def _around(ends: Enclosure) -> Value:
    lower, upper = ends
    is_exact = (lower == upper) & np.isfinite(lower)
    if is_exact.all():
        return Value(lower, np.zeros(lower.shape))
    centre = np.where(is_exact, lower, lower / 2 + upper / 2)
    radius = padded(np.maximum(upper - centre, centre - lower))
    return Value(centre, np.where(is_exact, 0.0, radius))


def _sums(stage: Stage, values: list[Value]) -> Value:
    """Return the centre and radius of the stage's sums.

    With rounding and the weights' tolerance together a share g of each term, the radius is
    abs(W) @ (radius + g * (abs(centre) + radius)) + g * bias_magnitude. Doubling the middle term
    covers that formula's own rounding, and taking g out of the product makes the radius overflow
    whenever the centre does. FLOOR covers underflow.
    """
    if copied := source_of(stage):
        return Value(*(part.take(copied[1], axis=1) for part in values[copied[0]]))
    share = stage.tolerance
    for term in stage.terms:
        share += dot_error(term.map.fan_in)
    total, size = (np.tile(v, (len(values[0][0]), 1)) for v in (stage.bias, bias_magnitude(stage)))
    for source, linear in stage.terms:
        centre, radius = values[source]
        reach = np.abs(centre + centre)
        reach += radius * (2 + 1 / share)
        total += linear(centre)
        if isinstance(linear, Dense):
            step = _BLOCK // linear.fan_in + 1
            for first in range(0, stage.width, step):
                rows = slice(first, first + step)
                size[:, rows] += reach @ np.abs(linear.weights[rows]).T
        else:
            size += absolute_map(linear, reach)
    return Value(total, size * share + FLOOR)
