"""Interval arithmetic in float64, rounded outwards: on curves, products and plain networks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reludiff.lowering.form import PlainNetwork, PlainStage
from reludiff.lowering.noise import FLOOR, SLACK, absolute_map, dot_error, padded
from reludiff.lowering.products import factors_of
from reludiff.network import CURVES, Curve, Gelu, GeluTanh
from reludiff.network.curves import Domain, stays_inside
from reludiff.support.arrays import Floats

# Assumed of NumPy's and SciPy's float64 functions, and short formulas in them: the relative error.
LIBRARY_ERROR = 2.0**-44

# A Gelu's tail is exp(-t), which magnifies the rounding of t by t. Above FLOOR, t is at most 280.
_TAIL_ERROR = 16 * LIBRARY_ERROR


class Enclosure(NamedTuple):
    """lower <= the true values <= upper, as arrays of floats or of Fractions."""

    lower: Floats
    upper: Floats

    def at(self, indices: Floats | int) -> Enclosure:
        return Enclosure(self.lower[indices], self.upper[indices])


def ends_of(centre: Floats, radius: Floats) -> Enclosure:
    """Round centre - radius and centre + radius outwards."""
    return Enclosure(np.nextafter(centre - radius, -np.inf), np.nextafter(centre + radius, np.inf))


def widened(lower: Floats, upper: Floats, share: float) -> Enclosure:
    return Enclosure(
        lower - (share * np.abs(lower) + FLOOR), upper + (share * np.abs(upper) + FLOOR)
    )


def on_curve(curve: Curve, sums: Enclosure) -> Enclosure:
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
    ends = widened(np.min(candidates, axis=0), np.max(candidates, axis=0), share)
    return where_defined(Enclosure(*np.clip(ends, *curve.values)), curve.domain, sums)


def where_defined(ends: Enclosure, domain: Domain, sums: Enclosure) -> Enclosure:
    """Make both ends NaN where a sum may lie outside the domain."""
    return Enclosure(*np.where(stays_inside(domain, *sums), ends, np.nan))


def times(u: Enclosure, v: Enclosure) -> Enclosure:
    corners = np.stack([first * second for first in u for second in v])
    return widened(corners.min(axis=0), corners.max(axis=0), SLACK)


def with_known_products(network: PlainNetwork, lower: Floats, upper: Floats) -> PlainNetwork:
    """Let each product know its range on a box, from those of its factors.

    Squares give wider ranges far from their frames, and the excess is squared at every step.
    """
    values, stages = [Enclosure(lower, upper)], list(network.stages)
    last = max((k + 1 for k, stage in enumerate(stages) if stage.starts_product), default=-1)
    for k, stage in enumerate(stages[: last + 1]):
        is_product = k > 0 and stages[k - 1].starts_product
        if is_product:
            sums = times(*(values[value].at(each) for value, each in factors_of(stages[k - 1])))
        else:
            sums = affine_sums(stage, values)
        if stage.noise:
            sizes = {source: _size(values[source]) for source, _ in stage.terms}
            error = noise_bound(stage, sizes, _size(sums))
            sums = widened(sums.lower - error, sums.upper + error, SLACK)
        sums = _within(sums, *((-np.inf, np.inf) if stage.known is None else stage.known.T))
        if is_product:
            stages[k] = stage._replace(known=np.stack(sums, axis=1))
        if stage.kind != "linear":
            curve = CURVES[stage.kind]()
            sums = _within(on_curve(curve, sums), *curve.values)
        values.append(sums)
    return network._replace(stages=tuple(stages))


def noise_bound(stage: PlainStage, sizes: Mapping[int, Floats], size_of_sums: Floats) -> Floats:
    """Bound a stage's noise, from the sizes of what it reads. Past its limits that is infinite."""
    noise = stage.noise
    assert noise
    mass = noise.bias_magnitude
    if noise.of_terms or noise.terms_limit < np.inf:
        for source, linear in stage.terms:
            mass = padded(mass + absolute_map(linear, sizes[source][None])[0])
    most = padded(noise.of_terms * mass + noise.of_sum * size_of_sums + noise.absolute)
    return np.where((mass < noise.terms_limit) & (size_of_sums < noise.sum_limit), most, np.inf)


def affine_sums(stage: PlainStage, values: list[Enclosure]) -> Enclosure:
    """Enclose a stage's sums before their noise."""
    share = sum((dot_error(linear.fan_in) for _, linear in stage.terms), 0.0)
    centre, radius = stage.bias, share * np.abs(stage.bias)
    for source, linear in stage.terms:
        lower, upper = values[source]
        middle = lower / 2 + upper / 2
        reach = np.maximum(upper - middle, middle - lower) + share * np.abs(middle)
        centre = centre + linear(middle[None])[0]
        radius = padded(radius + absolute_map(linear, padded(reach)[None])[0])
    is_finite = np.isfinite(centre)
    return ends_of(np.where(is_finite, centre, np.nan), radius)


def _within(ends: Enclosure, least: Floats | float, most: Floats | float) -> Enclosure:
    """Intersect. An end that is NaN says nothing."""
    return Enclosure(np.fmax(ends.lower, least), np.fmin(ends.upper, most))


def _size(ends: Enclosure) -> Floats:
    return np.maximum(-ends.lower, ends.upper)
