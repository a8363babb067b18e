"""The weights and biases of a graph that the verifier cannot read, found by operators' names."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Editor, Graph, label
from reludiff.formats.onnx.graph import all_nodes, bodies, kind_of
from reludiff.formats.onnx.parameters import Layer, Parameter
from reludiff.formats.onnx.tensors import MISFITS, is_float, to_array
from reludiff.support.errors import InputError

# The inputs that are weights, each with the axis of its output channels, and those that are biases.
_SLOTS: dict[str, tuple[dict[int, int], tuple[int, ...]]] = {
    "Gemm": ({0: -2, 1: -1}, (2,)),
    "MatMul": ({0: -2, 1: -1}, ()),
    "Einsum": ({0: -1, 1: -1}, ()),
    "Conv": ({1: 0}, (2,)),
    "DeformConv": ({1: 0}, (3,)),
    "ConvTranspose": ({1: 1}, (2,)),
    "LSTM": ({1: 1, 2: 1}, (3, 7)),
    "GRU": ({1: 1, 2: 1}, (3,)),
    "RNN": ({1: 1, 2: 1}, (3,)),
    "Gather": ({0: 0}, ()),  # an embedding
    "com.microsoft.FusedGemm": ({0: -2, 1: -1}, (2,)),
    "com.microsoft.FusedMatMul": ({0: -2, 1: -1}, ()),
    "com.microsoft.FusedConv": ({1: 0}, (2,)),
    "com.microsoft.Attention": ({1: -1}, (2,)),
    "com.microsoft.EmbedLayerNormalization": ({2: 0, 3: 0, 4: 0}, ()),
}
_LINEAR_MODELS = ("ai.onnx.ml.LinearRegressor", "ai.onnx.ml.LinearClassifier")


class UnreadModel(NamedTuple):
    """A model whose layers are all that is known of it."""

    model: onnx.ModelProto
    name: str
    layers: list[Layer]

    @classmethod
    def of(cls, model: onnx.ModelProto, name: str) -> UnreadModel:
        """Find the nodes with weights, in the graph's order; embeddings count after the others."""
        try:
            graph = Graph(_with_constants_on_top(_inlined(model)))
            nodes = list(enumerate(all_nodes(graph.model.graph)))
            nodes.sort(key=lambda numbered: numbered[1].op_type == "Gather")
            adders = {
                x: (k, node) for k, node in nodes if node.op_type == "Add" for x in node.input
            }
            layers = [_layer(graph, number, node, adders) for number, node in nodes]
        except (*MISFITS, RuntimeError, onnx.checker.ValidationError) as error:
            raise InputError(f"{name}: {error}") from error
        return cls(graph.model, name, [layer for layer in layers if layer.weights])


def _layer(
    graph: Graph, number: int, node: onnx.NodeProto, adders: dict[str, tuple[int, onnx.NodeProto]]
) -> Layer:
    if kind_of(node) in _LINEAR_MODELS:
        return _linear_model(number, node)
    if kind_of(node) not in _SLOTS or all(_is_constant(graph, name) for name in node.input if name):
        return Layer(label(node), (), ())
    axes, bias_slots = _SLOTS[kind_of(node)]
    flips = {a.name for a in node.attribute if a.i}
    flipped = {0: "transA" in flips, 1: "transB" in flips}
    axes = {slot: -3 - axis if flipped.get(slot) else axis for slot, axis in axes.items()}
    weights = [p for slot in axes for p in _parameter(graph, number, node, slot, axes[slot])]
    biases = [p for slot in bias_slots for p in _parameter(graph, number, node, slot, None)]
    if node.op_type == "Gather":
        weights = [table for table in weights if table.values.ndim > 1]
    elif weights and not biases and node.output[0] in adders:
        added = (
            p for slot in (0, 1) for p in _parameter(graph, *adders[node.output[0]], slot, None)
        )
        channels = weights[0].values.shape[weights[0].axis or 0]
        biases = [bias for bias in added if bias.values.size == channels]
    return Layer(label(node), tuple(weights), tuple(biases))


def _parameter(
    graph: Graph, number: int, node: onnx.NodeProto, slot: int, axis: int | None
) -> Iterator[Parameter]:
    """Yield an input, if it is a constant of floating-point numbers."""
    if slot < len(node.input) and _is_constant(graph, name := node.input[slot]):
        stored = graph.initializers.get(name)
        values = graph.constant(name) if stored is None else to_array(stored)
        if is_float(values.dtype) and values.size:
            axis = None if axis is None or values.ndim < 2 else axis % values.ndim
            yield Parameter(name, values, axis, number, slot)


def _linear_model(number: int, node: onnx.NodeProto) -> Layer:
    given = {a.name: np.array(a.floats, np.float32) for a in node.attribute if a.floats}
    weights, bias = given.get("coefficients"), given.get("intercepts")
    if weights is None:
        return Layer(label(node), (), ())
    rows = bias.size if bias is not None and weights.size % bias.size == 0 else 1
    matrix = Parameter("coefficients", weights.reshape(rows, -1), 0, number, "coefficients")
    biases = () if bias is None else (Parameter("intercepts", bias, None, number, "intercepts"),)
    return Layer(label(node), (matrix,), biases)


def _is_constant(graph: Graph, name: str) -> bool:
    return name in graph.initializers or (name in graph.producer and name not in graph.variables)


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnx.inliner import inline_local_functions

    return inline_local_functions(model) if model.functions else model


def _with_constants_on_top(model: onnx.ModelProto) -> onnx.ModelProto:
    """Move what the bodies of If, Loop and Scan store into the main graph, which they can see."""
    if not any(bodies(node) for node in model.graph.node):
        return model
    editor = Editor(model)
    top = editor.graph.model.graph
    for body in [body for node in all_nodes(top) for body in bodies(node)]:
        stored = {tensor.name: tensor for tensor in body.initializer}
        for node in body.node:
            if kind_of(node) == "Constant" and node.attribute[0].name == "value":
                stored[node.output[0]] = node.attribute[0].t
        for value in itertools.chain(body.input, body.output):
            stored.pop(value.name, None)
        renamed = {name: editor.constant(to_array(t), name) for name, t in stored.items()}
        for node in all_nodes(body):
            node.input[:] = [renamed.get(name, name) for name in node.input]
        for k in reversed([k for k, t in enumerate(body.initializer) if t.name in stored]):
            del body.initializer[k]
        for k in reversed([k for k, n in enumerate(body.node) if stored.keys() & n.output]):
            del body.node[k]
    return editor.graph.model
