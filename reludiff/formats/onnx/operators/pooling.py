"""Averages, sums and maxima over windows and axes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from reludiff.formats.onnx.affine import Factors
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.formats.onnx.operators.arithmetic import divide
from reludiff.formats.onnx.operators.constants import reduced_axes
from reludiff.formats.onnx.tensors import Shape
from reludiff.formats.onnx.windows import Slide, gather_windows, slides_of, window_table
from reludiff.network import MaxPool
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError


@operator(
    "AveragePool",
    auto_pad=str,
    ceil_mode=False,
    count_include_pad=False,
    dilations=list,
    kernel_shape=list,
    pads=list,
    strides=list,
)
def average_pool(node: Node) -> Signal:
    x = node.signal()
    slides, table, shape = _windows(node)
    counted = table
    if node["count_include_pad"]:  # the pads count, but not what ceil_mode adds beyond them
        counted = window_table(
            [s._replace(size=s.before + s.size + s.after, before=0) for s in slides]
        )
    counts = np.broadcast_to((counted >= 0).sum(axis=1), (*shape[:2], len(table)))
    taps = gather_windows(node.builder.places(x), table).reshape(-1, table.shape[1])
    return _averages(node, taps, counts.reshape(shape))


@operator(
    "MaxPool",
    takes_integers=True,
    auto_pad=str,
    ceil_mode=False,
    dilations=list,
    kernel_shape=list,
    pads=list,
    storage_order=False,
    strides=list,
)
def max_pool(node: Node) -> Signal:
    x = node.signal()
    _, table, shape = _windows(node)
    table = np.where(table >= 0, table, table.max(axis=1, keepdims=True))  # padding never wins
    windows = gather_windows(np.arange(x.size).reshape(x.shape), table)
    return _maxima(node, windows.reshape(-1, table.shape[1]), shape)


@operator("GlobalAveragePool GlobalMaxPool")
def global_pool(node: Node) -> Signal:
    return _reduced(node, tuple(range(2, node.signal().ndim)), keep_axes=True)


@operator("ReduceMean ReduceSum ReduceMax", 2, axes=list, keepdims=True, noop_with_empty_axes=False)
def reduce_node(node: Node) -> Signal:
    return _reduced(node, reduced_axes(node), node["keepdims"])


@operator("ReduceMin", 2, axes=list, keepdims=True, noop_with_empty_axes=False)
def reduce_min(node: Node) -> Signal:
    """The least entry is minus the largest of the negated ones."""
    x, builder, minus = node.signal(), node.builder, Factors(np.array(-1.0))
    negated = replace(node, inputs=[builder.scaled(builder.closed(x), minus)])
    return builder.scaled(_reduced(negated, reduced_axes(node), node["keepdims"]), minus)


def _windows(node: Node) -> tuple[list[Slide], Indices, Shape]:
    """Return a pool's geometry, its windows within one channel, and its output's shape."""
    shape = node.signal().shape
    slides = slides_of(node, shape, node["kernel_shape"] or ())
    table = window_table(slides)
    if table.max(axis=1).min() < 0:
        raise InputError("one of its windows holds nothing but padding")
    return slides, table, (*shape[:2], *(slide.steps for slide in slides))


def _reduced(node: Node, axes: tuple[int, ...], keep_axes: bool) -> Signal:
    x = node.signal()
    count = math.prod(x.shape[axis] for axis in axes)
    shape = tuple(
        1 if k in axes else n for k, n in enumerate(x.shape) if keep_axes or k not in axes
    )
    if count == 1:
        return replace(x, shape=shape)
    entries = np.arange(x.size).reshape(x.shape)
    windows = np.moveaxis(entries, axes, range(-len(axes), 0)).reshape(-1, count)
    if node.proto.op_type in ("GlobalMaxPool", "ReduceMax", "ReduceMin"):
        return _maxima(node, windows, shape)
    divisor = 1 if node.proto.op_type == "ReduceSum" else count
    return _averages(node, node.builder.places(x).ravel()[windows], np.full(shape, divisor))


def _averages(node: Node, taps: Indices, counts: Indices) -> Signal:
    """Sum each row of places, then divide. Each count gets a kernel, so the division folds."""
    distinct, kernel_of = np.unique(counts.ravel(), return_inverse=True)
    ones = np.ones((len(distinct), taps.shape[1]))
    sums = node.builder.weighted(ones, taps, kernel_of, np.arange(len(taps)))
    return divide(node, Signal(sums, counts.shape, node.signal().dtype), counts.astype(np.float64))


def _maxima(node: Node, windows: Indices, shape: Shape) -> Signal:
    """Make a stage of its own, so that the layer before it keeps an output to compare."""
    x = node.builder.closed(node.signal())
    node.builder.reserve(windows.shape)
    return replace(node.builder.activated(x, MaxPool(windows), x.grid), shape=shape)
