"""Hazards in nodes on constants alone, whose results count as stored weights."""

from __future__ import annotations

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import Finding, Wiring
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.tensors import is_float

# IEEE 754 fixes neither an approximation nor the order of a sum.
UNFIXED = (
    "Sigmoid Tanh Erf Softplus Gelu Swish Mish HardSwish HardSigmoid Elu Selu Celu Exp Log "
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softmax LogSoftmax "
    "MatMul Gemm Einsum Conv ConvTranspose Attention LSTM GRU RNN Det CumSum "
    "AveragePool GlobalAveragePool GlobalLpPool ReduceSum ReduceMean ReduceProd ReduceL1 ReduceL2 "
    "ReduceSumSquare ReduceLogSum ReduceLogSumExp BatchNormalization LayerNormalization "
    "RMSNormalization InstanceNormalization GroupNormalization LpNormalization "
    "MeanVarianceNormalization"
)

_APPROXIMATES = (
    "computes this constant with errors of its own, even with ORT_DISABLE_ALL",
    "Fold the model's constants, as a session does for its optimized_model_filepath",
)


def is_on_constants(node: Node) -> bool:
    return not any(isinstance(x, Signal) for x in node.inputs)


def approximated_constant(wiring: Wiring, node: Node) -> Finding | None:
    """In 16 bits, `halves.unrounded_constant` has said so already."""
    is_wide = any(is_float(x.dtype) and x.dtype.itemsize > 2 for x in wiring.results(node))
    return _APPROXIMATES if is_wide and is_on_constants(node) else None
