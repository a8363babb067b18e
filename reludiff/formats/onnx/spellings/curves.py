"""The activations that exporters spell out.

Float32: a spelling has at most MOST_NODES roundings, none of them of a term that cancels. Each is a
share of the result or of abs(z) / 2, and `lowering.execution` allows a curve both kinds of error.
The one rounding that is added to the sums makes lowering allow for underflow between the nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.spellings.forms import Form, X, call
from reludiff.network import (
    Activation,
    Curve,
    Gelu,
    GeluTanh,
    HardSwish,
    Mish,
    Near,
    Silu,
    Softplus,
    Softsign,
)

Block: TypeAlias = Callable[[Builder, Signal], Signal]

MOST_NODES = 10

_MOST_DEVIATION = 2.0**-22  # of a coefficient, which may be the product of a few float32 constants
_LEAST_THRESHOLD = 15  # above which Softplus is its argument, to float32's precision
_HALF = Fraction(1, 2)
_ROOT = Fraction(math.sqrt(2 / math.pi))


class _Ideal(NamedTuple):
    """A curve's form.

    If each coefficient inside its gate is off by a share of at most d, the curve moves by at most
    `sensitivity` * d. With none, the coefficients must be exact.
    """

    curve: Curve
    form: Form
    sensitivity: float = 0.0


# Gelu: the gate's argument t is off by d t, and abs(z) <= sqrt(2) t. The curve moves by at most
# d t^2 erf'(t) / sqrt(2) < 0.294 d. With tanh, abs(z) <= 1.254 t, and 0.627 t^2 tanh'(t) < 0.276.
# HardSwish: the ramp moves by at most d, and only where abs(z) <= 3. All three are to first order,
# and the figures below are larger by far more than d.
_IDEALS = (
    _Ideal(Silu(), X * call("sigmoid", X)),
    _Ideal(Mish(), X * call("tanh", call("softplus", X))),
    _Ideal(Softsign(), X * call("inverse", call("abs", X) + 1)),
    _Ideal(HardSwish(), X * call("ramp", X * Fraction(1, 6) + _HALF), 3.01),
    _Ideal(Gelu(), X * _HALF * (call("erf", X * Fraction(math.sqrt(0.5))) + 1), 0.3),
    _Ideal(
        GeluTanh(),
        X * _HALF * (call("tanh", (X + X * X * X * Fraction("0.044715")) * _ROOT) + 1),
        0.3,
    ),
)
_BY_OUTLINE = {ideal.form.outline(): ideal for ideal in _IDEALS}
_IRRATIONAL = 2.0**-50  # by how much of itself a root above may be off


def as_curve(form: Form) -> Block | None:
    """Return how to read a form that is one of the curves."""
    if ideal := _BY_OUTLINE.get(form.outline()):
        activation = _compared(form, ideal)
        return partial(_activated, activation) if activation else None
    return _as_softplus(form)


def _compared(form: Form, ideal: _Ideal) -> Activation | None:
    """The form must be a factor near 1 times the curve, with coefficients near its gate's."""
    factor, *others = set(_ratios(form.coefficients(), ideal.form.coefficients()))
    inner = _ratios(form.inner_coefficients(), ideal.form.inner_coefficients())
    share, deviation = float(abs(factor - 1)), float(max(abs(ratio - 1) for ratio in inner))
    if others or max(share, deviation) > (_MOST_DEVIATION if ideal.sensitivity else 0):
        return None
    if isinstance(ideal.curve, Gelu | GeluTanh):
        deviation += _IRRATIONAL
    if not (share or deviation):
        return ideal.curve
    formula = " ".join(map(str, form.coefficients() + form.inner_coefficients()))
    return Near(ideal.curve, share * (1 + _IRRATIONAL), ideal.sensitivity * deviation, formula)


def _as_softplus(form: Form) -> Block | None:
    """Read factor * softplus(stretch * x), which PyTorch takes to be linear above a threshold.

    There softplus(z) - z = log(1 + exp(-z)) < exp(-z). Twice that leaves room for rounding.
    """
    for atom in form.atoms("cut softplus"):
        threshold = atom.detail
        assert atom.argument
        assert isinstance(threshold, Fraction)
        factor, stretch = form.coefficients()[0], atom.argument.coefficients()[0]
        is_plain = form == call(atom.name, X * stretch, threshold) * factor
        if is_plain and threshold >= _LEAST_THRESHOLD:
            near = Near(Softplus(), 0.0, 2 * math.exp(-min(float(threshold), 600)), str(threshold))
            return partial(_stretched, near, stretch, factor)
    return None


def _activated(activation: Activation, builder: Builder, x: Signal) -> Signal:
    sums = builder.sums(x)
    sums = replace(sums, roundings=sums.roundings + 1)
    return builder.activated(replace(x, content=sums), activation)


def _stretched(
    activation: Activation, stretch: Fraction, factor: Fraction, builder: Builder, x: Signal
) -> Signal:
    def times(y: Signal, number: Fraction) -> Signal:
        factors = Factors(np.array(float(number)), int(float(number) != number), 2 * MOST_NODES)
        return builder.scaled(y, factors)

    return times(_activated(activation, builder, times(x, stretch)), factor)


def _ratios(given: list[Fraction], ideal: list[Fraction]) -> list[Fraction]:
    return [mine / theirs for mine, theirs in zip(given, ideal, strict=True)]
