"""Normalisation by a tensor's own statistics, spelt out.

`lowering.norms` covers each of these forms in float32.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.nodes import groups_along
from reludiff.formats.onnx.spellings.curves import Block
from reludiff.formats.onnx.spellings.forms import Form, X, as_form, call
from reludiff.formats.onnx.spellings.tracing import centred, mean
from reludiff.formats.onnx.spellings.web import Web
from reludiff.formats.onnx.tensors import Array
from reludiff.network import Normalise

MOST_NODES = 16

# A spelling may scale before it divides. Times a value or a reciprocal root, this stays finite.
_MOST_SCALE = 2.0**40


def as_norm(form: Form, web: Web) -> Block | None:
    """Return how to read c / sqrt(mean(c^2) + epsilon), where c is x, or x less its mean.

    TensorFlow multiplies x and the mean apart, so a scale and a bias may be part of the form.
    """
    roots, every_axes = form.atoms("sqrt"), {atom.detail for atom in form.atoms("mean")}
    if len(roots) != 1 or len(every_axes) != 1:
        return None
    (root,), (axes,) = roots, every_axes
    assert root.argument
    assert isinstance(axes, tuple)
    epsilon = dict(root.argument.terms).get((), Fraction())
    is_centred = bool(root.argument.atoms("centred"))
    c = centred(axes) if is_centred else X
    inverse = call("inverse", call("sqrt", mean(c * c, axes) + epsilon))
    if epsilon < 0 or float(epsilon) != epsilon:
        return None
    vectors = [None, *(str(atom.detail) for atom in form.atoms("vector"))]
    for scale in vectors:
        for bias in vectors:
            for core in (c, X - mean(X, axes)) if is_centred else (c,):
                if form == core * inverse * _vector(scale, 1) + _vector(bias, 0):
                    factors, offsets = (web.constant(v) if v else None for v in (scale, bias))
                    if factors is not None and np.abs(factors).max() > _MOST_SCALE:
                        return None
                    return partial(_normalised, axes, float(epsilon), is_centred, factors, offsets)
    return None


def _vector(name: str | None, default: int) -> Form:
    return call("vector", None, name) if name else as_form(default)


def _normalised(
    axes: tuple[int, ...],
    epsilon: float,
    is_centred: bool,
    scale: Array | None,
    bias: Array | None,
    builder: Builder,
    x: Signal,
) -> Signal:
    y = builder.activated(x, Normalise(groups_along(x.shape, axes), epsilon, is_centred))
    y = y if scale is None else builder.scaled(y, Factors(scale.astype(np.float64)))
    return y if bias is None else builder.shifted(y, bias)
