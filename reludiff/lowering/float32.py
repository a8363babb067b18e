"""What executing a stage in IEEE float32 can add to its exact value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.lowering.form import Noise
from reludiff.lowering.noise import SLACK, absolute_map, error, padded
from reludiff.network import LinearMap, Stage, Stencil
from reludiff.support.arrays import Floats

UNIT = 2.0**-24  # the relative error of one rounding
TINY = 2.0**-126  # the smallest normal number: the most that one flush to zero loses
HUGE = 2.0**126  # a quarter of the range: sums, and differences of sums, below it are finite

# A subnormal weight may be read as zero, which loses its whole product. That is small only if the
# value that it multiplies is not near the end of the range, so such values must stay below this.
CEILING = 2.0**64

# Assumed of constants that a reader folded into a stage: they scale no intermediate result by more
# than this, either way. It bounds what an underflow or overflow between them can hide.
FOLDED_RANGE = 2.0**40

# Assumed of a runtime's Sigmoid, Tanh, Erf, Softmax and the like: the absolute error.
ALLOWANCE = 2.0**-20


class _Weights(NamedTuple):
    """What rounding depends on in one linear map. The arrays have one entry per output."""

    nonzero: Floats  # how many weights are not zero
    total: Floats  # at least the sum of their absolute values
    roundings: int  # of one product: in storing the weight, and in multiplying


def input_noise(size: int) -> Noise:
    """Bound the rounding of a real input to float32."""
    return error(np.zeros(size), of_sum=UNIT, absolute=TINY, sum_limit=HUGE)


def result_noise(bias: Floats, roundings: int, absolute: Floats | float = 0.0) -> Noise:
    """Bound a few roundings of a stage's result, each of which may flush it to zero."""
    relative = gamma(roundings)
    return error(bias, of_sum=relative, absolute=absolute + (roundings + 1) * TINY, sum_limit=HUGE)


def is_subnormal(values: Floats) -> Floats:
    return (np.abs(values) < TINY) & (values != 0)


def is_float32(values: Floats) -> bool:
    return bool((values.astype(np.float32) == values).all())


def sum_noise(stage: Stage, bias_magnitude: Floats) -> Noise:
    """Bound the error E of the stage's sums, for any order, with or without FMA or flushing.

    Each term is rounded r times before or between the additions, which costs gamma(r) * m in all.
    The positive terms add up to at most (m + s) / 2 and the negative ones to (m - s) / 2, so no
    partial sum exceeds (m + abs(s)) / 2 + E in size. Each of the n additions errs by at most UNIT
    times that; adding a zero is exact, and an FMA only leaves out a rounding. Hence

        E <= (gamma(r) * m + n * UNIT * (m + abs(s)) / 2 + flushed) / (1 - n * UNIT)

    where `flushed` is TINY for each operation and for each operand read as zero, times the weight
    for a subnormal input. A subnormal weight loses at most TINY * CEILING; the caller sets that
    limit on the values that it reads.
    """
    maps = [_describe(term.map) for term in stage.terms]
    count = sum((weights.nonzero for weights in maps), np.asarray(bias_magnitude != 0, np.float64))
    additions = max(0, round(float(count.max())) - 1)
    own = max([int(not is_float32(stage.bias)), *(weights.roundings for weights in maps)])
    roundings = own + stage.roundings
    in_range = all(np.abs(term.map.weights).max(initial=0) < HUGE for term in stage.terms)
    if not in_range or (additions + roundings) * UNIT > 0.25:
        return error(bias_magnitude, sum_limit=0.0)

    spread = FOLDED_RANGE if stage.roundings else 1.0
    operations = (count + 1) * (4 + 2 * stage.roundings)
    flushed = TINY * spread * sum((2 * weights.total for weights in maps), operations)
    if any(is_subnormal(term.map.weights).any() for term in stage.terms):
        flushed += 2 * TINY * CEILING * count
    growth = (1 + SLACK) / (1 - additions * UNIT)
    of_sum = additions * UNIT / 2 * growth
    of_terms = gamma(roundings) * growth + of_sum
    return Noise(of_terms, of_sum, padded(flushed * growth), bias_magnitude, HUGE / spread)


def gamma(roundings: int) -> float:
    """Bound the relative error of so many roundings in a row."""
    return roundings * UNIT / (1 - roundings * UNIT) * (1 + SLACK)


def _describe(linear: LinearMap) -> _Weights:
    weights = linear.weights
    count = np.count_nonzero(weights, axis=1)
    if isinstance(linear, Stencil):
        count = count[linear.kernel_of]
    total = absolute_map(linear, np.ones((1, linear.input_size)))[0]
    products_round = not ((weights == 0) | (np.abs(weights) == 1)).all()
    return _Weights(count, total, products_round + (not is_float32(weights)))
