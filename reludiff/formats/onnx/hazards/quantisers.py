"""Hazards around quantisers, other than in the layers that hold weights."""

from __future__ import annotations

import numpy as np

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import (
    BYTES,
    DQ,
    Finding,
    Q,
    Wiring,
    is_requantised,
    kind,
    moves,
)
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.operators.rounding import Grid
from reludiff.formats.onnx.windows import slides_of

_MERGES = (
    "merges this quantiser and the one before it into one with a new grid",
    "Take one of the two out of the model",
)
_QUANTISES_OUTPUT = (
    "moves this quantiser back past one of the graph's outputs, and so rounds that too",
    "Take that output from behind the quantiser, or leave it out",
)
_OVERSHOOTS = (
    "converts the result to int32 before it clips, which so fine a scale can overflow",
    "Give the quantiser after it a scale that fits the result",
)
_MISCOUNTS = (
    "divides by the whole kernel where ceil_mode makes a window overhang",
    "Set count_include_pad or ceil_mode to 0, or leave this node unquantised",
)


def merged_quantisers(wiring: Wiring, node: Node) -> Finding | None:
    """One node that moves entries keeps two quantisers apart. Several may cancel.

    A Transpose never does, since the optimiser pushes it past a quantiser to meet another.
    """
    path, second = wiring.before(node, 0, moves), wiring.result(node)
    if not path or kind(path[-1]) != DQ or (len(path) == 2 and kind(path[0]) != "Transpose"):
        return None
    first = path[-1].tensor()
    if not (isinstance(first, Signal) and isinstance(second, Signal)):
        return None
    both_plain = isinstance(first.grid, Grid) and isinstance(second.grid, Grid)
    differ = first.dtype == second.dtype and first.grid != second.grid
    return _MERGES if both_plain and differ else None


def quantised_output(wiring: Wiring, node: Node) -> Finding | None:
    path = wiring.before(node, 0, moves)
    is_passed = any(wiring.is_output(each) and kind(each) != DQ for each in path[1:])
    return _QUANTISES_OUTPUT if is_passed else None


def overhanging_average(wiring: Wiring, node: Node) -> Finding | None:
    if not (node["count_include_pad"] and wiring.source(node, 0, DQ, moves)):
        return None
    overhangs = any(
        (s.steps - 1) * s.stride + (s.kernel - 1) * s.dilation >= s.before + s.size + s.after
        for s in slides_of(node, node.signal().shape, node["kernel_shape"])
    )
    return _MISCOUNTS if overhangs and is_requantised(wiring, node) else None


def overshooting_result(wiring: Wiring, node: Node) -> Finding | None:
    sources = [wiring.source(node, slot, DQ, moves) for slot in range(len(node.inputs))]
    if not all(sources) or not is_requantised(wiring, node):
        return None
    # A byte lies within 256 steps of its zero point.
    reaches = [256 * np.abs(source.reals(1)).max() for source in sources if source]
    reach = np.prod(reaches) if kind(node) == "Mul" else sum(reaches)
    quantiser = wiring.after(node, lambda other: kind(other) != Q)[-1]
    is_fused = wiring.result(quantiser).dtype.name in BYTES
    return _OVERSHOOTS if is_fused and reach > 2**30 * quantiser.reals(1).min() else None
