"""Whole steps: how many fit in a distance, and which floats they lead to.

A network is given floats, so a grid's points are floats too: the ones that a person who writes
0.3, or 38 / 255, would get. They are not the sums of many rounded steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.claim.region import Amount, exactly
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

MAX_STEPS = 1 << 40  # in one direction

_MOST_LEVELS = 1 << 16  # of a sensor or an image
_EXACT = 1 << 53  # float64 holds every whole number up to here

# A distance may fall short of a whole number of steps by this share, as one that was a float32
# does, but by no more than this much of one step.
_SHORT_SHARE, _MOST_SHORT = 2.0**-22, 2.0**-6
# The same for one that was written with few digits, as 0.031 is for 8/255.
_ROUNDED_SHARE, _MOST_ROUNDED = 2.0**-6, 2.0**-3


def step_of(amount: Amount) -> Fraction:
    """Return the step that is meant: 0.1 is one tenth, and 0.00392156862745098 is 1/255."""
    try:
        step = exactly(amount)
    except (TypeError, ValueError, OverflowError):
        step = math.nan
    if not isinstance(step, Fraction) or not 1e-100 < step < 1e100:
        raise InputError(f"a step must be a positive number, not {amount}")
    simple = step.limit_denominator(_MOST_LEVELS)
    return simple if float(simple) == float(step) else step


def steps_within(distances: Floats | float, steps: Floats | float) -> Floats:
    """Return how many whole steps each distance holds."""
    with np.errstate(over="ignore"):
        ratios = np.divide(distances, steps)
    if np.max(ratios) > MAX_STEPS:
        raise InputError(f"the step is too small: the limit is {MAX_STEPS:,} steps either way")
    return np.asarray(np.floor(ratios + np.minimum(ratios * _SHORT_SHARE, _MOST_SHORT)))


def nearly_one_more(distances: Floats | float, steps: Floats | float) -> Indices:
    """Return whether each distance falls so little short of a further step that it may mean that.

    Multiples of a step of one or two digits are easily written, and so are taken at their word.
    """
    sizes, places = np.unique(steps, return_inverse=True)
    is_awkward = np.array([float(f"{size:.2g}") != size for size in sizes])[places]
    ratios = np.divide(distances, steps)
    short = steps_within(distances, steps) + 1 - ratios
    return np.asarray(is_awkward & (short <= np.minimum(ratios * _ROUNDED_SHARE, _MOST_ROUNDED)))


class Ladder(NamedTuple):
    """After k steps an input is (first + k * stride) / divisor, which never falls as k grows.

    Where all three are whole numbers, that is the float64 nearest to the exact value.
    """

    first: Floats
    stride: Floats
    divisor: Floats

    @classmethod
    def from_decimals(cls, starts: Sequence[Fraction], steps: Sequence[Fraction]) -> Ladder:
        """Count from exact starts, in steps that may be zero."""
        rows = []
        for start, step in zip(starts, steps, strict=True):
            divisor = math.lcm(start.denominator, step.denominator)
            whole = start * divisor, step * divisor, divisor
            rows.append(whole if all(-_EXACT < n < _EXACT for n in whole) else (start, step, 1))
        return cls(*np.array(rows, np.float64).T)

    @classmethod
    def from_samples(cls, samples: Floats, step: Fraction) -> tuple[Ladder, Indices]:
        """Count from each row of floats. Also returns which rows' inputs are float32 values.

        A row whose entries are all whole multiples of the step, but for their rounding to float64
        or to float32, moves to the other multiples, rounded in the same way.
        """
        first, stride, divisor = samples.copy(), np.full((len(samples), 1), float(step)), 1.0
        if max(step.numerator, step.denominator) * _MOST_LEVELS >= _EXACT:
            return cls(first, stride, stride * 0 + divisor), np.zeros(len(samples), bool)
        levels = np.rint(samples / float(step))
        multiples = levels * step.numerator / step.denominator
        in_double = ((multiples == samples) & (np.abs(levels) <= MAX_STEPS)).all(axis=1)
        with np.errstate(over="ignore"):
            is_single = (multiples.astype(np.float32) == samples) & (np.abs(levels) <= _MOST_LEVELS)
        in_single = is_single.all(axis=1) & ~in_double
        fits = in_double | in_single
        first[fits], stride[fits] = levels[fits] * step.numerator, step.numerator
        return cls(first, stride, np.where(fits[:, None], float(step.denominator), 1.0)), in_single

    def at(self, steps: Floats) -> Floats:
        return np.asarray((self.first + steps * self.stride) / self.divisor)

    def of(self, rows: Indices | int) -> Ladder:
        return Ladder(*(each[rows] for each in self))
