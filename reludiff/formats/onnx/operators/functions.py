"""Mathematical functions of each entry, and the lengths of vectors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import helper

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.formats.onnx.operators.constants import evaluated, reduced_axes
from reludiff.formats.onnx.operators.pooling import reduce_node
from reludiff.network import (
    Activation,
    Cos,
    Erf,
    Exp,
    LeakyRelu,
    Log,
    Power,
    Reciprocal,
    Rsqrt,
    Sin,
    Sqrt,
    Square,
)
from reludiff.support.errors import InputError

_CURVES = {curve.name: curve for curve in (Cos, Erf, Exp, Log, Reciprocal, Sin, Sqrt)}
_IN_OWN_TYPE = {"Reciprocal": np.reciprocal, "Sqrt": np.sqrt}  # on constants
_POWERS: dict[float, Activation] = {2: Square(), 0.5: Sqrt(), -0.5: Rsqrt(), -1: Reciprocal()}


@operator(" ".join(_CURVES))
def function(node: Node) -> Tensor:
    x, kind = node.tensor(), node.proto.op_type
    if kind in _IN_OWN_TYPE and not isinstance(x, Signal):
        return evaluated(node, _IN_OWN_TYPE[kind], x)
    return node.builder.activated(node.signal(), _CURVES[kind]())


@operator("Abs")
def absolute(node: Node) -> Tensor:
    x = node.tensor()
    if not isinstance(x, Signal):
        return evaluated(node, np.abs, x)
    return node.builder.activated(x, LeakyRelu(-1.0))


@operator("Pow", 2)
def power(node: Node) -> Tensor:
    x, exponents = node.tensor(), node.constant(1)
    if not isinstance(x, Signal):
        return evaluated(node, np.power, x, exponents)
    exponent, *others = np.unique(exponents.astype(np.float64)).tolist()
    if others:
        raise InputError("its exponent must be the same for all entries")
    x = node.builder.broadcast(x, exponents.shape)
    if exponent == 1:
        return x
    return node.builder.activated(x, _POWERS.get(exponent) or Power(exponent))


@operator("ReduceSumSquare ReduceL2", 2, axes=list, keepdims=True, noop_with_empty_axes=False)
def length(node: Node) -> Signal:
    if not reduced_axes(node) and node.tensor().ndim:
        raise InputError("runtimes disagree on what it does with no axes")
    squares = node.builder.activated(node.signal(), Square())
    summing = helper.make_node("ReduceSum", node.proto.input, node.proto.output)
    total = reduce_node(replace(node, proto=summing, inputs=[squares, *node.inputs[1:]]))
    return node.builder.activated(total, Sqrt()) if node.proto.op_type == "ReduceL2" else total
