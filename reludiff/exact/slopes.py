"""Enclose a network's derivatives on boxes, so that a zero stays zero and a sign stays a sign.

A network of the activations here is Lipschitz. So along a line it has a derivative almost
everywhere, and that is the chain rule's, with either of its two slopes at a neuron that sits on a
kink. (Where a sum stays on a kink, its own derivative is zero, and so both slopes are right.)
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.exact.activations import activate
from reludiff.lowering.intervals import LIBRARY_ERROR, Enclosure, on_curve, widened
from reludiff.lowering.noise import SLACK, bias_magnitude, dot_error
from reludiff.network import (
    Activation,
    Clip,
    Elu,
    Exp,
    LeakyRelu,
    Network,
    Relu,
    Sigmoid,
    Softplus,
    Stage,
    Tanh,
    UnitElu,
)
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

# Every number but zero is kept at least this large, so that no product of two underflows.
_SMALLEST = 1e-100

_KINKED = Relu, LeakyRelu, Clip
_SMOOTH = Sigmoid, Tanh, Softplus, Elu, UnitElu

# A value has these rows for each box, and then its derivative in each input that can move.
_ON_BOX, _AT_CENTRE, _ALONG, _FIRST_INPUT = range(4)


class Slopes(NamedTuple):
    """For each box, an enclosure of the last stage's derivative, and what would narrow it.

    Attributes:
        kinks: For each neuron that may be on either side of a kink, about how much that matters.
        inputs: For each input, its share in the ranges of the sums whose slopes are in doubt.
    """

    derivative: Enclosure
    kinks: Floats
    inputs: Floats


def has_slopes(network: Network) -> bool:
    """Whether `slopes_along` takes this network."""
    return all(
        _has_slope(stage.activation)
        and not any(_is_too_small(term.map.weights).any() for term in stage.terms)
        for stage in network.stages
    )


def slopes_along(network: Network, boxes: Enclosure, along: int, sides: Indices) -> Slopes:
    """Enclose the derivative in one input.

    Args:
        sides: For each box and neuron: -1 or 1 to take only its lower or its higher slope, if it
            may be on either side of a kink; 0 to take both.
    """
    lower, upper = boxes
    moving = np.flatnonzero((lower < upper).any(axis=0))
    centres = np.clip(lower / 2 + upper / 2, lower, upper)  # halving rounds a subnormal
    reach = np.maximum(upper - centres, centres - lower)[:, moving] * (1 + SLACK) + _SMALLEST
    units = np.equal.outer([along, *moving], range(network.input_size)) * np.ones(
        (len(lower), 1, 1)
    )
    rows = (np.concatenate([end[:, None], centres[:, None], units], axis=1) for end in boxes)
    values, inputs = [_outwards(*rows)], np.zeros(lower.shape)
    kinks: list[Floats] = []
    for stage in network.stages:
        check_time()
        sums, first = _sums(stage, values), sum(each.shape[1] for each in kinks)
        spans = np.abs(np.stack(sums)[:, :, _FIRST_INPUT:]).max(axis=0) * reach[..., None]
        _narrow_by_mean_value(sums, spans)
        kinks.append(np.zeros((len(lower), stage.width)))
        if stage.activation is None:
            values.append(sums)
            continue
        slopes = _slopes(stage.activation, Enclosure(*np.stack(sums)[:, :, _ON_BOX]))
        values.append(_through(stage.activation, sums, slopes, sides[:, first:][:, : stage.width]))
        doubt = slopes.upper - slopes.lower
        shares = spans / (spans.sum(axis=1, keepdims=True) + _SMALLEST)
        inputs[:, moving] += (shares * doubt[:, None]).sum(axis=2)
        if isinstance(stage.activation, _KINKED):
            kinks[-1] = doubt * np.abs(np.stack(sums)[:, :, _ALONG]).max(axis=0)
    derivative = Enclosure(*np.stack(values[-1])[:, :, _ALONG])
    return Slopes(derivative, np.concatenate(kinks, axis=1), inputs)


def _has_slope(activation: Activation | None) -> bool:
    """An Elu's slope is a product of its three constants and more, which must not underflow."""
    if isinstance(activation, Elu):
        constants = activation.alpha, activation.scale, 1 / activation.stretch
        return not any(0 < abs(each) < _SMALLEST ** (1 / 3) for each in constants)
    return activation is None or isinstance(activation, _KINKED + _SMOOTH)


