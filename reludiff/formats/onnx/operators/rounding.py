"""Operators that round: Cast, the two quantisers, and DequantizeLinear."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from reludiff.formats.onnx.builder import Builder, Signal, Tensor, spread
from reludiff.formats.onnx.nodes import Node, along_axis, normal_axis, operator
from reludiff.formats.onnx.tensors import Array, DType, is_float, numpy_type
from reludiff.network import Clip, DynamicQuantize, Quantize, Round
from reludiff.network.activations import FloatFormat
from reludiff.support.errors import InputError

_HALF_TYPES = ("float16", "bfloat16")
_INTEGER_RANGES = {
    f"{sign}int{bits}": (0, 2**bits - 1) if sign else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for sign in ("", "u")
    for bits in (2, 4, 8, 16)
}


@dataclass(frozen=True)
class Grid:
    """The values that one quantiser gives, when it has a single scale and zero point."""

    scale: float
    lowest: float
    highest: float


@dataclass(frozen=True, eq=False)
class AxisGrid:
    """A quantiser with several scales. It describes a tensor only until its entries move."""

    quantiser: Quantize
    places: Array


@dataclass(frozen=True)
class DynamicGrid:
    """Marks one output of the DynamicQuantizeLinear with this number, also once dequantised."""

    node: int
    slot: int = 0


def rounded_to_type(builder: Builder, x: Signal) -> Signal:
    """Round a half-precision tensor, as every node that writes one does."""
    return _rounded(builder, x, x.dtype) if x.dtype.name in _HALF_TYPES else x


@operator("Cast", takes_integers=True, to=int, saturate=True, round_mode=str)
def cast_node(node: Node) -> Tensor:
    """The two options concern 8-bit floats, which are refused."""
    return converted(node, numpy_type(node["to"]))


@operator("CastLike", 2, "any", saturate=True, round_mode=str)
def cast_like(node: Node) -> Tensor:
    return converted(node, node.tensor(1).dtype)


@operator("QuantizeLinear", 3, axis=1, block_size=0, output_dtype=0, precision=0, saturate=True)
def quantize(node: Node) -> Tensor:
    x = node.tensor()
    dtype = node.constant(2).dtype if node.has(2) else numpy_type(node["output_dtype"] or 2)
    if dtype.name not in _INTEGER_RANGES:
        raise InputError(f"quantising to {dtype.name} is not supported")
    division = numpy_type(node["precision"]) if node["precision"] else node.constant(1).dtype
    scale, zero = scale_and_zero(node)
    if not isinstance(x, Signal):
        steps = np.rint((x.astype(division) / scale.astype(division)).astype(np.float64))
        if np.isnan(steps).any():
            raise InputError("it quantises a NaN")
        return np.asarray(np.clip(steps + zero, *_INTEGER_RANGES[dtype.name])).astype(dtype)
    if division != np.float32 or x.dtype != np.float32:
        raise InputError("activations can be quantised from float32 only")
    quantiser = _quantiser(x, scale, zero, dtype)
    grid = _grid(quantiser)
    if grid is None or grid != x.grid:  # quantising twice alike changes nothing
        x = node.builder.activated(x, quantiser)
    # The integers are represented by what they will be dequantised to.
    return replace(x, dtype=dtype, grid=grid or AxisGrid(quantiser, node.builder.places(x)))


@operator("DynamicQuantizeLinear")
def quantize_dynamically(node: Node) -> list[Tensor]:
    """The scale and the zero point are only marks, which nothing but DequantizeLinear takes."""
    if node.signal().dtype != np.float32:
        raise InputError("activations can be quantised from float32 only")
    x = node.builder.activated(node.builder.closed(node.signal()), DynamicQuantize())
    x = replace(x, dtype=np.dtype(np.uint8), grid=DynamicGrid(node.number))
    mark = replace(x, content=node.builder.places(x).ravel()[:1], shape=())
    return [x, *(replace(mark, grid=DynamicGrid(node.number, slot)) for slot in (1, 2))]


@operator("DequantizeLinear", 3, "any", takes_integers=True, axis=1, block_size=0, output_dtype=0)
def dequantize(node: Node) -> Tensor:
    x = node.tensor()
    if isinstance(x, Signal) and isinstance(x.grid, DynamicGrid):
        marks = [getattr(operand, "grid", None) for operand in node.inputs]
        if marks != [DynamicGrid(x.grid.node, slot) for slot in range(3)] or node["output_dtype"]:
            raise InputError("it does not have the scale and zero point of its integers")
        return replace(x, dtype=np.dtype(np.float32))
    dtype = numpy_type(node["output_dtype"]) if node["output_dtype"] else node.constant(1).dtype
    scale, zero = scale_and_zero(node)
    if not is_float(dtype):
        raise InputError(f"dequantising to {dtype.name} is not supported")
    if not isinstance(x, Signal):
        steps = (x.astype(np.float64) - zero).astype(np.float32)
        return np.asarray(steps * scale.astype(np.float32)).astype(dtype)
    if is_float(x.dtype) or not _undoes(node, _quantiser(x, scale, zero, x.dtype)):
        raise InputError("it does not have the scale and zero point of a QuantizeLinear before it")
    return replace(x, dtype=dtype, grid=x.grid if isinstance(x.grid, Grid) else None)


def clipped_integers(node: Node, x: Signal, lower: float, upper: float) -> Signal:
    """Clip a quantiser's integers. Each end is a float32 times a small integer, and so is exact."""
    if not isinstance(x.grid, Grid):
        raise InputError("it clips integers that have several scales")
    zero = _INTEGER_RANGES[x.dtype.name][0] - x.grid.lowest
    ends = ((end - zero) * x.grid.scale for end in (lower, upper))
    return node.builder.activated(x, Clip(*ends), x.grid)


