"""What a stage does to its affine sums: a `Curve`, or one of these, which are made of curves.

Each maps an (n, width) array, keeping its precision. They are written in terms of curves before
they are bounded, so each `match` on an `Activation` has a case for them. None has a default, and
the type checker finds any that is left out.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from reludiff.network.curves import BaseActivation, Curve, Definition, Domain
from reludiff.support.arrays import Floats, Indices, frozen
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FloatFormat = Literal["float16", "bfloat16", "float32"]
Direction = Literal["Floor", "Ceil", "Round"]


class LeakyRelu(BaseActivation):
    """z where it is positive, else slope * z, with one slope or one per neuron (PRelu)."""

    def __init__(self, slopes: ArrayLike) -> None:
        self.slopes = frozen(slopes)

    def __call__(self, z: Floats) -> Floats:
        return np.where(z > 0, z, z * self.slopes.astype(z.dtype))

    def definition(self) -> Definition:
        return "LeakyRelu", self.slopes


class Clip(BaseActivation):
    """min(max(z, lower), upper), with lower <= upper. An end may be infinite, or per neuron."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower = frozen(lower)
        self.upper = frozen(upper)

    def __call__(self, z: Floats) -> Floats:
        return np.minimum(np.maximum(z, self.lower.astype(z.dtype)), self.upper.astype(z.dtype))

    def definition(self) -> Definition:
        return "Clip", self.lower, self.upper


class Elu(BaseActivation):
    """scale * z where z is positive, else scale * alpha * (exp(z / stretch) - 1).

    ONNX's Elu is `Elu(alpha)`, its Selu `Elu(alpha, gamma)` and its Celu `Elu(alpha, 1, alpha)`.
    """

    def __init__(self, alpha: float = 1.0, scale: float = 1.0, stretch: float = 1.0) -> None:
        if not (math.isfinite(alpha * scale) and 0 < stretch < math.inf):
            raise InputError("its constants must be finite, and a Celu's alpha positive")
        self.alpha, self.scale, self.stretch = float(alpha), float(scale), float(stretch)

    def __call__(self, z: Floats) -> Floats:
        below = self.alpha * np.expm1(np.minimum(z, 0) / self.stretch)
        return self.scale * np.where(z > 0, z, below)

    def definition(self) -> Definition:
        return "ScaledElu", self.alpha, self.scale, self.stretch


class Near(BaseActivation):
    """A function within `share * abs(curve) + gap` of a curve: one whose constants are rounded.

    Both are of the order of float32's rounding, so a plain call gives the curve. Bounds and certain
    evaluation allow for them. `formula` tells such functions apart, so that digests do.
    """

    def __init__(self, curve: Curve, share: float, gap: float, formula: str) -> None:
        self.curve, self.share, self.gap, self.formula = curve, share, gap, formula

    def __call__(self, z: Floats) -> Floats:
        return self.curve(z)

    def definition(self) -> Definition:
        return "Near", self.curve.name, self.share, self.gap, self.formula


class Power(BaseActivation):
    """z to a constant power other than 0 and 1. Only a whole one takes a negative z."""

    MOST = 64

    def __init__(self, exponent: float) -> None:
        if exponent in (0, 1) or not abs(exponent) <= self.MOST:
            raise InputError(f"its exponent must be between -{self.MOST} and {self.MOST}")
        self.exponent = float(exponent)

    @property
    def domain(self) -> Domain:
        if self.exponent.is_integer():
            return "any" if self.exponent > 0 else "other than zero"
        return "zero or more" if self.exponent > 0 else "positive"

    def __call__(self, z: Floats) -> Floats:
        return np.power(z, self.exponent)

    def definition(self) -> Definition:
        return "Power", self.exponent


class Product(BaseActivation):
    """Output i is the product of the two sums in `pairs[i]`. A sum may be in many pairs."""

    def __init__(self, pairs: ArrayLike) -> None:
        self.pairs: Indices = frozen(np.reshape(pairs, (-1, 2)), np.int32)

    def __call__(self, z: Floats) -> Floats:
        return z[:, self.pairs[:, 0]] * z[:, self.pairs[:, 1]]

    def output_size(self, width: int) -> int:
        return len(self.pairs)

    def definition(self) -> Definition:
        return "Product", self.pairs


class Normalise(BaseActivation):
    """c / sqrt(the mean of c^2 + epsilon) in each row of `groups`, a partition of the neurons.

    c is z less its group's mean if `centred`, and otherwise z, as in RMSNormalization.
    """

    def __init__(self, groups: ArrayLike, epsilon: float, centred: bool = True) -> None:
        if not 0 <= epsilon < math.inf:
            raise InputError("its epsilon must be finite, and not negative")
        self.groups: Indices = frozen(groups, np.int32)
        self.epsilon, self.centred = float(epsilon), bool(centred)

    def __call__(self, z: Floats) -> Floats:
        c = z[:, self.groups]
        if self.centred:
            c = c - c.mean(axis=2, keepdims=True)
        result = np.empty_like(z)
        result[:, self.groups] = c / np.sqrt((c * c).mean(axis=2, keepdims=True) + self.epsilon)
        return result

    def definition(self) -> Definition:
        return "Normalise", self.groups, self.epsilon, self.centred


