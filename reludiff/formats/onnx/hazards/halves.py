"""Hazards in nodes that compute in 16 bits."""

from __future__ import annotations

import numpy as np

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import (
    DQ,
    HALVES,
    Finding,
    Wiring,
    is_per_channel,
    kind,
    moves,
    one_of,
)
from reludiff.formats.onnx.nodes import OPERATORS, Node

_ROUNDS_AGAIN = (
    "folds the next node's constants into this one's, and rounds them to 16 bits again",
    "Fold the two nodes before converting the model to 16 bits",
)
_SKIPS_ROUNDING = (
    "computes this 16-bit constant in float32 and may never round it, even with ORT_DISABLE_ALL",
    "Fold the model's constants before converting it to 16 bits",
)
_never_rounds = one_of(
    *("Constant", "ConstantOfShape", "Concat", "Pad", "Where", "Trilu", "Dropout"),
    *("Neg", "Abs", "Relu", "Clip", "Max", "Min", "Floor", "Ceil", "Round"),
)


def folded_halves(wiring: Wiring, node: Node) -> Finding | None:
    """A Conv takes in any factor or shift per channel, and a MatMul a BatchNormalization."""
    result = wiring.result(node)
    if not isinstance(result, Signal) or result.dtype.name not in HALVES:
        return None
    if kind(node) == "MatMul":
        path = wiring.after(node, one_of("Reshape", "Transpose"))
        return _ROUNDS_AGAIN if path and kind(path[-1]) == "BatchNormalization" else None
    folded = [each for each in wiring.after(node, is_per_channel) if is_per_channel(each)]
    only_gives_a_bias = not node.has(2) and [*map(kind, folded)] == ["Add"]
    return _ROUNDS_AGAIN if folded and not only_gives_a_bias else None


def unrounded_constant(wiring: Wiring, node: Node) -> Finding | None:
    """The processor has no 16-bit kernel to fold these with, and DequantizeLinear is not folded."""
    only_moves = kind(node) in OPERATORS and OPERATORS[kind(node)].takes_integers
    if (only_moves and node.attributes.get("mode") != "linear") or _never_rounds(node):
        return None
    result = next((x for x in wiring.results(node) if x.dtype.name in HALVES), None)
    if result is None or isinstance(result, Signal):
        return None
    if kind(node).startswith("Cast"):
        is_exact = np.array_equal(result.astype(np.float64), node.constant(0))
        return None if is_exact or not wiring.source(node, 0, DQ, moves) else _SKIPS_ROUNDING
    return _SKIPS_ROUNDING
