"""Hazards in a Resize or an Upsample that interpolates."""

from __future__ import annotations

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import DQ, Finding, Wiring, is_requantised, moves
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.operators.resizing import axes_of, leaks

_LEAKS = (
    "rounds a coordinate off an entry, and so mixes in a trace of its neighbour",
    "Choose sizes whose ratio float32 holds",
)
_ON_INTEGERS = (
    "may interpolate the integers themselves, and cut off the fraction",
    "Leave this node unquantised",
)


def interpolation(wiring: Wiring, node: Node) -> Finding | None:
    if node["mode"] != "linear" or not isinstance(node.tensor(), Signal):
        return None
    if wiring.source(node, 0, DQ, moves) and is_requantised(wiring, node):
        return _ON_INTEGERS
    return _LEAKS if any(map(leaks, axes_of(node))) else None
