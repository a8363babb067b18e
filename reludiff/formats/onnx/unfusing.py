"""Spelling out onnxruntime's integer and fused operators in plain ones.

An integer operator is a float one between DequantizeLinear and QuantizeLinear, and a fused one is
a layer and its activation. Each node's result keeps its name. A node that does not fit its rule is
left as it is, for the reader to refuse.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from reludiff.formats.onnx.editor import Editor, label
from reludiff.formats.onnx.graph import kind_of

# The doc_string of a node that stands for an integer operator, with fixed scales or dynamic ones.
INTEGER_KERNEL, DYNAMIC_KERNEL = "reludiff: integer", "reludiff: dynamic integer"

_MS = "com.microsoft."
_ENTRYWISE = "Add Mul Sigmoid LeakyRelu Softmax AveragePool GlobalAveragePool"
_LONGEST_INTEGER_SUM = 2**31 // 255**2  # of products of bytes, before int32 can overflow
_ACTIVATION_PARAMETERS = {
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


def spelt_out(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model itself if it has no such node, and otherwise a changed copy.

    A node that comes already marked is a plain one to a runtime, and so loses its mark.
    """
    marks = INTEGER_KERNEL, DYNAMIC_KERNEL
    if not any(kind_of(node) in _RULES or node.doc_string in marks for node in model.graph.node):
        return model
    editor = Editor(model)
    for node in editor.graph.nodes:
        if node.doc_string in marks:
            node.ClearField("doc_string")
    shared: dict[tuple[Any, ...], str] = {}
    for node in editor.graph.nodes:
        rule = _max_pool if kind_of(node) == "MaxPool" else _RULES.get(kind_of(node))
        if rule and len(node.output) == 1:
            rule(_Spelling(editor, node, shared))
    return editor.finished()


class _Spelling:
    """New nodes go before the old one, which becomes the last of them."""

    def __init__(
        self, editor: Editor, node: onnx.NodeProto, shared: dict[tuple[Any, ...], str]
    ) -> None:
        self.editor, self.node, self._shared = editor, node, shared
        self.name = label(node)
        self.attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}

    def __getitem__(self, slot: int) -> str:
        return str(self.node.input[slot]) if slot < len(self.node.input) else ""

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.editor.add(kind, *inputs, stem=f"{self.name}/{kind}", **attributes)

    def real(self, slot: int, axis: int = 1) -> str:
        """Dequantise the operand whose scale and zero point come next, once for all its readers."""
        key = self[slot], self[slot + 1], self[slot + 2], axis
        if key not in self._shared:
            self._shared[key] = self.dequantised(*key)
        return self._shared[key]

    def dequantised(self, x: str, scale: str, zero: str, axis: int) -> str:
        has_axes = self.editor.graph.opset >= 13 or axis != 1
        return self.add("DequantizeLinear", x, scale, zero, **({"axis": axis} if has_axes else {}))

    def bias(self, slot: int) -> list[str]:
        """An int32 bias has the product of the two factors' scales."""
        if not self[slot]:
            return []
        return [self.dequantised(self[slot], self.add("Mul", self[1], self[4]), "", -1)]

    def main(self, kind: str, *inputs: str, doc_string: str = "") -> str:
        """Add the node that does the work. It takes over the name and the attributes still left."""
        result = self.add(kind, *inputs)
        node = self.editor.graph.model.graph.node[-1]
        node.name, node.doc_string = self.name, doc_string
        node.attribute.extend(each for each in self.node.attribute if each.name in self.attributes)
        return result

    def on_integers(self, kind: str, inputs: list[str], grid: int) -> None:
        """Compute in real numbers, and quantise by the scale and zero point from slot `grid` on."""
        y = self.main(kind, *inputs, doc_string=INTEGER_KERNEL)
        self.end("QuantizeLinear", y, self[grid], self[grid + 1])

    def end(self, kind: str, *inputs: str, **attributes: Any) -> None:
        name = self.editor.fresh(f"{self.name}/{kind}")
        self.node.CopyFrom(helper.make_node(kind, inputs, self.node.output, name, **attributes))


def _convolution(s: _Spelling) -> None:
    if s[7]:
        s.on_integers("Conv", [s.real(0), s.real(3, 0), *s.bias(8)], 6)


def _matmul(s: _Spelling) -> None:
    if s[7]:
        s.on_integers("MatMul", [s.real(0, -2), s.real(3, -1)], 6)


def _gemm(s: _Spelling) -> None:
    """Its alpha scales the bias too. With no scale for the result, that stays a float."""
    if bool(s[7]) != bool(s[8]):
        return
    inputs = [s.real(0), s.real(3, 0 if s.attributes.get("transB") else 1), *s.bias(6)]
    s.attributes["beta"] = s.attributes.get("alpha", 1.0)
    s.node.attribute.append(helper.make_attribute("beta", s.attributes["beta"]))
    if s[7]:
        s.on_integers("Gemm", inputs, 7)
    else:
        s.end("Identity", s.main("Gemm", *inputs, doc_string=INTEGER_KERNEL))


