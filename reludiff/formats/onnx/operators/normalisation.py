"""Normalisation by a tensor's own statistics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.nodes import Node, along_axis, groups_along, normal_axis, operator
from reludiff.formats.onnx.operators.rounding import rounded_to_type
from reludiff.formats.onnx.tensors import Array
from reludiff.network import Normalise
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

_EPSILON = float(np.float32(1e-5))


@operator("LayerNormalization", 3, axis=-1, epsilon=_EPSILON, stash_type=1)
@operator("RMSNormalization", 2, axis=-1, epsilon=_EPSILON, stash_type=1)
def layer_normalization(node: Node) -> Signal:
    x = node.signal()
    groups = groups_along(x.shape, range(normal_axis(node["axis"], x.ndim), x.ndim))
    parameters = [node.reals(1), node.reals(2) if node.has(2) else np.zeros(())]
    for values in parameters:
        if np.broadcast_shapes(values.shape, x.shape) != x.shape:
            raise InputError(f"the shape {list(values.shape)} does not fit {list(x.shape)}")
    return _normalised(node, groups, parameters)


@operator("InstanceNormalization", 3, epsilon=_EPSILON)
def instance_normalization(node: Node) -> Signal:
    x = node.signal()
    parameters = [along_axis(values, 1, x.ndim) for values in _vectors(node, x.shape[1])]
    return _normalised(node, groups_along(x.shape, range(2, x.ndim)), parameters)


@operator("GroupNormalization", 3, epsilon=_EPSILON, num_groups=0, stash_type=1)
def group_normalization(node: Node) -> Signal:
    """Before opset 21, the scale and the bias have an entry per group and not per channel."""
    x, count = node.signal(), node["num_groups"]
    batch, channels = x.shape[:2]
    if count < 1 or channels % count:
        raise InputError(f"its {channels} channels cannot form {count} groups")
    length = channels if node.opset >= 21 else count
    parameters = [
        along_axis(v.repeat(channels // length), 1, x.ndim) for v in _vectors(node, length)
    ]
    return _normalised(node, np.arange(x.size).reshape(batch * count, -1), parameters)


def _vectors(node: Node, length: int) -> list[Array]:
    if any(node.constant(slot).shape != (length,) for slot in (1, 2)):
        raise InputError(f"its scale and bias must have the shape [{length}]")
    return [node.reals(1), node.reals(2)]


def _normalised(node: Node, groups: Indices, parameters: Sequence[Array]) -> Signal:
    """Normalise, scale and shift.

    A node with a `stash_type` is defined to normalise in that type, and to do the rest in the
    tensor's own. In 16 bits, that rounds twice before the result does.
    """
    x, builder = node.signal(), node.builder
    if node.constant(1).dtype != x.dtype:
        raise InputError(f"it mixes the types {x.dtype.name} and {node.constant(1).dtype.name}")
    stash = node.attributes.get("stash_type")
    wide_enough = (None, TensorProto.DOUBLE, *([TensorProto.FLOAT] * (x.dtype != np.float64)))
    if stash not in wide_enough:
        raise InputError(f"its stash_type {stash} computes in fewer bits than float32 or its input")

    def stored(value: Signal) -> Signal:
        return rounded_to_type(builder, value) if stash else value

    scale, bias = parameters
    centred = node.proto.op_type != "RMSNormalization"
    normal = stored(builder.activated(x, Normalise(groups, node["epsilon"], centred)))
    return builder.shifted(stored(builder.scaled(normal, Factors(scale))), bias)
