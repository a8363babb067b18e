"""What a float32 runtime's activation may add to the exact result.

Runtimes compute smooth functions by polynomials, whose error is a share of the function's range
and not of its value. A curve of the form z * gate(z) multiplies its gate's error by z.
"""

from __future__ import annotations

from typing import assert_never

import numpy as np

from reludiff.lowering import float32
from reludiff.lowering.float32 import ALLOWANCE
from reludiff.lowering.form import Kind, Noise
from reludiff.lowering.noise import error, padded
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    DynamicQuantize,
    Elu,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Near,
    Normalise,
    Power,
    Product,
    Quantize,
    Relu,
    Round,
    Softmax,
    ToInteger,
)
from reludiff.network.activations import ideal
from reludiff.support.arrays import Floats

_LIBRARY = 16  # roundings: 8 units in the last place, or more
_THROUGH_LOGARITHM = 512  # exp(p * log(z)) magnifies a few roundings by up to log(HUGE)

GATED_LIMIT = 2.0**40  # on abs(z) where it counts in the error, so that z^3 is finite

# For each curve: roundings of the result, an absolute error, and a share of abs(z).
_CURVES: dict[Kind, tuple[int, float, float]] = {
    "sigmoid": (0, ALLOWANCE, 0),
    "tanh": (0, ALLOWANCE, 0),
    "erf": (0, ALLOWANCE, 0),
    "softplus": (4, ALLOWANCE, 0),
    "elu": (4, ALLOWANCE, 0),
    "gelu": (8, 0, ALLOWANCE),
    "gelu_tanh": (8, 0, ALLOWANCE),
    "silu": (8, 0, 2 * ALLOWANCE),
    "mish": (8, 0, 3 * ALLOWANCE),
    "hardswish": (8, 0, ALLOWANCE / 2),
    "softsign": (_LIBRARY, 0, 0),
    "square": (4, 0, 0),
    "exp": (_LIBRARY, 0, 0),
    "log": (_LIBRARY, ALLOWANCE, 0),
    "reciprocal": (_LIBRARY, 0, 0),
    "sqrt": (_LIBRARY, 0, 0),
    "rsqrt": (_LIBRARY, 0, 0),
    "sin": (0, ALLOWANCE, ALLOWANCE / 4),
    "cos": (0, ALLOWANCE, ALLOWANCE / 4),
}


def share_of_argument(activation: Activation | None) -> float:
    """Return the part of the error that is a share of abs(z), beside `execution_noise`."""
    curve = ideal(activation)
    if isinstance(curve, Curve) and not isinstance(curve, Relu):
        return _CURVES[curve.kind][2]
    return 0.0


def execution_noise(activation: Activation | None, zeros: Floats) -> Noise | None:
    """One that only selects (Relu, MaxPool) adds nothing: `sum_noise` covers a flushed operand."""
    match activation:
        case None | Relu() | MaxPool() | Round() | ToInteger():
            return None
        case DynamicQuantize():
            return float32.result_noise(zeros, 1)
        case Curve():
            roundings, absolute, _ = _CURVES[activation.kind]
            if not roundings:
                return error(zeros, absolute=absolute)
            return float32.result_noise(zeros, roundings, absolute)
        case Near():
            return execution_noise(activation.curve, zeros)
        case Elu():
            constants = np.array([activation.alpha, activation.scale, activation.stretch])
            if np.abs(np.log2(np.abs(constants[constants != 0]))).max() > 20:
                return error(zeros, sum_limit=0.0)
            below = 2 * ALLOWANCE * abs(activation.alpha * activation.scale)
            noise = float32.result_noise(zeros, 8, below + 2.0**20 * float32.TINY)
            return noise._replace(sum_limit=float32.CEILING)
        case Power():
            is_short = (2 * activation.exponent).is_integer()
            roundings = _LIBRARY + int(4 * abs(activation.exponent))
            return float32.result_noise(zeros, roundings if is_short else _THROUGH_LOGARITHM)
        case Product():
            return float32.result_noise(zeros, 1)
        case Normalise():  # the root, the division and the product; `norms` has the rest
            return float32.result_noise(zeros, _LIBRARY + 4)
        case Softmax() | LogSoftmax():
            summing = 2 * activation.groups.shape[1] * float32.UNIT
            return float32.result_noise(zeros, 4, ALLOWANCE + summing)
        case LeakyRelu():
            return _product_noise(activation.slopes, zeros)
        case Quantize():
            return _product_noise(activation.scale, zeros)
        case Clip():
            ends = np.concatenate([activation.lower, activation.upper], axis=None)
            if not float32.is_float32(ends) or float32.is_subnormal(ends).any():
                return float32.result_noise(zeros, 2)
            return None
    assert_never(activation)


def _product_noise(factors: Floats, zeros: Floats) -> Noise:
    """Bound storing a constant factor and multiplying by it. One out of range allows no proof."""
    if float32.is_subnormal(factors).any() or np.abs(factors).max() >= float32.HUGE:
        return error(zeros, sum_limit=0.0)
    return float32.result_noise(zeros, 3, padded(float32.TINY * np.abs(factors)))
