"""Writing an activation, from a tensor of (batch, width) to another."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from reludiff.errors import InputError
from reludiff.formats.onnx.draft import Draft
from reludiff.network import (
    Activation,
    Clip,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    Quantize,
    Relu,
    Round,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)


def write_activation(draft: Draft, activation: Activation, x: str, width: int) -> str:
    """Return the name of activation(x)."""
    match activation:
        case Relu() | Sigmoid() | Tanh() | Softplus():
            return draft.node(type(activation).__name__, x)
        case LeakyRelu():
            return draft.node("PRelu", x, draft.reals(activation.slopes.ravel(), "slope"))
        case Clip():
            return _write_clip(draft, activation, x)
        case Softmax() | LogSoftmax():
            return _write_softmax(draft, activation, x, width)
        case MaxPool():
            windows = draft.gathered(x, width, activation.windows)
            pooled = draft.node("MaxPool", windows, kernel_shape=activation.windows.shape[1:])
            return draft.node("Flatten", pooled)
        case Round():
            draft.is_exact &= activation.to != draft.dtype.name  # or the casts would do nothing
            name = "FLOAT" if activation.to == "float32" else activation.to.upper()
            rounded = draft.node("Cast", x, to=TensorProto.DataType.Value(name))
            return draft.node("Cast", rounded, to=draft.type_code)
        case Quantize():
            return _write_quantiser(draft, activation, x, width)
    raise InputError(f"ONNX has no operator for {type(activation).__name__}")


def _write_clip(draft: Draft, clip: Clip, x: str) -> str:
    lower, upper = draft.reals(clip.lower, "lower"), draft.reals(clip.upper, "upper")
    if clip.lower.ndim == clip.upper.ndim == 0:
        return draft.node("Clip", x, lower, upper)
    return draft.node("Min", draft.node("Max", x, lower), upper)


def _write_softmax(draft: Draft, softmax: Softmax | LogSoftmax, x: str, width: int) -> str:
    kind, groups = type(softmax).__name__, softmax.groups
    if len(groups) == 1:
        return draft.node(kind, x, axis=1)
    result = draft.node(kind, draft.gathered(x, width, groups), axis=2)
    return draft.gathered(draft.node("Flatten", result), width, np.argsort(groups.ravel()))


def _write_quantiser(draft: Draft, quantiser: Quantize, x: str, width: int) -> str:
    if draft.dtype != np.float32:
        raise InputError("its weights need float64, which QuantizeLinear does not take")
    scale, lowest, highest = np.broadcast_arrays(
        quantiser.scale, quantiser.lowest, quantiser.highest
    )
    steps = set((highest - lowest).ravel().tolist())
    if steps not in ({255}, {65535}) or np.any((lowest > 0) | (highest < 0) | (lowest % 1 != 0)):
        raise InputError("a quantiser's range is not that of an 8-bit or 16-bit integer")
    if steps == {65535}:
        draft.opset = 21
    shape = (width,) if scale.size > 1 else ()
    zero = np.reshape(-lowest, shape).astype(np.uint8 if steps == {255} else np.uint16)
    parameters = draft.reals(scale.reshape(shape), "scale"), draft.constant(zero, "zero_point")
    return draft.node("DequantizeLinear", draft.node("QuantizeLinear", x, *parameters), *parameters)
