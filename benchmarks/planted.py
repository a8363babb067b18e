"""Small models, and faults to plant in models and in runtimes. The tests use them too."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reludiff.formats.onnx.editor import Graph
from reludiff.network import Network, Term

OPSET = 17


def with_scaled_rows(
    network: Network, layer: int, rng: np.random.Generator, by: float = 0.05
) -> Network:
    """Scale a tenth of a layer's rows, or of its kernels, and at least one, by 1 + `by`."""
    position = network.layers[layer]
    stage = network.stages[position]
    (source, linear), *others = sorted(stage.terms, key=lambda term: -term.map.weights.size)
    weights = linear.weights.copy()
    weights[rng.choice(len(weights), max(1, len(weights) // 10), replace=False)] *= 1 + by
    term = Term(source, linear.with_weights(weights.astype(np.float32)))
    stages = list(network.stages)
    stages[position] = replace(stage, terms=(term, *others))
    return replace(network, stages=tuple(stages), model=None)


def parsed(text: str, opset: int = OPSET, **shapes: tuple[int, ...]) -> onnx.ModelProto:
    """Return a graph in ONNX's text form as a model, with seeded random weights of these shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        spread = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
        values = rng.normal(0, spread, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def dense_model() -> onnx.ModelProto:
    text = """dense (float[N, 6] x) => (float[N, 4] y) {
        a = Gemm<transB = 1>(x, w0, b0)  p = Relu(a)
        b = Gemm<transB = 1>(p, w1, b1)  q = Relu(b)
        c = MatMul(q, w2)  d = Add(c, b2)  r = Relu(d)
        y = Gemm<transB = 1>(r, w3, b3) }"""
    biases = {"b0": (20,), "b1": (20,), "b2": (20,), "b3": (4,)}
    return parsed(text, OPSET, w0=(20, 6), w1=(20, 20), w2=(20, 20), w3=(4, 20), **biases)


def convolutional_model() -> onnx.ModelProto:
    text = """convolutional (float[N, 1, 6, 6] x) => (float[N, 4] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w0, b0)  p = Relu(a)
        b = Conv<pads = [1, 1, 1, 1]>(p, w1, b1)  q = Relu(b)
        m = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(q)  f = Flatten(m)
        c = Gemm<transB = 1>(f, w2, b2)  r = Relu(c)
        y = Gemm<transB = 1>(r, w3, b3) }"""
    biases = {"b0": (4,), "b1": (4,), "b2": (20,), "b3": (4,)}
    return parsed(text, OPSET, w0=(4, 1, 3, 3), w1=(4, 4, 3, 3), w2=(20, 36), w3=(4, 20), **biases)


def lstm_model() -> onnx.ModelProto:
    text = """recurrent (float[5, 1, 3] x) => (float[1, 4] y) {
        axis = Constant<value_ints = [1]>()
        steps = LSTM<hidden_size = 6>(x, w0, r0, b0)  s = Squeeze(steps, axis)
        unused, last = LSTM<hidden_size = 6>(s, w1, r1, b1)  h = Squeeze(last, axis)
        c = Gemm<transB = 1>(h, w2, b2)  r = Relu(c)
        y = Gemm<transB = 1>(r, w3, b3) }"""
    cells = {"w0": (1, 24, 3), "r0": (1, 24, 6), "w1": (1, 24, 6), "r1": (1, 24, 6)}
    biases = {"b0": (1, 48), "b1": (1, 48), "b2": (8,), "b3": (4,)}
    return parsed(text, OPSET, w2=(8, 6), w3=(4, 8), **cells, **biases)


def _set(name: str, value: object) -> Callable[[onnx.NodeProto], None]:
    def change(node: onnx.NodeProto) -> None:
        kept = [attribute for attribute in node.attribute if attribute.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])

    return change


def _become(operator: str) -> Callable[[onnx.NodeProto], None]:
    return lambda node: setattr(node, "op_type", operator)


# What a faulty runtime makes of a node. The first three are slips between frameworks' defaults.
RUNTIME_FAULTS = {
    "LeakyRelu": _set("alpha", 0.3),
    "BatchNormalization": _set("epsilon", 1e-2),
    "HardSigmoid": _set("alpha", 1 / 6),
    "AveragePool": _set("count_include_pad", 1),
    "Selu": _become("Elu"),
    "GRU": _set("linear_before_reset", 1),
}


def misread(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model as a runtime with all of RUNTIME_FAULTS would understand it."""
    graph = Graph(copy.deepcopy(model))
    for node in graph.steps:
        if node.op_type in RUNTIME_FAULTS:
            RUNTIME_FAULTS[node.op_type](node)
    return graph.model
