"""Hazards in a convolution, Gemm or MatMul that has quantised weights or a quantised input."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import (
    BYTES,
    DQ,
    TAKES_AS_BIAS,
    Finding,
    Wiring,
    constant_operand,
    data_slot,
    is_requantised,
    kind,
    moves,
)
from reludiff.formats.onnx.nodes import OPERATORS, Node
from reludiff.formats.onnx.operators.rounding import Grid, scale_and_zero
from reludiff.formats.onnx.tensors import Array

_QUANTISES_INPUT = (
    "may run MatMulNBits, which rounds the input to 8 bits",
    "Store the dequantised weights, or quantise weights and activations to 8 bits",
)
_QUANTISES_WEIGHTS = (
    "quantises the floating-point weights, since the node stands between two quantisers",
    "Quantise them in the model, or take out one of those quantisers",
)
_QUANTISES_BIAS = (
    "rounds the bias to a multiple of the input's scale times the weights'",
    "Store it as int32 with that scale, as the static quantiser does",
)
_MISREADS_BIAS = (
    "reads the int32 bias with the input's scale times the weights' and no zero point, "
    "which are not its own",
    "Store it with that scale; for a Gemm, fold beta into the bias before quantising",
)
_MISREADS_SCALES = (
    "takes the weights' scales for one per output channel, which they are not",
    "Quantise the weights per tensor or per output channel",
)
_WRAPS = (
    "adds up in int32, which the bias and the products can overflow",
    "Quantise per tensor, or set the channel's tiny weights to zero before quantising",
)
_PACKED = ("int2", "uint2", "int4", "uint4", *BYTES)
# Two roundings of a scale, which the bounds of an integer kernel have room for.
_SCALE_TOLERANCE = 2.0**-23


class _Quantised(NamedTuple):
    """The type of a constant's integers, and each entry's scale and zero point where it is read."""

    dtype: str
    scale: Array
    zero: Array


def quantised_layer(wiring: Wiring, node: Node) -> Finding | None:
    slot = data_slot(node)
    if slot > 1 or not isinstance(node.tensor(slot), Signal):
        return None
    if isinstance(node.tensor(1 - slot), Signal):
        return _quantised_factors(wiring, node)
    dequantiser = wiring.source(node, slot, DQ, moves)
    x = dequantiser.signal() if dequantiser else None
    grid = x.grid if x and isinstance(x.grid, Grid) else None
    weights, bias = _quantised(wiring, node, 1 - slot), _bias(wiring, node)
    between = grid is not None and is_requantised(wiring, node)
    if weights is None:
        becomes_gemm = bias or "BatchNormalization" in map(kind, wiring.after(node, moves))
        return _QUANTISES_WEIGHTS if between and (kind(node) != "MatMul" or becomes_gemm) else None

    if kind(node) == "ConvTranspose":  # it has no integer kernel
        return _QUANTISES_BIAS if between and bias and not _quantised(wiring, *bias) else None
    on_bytes = bool(x and grid and x.dtype.name in BYTES)
    if on_bytes and weights.dtype in BYTES and (between or kind(node) != "Conv"):
        assert grid is not None
        return _integer_kernel(wiring, node, grid, weights, between)
    if _may_be_packed(wiring, node, weights) and not (on_bytes and between):
        return _QUANTISES_INPUT
    if grid and between and bias and not _quantised(wiring, *bias):
        steps = grid.scale * _by_channel(node, weights.scale)[:, 0]
        return None if _is_multiple(bias[0].reals(bias[1]), steps) else _QUANTISES_BIAS
    return None


def _quantised_factors(wiring: Wiring, node: Node) -> Finding | None:
    """Both factors depend on the input. The kernel takes the second for the weights."""
    sources = [wiring.source(node, slot, DQ, moves) for slot in (0, 1)]
    if not all(sources):
        return None
    if not all(source and isinstance(source.signal().grid, Grid) for source in sources):
        return _MISREADS_SCALES
    if _bias(wiring, node):
        return _QUANTISES_BIAS
    length = node.tensor().shape[-2 if node.attributes.get("transA") else -1]
    return _WRAPS if length * 255**2 >= 2**31 else None


def _integer_kernel(
    wiring: Wiring, node: Node, grid: Grid, weights: _Quantised, between: bool
) -> Finding | None:
    """The kernel adds the bias to the integer products, and scales each channel's sum once."""
    scale, zero = _by_channel(node, weights.scale), _by_channel(node, weights.zero)
    if (scale != scale[:, :1]).any() or (zero != zero[:, :1]).any():
        return _MISREADS_SCALES
    steps, offsets = grid.scale * scale[:, 0], np.zeros(1)
    if bias := _bias(wiring, node):
        values, stored = bias[0].reals(bias[1]), _quantised(wiring, *bias)
        if stored is None and between and not _is_multiple(values, steps):
            return _QUANTISES_BIAS
        if stored and stored.dtype == "int32":
            error = np.abs(_rows(stored.scale, steps) - steps) * (_rows(values, steps) != 0)
            if stored.zero.any() or (error > _SCALE_TOLERANCE * np.abs(steps)).any():
                return _MISREADS_BIAS
        if stored.dtype == "int32" if stored else between:
            offsets = _rows(values, steps) / steps
    integers = np.rint(_by_channel(node, node.reals(1 - data_slot(node))) / scale)
    up, down = integers.clip(min=0).sum(axis=1), integers.clip(max=0).sum(axis=1)
    ends = (up * grid.highest + down * grid.lowest, up * grid.lowest + down * grid.highest)
    # The margin is for the bias, which is known here only as a float32.
    return _WRAPS if any((np.abs(offsets + end) > 2**31 - 2**9).any() for end in ends) else None


