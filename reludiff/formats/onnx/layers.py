"""Where a model keeps each affine layer: its weights, its bias and its output tensor."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import onnx
from onnx import helper, numpy_helper

from reludiff.formats.onnx.affine import Use
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.graph import names_read
from reludiff.formats.onnx.reader import Translation
from reludiff.formats.onnx.tensors import Array, is_float


class Parameter(NamedTuple):
    """A constant as one node reads it: after any Transpose, Cast or DequantizeLinear.

    Attributes:
        name: The tensor's name in the graph.
        values: Its values, in its own shape and type.
        axis: For weights, the axis of the output channels; None for a vector or a bias.
        node, slot: The number of the node in `graph.node`, and which of its inputs this is.
    """

    name: str
    values: Array
    axis: int | None
    node: int
    slot: int


class Layer(NamedTuple):
    """An affine layer. A residual sum of two convolutions is one layer with two sets of weights."""

    name: str
    weights: tuple[Parameter, ...]
    biases: tuple[Parameter, ...]


def layers_of(model: onnx.ModelProto, name: str = "model") -> list[Layer]:
    """Return a model's affine layers, in the order of `from_model(model).layers`."""
    translation = Translation(model, name)
    stages = translation.builder.stages

    def parameter(use: Use) -> Parameter:
        tensor = model.graph.node[use.node].input[use.slot]
        values = translation.tensors[tensor]
        assert not isinstance(values, Signal)
        return Parameter(tensor, values, use.axis, use.node, use.slot)

    layers = []
    for layer in translation.network.outline:
        uses = [use for value in layer.values for use in stages[value - 1][0].uses]
        weights = tuple(parameter(use) for use in uses if use.role == "weights")
        biases = tuple(parameter(use) for use in uses if use.role == "bias")
        layers.append(Layer(layer.name, weights, biases))
    return layers


def with_parameters(
    model: onnx.ModelProto, changes: Iterable[tuple[Parameter, Array]]
) -> onnx.ModelProto:
    """Return a copy of a model with new values, converted to each parameter's type.

    A stored tensor that only this node reads keeps its name and place. One that is shared or
    computed is replaced, for this node alone, by a new initializer.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    for parameter, values in changes:
        array = values.reshape(parameter.values.shape).astype(parameter.values.dtype)
        if array.tobytes() == parameter.values.tobytes():
            continue
        stored = _stored(graph, parameter.name)
        if stored is not None and _readings(graph, parameter.name) == 1:
            stored.CopyFrom(numpy_helper.from_array(array, stored.name))
        else:
            graph.node[parameter.node].input[parameter.slot] = _add(result, parameter.name, array)
    _drop_orphans(graph, model.graph)
    return result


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


def _stored(graph: onnx.GraphProto, name: str) -> onnx.TensorProto | None:
    constants = (
        attribute.t
        for node in graph.node
        if node.op_type == "Constant" and name in node.output
        for attribute in node.attribute
        if attribute.name == "value"
    )
    return next(itertools.chain((t for t in graph.initializer if t.name == name), constants), None)


def _readings(graph: onnx.GraphProto, name: str) -> int:
    return _all_read(graph).count(name)


def _all_read(graph: onnx.GraphProto) -> list[str]:
    return [x.name for x in graph.output] + [x for node in graph.node for x in names_read(node)]


def _add(model: onnx.ModelProto, stem: str, values: Array) -> str:
    graph = model.graph
    taken = {x.name for x in (*graph.input, *graph.initializer)} | set(_all_read(graph))
    taken.update(name for node in graph.node for name in node.output)
    name = next(name for k in itertools.count(1) if (name := f"{stem}_{k}") not in taken)
    tensor = numpy_helper.from_array(values, name)
    graph.initializer.append(tensor)
    if model.ir_version < 4:  # where every initializer must be an input too
        graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, values.shape))
    return name


def _drop_orphans(graph: onnx.GraphProto, original: onnx.GraphProto) -> None:
    """Remove the constants, and the nodes that compute them, that the changes left unread."""
    were_read = set(_all_read(original))
    while orphans := were_read - set(_all_read(graph)):
        were_read -= orphans
        read = set(_all_read(graph))
        for k, node in reversed(list(enumerate(graph.node))):
            if orphans.intersection(node.output) and read.isdisjoint(node.output):
                del graph.node[k]
        for entries in (graph.initializer, graph.input, graph.value_info):
            for k in reversed([k for k, entry in enumerate(entries) if entry.name in orphans]):
                del entries[k]