def _sums(stage: Stage, values: list[Enclosure]) -> Enclosure:
    """Add up the positive and the negative products apart, so that each total errs by a share.

    The weights' own tolerance is such a share too.
    """
    shape = *values[0].lower.shape[:2], stage.width
    share, parts = stage.tolerance + 4 * SLACK, np.zeros((4, *shape))
    for source, linear in stage.terms:
        lower, upper = values[source]
        signed = np.maximum([lower, -lower, upper, -upper], 0).reshape(-1, linear.input_size)
        for sign in (1, -1):  # a negative weight swaps the ends and their signs
            own = linear.with_weights(np.maximum(sign * linear.weights, 0))
            parts += own(signed).reshape(parts.shape)[::sign]
        share += 2 * dot_error(linear.fan_in)
    less, more = parts * (1 - share), parts * (1 + share)
    lower, upper = less[0] - more[1], more[2] - less[3]
    lower[:, :_ALONG] += stage.bias - share * bias_magnitude(stage)
    upper[:, :_ALONG] += stage.bias + share * bias_magnitude(stage)
    return _outwards(lower, upper)


def _narrow_by_mean_value(sums: Enclosure, spans: Floats) -> None:
    """A sum is within its derivatives, times the box's radii, of its value at the centre."""
    (lower, upper), reach = sums, spans.sum(axis=1) * (1 + dot_error(spans.shape[1]) + SLACK)
    least, most = _outwards(
        *widened(lower[:, _AT_CENTRE] - reach, upper[:, _AT_CENTRE] + reach, SLACK)
    )
    lower[:, _ON_BOX] = np.maximum(lower[:, _ON_BOX], least)
    upper[:, _ON_BOX] = np.minimum(upper[:, _ON_BOX], most)


def _through(
    activation: Activation, sums: Enclosure, slopes: Enclosure, sides: Indices
) -> Enclosure:
    low, high = (np.repeat(end[:, None], sums.lower.shape[1], axis=1) for end in slopes)
    if isinstance(activation, _KINKED):
        low[:, _ALONG] = np.where(sides > 0, slopes.upper, slopes.lower)
        high[:, _ALONG] = np.where(sides < 0, slopes.lower, slopes.upper)
    corners = np.stack([slope * end for slope in (low, high) for end in sums])
    lower, upper = corners.min(axis=0), corners.max(axis=0)
    lower, upper = lower - SLACK * np.abs(lower), upper + SLACK * np.abs(upper)
    results = activate(activation, Enclosure(*(end[:, :_ALONG] for end in sums)))
    lower[:, :_ALONG], upper[:, :_ALONG] = results
    return _outwards(lower, upper)


def _slopes(activation: Activation, sums: Enclosure) -> Enclosure:
    """Enclose an activation's slope. One that has kinks takes no slope but these two ends."""
    lower, upper = sums
    match activation:
        case Relu() | LeakyRelu():
            below = getattr(activation, "slopes", 0.0)
            ends = np.where(lower >= 0, 1.0, below), np.where(upper <= 0, below, 1.0)
        case Clip():
            is_inside = (activation.lower <= lower) & (upper <= activation.upper)
            ends = 1.0 * is_inside, 1.0 * ~((upper < activation.lower) | (lower > activation.upper))
        case Softplus():
            ends = on_curve(Sigmoid(), sums)
        case UnitElu():
            return _slopes(Elu(), sums)
        case Elu():
            exponents = widened(*Enclosure(*np.minimum(sums, 0) / activation.stretch), SLACK)
            factor = activation.scale * activation.alpha / activation.stretch
            left = np.stack(_shared_out(*on_curve(Exp(), exponents))) * factor
            both = np.where(upper < 0, left[0], activation.scale)
            candidates = np.where(lower > 0, activation.scale, [*left, both])
            ends = _shared_out(candidates.min(axis=0), candidates.max(axis=0))
        case _:  # Sigmoid's slope is s(z) s(-z), and falls with abs(z). Tanh is 2 s(2 z) - 1.
            scale = 2.0 if isinstance(activation, Tanh) else 1.0
            z = scale * np.stack(
                [np.maximum(-lower, upper), np.maximum(np.maximum(lower, -upper), 0)]
            )
            least, most = scale**2 * Sigmoid()(z) * Sigmoid()(-z)
            ends = _shared_out(least, np.maximum(most, _SMALLEST))
    return _outwards(np.minimum(*ends), np.maximum(*ends))


def _shared_out(lower: Floats, upper: Floats) -> Enclosure:
    """Allow for a short formula's rounding, by a share alone."""
    share = 4 * LIBRARY_ERROR
    return Enclosure(lower - share * np.abs(lower), upper + share * np.abs(upper))


def _outwards(lower: Floats, upper: Floats) -> Enclosure:
    """Move ends that are too small outwards. One that has overflowed says nothing, and is NaN."""
    lower, upper = np.where(np.isfinite(lower) & np.isfinite(upper), (lower, upper), np.nan)
    return Enclosure(
        np.where(_is_too_small(lower), np.minimum(np.sign(lower) * _SMALLEST, 0), lower),
        np.where(_is_too_small(upper), np.maximum(np.sign(upper) * _SMALLEST, 0), upper),
    )


def _is_too_small(values: Floats) -> Indices:
    return np.asarray((np.abs(values) < _SMALLEST) & (values != 0))
