"""Evaluate a network at one input in rational arithmetic, for when float64 cannot decide.

The enclosure is a single point unless an activation is smooth, or a weight or the input inexact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from reludiff.exact.activations import activate, with_kink
from reludiff.exact.products import exact_product
from reludiff.lowering.intervals import Enclosure
from reludiff.lowering.noise import bias_magnitude
from reludiff.network import (
    Activation,
    Clip,
    LeakyRelu,
    MaxPool,
    Network,
    Quantize,
    Relu,
    Round,
    Stage,
    ToInteger,
)
from reludiff.support.arrays import Floats, round_down, round_up
from reludiff.support.clock import check_time

_Monotone: TypeAlias = Relu | Clip | MaxPool | Round | Quantize | ToInteger
_TO_INTEGER: dict[str, Callable[[Any], int]] = {
    "Floor": math.floor,
    "Ceil": math.ceil,
    "Round": round,
}

MOST_PRODUCTS = 30_000_000
MOST_NEURONS = 50_000


def enclose_exactly(network: Network, x: Floats, doubt: Floats | float = 0.0) -> Enclosure | None:
    """Like `enclose`, in Fractions; None if the network is too large or a value overflows."""
    maps = [term.map for stage in network.stages for term in stage.terms]
    if sum(linear.output_size * linear.fan_in for linear in maps) > MOST_PRODUCTS:
        return None
    if sum(stage.width for stage in network.stages) > MOST_NEURONS:
        return None
    point = _fractions(x)
    values = [Enclosure(point, point)]
    if np.any(doubt):
        reach = _fractions(np.asarray(doubt))
        values = [Enclosure(point - reach, point + reach)]
    try:
        for stage in network.stages:
            sums = _sums(stage, values)
            values.append(_activate(stage.activation, sums) if stage.activation else sums)
    except OverflowError:
        return None
    return values[-1]


def _sums(stage: Stage, values: list[Enclosure]) -> Enclosure:
    """While all is exact, the two ends are one array, which halves the work."""
    tolerance = Fraction(stage.tolerance)
    total = _fractions(stage.bias)
    spreads = [tolerance * _fractions(bias_magnitude(stage))] if tolerance else []
    for source, linear in stage.terms:
        lower, upper = values[source]
        centre = lower if lower is upper else (lower + upper) / 2
        total = total + exact_product(linear, centre)
        if tolerance or lower is not upper:
            reach = (upper - centre) * (1 + tolerance) + tolerance * np.abs(centre)
            spreads.append(exact_product(linear.with_weights(np.abs(linear.weights)), reach))
    if not spreads:
        return Enclosure(total, total)
    spread = sum(spreads[1:], spreads[0])
    return Enclosure(total - spread, total + spread)


def _activate(activation: Activation, sums: Enclosure) -> Enclosure:
    if isinstance(activation, _Monotone):
        lower = _fractions(_monotone(activation, sums.lower))
        is_point = sums.lower is sums.upper
        return Enclosure(
            lower, lower if is_point else _fractions(_monotone(activation, sums.upper))
        )
    if isinstance(activation, LeakyRelu):
        slopes = _fractions(activation.slopes)
        ends = with_kink(sums, *(np.where(end > 0, end, end * slopes) for end in sums))
    else:
        floats = _each(round_down, sums.lower), _each(round_up, sums.upper)
        ends = activate(activation, Enclosure(floats[0].astype(float), floats[1].astype(float)))
        if not np.isfinite(ends).all():
            raise OverflowError
    return Enclosure(_fractions(ends.lower), _fractions(ends.upper))


def _monotone(activation: _Monotone, z: Floats) -> Floats:
    """Python compares a Fraction with a float exactly, so selecting needs no code of its own."""
    if isinstance(activation, Round):
        return _each(lambda value: _rounded(value, activation), z)
    if isinstance(activation, ToInteger):
        return _each(_TO_INTEGER[activation.direction], z)
    if isinstance(activation, Quantize):
        scale = _fractions(activation.scale)
        steps = Clip(activation.lowest, activation.highest)(_each(round, z / scale))
        return _fractions(steps) * scale
    return activation(z[None])[0]


def _rounded(value: Fraction, rounding: Round) -> Fraction:
    exponent = math.frexp(max(round_down(abs(value)), rounding.smallest_normal))[1]
    spacing = Fraction(math.ldexp(rounding.unit_roundoff, exponent))
    rounded = round(value / spacing) * spacing
    if abs(rounded) > rounding.largest:
        raise OverflowError
    return rounded


def _fractions(values: Floats) -> Floats:
    return _each(Fraction, values)


def _each(function: Callable[[Any], Any], values: Floats) -> Floats:
    check_time()
    return np.array([function(value) for value in values.ravel().tolist()], object)
