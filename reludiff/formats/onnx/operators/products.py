"""The layers that hold weights: MatMul, Gemm and Conv."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from reludiff.formats.onnx.affine import MAX_SPAN, Use
from reludiff.formats.onnx.bilinear import matrix_product
from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, along_axis, operator
from reludiff.formats.onnx.operators.arithmetic import add, multiply
from reludiff.formats.onnx.operators.layout import rearranged
from reludiff.formats.onnx.operators.rounding import DynamicGrid, Grid
from reludiff.formats.onnx.tensors import Array, Shape
from reludiff.formats.onnx.windows import convolution_taps, slides_of
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

# A runtime may run a layer between quantisers on integers, and scale the exact sum. That skips the
# roundings of the dequantised input, weight and bias, and rounds twice in making its multiplier.
_INTEGER_KERNEL_ROUNDINGS = 5


@operator("MatMul", 2, "any")
def matmul(node: Node) -> Tensor:
    return _product(node, _factor(node, 0), _factor(node, 1), (-2, -1))


@operator("Gemm", 3, "any", alpha=1.0, beta=1.0, transA=False, transB=False, broadcast=False)
def gemm(node: Node) -> Tensor:
    if not (math.isfinite(node["alpha"]) and abs(node["beta"]) <= MAX_SPAN):
        raise InputError(f"its alpha must be finite, and its beta at most {MAX_SPAN:g} in size")
    a, b = _matrix(node, 0, node["transA"]), _matrix(node, 1, node["transB"])
    product = _product(node, a, b, (-1 if node["transA"] else -2, -2 if node["transB"] else -1))
    result = multiply(node, product, np.array(node["alpha"]))
    if not node.has(2):
        return result
    c = _factor(node, 2)
    if np.broadcast_shapes(c.shape, product.shape) != product.shape:
        raise InputError(f"a bias of shape {list(c.shape)} does not fit {list(product.shape)}")
    if isinstance(c, Signal) or not isinstance(result, Signal):
        return add(node, result, multiply(node, c, np.array(node["beta"])))
    result = node.builder.shifted(result, c * node["beta"], Use("bias", node.number, 2))
    if node["beta"] in (0, 1):
        return result
    sums = node.builder.sums(result)  # beta * c is one more rounding, here and in a runtime
    sums = replace(sums, inexact=sums.inexact + 1, roundings=sums.roundings + 1)
    return replace(result, content=replace(sums, span=max(sums.span, abs(node["beta"]))))


@operator(
    "Conv", 3, auto_pad=str, dilations=list, group=1, kernel_shape=list, pads=list, strides=list
)
def conv(node: Node) -> Signal:
    x, weights, groups = node.signal(), node.reals(1), node["group"]
    slides = slides_of(node, x.shape, weights.shape[2:])
    batch, filters = x.shape[0], len(weights)
    if groups < 1 or filters % groups or weights.shape[1] * groups != x.shape[1]:
        raise InputError(
            f"weights of shape {list(weights.shape)} in {groups} groups do not fit an input of "
            f"shape {list(x.shape)}"
        )
    if node["kernel_shape"] not in (None, list(weights.shape[2:])):
        raise InputError("its kernel_shape is not the shape of its weights")
    taps = convolution_taps(node.builder.places(x), slides, groups)
    sums = node.builder.weighted(
        weights.reshape(filters, -1),
        taps,
        np.arange(filters).reshape(groups, -1, 1),
        np.arange(len(taps)).reshape(batch, groups, 1, -1),
        Use("weights", node.number, 1, 0),
    )
    shape = (batch, filters, *(slide.steps for slide in slides))
    result = Signal(replace(sums, roundings=_extra_roundings(x)), shape, x.dtype)
    if not node.has(2):
        return result
    if node.reals(2).shape != (filters,):
        raise InputError(f"it has {filters} filters, and its bias must have one entry for each")
    bias = along_axis(node.reals(2), 1, result.ndim)
    return node.builder.shifted(result, bias, Use("bias", node.number, 2))


def _factor(node: Node, slot: int) -> Tensor:
    """Return an operand. Constants keep their type only if the whole node is constant."""
    tensor = node.tensor(slot)
    if isinstance(tensor, Signal) or not any(isinstance(x, Signal) for x in node.inputs[:2]):
        return tensor
    return node.reals(slot)


def _matrix(node: Node, slot: int, transposed: int) -> Tensor:
    """Return a factor of Gemm. From opset 29 the first may be a vector or a stack of matrices."""
    x = _factor(node, slot)
    if x.ndim > 2 and node.opset < 7:  # early exporters relied on this
        x = rearranged(node, x, lambda entries: entries.reshape(len(entries), -1))
    if x.ndim != 2 and (slot or node.opset < 29):
        raise InputError(f"it needs matrices, and gets the shape {list(x.shape)}")
    if transposed and x.ndim > 1:
        return rearranged(node, x, lambda entries: entries.swapaxes(-1, -2))
    return x


def _product(node: Node, a: Tensor, b: Tensor, channel_axes: tuple[int, int]) -> Tensor:
    """Return a @ b. `channel_axes` tells where each stored factor has its output channels."""
    shape = _product_shape(a.shape, b.shape)
    if not isinstance(a, Signal) and not isinstance(b, Signal):
        node.builder.reserve((*shape, -(-a.shape[-1] // 64)))  # a limit on time too
        return np.asarray(a @ b).astype(a.dtype)
    if isinstance(a, Signal) and isinstance(b, Signal):
        return matrix_product(node.builder, a, b, shape)
    slot = int(isinstance(a, Signal))
    x = a if isinstance(a, Signal) else b
    assert isinstance(x, Signal)
    left, right = (node.builder.places(t) if isinstance(t, Signal) else t for t in (a, b))
    rows, row_of = _vectors(np.atleast_2d(left))
    columns, column_of = _vectors(right[None] if right.ndim == 1 else right.swapaxes(-1, -2))
    row_of, column_of = row_of[..., :, None], column_of[..., None, :]
    rank = node.constant(slot).ndim
    use = Use("weights", node.number, slot, channel_axes[slot] % rank if rank > 1 else None)
    if slot:
        sums = node.builder.weighted(columns, rows, column_of, row_of, use)
    else:
        sums = node.builder.weighted(rows, columns, row_of, column_of, use)
    return Signal(replace(sums, roundings=_extra_roundings(x)), shape, x.dtype)


def _product_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b or a[-1] != b[-2:][0]:
        raise InputError(f"it cannot multiply the shapes {list(a)} and {list(b)}")
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _vectors(stack: Array) -> tuple[Array, Indices]:
    """Return the vectors along the last axis as rows, and each one's row number."""
    count = math.prod(stack.shape[:-1])
    return stack.reshape(count, stack.shape[-1]), np.arange(count).reshape(stack.shape[:-1])


def _extra_roundings(x: Signal) -> int:
    return _INTEGER_KERNEL_ROUNDINGS if isinstance(x.grid, Grid | DynamicGrid) else 0
