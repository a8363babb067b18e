"""Hazards in a block that was read node by node, and that a runtime fuses all the same."""

from __future__ import annotations

import math

import numpy as np

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.hazards.wiring import Finding, Wiring, kind, one_of
from reludiff.formats.onnx.nodes import Node

_TAKES_FOR_GELU = (
    "may take these nodes for a Gelu, whose constants differ a little from theirs",
    "Use the Gelu operator, or its constants to float32's precision",
)
_TAKES_FOR_NORM = (
    "fuses these nodes into a LayerNormalization, which finds the variance in another way",
    "Use the LayerNormalization operator, of opset 17",
)

_ROOT = math.sqrt(2 / math.pi)
_GELU_CONSTANTS = np.array(
    [0.5, 1, 3, math.sqrt(2), math.sqrt(0.5), 0.044715, _ROOT, 0.044715 * _ROOT]
)
_TOLERANCE = 2.0**-14  # onnxruntime's is 1e-5
_ARITHMETIC = one_of("Add", "Mul", "Div", "Pow", "Cast")
_REACH = 5  # nodes from the gate


def almost_gelu(wiring: Wiring, node: Node) -> Finding | None:
    """A constant near an Erf or a Tanh is one of Gelu's by onnxruntime's test, and not in fact."""
    if not any(isinstance(x, Signal) for x in node.inputs):
        return None
    after = [each for each in wiring.after(node, _ARITHMETIC)[:_REACH] if _ARITHMETIC(each)]
    gated = [each for each in after if all(isinstance(x, Signal) for x in each.inputs)]
    if "Mul" not in map(kind, gated):
        return None
    near = front = [node, *after]
    for _ in range(_REACH):
        paths = (wiring.before(each, k) for each in front for k in range(len(each.inputs)))
        front = [path[0] for path in paths if path and _ARITHMETIC(path[0])]
        near = near + front
    for x in (x for each in near for x in each.inputs):
        if isinstance(x, np.ndarray) and x.size == 1 and x.dtype.itemsize > 2:
            deviation = np.abs(x.item() / _GELU_CONSTANTS - 1).min()
            if 2.0**-22 < deviation < _TOLERANCE:
                return _TAKES_FOR_GELU
    return None


def unrecognised_norm(wiring: Wiring, node: Node) -> Finding | None:
    """This Sqrt is of the mean square of a tensor less its mean: in 16 bits, or between casts."""
    steps = wiring.before(node, 0, one_of("Add", "ReduceMean", "Pow", "Mul", "Cast"))
    kinds = [kind(each) for each in steps if kind(each) != "Cast"]
    if kinds not in (["Add", "ReduceMean", square, "Sub"] for square in ("Pow", "Mul")):
        return None
    return _TAKES_FOR_NORM if wiring.source(steps[-1], 1, "ReduceMean", one_of("Cast")) else None