def _entrywise(s: _Spelling) -> None:
    """QLinearSoftmax states an opset of its own, and before 13 a Softmax is another function."""
    kind, opset = s.node.op_type.removeprefix("QLinear"), s.editor.graph.opset
    slots = (0, 3) if kind in ("Add", "Mul") else (0,)
    grid = 3 * len(slots)
    is_alike = "axis" in s.attributes and (s.attributes.pop("opset", 0) < 13) == (opset < 13)
    if kind == "Softmax" and not is_alike:
        return
    if s[grid + 1] and not s.attributes.pop("channels_last", 0):
        s.on_integers(kind, [s.real(slot) for slot in slots], grid)


def _concat(s: _Spelling) -> None:
    if s[1]:
        s.on_integers("Concat", [s.real(slot) for slot in range(2, len(s.node.input), 3)], 0)


def _max_pool(s: _Spelling) -> None:
    """It takes integers as they are. In real numbers, the layer before it has a tensor to show."""
    source = s.editor.graph.producer.get(s[0])
    if source and kind_of(source) == "QuantizeLinear" and not source.attribute:
        x = s.add("DequantizeLinear", s[0], *source.input[1:])
        s.end("QuantizeLinear", s.main("MaxPool", x), *source.input[1:])


def _dynamic_layer(s: _Spelling) -> None:
    """The quantiser writes Cast(layer of the integers) * (the input's scale * the weights')."""
    graph = s.editor.graph

    def only_reader(name: str, kind: str) -> onnx.NodeProto | None:
        readers = graph.consumers[name]
        is_alone = len(readers) == 1 and name not in graph.outputs
        return readers[0] if is_alone and kind_of(readers[0]) == kind else None

    source, cast = graph.producer.get(s[0]), only_reader(s.node.output[0], "Cast")
    scaling = cast and only_reader(cast.output[0], "Mul")
    if not (source and kind_of(source) == "DynamicQuantizeLinear" and cast and scaling):
        return
    scales = graph.producer.get(scaling.input[-1])
    if not (scales and kind_of(scales) == "Mul" and source.output[1:] == [scales.input[0], s[2]]):
        return
    weights, scale = graph.initializers.get(s[1]), graph.initializers.get(scales.input[-1])
    if not (weights and scale and helper.get_node_attr_value(cast, "to") == onnx.TensorProto.FLOAT):
        return
    is_conv = s.node.op_type == "ConvInteger"
    length = math.prod(weights.dims[1:] if is_conv else weights.dims[-2:][:1])
    by_column = not is_conv and len(weights.dims) > 1 and len(scale.dims) == 1
    if length <= _LONGEST_INTEGER_SUM and (by_column or not scale.dims):
        x = s.add("DequantizeLinear", *source.output)
        w = s.dequantised(s[1], scale.name, s[3], -1 if math.prod(scale.dims) > 1 else 1)
        y = s.main("Conv" if is_conv else "MatMul", x, w, doc_string=DYNAMIC_KERNEL)
        scaling.CopyFrom(helper.make_node("Identity", [y], scaling.output, scaling.name))


def _fused_gemm(s: _Spelling) -> None:
    settings = {
        name: s.attributes.pop(f"activation_{name}")
        for name in ("alpha", "beta", "gamma")
        if f"activation_{name}" in s.attributes
    }
    activation = _activation(s)
    s.end(activation, s.main("Gemm", *s.node.input), **settings)


def _fused_convolution(s: _Spelling) -> None:
    """A fourth input is added before the activation."""
    activation, values = _activation(s), s.attributes.pop("activation_params", [])
    names = _ACTIVATION_PARAMETERS.get(activation, ())
    if len(names) != len(values):
        return
    y = s.main("Conv", *s.node.input[:3])
    y = s.add("Add", y, s[3]) if s[3] else y
    if activation == "Clip" and s.editor.graph.opset >= 11:
        s.end("Clip", y, *(s.editor.constant(np.array(end, np.float32)) for end in values))
    else:
        s.end(activation, y, **dict(zip(names, values, strict=True)))


def _activation(s: _Spelling) -> str:
    return bytes(s.attributes.pop("activation", b"Identity")).decode(errors="replace")


_RULES: dict[str, Callable[[_Spelling], None]] = {
    "QLinearConv": _convolution,
    "QLinearMatMul": _matmul,
    f"{_MS}QGemm": _gemm,
    f"{_MS}QLinearConcat": _concat,
    **{f"{_MS}QLinear{kind}": _entrywise for kind in _ENTRYWISE.split()},
    "ConvInteger": _dynamic_layer,
    "MatMulInteger": _dynamic_layer,
    f"{_MS}FusedGemm": _fused_gemm,
    f"{_MS}FusedConv": _fused_convolution,
}
