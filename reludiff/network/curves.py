"""The functions of one sum that the core bounds, each described here and nowhere else in Python.

A formula maps an array, keeping its precision. In float64 it is good to
`lowering.intervals.LIBRARY_ERROR`, so none may cancel. Outside its domain it is NaN or infinite.
"""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Definition: TypeAlias = "tuple[str | ArrayLike, ...]"
Domain = Literal["any", "positive", "zero or more", "other than zero"]


def stays_inside(domain: Domain, lower: Floats, upper: Floats) -> Floats:
    """Whether all of each range is in a domain."""
    match domain:
        case "any":
            return np.ones(np.shape(lower), bool)
        case "positive":
            return lower > 0
        case "zero or more":
            return lower >= 0
        case "other than zero":
            return (lower > 0) | (upper < 0)


class BaseActivation(ABC):
    """What a stage does to its affine sums, an array of (n, width)."""

    @abstractmethod
    def __call__(self, z: Floats) -> Floats: ...

    @abstractmethod
    def definition(self) -> Definition:
        """Return a name and all parameters. Stored digests hash this, so it can never change."""

    def output_size(self, width: int) -> int:
        """How many values come of `width` sums."""
        return width


class Curve(BaseActivation):
    """A function of one sum that has no parameter, and that the core knows.

    A subclass states its formula, and:

    Attributes:
        name: In digests. In snake case it is the `kind` that the core and the checker know it by.
        turns: Where it turns between falling and rising, each to float64's precision.
        period: After which the turns repeat, if they do.
        domain: What its argument must be.
        values: A range that holds all its results.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    turns: ClassVar[tuple[float, ...]]
    period: ClassVar[float | None] = None
    domain: ClassVar[Domain] = "any"
    values: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def __init_subclass__(cls, *, name: str, turns: tuple[float, ...]) -> None:
        cls.name, cls.turns = name, turns
        cls.kind = re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
        CURVES[cls.kind] = cls

    def definition(self) -> Definition:
        return (self.name,)


CURVES: dict[str, type[Curve]] = {}


class Relu(Curve, name="Relu", turns=()):
    """max(z, 0)."""

    values = (0.0, math.inf)

    def __call__(self, z: Floats) -> Floats:
        return np.maximum(z, 0)


class Sigmoid(Curve, name="Sigmoid", turns=()):
    """1 / (1 + exp(-z))."""

    values = (0.0, 1.0)

    def __call__(self, z: Floats) -> Floats:
        small = np.exp(-np.abs(z))
        return np.where(z >= 0, 1, small) / (1 + small)


class Tanh(Curve, name="Tanh", turns=()):
    """The hyperbolic tangent."""

    values = (-1.0, 1.0)

    def __call__(self, z: Floats) -> Floats:
        return np.tanh(z)


class Softplus(Curve, name="Softplus", turns=()):
    """log(1 + exp(z)): the piece from which bounds on Softmax and LogSoftmax are built."""

    values = (0.0, math.inf)

    def __call__(self, z: Floats) -> Floats:
        return np.logaddexp(z, 0)


class Gelu(Curve, name="Gelu", turns=(-0.7517915246935645,)):
    """z (1 + erf(z / sqrt(2))) / 2."""

    def __call__(self, z: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(z * ndtr(z), z.dtype)


class GeluTanh(Curve, name="GeluTanh", turns=(-0.7524614220710163,)):
    """z (1 + tanh(sqrt(2 / pi) (z + 0.044715 z^3))) / 2."""

    def __call__(self, z: Floats) -> Floats:
        return z * Sigmoid()(math.sqrt(8 / math.pi) * z * (1 + 0.044715 * z * z))


class Silu(Curve, name="Silu", turns=(-1.2784645427610737,)):
    """z sigmoid(z)."""

    def __call__(self, z: Floats) -> Floats:
        return z * Sigmoid()(z)


class Mish(Curve, name="Mish", turns=(-1.1924312145154952,)):
    """z tanh(softplus(z))."""

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(z * np.tanh(Softplus()(z)))


class HardSwish(Curve, name="Hardswish", turns=(-1.5,)):
    """z clip(z + 3, 0, 6) / 6."""

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(z * (np.clip(z + 3, 0, 6) / 6))


class UnitElu(Curve, name="Elu", turns=()):
    """z where it is positive, else exp(z) - 1: the piece from which bounds on `Elu` are built."""

    values = (-1.0, math.inf)

    def __call__(self, z: Floats) -> Floats:
        return np.where(z > 0, z, np.expm1(np.minimum(z, 0)))


class Softsign(Curve, name="Softsign", turns=()):
    """z / (1 + abs(z))."""

    values = (-1.0, 1.0)

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(z / (1 + np.abs(z)))


class Square(Curve, name="Square", turns=(0.0,)):
    """z^2: the piece from which bounds on `Product` are built."""

    values = (0.0, math.inf)

    def __call__(self, z: Floats) -> Floats:
        return z * z


class Exp(Curve, name="Exp", turns=()):
    """The exponential."""

    values = (0.0, math.inf)

    def __call__(self, z: Floats) -> Floats:
        return np.exp(z)


class Log(Curve, name="Log", turns=()):
    """The natural logarithm."""

    domain = "positive"

    def __call__(self, z: Floats) -> Floats:
        return np.log(z)


class Reciprocal(Curve, name="Reciprocal", turns=()):
    """1 / z."""

    domain = "other than zero"

    def __call__(self, z: Floats) -> Floats:
        return 1 / z


class Sqrt(Curve, name="Sqrt", turns=()):
    """The square root."""

    values = (0.0, math.inf)
    domain = "zero or more"

    def __call__(self, z: Floats) -> Floats:
        return np.sqrt(z)


class Rsqrt(Curve, name="Rsqrt", turns=()):
    """1 / sqrt(z)."""

    values = (0.0, math.inf)
    domain = "positive"

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(1 / np.sqrt(z))


class Erf(Curve, name="Erf", turns=()):
    """The error function."""

    values = (-1.0, 1.0)

    def __call__(self, z: Floats) -> Floats:
        from scipy.special import erf

        return np.asarray(erf(z), z.dtype)


class Sin(Curve, name="Sin", turns=(-math.pi / 2, math.pi / 2)):
    """The sine."""

    values = (-1.0, 1.0)
    period = 2 * math.pi

    def __call__(self, z: Floats) -> Floats:
        return np.sin(z)


class Cos(Curve, name="Cos", turns=(0.0, math.pi)):
    """The cosine."""

    values = (-1.0, 1.0)
    period = 2 * math.pi

    def __call__(self, z: Floats) -> Floats:
        return np.cos(z)
