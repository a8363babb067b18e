"""The tensors of a graph that are its layers' outputs.

A graph that reads as a Network has the layers of `Network.outline`, and `tensor_names` finds them.
In any other, `weighted_layers` goes by the operators' names alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.editor import Graph, label, reads
from reludiff.formats.onnx.reader import Translation
from reludiff.formats.onnx.tensors import is_float
from reludiff.network.layers import End, Layer
from reludiff.support.arrays import Floats

RECURRENT = frozenset({"LSTM", "GRU", "RNN"})
ACTIVATIONS = frozenset(
    {"Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "Tanh", "Softplus", "Softsign", "Elu", "Selu"}
    | {"Celu", "Gelu", "HardSigmoid", "HardSwish", "Mish", "Softmax", "LogSoftmax"}
)
_WEIGHTED = RECURRENT | {"Gemm", "MatMul", "Conv", "ConvTranspose", "MatMulInteger", "ConvInteger"}
_BEFORE_ACTIVATION = frozenset(
    {"Add", "Sub", "Mul", "Div", "BatchNormalization", "Cast", "Identity", "Dropout"}
    | {"QuantizeLinear", "DequantizeLinear"}
)


class GraphLayer(NamedTuple):
    """A chain of nodes, of which the first holds the weights, and the tensor that it gives."""

    nodes: tuple[onnx.NodeProto, ...]
    output: str

    @property
    def name(self) -> str:
        return label(self.nodes[0])


def weighted_layers(graph: Graph) -> list[GraphLayer]:
    """Return the dense, convolutional and recurrent layers, in the graph's order."""
    layers: list[GraphLayer] = []
    taken: set[str] = set()
    for node in reversed(graph.steps):  # where two branches join, the later one takes the join
        if node.op_type in _WEIGHTED and not graph.variables.issuperset(node.input[:2]):
            chain = _chain_from(graph, node, taken)
            taken.update(name for link in chain for name in link.output)
            layers.append(GraphLayer(tuple(chain), _result(graph, chain[-1])))
    return layers[::-1]


def tensor_names(model: onnx.ModelProto, name: str = "model") -> dict[int | None, str]:
    """Return, for each value of the model's network that a tensor holds, that tensor's name."""
    translation = Translation(model, name)
    names: dict[int | None, str] = {}
    for name, x in translation.tensors.items():
        if isinstance(x, Signal) and is_float(x.dtype):
            names.setdefault(translation.builder.value_of(x), name)
    output, *others = (translation.tensors[name] for name in translation.outputs)
    last = len(translation.network.stages)
    if not isinstance(output, Signal) or translation.builder.value_of(output) != last:
        names.pop(last, None)  # the last stage was made or reordered to match the outputs
    return names if others else {last: translation.outputs[0], **names}


def outline_of(graph: Graph, layers: list[GraphLayer], sizes: list[int]) -> tuple[Layer, ...]:
    """Describe layers as `Network.outline` does. Value k + 1 is the output of layer k."""
    joined = {name for layer in layers for node in layer.nodes[1:] for name in node.output}

    def is_summand(layer: GraphLayer) -> bool:
        readers = graph.consumers[layer.output]
        is_linear = layer.nodes[-1].op_type not in ACTIVATIONS | RECURRENT
        return is_linear and len(readers) == 1 and readers[0].output[0] in joined

    completes = {layer.output for layer in layers if not is_summand(layer)}
    passed: dict[str, int] = {}
    for node in graph.steps:
        before = max(passed.get(name, 0) for name in reads(node))
        passed.update((name, before + (name in completes)) for name in node.output)
    return tuple(
        Layer(
            layer.name,
            (End(k + 1, size),),
            passed[layer.output] - (layer.output in completes),
            (_matrix(graph, layer.nodes[0]),),
            is_summand(layer),
        )
        for k, (layer, size) in enumerate(zip(layers, sizes, strict=True))
    )


def _matrix(graph: Graph, node: onnx.NodeProto) -> Floats:
    """Return a node's weights with a row per neuron or kernel."""
    slot = next(k for k in (1, 0) if node.input[k] not in graph.variables)
    weights = graph.constant(node.input[slot]).astype(float)
    if node.op_type.endswith("Integer"):
        return _integer_matrix(graph, node, slot, weights)
    transposed = any(a.name == "transB" and a.i for a in node.attribute)
    if node.op_type in ("Gemm", "MatMul") and slot == 1 and not transposed:
        weights = weights.T
    return weights.reshape(len(weights), -1)


def _integer_matrix(graph: Graph, node: onnx.NodeProto, slot: int, integers: Floats) -> Floats:
    """Leave the scales out, since rows are also compared up to a factor."""
    rows = integers.T if node.op_type == "MatMulInteger" and slot == 1 else integers
    zeros = [graph.constant(name) for name in node.input[slot + 2 : slot + 3] if name]
    return rows.reshape(len(rows), -1) - np.reshape(zeros or 0, (-1, 1))


def _chain_from(graph: Graph, node: onnx.NodeProto, taken: set[str]) -> list[onnx.NodeProto]:
    chain = [node]
    while chain[-1].op_type not in ACTIVATIONS:
        tensor = _result(graph, chain[-1])
        readers = graph.consumers[tensor]
        if len(readers) != 1 or tensor in graph.outputs or readers[0].output[0] in taken:
            break
        if readers[0].op_type not in ACTIVATIONS | _BEFORE_ACTIVATION:
            break
        chain.append(readers[0])
    return chain[:-1] if chain[-1].op_type == "QuantizeLinear" else chain


def _result(graph: Graph, node: onnx.NodeProto) -> str:
    """Return a node's first output that is used: an LSTM may be there for its last state alone."""
    named = [str(name) for name in node.output if name]
    return next((n for n in named if graph.consumers[n] or n in graph.outputs), named[0])
