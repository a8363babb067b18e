"""Apply a linear map to rationals exactly, at the speed of float64 matrix products.

The weights and the values are cut into 16-bit digits. Two digits multiply to less than 2**32, so
float64 adds up to 2**21 such products without rounding, in any order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from reludiff.network import LinearMap
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

_BITS = 16
_MOST_FAN_IN = 2 ** (53 - 2 * _BITS)


def exact_product(linear: LinearMap, x: Floats) -> Floats:
    """Map a vector of Fractions to another. Raises OverflowError if a sum is too long."""
    if linear.fan_in > _MOST_FAN_IN:
        raise OverflowError
    denominator = math.lcm(*(value.denominator for value in x))
    digits = _integer_digits([value.numerator * (denominator // value.denominator) for value in x])
    products = {
        place: linear.with_weights(weights)(digits).astype(np.int64)
        for place, weights in _float_digits(linear.weights)
    }
    lowest = min(products, default=0)
    # A float64 spans fewer than 2**8 places, so these sums fit in 64 bits.
    sums = np.zeros((max(products, default=0) - lowest + len(digits), linear.output_size), np.int64)
    for place, product in products.items():
        sums[place - lowest : place - lowest + len(digits)] += product
    totals = np.zeros(linear.output_size, object)
    for row in sums[::-1]:
        totals = (totals << _BITS) + row.astype(object)
    return totals * (Fraction(2) ** (_BITS * lowest) / denominator)


def _integer_digits(integers: list[int]) -> Floats:
    """Return (places, integers) digits, the lowest place first, each with its integer's sign."""
    size = 2 * (max(abs(value) for value in integers).bit_length() // _BITS + 1)
    content = b"".join(abs(value).to_bytes(size, "little") for value in integers)
    signs = np.array([-1.0 if value < 0 else 1.0 for value in integers])
    return np.frombuffer(content, "<u2").reshape(len(integers), -1).T * signs


def _float_digits(values: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield (place, digits), so that `values` is the sum of digits * 2**(16 * place)."""
    while largest := np.abs(values).max(initial=0):
        check_time()
        place = (math.frexp(largest)[1] - 1) // _BITS
        digits = np.trunc(np.ldexp(values, -_BITS * place))
        yield place, digits
        values = values - np.ldexp(digits, _BITS * place)
