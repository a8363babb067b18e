"""Operators that keep every entry and change at most the shape and the order."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, normal_axes, normal_axis, operator
from reludiff.formats.onnx.tensors import Array, Shape
from reludiff.support.errors import InputError


def rearranged(node: Node, x: Tensor, rearrange: Callable[[Array], Array]) -> Tensor:
    """Move a constant's values, or a signal's places."""
    if isinstance(x, Signal):
        return node.builder.rearranged(x, rearrange)
    return np.asarray(rearrange(x))


@operator("Identity", takes_integers=True)
@operator("ai.onnx.ml.ZipMap", classlabels_int64s=object, classlabels_strings=object)
def identity(node: Node) -> Tensor:
    """ZipMap only attaches a class label to each probability."""
    return node.tensor()


@operator("Dropout", 3, ratio=float, seed=int, is_test=False)
def dropout(node: Node) -> Tensor:
    training = not node["is_test"] if node.opset < 7 else node.has(2) and node.constant(2).any()
    ratio = node.setting(1, "ratio")
    if training and (ratio is None or ratio != 0):
        raise InputError("it is in training mode: export the model in evaluation mode")
    return node.tensor()


@operator("Flatten", takes_integers=True, axis=1)
def flatten(node: Node) -> Tensor:
    x = node.tensor()
    axis = x.ndim if node["axis"] == x.ndim else normal_axis(node["axis"], x.ndim)
    shape = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    return rearranged(node, x, lambda entries: entries.reshape(shape))


@operator("Reshape", 2, takes_integers=True, allowzero=False)
def reshape(node: Node) -> Tensor:
    x, target = node.tensor(), node.integers(1)
    if target is None or min(target, default=0) < -1:
        raise InputError("its target shape is missing, or has a size below -1")
    shape = [x.shape[k] if n == 0 and not node["allowzero"] else n for k, n in enumerate(target)]
    return rearranged(node, x, lambda entries: entries.reshape(shape))


@operator("Transpose", takes_integers=True, perm=list)
def transpose(node: Node) -> Tensor:
    return rearranged(node, node.tensor(), lambda entries: entries.transpose(node["perm"]))


@operator("Squeeze", 2, takes_integers=True, axes=list)
def squeeze(node: Node) -> Tensor:
    x, axes = node.tensor(), node.integers(1, "axes")
    if axes == [] and 1 in x.shape:
        raise InputError("runtimes disagree on an empty list of axes: leave it out, or fill it")
    chosen = None if axes is None else normal_axes(axes, x.ndim)
    return rearranged(node, x, lambda entries: entries.squeeze(chosen))


@operator("Unsqueeze", 2, takes_integers=True, axes=list)
def unsqueeze(node: Node) -> Tensor:
    x, axes = node.tensor(), node.integers(1, "axes")
    if axes is None:
        raise InputError("its axes are missing")
    chosen = normal_axes(axes, x.ndim + len(axes))
    return rearranged(node, x, lambda entries: np.expand_dims(entries, chosen))


@operator("DepthToSpace", takes_integers=True, blocksize=0, mode="DCR")
def depth_to_space(node: Node) -> Tensor:
    (batch, _, height, width), side = _image_shape(node), node["blocksize"]
    if node["mode"] == "DCR":
        split, order = (batch, side, side, -1, height, width), (0, 3, 4, 1, 5, 2)
    else:
        split, order = (batch, -1, side, side, height, width), (0, 1, 4, 2, 5, 3)
    return _regrouped(node, split, order, (batch, -1, height * side, width * side))


@operator("SpaceToDepth", takes_integers=True, blocksize=0, mode="DCR")
def space_to_depth(node: Node) -> Tensor:
    (batch, channels, height, width), side = _image_shape(node), node["blocksize"]
    split = (batch, channels, height // side, side, width // side, side)
    order = (0, 3, 5, 1, 2, 4) if node["mode"] == "DCR" else (0, 1, 3, 5, 2, 4)
    return _regrouped(node, split, order, (batch, -1, height // side, width // side))


def _image_shape(node: Node) -> Shape:
    if node.tensor().ndim != 4 or node["blocksize"] < 1 or node["mode"] not in ("DCR", "CRD"):
        raise InputError("it needs four axes, a positive blocksize, and the mode DCR or CRD")
    return node.tensor().shape


def _regrouped(node: Node, split: Shape, order: tuple[int, ...], joined: Shape) -> Tensor:
    return rearranged(
        node, node.tensor(), lambda entries: entries.reshape(split).transpose(order).reshape(joined)
    )
