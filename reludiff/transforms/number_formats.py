"""The number formats that weights can be rounded to.

Every rounded value is a float32, so any file that holds float32 weights holds it exactly.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

FORMAT_NAMES = (
    "fp32, fp16, bf16, e4m3, e5m2, intN, intN-channel (N from 2 to 24), qI.F, qI.F-floor (I counts "
    "the sign, and I + F is 2 to 24), decN (0 to 12)"
)

_INTEGER_BITS = range(2, 25)
_DECIMAL_PLACES = range(13)
_SCALE_BITS = 32
_FLOAT32 = np.finfo(np.float32)


class Rounder(Protocol):
    """What a search over formats needs of one."""

    @property
    def name(self) -> str: ...
    def round(self, values: Floats) -> Floats: ...
    def bits(self, values: Floats) -> int: ...


@dataclass(frozen=True)
class Float:
    """A binary floating-point format with subnormals. Rounding is to nearest, ties to even."""

    name: str
    width: int
    precision: int
    smallest_normal: float
    largest: float

    def round(self, values: Floats) -> Floats:
        """Round each value; one that overflows becomes infinite."""
        spacing = self.spacing(values)
        rounded = np.rint(values / spacing) * spacing
        return np.where(np.abs(rounded) > self.largest, np.inf, rounded)

    def spacing(self, values: Floats) -> Floats:
        """Return how far apart the format's numbers are, at each value."""
        exponent = np.frexp(np.maximum(np.abs(values), self.smallest_normal))[1]
        return np.asarray(np.ldexp(1.0, exponent - self.precision))

    def bits(self, values: Floats) -> int:
        """Count the bits that storing the tensor takes."""
        return self.width * values.size


@dataclass(frozen=True)
class Integer:
    """Symmetric integers times a float32 scale, which maps the largest magnitude to the top one.

    There is one scale per tensor, or one per row of a matrix. A vector always has one.
    """

    width: int
    per_channel: bool

    @property
    def name(self) -> str:
        return f"int{self.width}{'-channel' * self.per_channel}"

    def round(self, values: Floats) -> Floats:
        """Round each value to integer * scale, multiplied in float32 as a runtime does."""
        integers, scales = self.split(values)
        return _to_float32(integers * scales)

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the integers and the scales."""
        top = 2 ** (self.width - 1) - 1
        scale = _to_float32(np.maximum(self._reach(values) / top, _FLOAT32.smallest_subnormal))
        return np.clip(np.rint(values / scale), -top, top), scale

    def bits(self, values: Floats) -> int:
        """Count the bits that storing the tensor takes, with its scales."""
        return self.width * values.size + _SCALE_BITS * self._reach(values).size

    def _reach(self, values: Floats) -> Floats:
        axis = 1 if self.per_channel and values.ndim == 2 else None
        return np.abs(values).max(axis=axis, keepdims=True, initial=0.0)


@dataclass(frozen=True)
class Fixed:
    """Two's complement with a binary point. The `whole` bits before it include the sign.

    Rounding is to nearest, ties to even, or with `floors` downwards, as a shift does.
    """

    whole: int
    fraction: int
    floors: bool

    @property
    def name(self) -> str:
        return f"q{self.whole}.{self.fraction}{'-floor' * self.floors}"

    @property
    def width(self) -> int:
        return self.whole + self.fraction

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def reach(self) -> int:
        """The integers run from -reach to reach - 1."""
        return 1 << (self.width - 1)

    def round(self, values: Floats) -> Floats:
        """Round each value; one that overflows becomes infinite."""
        integers, step = self.split(values)
        return np.where(
            (-self.reach <= integers) & (integers < self.reach), integers * step, np.inf
        )

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the integers, which may overflow, and the scale."""
        return (np.floor if self.floors else np.rint)(values / self.step), np.array(self.step)

    def bits(self, values: Floats) -> int:
        """Count the bits that storing the tensor takes."""
        return self.width * values.size


@dataclass(frozen=True)
class Decimal:
    """A number of decimal places. The result is the float32 that the short decimal reads as."""

    places: int

    @property
    def name(self) -> str:
        return f"dec{self.places}"

    def round(self, values: Floats) -> Floats:
        """Round each value, ties to even. A float32 times 10**12 is exact in float64."""
        return _to_float32(np.round(values, self.places))

    def bits(self, values: Floats) -> int:
        """Count the bits that storing the tensor takes as signed fixed-point numbers."""
        steps = math.ceil(np.abs(values).max(initial=0.0) * 10**self.places)
        return (steps.bit_length() + 1) * values.size


NumberFormat: TypeAlias = Float | Integer | Fixed | Decimal

_FLOATS = {
    number.name: number
    for number in (
        Float("fp32", 32, 24, 2.0**-126, float(_FLOAT32.max)),
        Float("fp16", 16, 11, 2.0**-14, 65504.0),
        Float("bf16", 16, 8, 2.0**-126, 255 * 2.0**120),
        Float("e4m3", 8, 4, 2.0**-6, 448.0),
        Float("e5m2", 8, 3, 2.0**-14, 57344.0),
    )
}
_ALIASES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "fp8": "e4m3"}


def number_format(name: str) -> NumberFormat:
    """Look a format up by one of `FORMAT_NAMES`, or by a common other spelling."""
    key = re.sub(r"[-_: ]", "", str(name).lower())
    key = _ALIASES.get(key, key).removeprefix("fp8")
    if key in _FLOATS:
        return _FLOATS[key]
    integer = re.fullmatch(r"int([0-9]{1,2})(?:(?:per)?(channel|tensor))?", key)
    if integer and int(integer[1]) in _INTEGER_BITS:
        return Integer(int(integer[1]), integer[2] == "channel")
    fixed = re.fullmatch(r"q([1-9][0-9]?)\.([0-9]{1,2})(floor)?", key)
    if fixed and int(fixed[1]) + int(fixed[2]) in _INTEGER_BITS:
        return Fixed(int(fixed[1]), int(fixed[2]), bool(fixed[3]))
    decimal = re.fullmatch(r"dec(?:imals?)?([0-9]{1,2})", key)
    if decimal and int(decimal[1]) in _DECIMAL_PLACES:
        return Decimal(int(decimal[1]))
    raise InputError(f"unknown number format {name!r}: choose from {FORMAT_NAMES}")


def _to_float32(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)
