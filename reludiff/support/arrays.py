"""Array types, and the way from decimals through rationals to floats."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from fractions import Fraction

    from numpy.typing import ArrayLike

Floats: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Indices: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


def frozen(values: ArrayLike, dtype: type = np.float64) -> Floats:
    """Return a contiguous, read-only array that no caller can change behind our back."""
    if (
        isinstance(values, np.ndarray)
        and values.dtype == dtype
        and values.flags.c_contiguous
        and values.flags.owndata
        and not values.flags.writeable
    ):
        return values
    array: Floats = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def bracket(value: Fraction) -> tuple[float, float]:
    """Return the largest float64 that is at most `value`, and the smallest that is at least it."""
    numerator, denominator = map(int, value.as_integer_ratio())  # NumPy's would wrap around
    nearest = numerator / denominator
    top, bottom = nearest.as_integer_ratio()
    excess = top * denominator - numerator * bottom  # far quicker than comparing with a Fraction
    below = math.nextafter(nearest, -math.inf) if excess > 0 else nearest
    above = math.nextafter(nearest, math.inf) if excess < 0 else nearest
    return below, above + 0.0


def round_down(value: Fraction) -> float:
    """Return the largest float64 that is at most `value`."""
    return bracket(value)[0]


def round_up(value: Fraction) -> float:
    """Return the smallest float64 that is at least `value`."""
    return bracket(value)[1]


# Enough to spell any float64 exactly, and few enough that arithmetic on them stays quick.
MAX_DIGITS = 1100

_DECIMAL = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE]([+-]?\d+))?", re.ASCII)


def exact(text: str) -> Fraction:
    """Return a decimal's value, or raise ValueError with the cause."""
    match = _DECIMAL.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a finite number")
    if len(text) > MAX_DIGITS or abs(int(match[1] or 0)) > MAX_DIGITS:
        raise ValueError(f"{text[:40]!r} is past the limit of {MAX_DIGITS} on digits and exponents")
    return Fraction(Decimal(text))  # exact in any context, and quicker than Fraction's parser
