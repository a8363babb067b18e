"""Round enclosed sums, and decide exactly those that lie on or beside a rounding boundary.

Exact ties are common: an average of quantised values, or a sum of two float16 values, often lies
halfway between two results. Left open, one such step would blur every later layer.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from reludiff.exact.activations import activate
from reludiff.lowering.float32 import is_float32
from reludiff.lowering.intervals import Enclosure, widened
from reludiff.lowering.noise import SLACK
from reludiff.network import Clip, Dense, Network, Quantize, Relu, Round, Stage
from reludiff.network.stages import selection
from reludiff.support.arrays import Floats, Indices

_MOST_STEPS = 2.0**26  # so that half steps times a float32 scale are exact
_MOST_PRODUCTS = 1 << 20  # that one stage adds up exactly
_ORDINARY = 2.0**400  # within this factor of 1, parts of products neither underflow nor overflow


class Value(NamedTuple):
    """For each row of inputs, a value lies within `radius` of `centre`."""

    centre: Floats
    radius: Floats


def decided(network: Network, stage: Stage, sums: Enclosure, values: list[Value]) -> Enclosure:
    """Enclose the results of a stage that rounds, given the values before it.

    Where the two ends round to neighbours, the result is one of them, by the side of their middle
    on which the exact sum lies. At the middle itself, floats round exactly as the reals do.
    """
    rounding = stage.activation
    assert isinstance(rounding, Round | Quantize)
    if isinstance(rounding, Round):
        lower, upper = map(rounding, sums)
    elif _has_exact_steps(rounding):
        lower, upper = map(rounding, widened(*sums, SLACK))  # by more than the division can err
    else:
        return activate(rounding, sums)
    if (lower < upper).any():
        middle = lower / 2 + upper / 2
        at_middle = rounding(middle)
        rows, neurons = at = np.nonzero((lower < upper) & np.isfinite(middle))
        sides = _sides(network, stage, values, rows, neurons, middle[at])
        sides[(at_middle[at] != lower[at]) & (at_middle[at] != upper[at])] = np.nan
        result = np.where(sides == 0, at_middle[at], np.where(sides > 0, upper[at], lower[at]))
        for end in lower, upper:
            end[at] = np.where(np.isnan(sides), end[at], result)
    return Enclosure(lower, upper)


def source_of(stage: Stage) -> tuple[int, Indices] | None:
    """If a stage's sums are just entries of one value, return that value and those entries."""
    chosen = selection(stage.terms)
    if chosen is None or stage.bias.any() or not _is_exact(stage) or chosen.min() < 0:
        return None
    return stage.terms[0].source, chosen


def _has_exact_steps(grid: Quantize) -> bool:
    return is_float32(grid.scale) and bool(
        np.max(np.maximum(-grid.lowest, grid.highest)) < _MOST_STEPS
    )


def _is_exact(stage: Stage) -> bool:
    return stage.folds_exactly or not stage.tolerance


def _sides(
    network: Network,
    stage: Stage,
    values: list[Value],
    rows: Indices,
    neurons: Indices,
    middles: Floats,
) -> Floats:
    """Return the sign of each exact sum less its middle, or NaN where that is not known.

    A clip keeps the side of any number strictly between its ends, so copies are followed back
    through clips to the sums that they came of.
    """
    is_known = np.ones(len(rows), bool)
    while (copied := source_of(stage)) and copied[0]:
        before = network.stages[copied[0] - 1]
        if not isinstance(before.activation, Relu | Clip | None):
            break
        stage, neurons = before, copied[1][neurons]
        if stage.activation:
            low, high = stage.activation(np.outer([-np.inf, np.inf], np.ones(stage.width)))
            is_known &= (low[neurons] < middles) & (middles < high[neurons])
    sides = np.full(len(rows), np.nan)
    fan_in = sum(term.map.fan_in for term in stage.terms)
    if not _is_exact(stage) or len(rows) * fan_in > _MOST_PRODUCTS:
        return sides
    parts = [stage.bias[neurons, None], -middles[:, None]]
    for source, linear in stage.terms:
        if isinstance(linear, Dense):
            weights, taps = linear.weights[neurons], np.arange(linear.fan_in)[None]
        else:
            taps = linear.taps[linear.taps_of[neurons]]
            weights = linear.weights[linear.kernel_of[neurons]] * (taps >= 0)
        x, radius = (part[rows[:, None], taps] for part in values[source])
        is_known &= (((radius == 0) | (weights == 0)) & _is_ordinary(x, weights)).all(axis=1)
        parts += [u * v for u in _halves(weights) for v in _halves(x) if u.any() and v.any()]
    terms = np.concatenate(parts, axis=1)
    is_known &= (np.abs(terms) < _ORDINARY**2).all(axis=1)
    sides[is_known] = np.sign([math.fsum(row) for row in terms[is_known].tolist()])
    return sides


def _is_ordinary(*arrays: Floats) -> Indices:
    sizes = np.abs(arrays)
    return np.asarray(((sizes == 0) | ((sizes * _ORDINARY > 1) & (sizes < _ORDINARY))).all(axis=0))


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Split floats into two of 26 bits each, whose products are exact (Veltkamp)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
