"""Each smooth function that the checker knows, with its first two derivatives.

At an argument in its domain, each formula errs by less than `DOUBT` times the magnitude of its
result, plus `FLOOR`. A derivative that may cancel errs by `DOUBT` times `Curve.unit` besides. One
that is too large for float64 is infinite.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats, Indices

DOUBT = 2.0**-40

Jet: TypeAlias = tuple[Floats, Floats, Floats]  # f, f' and f''


class Curve(NamedTuple):
    """A continuous function.

    Attributes:
        knots: Between two of these, each of f, f' and f'' only rises or only falls. A smooth turn
            is given to nine places, which errs by far less than `DOUBT` since it is flat there. A
            jump has a knot on either side, no more than a rounding apart.
        is_defined: Whether all of a range, given by its ends, lies in the domain.
        is_wave: Its knots are the multiples of pi / 2 instead, and it repeats after 2 pi.
    """

    jet: Callable[[Floats], Jet]
    knots: tuple[float, ...] = ()
    unit: float = 1.0
    is_defined: Callable[[Floats, Floats], Indices] = lambda low, _: low > -np.inf
    is_wave: bool = False


def _sigmoid(z: Floats) -> Jet:
    small = np.exp(-np.abs(z))
    large = 1 / (1 + small)
    value, slope = np.where(z < 0, small * large, large), small * large * large
    return value, slope, slope * (1 - 2 * value)


def _tanh(z: Floats) -> Jet:
    value = np.tanh(z)
    slope = 1 - value * value
    return value, slope, -2 * value * slope


def _softplus(z: Floats) -> Jet:
    return np.logaddexp(z, 0), *_sigmoid(z)[:2]


def _erf(z: Floats) -> Jet:
    from scipy.special import erf

    slope = 2 / math.sqrt(math.pi) * np.exp(-z * z)
    return erf(z), slope, -2 * z * slope


def _elu(z: Floats) -> Jet:
    slope = np.exp(np.minimum(z, 0))
    return np.where(z > 0, z, np.expm1(z)), slope, np.where(z > 0, 0.0, slope)


def _softsign(z: Floats) -> Jet:
    share = 1 / (1 + np.abs(z))
    return z * share, share * share, -2 * np.sign(z) * share**3


def _chained(outer: Callable[[Floats], Jet], inner: Jet) -> Jet:
    value, slope, bend = outer(inner[0])
    return value, slope * inner[1], bend * inner[1] ** 2 + slope * inner[2]


def _gated(gate: Callable[[Floats], Jet]) -> Callable[[Floats], Jet]:
    """z * gate(z). From 1,000 on, every gate is within exp(-1000) of 0 or of 1."""

    def jet(z: Floats) -> Jet:
        near = np.clip(z, -1000, 1000)
        value, slope, bend = gate(near)
        return z * value, value + near * slope, 2 * slope + near * bend

    return jet


def _normal_gate(z: Floats) -> Jet:
    from scipy.special import ndtr

    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return ndtr(z), density, -z * density


def _cubic_gate(z: Floats) -> Jet:
    """(1 + tanh(u)) / 2 is sigmoid(2 u)."""
    k, c = math.sqrt(8 / math.pi), 0.044715
    return _chained(_sigmoid, (k * z * (1 + c * z * z), k * (1 + 3 * c * z * z), 6 * k * c * z))


def _hard_gate(z: Floats) -> Jet:
    return np.clip(z + 3, 0, 6) / 6, (np.abs(z) < 3) / 6, np.zeros_like(z)


def _power(value: Callable[[Floats], Floats], p: float) -> Callable[[Floats], Jet]:
    def jet(z: Floats) -> Jet:
        return value(z), p * z ** (p - 1), p * (p - 1) * z ** (p - 2)

    return jet


def _mirrored(*knots: float) -> tuple[float, ...]:
    return (0.0, *knots, *(-knot for knot in knots))


def _is_positive(low: Floats, high: Floats) -> Indices:
    return low > 0


CURVES = {
    "sigmoid": Curve(_sigmoid, _mirrored(1.316957897)),
    "tanh": Curve(_tanh, _mirrored(0.658478948)),
    "softplus": Curve(_softplus, (0.0,)),
    "erf": Curve(_erf, _mirrored(0.707106781)),
    "elu": Curve(_elu, (0.0, FLOOR)),
    "softsign": Curve(_softsign, _mirrored(FLOOR)),
    "gelu": Curve(_gated(_normal_gate), (-0.751791525, *_mirrored(1.414213562, 2.0))),
    "gelu_tanh": Curve(_gated(_cubic_gate), (-0.752461422, *_mirrored(1.418504009, 2.013480725))),
    "silu": Curve(_gated(_sigmoid), (-1.278464543, *_mirrored(2.399357281, 3.435840994))),
    "mish": Curve(
        _gated(lambda z: _chained(_tanh, _softplus(z))),
        (-3.267337847, -2.256376396, -1.192431215, -0.087934431, 1.490571179, 2.114842563),
    ),
    "hardswish": Curve(_gated(_hard_gate), (-1.5, *_mirrored(3.0, math.nextafter(3, 0)))),
    "sin": Curve(lambda z: (np.sin(z), np.cos(z), -np.sin(z)), is_wave=True),
    "cos": Curve(lambda z: (np.cos(z), -np.sin(z), -np.cos(z)), is_wave=True),
    "square": Curve(lambda z: (z * z, 2 * z, np.full_like(z, 2)), (0.0,), 0),
    "exp": Curve(lambda z: (np.exp(z), np.exp(z), np.exp(z)), (), 0),
    "log": Curve(lambda z: (np.log(z), 1 / z, -1 / z / z), (), 0, _is_positive),
    "sqrt": Curve(_power(np.sqrt, 0.5), (), 0, lambda low, _: low >= 0),
    "rsqrt": Curve(_power(lambda z: 1 / np.sqrt(z), -0.5), (), 0, _is_positive),
    "reciprocal": Curve(_power(lambda z: 1 / z, -1), (), 0, lambda lo, hi: (lo > 0) | (hi < 0)),
}
