"""Hazards in nodes on constants alone, whose results count as stored weights."""

from __future__ import annotations

import numpy as np

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import Finding, Wiring, kind, one_of
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.tensors import is_float

# IEEE 754 fixes what these give. It fixes neither an approximation nor the order of a sum.
_is_fixed = one_of(
    *("Constant", "ConstantOfShape", "EyeLike", "OneHot", "Range", "Shape", "Size"),
    *("Identity", "Dropout", "Cast", "CastLike", "BitCast", "Flatten", "Reshape", "Squeeze"),
    *("Unsqueeze", "Transpose", "DepthToSpace", "SpaceToDepth", "Expand", "Tile", "Concat"),
    *("Split", "Slice", "Pad", "CenterCropPad", "Trilu", "Where", "Compress", "ReverseSequence"),
    *("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"),
    *("Resize", "Upsample", "TopK", "Unique", "Hardmax", "Max", "Min", "ReduceMax", "ReduceMin"),
    *("MaxPool", "GlobalMaxPool", "MaxUnpool", "Relu", "LeakyRelu", "PRelu", "ThresholdedRelu"),
    *("Shrink", "Clip", "Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Add", "Sub", "Mul", "Div"),
    *("Mod", "Reciprocal", "Sqrt", "QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear"),
)
_SUMMING = (b"linear", b"bilinear", b"add", b"mul")  # as a resize's mode or a scatter's reduction

_APPROXIMATES = (
    "computes this constant with errors of its own, even with ORT_DISABLE_ALL",
    "Fold the model's constants, as a session does for its optimized_model_filepath",
)


def may_be_approximated(node: Node) -> bool:
    if any(isinstance(x, Signal) for x in node.inputs):
        return False
    return not _is_fixed(node) or any(each.s in _SUMMING for each in node.proto.attribute)


def approximated_constant(wiring: Wiring, node: Node) -> Finding | None:
    """In 16 bits, `halves.unrounded_constant` has said so already."""
    if not may_be_approximated(node):
        return None
    is_wide = any(is_float(x.dtype) and x.dtype.itemsize > 2 for x in wiring.results(node))
    return _APPROXIMATES if is_wide and not _is_exact_power(wiring, node) else None


def _is_exact_power(wiring: Wiring, node: Node) -> bool:
    """Libraries differ in the last bit of a power, but not where it needs no rounding."""
    if kind(node) != "Pow":
        return False
    with np.errstate(all="ignore"):
        exact = np.power(*(node.constant(slot).astype(np.float64) for slot in (0, 1)))
    result = wiring.result(node)
    return not isinstance(result, Signal) and np.array_equal(result, exact)
