"""Sums, products and quotients of tensors, and normalisation by stored statistics."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from reludiff.formats.onnx.affine import Factors, Use
from reludiff.formats.onnx.bilinear import entrywise_product
from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import ANY_NUMBER, Node, along_axis, operator
from reludiff.formats.onnx.operators.constants import evaluated
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.tensors import Array
from reludiff.network import Reciprocal
from reludiff.support.errors import InputError

# A runtime may distribute BatchNormalization's factor over x and the mean, so that its errors
# scale with abs(x) + abs(mean). These roundings (the factor's sum, root, quotient and product, and
# the products with it) are therefore charged to x - mean, whether or not the factors fold into it.
_BATCH_NORM_ROUNDINGS = 6


def add(node: Node, a: Tensor, b: Tensor, use: Use | None = None) -> Tensor:
    """Return a + b. `use` marks the constant one as a bias."""
    builder = node.builder
    if not isinstance(a, Signal):
        return (
            builder.shifted(b, a, use) if isinstance(b, Signal) else evaluated(node, np.add, a, b)
        )
    if not isinstance(b, Signal):
        return builder.shifted(a, b, use)
    a, b = builder.broadcast(a, b.shape), builder.broadcast(b, a.shape)
    return Signal(builder.sums(a).plus(builder.sums(b)), a.shape, a.dtype)


def multiply(node: Node, x: Tensor, factors: Array) -> Tensor:
    """Return x * factors."""
    if isinstance(x, Signal):
        return node.builder.scaled(x, Factors(factors))
    return evaluated(node, np.multiply, x, factors)


def divide(node: Node, x: Signal, divisors: Array) -> Signal:
    """Return x / divisors. A runtime may take the reciprocal first, as is done here."""
    if not np.all((np.abs(divisors) > 2.0**-1000) & (np.abs(divisors) < 2.0**1000)):
        raise InputError("it divides by zero, or by a number too near the end of float64's range")
    rounds = int(np.any(np.abs(np.frexp(divisors)[0]) != 0.5))
    return node.builder.scaled(x, Factors(np.asarray(1 / divisors), rounds, rounds))


@operator("Add", 2, "any", broadcast=False, axis=int)
def add_node(node: Node) -> Tensor:
    a, b = _operands(node)
    return add(node, a, b, _bias(node))


@operator("Sub", 2, "any", broadcast=False, axis=int)
def subtract(node: Node) -> Tensor:
    a, b = _operands(node)
    return add(node, a, multiply(node, b, np.array(-1)), _bias(node))


@operator("Sum", ANY_NUMBER, "any")
def sum_node(node: Node) -> Tensor:
    return reduce(partial(add, node), _operands(node))


@operator("Neg")
def negate(node: Node) -> Tensor:
    return multiply(node, node.tensor(), np.array(-1))


@operator("Mul", 2, "any", broadcast=False, axis=int)
def multiply_node(node: Node) -> Tensor:
    a, b = _operands(node)
    x, factors = (b, a) if isinstance(b, Signal) else (a, b)
    if isinstance(x, Signal) and isinstance(factors, Signal):
        return entrywise_product(node.builder, factors, x)
    assert not isinstance(factors, Signal)
    return multiply(node, x, factors)


@operator("Div", 2, "any", broadcast=False, axis=int)
def divide_node(node: Node) -> Tensor:
    a, b = _operands(node)
    if isinstance(b, Signal):
        inverse = node.builder.activated(b, Reciprocal())
        if isinstance(a, Signal):
            return entrywise_product(node.builder, a, inverse)
        return multiply(node, inverse, a)
    if isinstance(a, Signal):
        return divide(node, a, b)
    if a.dtype.kind not in "iu":
        return evaluated(node, np.divide, a, b)
    if not b.all():
        raise InputError("it divides by zero")
    return evaluated(node, lambda n, d: (n - np.fmod(n, d)) // d, a, b)  # towards zero


@operator(
    "BatchNormalization",
    5,
    epsilon=float(np.float32(1e-5)),
    momentum=float,
    spatial=True,
    is_test=False,
    training_mode=False,
)
def batch_normalization(node: Node) -> Signal:
    x, builder = node.signal(), node.builder
    if (
        node["training_mode"]
        or any(node.proto.output[1:])
        or (node.opset < 7 and not node["is_test"])
    ):
        raise InputError("it is in training mode: export the model in evaluation mode")
    expected = (x.shape[1:2] if node["spatial"] else x.shape[1:]) or (1,)
    if any(node.constant(slot).shape != expected for slot in range(1, 5)):
        raise InputError(f"its scale, bias, mean and variance must have the shape {list(expected)}")
    scale, bias, mean, variance = (
        along_axis(node.reals(slot), min(1, x.ndim - 1), x.ndim) for slot in range(1, 5)
    )
    if not np.all(variance + node["epsilon"] > 0):
        raise InputError("its variance plus epsilon is not positive")
    centred = builder.sums(builder.shifted(x, -mean))
    centred = replace(centred, roundings=centred.roundings + _BATCH_NORM_ROUNDINGS)
    inverse_deviation = Factors(1 / np.sqrt(variance + node["epsilon"]), inexact=3, roundings=3)
    normal = builder.scaled(Signal(centred, x.shape, x.dtype), inverse_deviation)
    return builder.shifted(builder.scaled(normal, Factors(scale)), bias)


@operator("ai.onnx.ml.Scaler", offset=(0.0,), scale=(1.0,))
def scaler(node: Node) -> Signal:
    if node.signal().dtype != np.float32:
        raise InputError("it is supported on float32 only")
    centred = node.builder.shifted(node.signal(), -np.array(node["offset"]))
    return node.builder.scaled(centred, Factors(np.array(node["scale"])))


def _operands(node: Node) -> list[Tensor]:
    """Return the operands ready to broadcast. Constants that meet a signal are float64."""
    operands = [node.tensor(slot) for slot in range(len(node.inputs))]
    if len({x.dtype for x in operands}) > 1:
        raise InputError(f"it mixes the types {' and '.join(x.dtype.name for x in operands)}")
    if any(isinstance(x, Signal) for x in operands):
        operands = [x if isinstance(x, Signal) else node.reals(k) for k, x in enumerate(operands)]
    if node.attributes.get("broadcast") and node["axis"] is not None:  # before opset 7
        a, b = operands
        return [a, rearranged(node, b, lambda entries: along_axis(entries, node["axis"], a.ndim))]
    return operands


def _bias(node: Node) -> Use:
    return Use("bias", node.number, int(isinstance(node.tensor(0), Signal)))
