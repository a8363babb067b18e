"""Each curve by its textbook definition, in mpmath with 120 digits."""

from fractions import Fraction

import mpmath

mp = mpmath.mp.clone()
mp.dps = 120

_FAR = 2000  # exp of less than minus this counts as zero, and of more than this as an overflow


class UndefinedError(OverflowError):
    """An argument has left its domain. As after an overflow, no claim holds there."""


def _exp(z):
    if z > _FAR:
        raise OverflowError
    return mp.exp(z) if z > -_FAR else mp.zero


def _sigmoid(z):
    small = _exp(-abs(z))
    return (1 if z >= 0 else small) / (1 + small)


def _softplus(z):
    return max(z, 0) + mp.log1p(_exp(-abs(z)))


def _gelu(z):
    return z * mp.ncdf(z) if abs(z) < 60 else max(z, mp.zero)


def _gelu_tanh(z):
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel."""
    return z * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (z + mp.mpf("0.044715") * z**3))


SMOOTH = {
    "sigmoid": _sigmoid,
    "tanh": mp.tanh,
    "softplus": _softplus,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": lambda z: z * _sigmoid(z),
    "mish": lambda z: z * mp.tanh(_softplus(z)),
    "elu": lambda z: z if z > 0 else mp.expm1(max(z, -_FAR)),
    "exp": _exp,
    "log": mp.log,
    "sqrt": mp.sqrt,
    "rsqrt": lambda z: 1 / mp.sqrt(z),
    "erf": mp.erf,
    "sin": mp.sin,
    "cos": mp.cos,
}

RATIONAL = {
    "linear": lambda z: z,
    "relu": lambda z: max(z, 0 * z),
    "hardswish": lambda z: z * min(max(z + 3, 0), 6) / 6,
    "softsign": lambda z: z / (1 + abs(z)),
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
}

_DOMAINS = {
    "log": lambda z: z > 0,
    "sqrt": lambda z: z >= 0,
    "rsqrt": lambda z: z > 0,
    "reciprocal": lambda z: z != 0,
}


def value(kind, z):
    """Map a Fraction to a Fraction. Raises UndefinedError outside the curve's domain."""
    if kind in _DOMAINS and not _DOMAINS[kind](z):
        raise UndefinedError(kind)
    if kind in RATIONAL:
        return RATIONAL[kind](Fraction(z))
    return _fraction(SMOOTH[kind](mp.mpf(z.numerator) / z.denominator))


def power(z, exponent):
    """The same for z to a constant power."""
    is_whole = exponent == int(exponent)
    if (z == 0 and exponent < 0) or (z < 0 and not is_whole):
        raise UndefinedError("power")
    if is_whole:
        return z ** int(exponent)
    return _fraction(mp.power(mp.mpf(z.numerator) / z.denominator, exponent))


def _fraction(number):
    return Fraction(*map(int, mpmath.libmp.to_rational(number._mpf_)))
