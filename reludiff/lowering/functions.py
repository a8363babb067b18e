"""Elu, Near and Power, written with curves and products.

Each function takes the sums as a linear stage not yet added, and returns the result's value.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from reludiff.lowering.builder import Builder
from reludiff.lowering.form import PlainStage
from reludiff.lowering.noise import disturbed, error
from reludiff.lowering.products import Factor, product
from reludiff.network import Elu, Near


def elu(builder: Builder, sums: PlainStage, function: Elu) -> int:
    """scale * (alpha * elu(z / stretch) + (1 - alpha / stretch) * relu(z))."""
    alpha, scale, stretch = map(Fraction, (function.alpha, function.scale, function.stretch))
    if alpha == scale == stretch == 1:
        return builder.add(sums._replace(kind="elu"))
    z = builder.add(sums)
    parts = [(builder.weigh("elu", (z, 1 / stretch)), scale * alpha)]
    if alpha != stretch:
        parts.append((builder.add(builder.mix("relu", (z, 1.0))), scale * (1 - alpha / stretch)))
    return builder.weigh("linear", *parts)


def near(builder: Builder, sums: PlainStage, function: Near) -> int:
    """The curve, with the function's distance from it as noise."""
    result = builder.mix("linear", (builder.add(sums._replace(kind=function.curve.kind)), 1.0))
    noise = error(result.bias, of_sum=function.share, absolute=function.gap)
    return builder.add(disturbed(result, noise))


def power(builder: Builder, sums: PlainStage, exponent: float) -> int:
    """Take a root and a reciprocal as needed, then a whole power; or else exp(exponent * log(z)).

    The first curve has the power's own domain. Only the logarithm's lacks zero.
    """
    if not (2 * exponent).is_integer():
        logarithm = builder.add(sums._replace(kind="log"))
        return builder.add(builder.mix("exp", (logarithm, exponent)))
    if exponent == 2:
        return builder.add(sums._replace(kind="square"))
    if exponent.is_integer():
        kind, times = "linear" if exponent > 0 else "reciprocal", abs(exponent)
    else:
        kind, times = "sqrt" if exponent > 0 else "rsqrt", abs(2 * exponent)
    result = base = builder.add(sums._replace(kind=kind))
    every = np.arange(len(sums.bias))
    for digit in f"{int(times):b}"[1:]:
        result = builder.add(builder.mix("square", (result, 1.0)))
        if digit == "1":
            result = product(builder, Factor(result, every), Factor(base, every))
    return result
