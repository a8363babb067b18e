"""scikit-learn's linear models, which keep their weights in attributes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reludiff.formats.onnx.affine import Use
from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.network import Sigmoid, Softmax
from reludiff.support.errors import InputError

# A runtime's Softmax errs by at most 16 * 2**-24 in each entry, and adding it up rounds once more.
_ROUNDINGS_PER_CLASS = 17


@operator(
    "ai.onnx.ml.LinearRegressor",
    coefficients=tuple,
    intercepts=tuple,
    post_transform="NONE",
    targets=1,
)
def linear_regressor(node: Node) -> Signal:
    if node["post_transform"] != "NONE":
        raise InputError(f"its post_transform {node['post_transform']!r} is not supported")
    y = _scores(node)
    if y.shape[1] != node["targets"]:
        raise InputError(f"its coefficients are not those of {node['targets']} targets")
    return y


@operator(
    "ai.onnx.ml.LinearClassifier",
    classlabels_ints=object,
    classlabels_strings=object,
    coefficients=tuple,
    intercepts=tuple,
    multi_class=int,
    post_transform="NONE",
)
def linear_classifier(node: Node) -> list[Tensor | None]:
    """The first result is the class, which no node may read."""
    y, transform = _scores(node), node["post_transform"]
    if y.shape[1] < 2:
        raise InputError("runtimes disagree on one row of coefficients: give one for each class")
    if transform == "SOFTMAX":
        y = node.builder.activated(y, Softmax(np.arange(y.size).reshape(y.shape)))
    elif transform == "LOGISTIC":
        y = node.builder.activated(y, Sigmoid())
    elif transform != "NONE":
        raise InputError(f"its post_transform {transform!r} is not supported")
    return [None, y]


@operator("ai.onnx.ml.Normalizer", norm="MAX")
def normalizer(node: Node) -> Signal:
    """Probabilities add up to 1, so that dividing them by their sum only rounds them."""
    x, builder = node.signal(), node.builder
    value = builder.value_of(x)
    softmax = builder.stages[value - 1][1] if value and x.ndim == 2 else None
    is_softmax = isinstance(softmax, Softmax) and np.array_equal(
        softmax.groups, np.arange(x.size).reshape(x.shape)
    )
    if node["norm"] != "L1" or not is_softmax or x.dtype != np.float32:
        raise InputError("it is supported with the norm L1, on the result of a float32 Softmax")
    roundings = _ROUNDINGS_PER_CLASS * x.shape[1] + 2
    return builder.closed(replace(x, content=replace(builder.sums(x), roundings=roundings)))


def _scores(node: Node) -> Signal:
    x = node.signal()
    if x.dtype != np.float32 or x.ndim not in (1, 2):
        raise InputError("it is supported on a float32 vector or matrix only")
    rows = np.atleast_2d(node.builder.places(x))
    weights, bias = np.array(node["coefficients"] or ()), np.array(node["intercepts"] or ())
    count, rest = divmod(weights.size, rows.shape[1])
    if rest or not count or bias.size not in (0, count):
        raise InputError(f"its coefficients and intercepts do not fit {rows.shape[1]} features")
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        raise InputError("a coefficient or an intercept is NaN or infinite")
    sums = node.builder.weighted(
        weights.reshape(count, -1),
        rows,
        np.arange(count),
        np.arange(len(rows))[:, None],
        Use("weights", node.number, "coefficients", 0, (count, rows.shape[1])),
    )
    y = Signal(sums, (len(rows), count), x.dtype)
    use = Use("bias", node.number, "intercepts", None, bias.shape)
    return node.builder.shifted(y, bias, use) if bias.size else y