class _OverGroups(BaseActivation):
    """An activation that normalises each row of `groups`, a partition of the neurons."""

    def __init__(self, groups: ArrayLike) -> None:
        self.groups: Indices = frozen(groups, np.int32)

    def _log_softmax(self, z: Floats) -> Floats:
        shifted = z[:, self.groups] - z[:, self.groups].max(axis=2, keepdims=True)
        result = np.empty_like(z)
        result[:, self.groups] = shifted - np.log(np.exp(shifted).sum(axis=2, keepdims=True))
        return result


class Softmax(_OverGroups):
    """exp(z) over its sum in the group."""

    def __call__(self, z: Floats) -> Floats:
        return np.exp(self._log_softmax(z.astype(np.float64))).astype(z.dtype)

    def definition(self) -> Definition:
        return "Softmax", self.groups


class LogSoftmax(_OverGroups):
    """The logarithm of Softmax."""

    def __call__(self, z: Floats) -> Floats:
        return self._log_softmax(z)

    def definition(self) -> Definition:
        return "LogSoftmax", self.groups


class MaxPool(BaseActivation):
    """Output i is the largest sum in `windows[i]`. A short window repeats one of its members."""

    def __init__(self, windows: ArrayLike) -> None:
        self.windows: Indices = frozen(windows, np.int32)

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(z[:, self.windows].max(axis=2))

    def output_size(self, width: int) -> int:
        return len(self.windows)

    def definition(self) -> Definition:
        return "MaxPool", self.windows


class Round(BaseActivation):
    """Rounding to the nearest value of a floating-point format, ties to even."""

    # Significant bits, and the exponents of the smallest normal and of the largest value.
    _FORMATS = (("float16", 11, -14, 15), ("bfloat16", 8, -126, 127), ("float32", 24, -126, 127))

    def __init__(self, to: FloatFormat) -> None:
        self.to = to
        bits, lowest, highest = next(row[1:] for row in self._FORMATS if row[0] == to)
        self.unit_roundoff = 2.0**-bits
        self.smallest_normal = 2.0**lowest
        self.largest = (2 - 2 * self.unit_roundoff) * 2.0**highest

    def spacing(self, z: Floats) -> Floats:
        """Return the distance between the format's values in the binade of each sum."""
        exponent = np.frexp(np.maximum(np.abs(z.astype(np.float64)), self.smallest_normal))[1]
        return np.asarray(np.ldexp(self.unit_roundoff, exponent))

    def __call__(self, z: Floats) -> Floats:
        spacing = self.spacing(z)
        rounded = np.rint(z / spacing) * spacing
        overflows = np.abs(rounded) > self.largest
        return np.where(overflows, np.copysign(np.inf, rounded), rounded).astype(z.dtype)

    def definition(self) -> Definition:
        return "Round", self.largest, self.smallest_normal, self.to, self.unit_roundoff


class Quantize(BaseActivation):
    """QuantizeLinear, then DequantizeLinear: scale * clip(rint(z / scale), lowest, highest).

    `lowest` and `highest` are the integer type's ends less the zero point. The scale is positive.
    Each of the three is one number, or one per neuron.
    """

    def __init__(self, scale: ArrayLike, lowest: ArrayLike, highest: ArrayLike) -> None:
        self.scale = frozen(scale)
        self.lowest = frozen(lowest)
        self.highest = frozen(highest)

    def __call__(self, z: Floats) -> Floats:
        scale = self.scale.astype(z.dtype)
        steps = np.clip(np.rint(z / scale), self.lowest, self.highest).astype(z.dtype)
        return np.asarray(steps * scale)

    def definition(self) -> Definition:
        return "Quantize", self.highest, self.lowest, self.scale


class DynamicQuantize(BaseActivation):
    """DynamicQuantizeLinear, then DequantizeLinear: the grid spans zero and all of the sums."""

    STEPS = 255

    def __call__(self, z: Floats) -> Floats:
        least, most = (
            z.min(axis=1, keepdims=True, initial=0),
            z.max(axis=1, keepdims=True, initial=0),
        )
        step = (most - least) / self.STEPS
        divisor = np.where(step == 0, 1, step)
        zero = np.rint(-least / divisor)
        return np.asarray(np.clip(np.rint(z / divisor), -zero, self.STEPS - zero) * step)

    def definition(self) -> Definition:
        return ("DynamicQuantize",)


class ToInteger(BaseActivation):
    """Rounding to a whole number, by ONNX's name for it. Round takes ties to even."""

    def __init__(self, direction: Direction) -> None:
        self.direction = direction

    def __call__(self, z: Floats) -> Floats:
        return {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}[self.direction](z)

    def definition(self) -> Definition:
        return "ToInteger", self.direction


Rounding: TypeAlias = Round | Quantize | DynamicQuantize | ToInteger
Activation: TypeAlias = (
    Curve
    | LeakyRelu
    | Clip
    | Elu
    | Near
    | Power
    | Product
    | Normalise
    | Softmax
    | LogSoftmax
    | MaxPool
    | Rounding
)


def ideal(activation: Activation | None) -> Activation | None:
    """Return the curve that an activation is near, or else the activation."""
    return activation.curve if isinstance(activation, Near) else activation
