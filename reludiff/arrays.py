"""Array types and the few floating-point helpers that every part of the package shares."""

from __future__ import annotations

import math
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
