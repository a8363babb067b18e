"""The algebra of noise: how error bounds add up, and how they follow a rewritten stage."""

from __future__ import annotations

import math

import numpy as np

from reludiff.claim.region import add_down, add_up
from reludiff.lowering.form import Binades, Noise, PlainStage
from reludiff.network import LinearMap, Stage
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

# A formula of a few dozen float64 operations on non-negative numbers errs by less than SLACK in
# proportion, and by less than FLOOR where it underflows.
SLACK = 2.0**-46
FLOOR = 2.0**-400

_SUM_LIMIT_SHARE = 2.0**-6  # of a limit on the sum, set aside for error that grows with the terms


def padded(bound: Floats) -> Floats:
    """Return an upper bound on the exact value of a short formula in non-negative numbers."""
    return bound * (1 + SLACK) + FLOOR


def dot_error(length: int) -> float:
    """Bound a float64 dot product's error in any order, as a share of its absolute terms.

    This is about twice the usual n * u / (1 - n * u), which leaves room for computing the absolute
    terms themselves in float64.
    """
    return (length + 4) * 2.0**-52


def absolute_map(linear: LinearMap, sizes: Floats) -> Floats:
    """Bound abs(weights) @ size from above, for each row of non-negative `sizes`."""
    check_time()
    weights = np.abs(linear.weights)
    weights.flags.writeable = False  # so that the new map need not copy them
    sums = linear.with_weights(weights)(sizes)
    return padded(sums * (1 + dot_error(linear.fan_in)))


def bias_magnitude(stage: Stage) -> Floats:
    """Bound the absolute values of all that was added up into a stage's bias."""
    if stage.bias_magnitude is None:
        return np.abs(stage.bias)
    return np.maximum(np.abs(stage.bias), stage.bias_magnitude)


def error(
    bias: Floats,
    *,
    of_terms: float = 0.0,
    of_sum: float = 0.0,
    absolute: Floats | float = 0.0,
    sum_limit: float = math.inf,
) -> Noise:
    """Return a noise for the stage with this bias."""
    return Noise(
        of_terms, of_sum, np.zeros(len(bias)) + absolute, np.abs(bias), math.inf, sum_limit
    )


def in_turn(first: Noise | None, then: Noise) -> Noise:
    """Bound two errors of one stage, where `then` is measured on what `first` leaves.

    The first error, at most D, moves both m and abs(s) by at most D. So the second is at most its
    own bound at the undisturbed m and s, plus (of_terms + of_sum) * D. The limits shrink so that
    m + D and abs(s) + D stay below those of `then`.
    """
    if first is None:
        return then
    growth = 1 + then.of_terms + then.of_sum
    largest = float(first.absolute.max())
    terms_limit = _below(then.terms_limit, largest, 1 + first.of_terms + first.of_sum)
    room = then.sum_limit
    if first.of_terms and room < math.inf:
        terms_limit = min(terms_limit, _below(room * _SUM_LIMIT_SHARE, 0, first.of_terms))
        room *= 1 - _SUM_LIMIT_SHARE
    return Noise(
        (first.of_terms * growth + then.of_terms) * (1 + SLACK),
        (first.of_sum * growth + then.of_sum) * (1 + SLACK),
        padded(first.absolute * growth + then.absolute),
        np.maximum(first.bias_magnitude, then.bias_magnitude),
        min(first.terms_limit, terms_limit),
        min(first.sum_limit, _below(room, largest, 1 + first.of_sum)),
        _together(first.binades, then.binades),
        then.step,
    )


def disturbed(stage: PlainStage, noise: Noise | None) -> PlainStage:
    """Add an error to the stage's sum, after the one that it has."""
    return stage if noise is None else stage._replace(noise=in_turn(stage.noise, noise))


def shifted(stage: PlainStage, offset: Floats) -> PlainStage:
    """Add a constant to the stage's noisy sum.

    The old sum is within abs(offset) of the new one, which the noise and its limit allow for. What
    the new bias loses to rounding is found exactly (Knuth's two-sum) and becomes noise too.
    """
    if not offset.any():
        return stage
    if stage.known is not None:
        least, most = stage.known.T
        known = np.stack([add_down(least, offset), add_up(most, offset)], axis=1)
        stage = stage._replace(known=known)
    bias = stage.bias + offset
    share = bias - stage.bias
    lost = np.abs((stage.bias - (bias - share)) + (offset - share))
    if stage.noise is None and not lost.any():
        return stage._replace(bias=bias)
    noise = stage.noise or error(bias)
    moved = padded(np.abs(offset) + lost)
    noise = noise._replace(
        absolute=padded(noise.absolute + noise.of_sum * moved + lost),
        bias_magnitude=np.maximum(noise.bias_magnitude, np.abs(bias)),
        sum_limit=_below(noise.sum_limit, float(moved.max()), 1),
        binades=_together(noise.binades, Binades(), float(moved.max())),
        step=0.0,
    )
    return stage._replace(bias=bias, noise=noise)


def without_terms(noise: Noise, bias: Floats) -> Noise:
    """Restate the noise of the stage `x + bias` through its sum s alone.

    There m = abs(x) + bias_magnitude, and abs(x) <= abs(s) + abs(bias).
    """
    constant = padded(np.abs(bias) + noise.bias_magnitude)
    return error(
        np.zeros(len(bias)),
        of_sum=(noise.of_terms + noise.of_sum) * (1 + SLACK),
        absolute=padded(noise.absolute + noise.of_terms * constant),
        sum_limit=min(noise.sum_limit, _below(noise.terms_limit, float(constant.max()), 1)),
    )


def _together(first: Binades, then: Binades, moved: float = 0.0) -> Binades:
    """Of two formats the coarser is kept, and the other stays a share of the sum."""
    if first.unit != then.unit:
        first, then = max(first, then), Binades()
    shift = (max(first.shift, then.shift) + moved) * (1 + SLACK) if first.roundings else 0.0
    return Binades(first.unit, first.roundings + then.roundings, shift)


def _below(limit: float, offset: float, factor: float) -> float:
    """Return a limit on v >= 0 under which v * factor + offset stays below `limit`."""
    if limit == math.inf:
        return limit
    room = (limit * (1 - SLACK) - offset * (1 + SLACK)) / factor
    return room if room > 0 else 0.0
