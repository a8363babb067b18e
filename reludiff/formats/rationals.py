"""Decimals as exact rationals."""

from __future__ import annotations

import re
from decimal import Decimal
from fractions import Fraction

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
