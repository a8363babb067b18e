"""What a stage does to its affine sums.

Each maps an (n, width) array, keeping its precision. A `RisingCurve` is described here and nowhere
else in Python. The others are written in terms of curves before they are bounded, so each `match`
on an `Activation` has a case for them. None has a default, and the type checker finds any that is
left out.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats, Indices, frozen

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FloatFormat = Literal["float16", "bfloat16", "float32"]
Definition: TypeAlias = "tuple[str | ArrayLike, ...]"


class _Activation(ABC):
    @abstractmethod
    def __call__(self, z: Floats) -> Floats: ...

    @abstractmethod
    def definition(self) -> Definition:
        """Return a name and all parameters. Stored digests hash this, so it can never change."""

    def output_size(self, width: int) -> int:
        """How many values come of `width` sums."""
        return width


class RisingCurve(_Activation):
    """A function of one sum that never falls, has no parameter, and that the core knows.

    Its formula must be good to `exact.enclosure.LIBRARY_ERROR` in float64. A subclass states:

    Attributes:
        name: In digests and in ONNX. In lower case it is the `kind` that the core and the checker
            know it by.
        runtime_roundings: How many relative roundings a float32 runtime's result may be off by,
            beside `lowering.float32.ALLOWANCE`. None if it only selects, and so is exact.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    runtime_roundings: ClassVar[int | None]

    def __init_subclass__(cls, *, name: str, runtime_roundings: int | None) -> None:
        cls.name, cls.kind, cls.runtime_roundings = name, name.lower(), runtime_roundings
        CURVES[cls.kind] = cls

    def definition(self) -> Definition:
        return (self.name,)


CURVES: dict[str, type[RisingCurve]] = {}


class Relu(RisingCurve, name="Relu", runtime_roundings=None):
    """max(z, 0)."""

    def __call__(self, z: Floats) -> Floats:
        return np.maximum(z, 0)


class Sigmoid(RisingCurve, name="Sigmoid", runtime_roundings=0):
    """1 / (1 + exp(-z))."""

    def __call__(self, z: Floats) -> Floats:
        small = np.exp(-np.abs(z))
        return np.where(z >= 0, 1, small) / (1 + small)


class Tanh(RisingCurve, name="Tanh", runtime_roundings=0):
    """The hyperbolic tangent."""

    def __call__(self, z: Floats) -> Floats:
        return np.tanh(z)


class Softplus(RisingCurve, name="Softplus", runtime_roundings=4):
    """log(1 + exp(z)): the piece from which bounds on Softmax and LogSoftmax are built."""

    def __call__(self, z: Floats) -> Floats:
        return np.logaddexp(z, 0)


class LeakyRelu(_Activation):
    """z where it is positive, else slope * z, with one slope or one per neuron (PRelu)."""

    def __init__(self, slopes: ArrayLike) -> None:
        self.slopes = frozen(slopes)

    def __call__(self, z: Floats) -> Floats:
        return np.where(z > 0, z, z * self.slopes.astype(z.dtype))

    def definition(self) -> Definition:
        return "LeakyRelu", self.slopes


class Clip(_Activation):
    """min(max(z, lower), upper), with lower <= upper. An end may be infinite, or per neuron."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower = frozen(lower)
        self.upper = frozen(upper)

    def __call__(self, z: Floats) -> Floats:
        return np.minimum(np.maximum(z, self.lower.astype(z.dtype)), self.upper.astype(z.dtype))

    def definition(self) -> Definition:
        return "Clip", self.lower, self.upper


class _OverGroups(_Activation):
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


class MaxPool(_Activation):
    """Output i is the largest sum in `windows[i]`. A short window repeats one of its members."""

    def __init__(self, windows: ArrayLike) -> None:
        self.windows: Indices = frozen(windows, np.int32)

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(z[:, self.windows].max(axis=2))

    def output_size(self, width: int) -> int:
        return len(self.windows)

    def definition(self) -> Definition:
        return "MaxPool", self.windows


class Round(_Activation):
    """Rounding to the nearest value of a floating-point format, ties to even."""

    # Significant bits, and the exponents of the smallest normal and of the largest value.
    _FORMATS = (("float16", 11, -14, 15), ("bfloat16", 8, -126, 127), ("float32", 24, -126, 127))

    def __init__(self, to: FloatFormat) -> None:
        self.to = to
        bits, lowest, highest = next(row[1:] for row in self._FORMATS if row[0] == to)
        self.unit_roundoff = 2.0**-bits
        self.smallest_normal = 2.0**lowest
        self.largest = (2 - 2 * self.unit_roundoff) * 2.0**highest

    def __call__(self, z: Floats) -> Floats:
        exponent = np.frexp(np.maximum(np.abs(z.astype(np.float64)), self.smallest_normal))[1]
        spacing = np.ldexp(self.unit_roundoff, exponent)
        rounded = np.rint(z / spacing) * spacing
        overflows = np.abs(rounded) > self.largest
        return np.where(overflows, np.copysign(np.inf, rounded), rounded).astype(z.dtype)

    def definition(self) -> Definition:
        return "Round", self.largest, self.smallest_normal, self.to, self.unit_roundoff


class Quantize(_Activation):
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


Activation: TypeAlias = (
    RisingCurve | LeakyRelu | Clip | Softmax | LogSoftmax | MaxPool | Round | Quantize
)