def _may_be_packed(wiring: Wiring, node: Node, weights: _Quantised) -> bool:
    """Whether the node is a plain product with a matrix of small integers, as MatMulNBits is."""
    is_matrix = data_slot(node) == 0 and node.tensor(1).ndim == 2
    if kind(node) == "Conv" or weights.dtype not in _PACKED or not is_matrix:
        return False
    if kind(node) == "MatMul":
        return True
    stays_transposed = node["transB"] and len(wiring.before(node, 1, moves)) == 1
    return node["alpha"] == 1 and not stays_transposed


def _bias(wiring: Wiring, node: Node) -> tuple[Node, int] | None:
    """Return the node and the slot of a layer's constant bias, which for a MatMul is in an Add."""
    if node.has(2):
        return None if isinstance(node.tensor(2), Signal) else (node, 2)
    for following in wiring.after(node):
        is_constant = constant_operand(following) is not None
        if (kind(node), kind(following)) in TAKES_AS_BIAS and is_constant:
            return following, 1 - data_slot(following)
    return None


def _quantised(wiring: Wiring, node: Node, slot: int) -> _Quantised | None:
    """Describe a constant operand that comes of a DequantizeLinear."""
    *movers, dequantiser = wiring.before(node, slot, moves) or [node]
    if kind(dequantiser) != DQ:
        return None
    integers = dequantiser.constant(0)
    parts = [np.broadcast_to(part, integers.shape) for part in scale_and_zero(dequantiser)]
    for mover in reversed(movers):
        read = OPERATORS[kind(mover)].read
        parts = [np.asarray(read(replace(mover, inputs=[p, *mover.inputs[1:]]))) for p in parts]
    shape = node.tensor(slot).shape
    return _Quantised(integers.dtype.name, *(part.reshape(shape) for part in parts))


def _by_channel(node: Node, weights: Array) -> Array:
    """Return an array that is shaped like a layer's weights with a row for each output channel.

    A kernel takes a first factor to have one scale, so that is all one row.
    """
    if data_slot(node):
        return weights.reshape(1, -1)
    if kind(node) != "Conv" and not (kind(node) == "Gemm" and node["transB"]):
        weights = weights[None] if weights.ndim == 1 else np.moveaxis(weights, -1, 0)
    return weights.reshape(len(weights), -1)


def _rows(bias: Array, steps: Array) -> Array:
    """Return a bias so that it broadcasts against one number per channel."""
    fits = bias.shape[-1:] == steps.shape
    return bias.reshape(-1, len(steps) if fits else 1)


def _is_multiple(bias: Array, steps: Array) -> bool:
    counts = _rows(bias, steps) / steps
    return bool((np.abs(counts - np.rint(counts)) <= _SCALE_TOLERANCE * np.abs(counts)).all())