def converted(node: Node, dtype: DType) -> Tensor:
    """Cast a node's first operand."""
    x = node.tensor()
    if not (is_float(dtype) or (dtype.kind in "biu" and not isinstance(x, Signal))):
        raise InputError(f"a cast to {dtype.name} is not supported")
    if not isinstance(x, Signal):
        return x.astype(dtype)
    if not is_float(x.dtype):
        if x.grid != Grid(1.0, *_INTEGER_RANGES[x.dtype.name]):
            raise InputError("it casts quantised integers: use DequantizeLinear")
        x = replace(x, dtype=np.dtype(np.float32))
    if dtype == x.dtype or dtype == np.float64 or (dtype == np.float32 and x.dtype.itemsize == 2):
        return replace(x, dtype=dtype)
    return _rounded(node.builder, x, dtype)


def _rounded(builder: Builder, x: Signal, dtype: DType) -> Signal:
    if x.grid != dtype.name:
        x = builder.activated(x, Round(cast("FloatFormat", dtype.name)), dtype.name)
    return replace(x, dtype=dtype)


def scale_and_zero(node: Node) -> tuple[Array, Array]:
    """Return the scale and the zero point as float64, ready to broadcast over the tensor."""
    shape, scale = node.tensor().shape, node.reals(1)
    zero = node.constant(2).astype(np.float64) if node.has(2) else np.zeros(scale.shape)
    if scale.size == zero.size == 1:
        return scale.reshape(()), zero.reshape(())
    axis, block = normal_axis(node["axis"], len(shape)), node["block_size"]
    expected = shape[axis : axis + 1]
    if block > 0:
        expected = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])
    if not scale.shape == zero.shape == expected:
        raise InputError(f"its scale and zero point must have the shape {list(expected)}")
    if block > 0:
        block_of = np.arange(shape[axis]) // block
        return scale.take(block_of, axis), zero.take(block_of, axis)
    return along_axis(scale, axis, len(shape)), along_axis(zero, axis, len(shape))


def _quantiser(x: Signal, scale: Array, zero: Array, dtype: DType) -> Quantize:
    if not np.all(scale > 0):
        raise InputError("its scale must be positive")
    if scale.ndim:
        scale, zero = spread(scale, x.shape), spread(zero, x.shape)
    lowest, highest = _INTEGER_RANGES[dtype.name]
    return Quantize(scale, lowest - zero, highest - zero)


def _grid(quantiser: Quantize) -> Grid | None:
    if quantiser.scale.ndim:
        return None
    return Grid(float(quantiser.scale), float(quantiser.lowest), float(quantiser.highest))


def _undoes(node: Node, quantiser: Quantize) -> bool:
    """Whether a node's integers were made by this quantiser."""
    x = node.signal()
    if not isinstance(x.grid, AxisGrid):
        return x.grid == _grid(quantiser)
    return (
        np.array_equal(x.grid.places.ravel(), node.builder.places(x).ravel())
        and np.array_equal(x.grid.quantiser.scale, quantiser.scale)
        and np.array_equal(x.grid.quantiser.lowest, quantiser.lowest)
    )
