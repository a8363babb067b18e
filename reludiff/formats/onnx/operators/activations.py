"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Signal, Tensor, spread
from reludiff.formats.onnx.nodes import (
    ANY_NUMBER,
    Node,
    along_axis,
    groups_along,
    normal_axis,
    operator,
)
from reludiff.formats.onnx.operators.constants import evaluated
from reludiff.formats.onnx.operators.rounding import clipped_integers
from reludiff.formats.onnx.tensors import MAX_NEURONS, check_size, is_float
from reludiff.network import (
    Activation,
    Clip,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Relu,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

_SMOOTH = {curve.name: curve for curve in (Sigmoid, Tanh, Softplus)}


@operator("Relu")
def relu(node: Node) -> Tensor:
    """Zero lies on every grid, so rounded values stay rounded."""
    x = node.tensor()
    return _applied(node, Relu(), x.grid if isinstance(x, Signal) else None)


@operator("LeakyRelu", alpha=float(np.float32(0.01)))
def leaky_relu(node: Node) -> Tensor:
    if not math.isfinite(node["alpha"]):
        raise InputError("its alpha is NaN or infinite")
    return _applied(node, LeakyRelu(node["alpha"]))


@operator("PRelu", 2)
def prelu(node: Node) -> Tensor:
    x, slopes = node.signal(), node.reals(1)
    if slopes.size == 1:
        return _applied(node, LeakyRelu(slopes.item()))
    if node.opset < 7 and slopes.shape == x.shape[1:2]:
        slopes = along_axis(slopes, 1, x.ndim)
    return _applied(node, LeakyRelu(spread(slopes, x.shape)))


@operator("Clip", 3, takes_integers=True, min=float, max=float)
def clip(node: Node) -> Tensor:
    x = node.tensor()
    lower, upper = _end(node, 1, "min", -math.inf), _end(node, 2, "max", math.inf)
    lower = min(lower, upper)  # crossed ends give the upper one
    if math.isnan(lower) or math.isnan(upper) or lower == math.inf or upper == -math.inf:
        raise InputError(f"it cannot clip to the range from {lower} to {upper}")
    if not isinstance(x, Signal):
        return evaluated(node, lambda values: np.clip(values, lower, upper), x)
    return (_clipped if is_float(x.dtype) else clipped_integers)(node, x, lower, upper)


@operator("Max Min", ANY_NUMBER, "any")
def max_or_min(node: Node) -> Tensor:
    """Against a constant, each is one half of a clip."""
    is_max = node.proto.op_type == "Max"
    operands = [node.tensor(slot) for slot in range(len(node.inputs) or 1)]
    if len({x.dtype for x in operands}) > 1:
        raise InputError("its inputs differ in type")
    signals = [x for x in operands if isinstance(x, Signal)]
    constants = [x for x in operands if not isinstance(x, Signal)]
    if not constants:
        return _extreme(node, signals, 1 if is_max else -1)
    end = reduce(partial(evaluated, node, np.maximum if is_max else np.minimum), constants)
    if not signals:
        return end
    x = _extreme(node, signals, 1 if is_max else -1)
    if not np.all(end < np.inf if is_max else end > -np.inf):
        raise InputError("its result would be NaN or infinite")
    x = node.builder.broadcast(x, end.shape)
    ends = spread(end, x.shape) if end.size > 1 else float(end.item())
    return _clipped(node, x, ends, math.inf) if is_max else _clipped(node, x, -math.inf, ends)


@operator(" ".join(_SMOOTH))
def smooth(node: Node) -> Tensor:
    return _applied(node, _SMOOTH[node.proto.op_type]())


@operator("Softmax LogSoftmax", axis=int)
def softmax(node: Node) -> Signal:
    kind = Softmax if node.proto.op_type == "Softmax" else LogSoftmax
    return node.builder.activated(node.signal(), kind(softmax_groups(node)))


def softmax_groups(node: Node) -> Indices:
    x = node.signal()
    default = 1 if node.opset < 13 else -1
    axis = normal_axis(default if node["axis"] is None else node["axis"], x.ndim)
    # Before opset 13, all axes from `axis` on count as one.
    return groups_along(x.shape, range(axis, x.ndim) if node.opset < 13 else [axis])


def _applied(node: Node, activation: Activation, grid: Hashable = None) -> Tensor:
    x = node.tensor()
    if isinstance(x, Signal):
        return node.builder.activated(x, activation, grid)
    return evaluated(node, lambda values: activation(values.astype(np.float64)), x)


def _extreme(node: Node, signals: list[Signal], sign: int) -> Signal:
    """Return the largest of the tensors, or for a negative sign minus the largest of minus them."""
    if len(signals) == 1:
        return signals[0]
    builder, signs = node.builder, Factors(np.array(sign))
    shape = np.broadcast_shapes(*(x.shape for x in signals))
    check_size((len(signals), *shape), MAX_NEURONS)
    places = np.stack([np.broadcast_to(builder.places(x), shape) for x in signals])
    joined = Signal(places.ravel(), places.shape, signals[0].dtype)
    largest = builder.activated(
        builder.scaled(joined, signs), MaxPool(groups_along(places.shape, [0]))
    )
    return replace(builder.scaled(largest, signs), shape=shape)


def _clipped(node: Node, x: Signal, lower: Floats | float, upper: Floats | float) -> Signal:
    unbounded = np.all(upper == math.inf)
    if unbounded and np.all(lower == -math.inf):
        return x
    activation = Relu() if unbounded and np.all(lower == 0) else Clip(lower, upper)
    grid = x.grid if x.grid == x.dtype.name else None  # the ends are of x's type
    return node.builder.activated(x, activation, grid)


def _end(node: Node, slot: int, attribute: str, default: float) -> float:
    setting = node.setting(slot, attribute)
    if setting is None:
        return default
    return float(np.asarray(setting).astype(node.tensor().dtype).item())
