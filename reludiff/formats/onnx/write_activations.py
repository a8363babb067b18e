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
            return _write_clip(draft, activation, x, width)
        case Softmax() | LogSoftmax():
            return _write_softmax(draft, activation, x, width)
        case MaxPool():
            windows = draft.gathered(x, width, activation.windows)
            pooled = draft.node("MaxPool", windows, kernel_shape=activation.windows.shape[1:])
            return draft.node("Flatten", pooled)
        case Round():
            name = "FLOAT" if activation.to == "float32" else activation.to.upper()
            rounded = draft.node("Cast", x, to=TensorProto.DataType.Value(name))
            return draft.node("Cast", rounded, to=draft.type_code)
        case Quantize():
            return _write_quantiser(draft, activation, x, width)
    raise InputError(f"ONNX has no operator for {type(activation).__name__}")


def _write_clip(draft: Draft, clip: Clip, x: str, width: int) -> str:
    """Clip takes one range, so the neurons are sorted by theirs, clipped and put back."""
    ends = np.stack([np.broadcast_to(end, width) for end in (clip.lower, clip.upper)], axis=1)
    ranges, range_of = np.unique(ends, axis=0, return_inverse=True)
    members = [np.flatnonzero(range_of.ravel() == k) for k in range(len(ranges))]
    parts = [
        draft.node("Clip", draft.gathered(x, width, own), draft.reals(lower), draft.reals(upper))
        for own, (lower, upper) in zip(members, ranges, strict=True)
    ]
    joined = draft.node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    return draft.gathered(joined, width, np.argsort(np.concatenate(members)))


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
