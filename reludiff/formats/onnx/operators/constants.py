"""Constant and shape sub-graphs, which are computed in their own types while reading."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import onnx

from reludiff.formats.onnx.nodes import Node, normal_axes, operator
from reludiff.formats.onnx.tensors import Array, to_array
from reludiff.support.errors import InputError

_FUNCTIONS: dict[str, np.ufunc] = {}
_PREDICATES: dict[str, np.ufunc] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "Less": np.less,
    "Not": np.logical_not,
    "Or": np.logical_or,
}


def evaluated(node: Node, function: Callable[..., Array], *operands: Array) -> Array:
    """Apply a function that broadcasts to constants. The result has the first one's type."""
    node.builder.reserve(np.broadcast_shapes(*(x.shape for x in operands)))
    if isinstance(function, np.ufunc) and function.nin != len(operands):
        raise InputError(f"it takes {function.nin} inputs, and has {len(operands)}")
    return np.asarray(function(*operands)).astype(operands[0].dtype)


@operator(
    "Constant",
    0,
    value=onnx.TensorProto,
    sparse_value=onnx.TensorProto,
    value_float=float,
    value_floats=tuple,
    value_int=int,
    value_ints=list,
)
def constant(node: Node) -> Array:
    given = [(name, value) for name, value in node.attributes.items() if value is not None]
    if len(given) != 1:
        raise InputError("it must have exactly one value")
    name, value = given[0]
    if name.endswith("value"):
        return to_array(value)
    return np.array(value, np.float32 if "float" in name else np.int64)


@operator("ConstantOfShape", 1, "none", value=onnx.TensorProto)
def constant_of_shape(node: Node) -> Array:
    shape = tuple(node.integers(0) or ())
    value = np.zeros((), np.float32) if node["value"] is None else to_array(node["value"])
    node.builder.reserve(shape)
    return np.broadcast_to(value.reshape(()), shape)


@operator("Shape", takes_integers=True, start=0, end=int)
def shape_of(node: Node) -> Array:
    return np.array(node.tensor().shape[node["start"] : node["end"]], np.int64)


@operator("Size", takes_integers=True)
def size_of(node: Node) -> Array:
    return np.array(node.tensor().size, np.int64)


@operator("Range", 3, "none")
def range_node(node: Node) -> Array:
    start, limit, step = (node.constant(slot).reshape(()) for slot in range(3))
    if step == 0 or start.dtype.kind != "i":
        raise InputError("it is supported on whole numbers, with a step that is not zero")
    node.builder.reserve((max(0, math.ceil((int(limit) - int(start)) / int(step))),))
    return np.arange(int(start), int(limit), int(step), dtype=start.dtype)


@operator(" ".join(_FUNCTIONS), 2, "none")
def function_node(node: Node) -> Array:
    return evaluated(node, _FUNCTIONS[node.proto.op_type], *_constants(node))


@operator(" ".join(_PREDICATES), 2, "none")
def predicate(node: Node) -> Array:
    return evaluated(node, _PREDICATES[node.proto.op_type], *_constants(node)).astype(bool)


@operator("Mod", 2, "none", fmod=False)
def modulo(node: Node) -> Array:
    return evaluated(node, np.fmod if node["fmod"] else np.mod, *_constants(node))


@operator("ReduceProd", 2, "none", axes=list, keepdims=True, noop_with_empty_axes=False)
def reduce_prod(node: Node) -> Array:
    x = node.constant(0)
    return np.asarray(x.prod(reduced_axes(node), x.dtype, keepdims=node["keepdims"]))


def reduced_axes(node: Node) -> tuple[int, ...]:
    """Return the axes that a Reduce node works on."""
    rank = node.tensor().ndim
    by_default = () if node["noop_with_empty_axes"] else range(rank)
    return normal_axes(node.integers(1, "axes") or by_default, rank)


def _constants(node: Node) -> list[Array]:
    return [node.constant(slot) for slot in range(len(node.inputs))]
