"""Each layer's weights and biases as a model stores them, and changing them in its own graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from reludiff.formats.onnx.affine import Use
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.editor import Editor
from reludiff.formats.onnx.graph import all_nodes
from reludiff.formats.onnx.reader import Translation
from reludiff.formats.onnx.tensors import Array
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError


class Parameter(NamedTuple):
    """A constant as one node reads it: after any Transpose, Cast or DequantizeLinear.

    Attributes:
        name: The tensor's name in the graph.
        values: Its values, in its own shape and type.
        axis: For weights, the axis of the output channels; None for a vector or a bias.
        node, slot: The number of the node in `all_nodes`, and which of its inputs this is, or
            the name of its attribute.
    """

    name: str
    values: Array
    axis: int | None
    node: int
    slot: int | str


class Layer(NamedTuple):
    """An affine layer. A residual sum of two convolutions is one layer with two sets of weights."""

    name: str
    weights: tuple[Parameter, ...]
    biases: tuple[Parameter, ...]


def layers_of(model: onnx.ModelProto, name: str = "model") -> list[Layer]:
    """Return the affine layers of a model that is `spelt_out`, in the order of its network's."""
    translation = Translation(model, name)
    stages = translation.builder.stages

    def parameter(use: Use) -> Parameter:
        node = model.graph.node[use.node]
        if isinstance(use.slot, str):
            flat = np.array(helper.get_node_attr_value(node, use.slot), np.float32)
            return Parameter(use.slot, flat.reshape(use.shape), use.axis, use.node, use.slot)
        tensor = node.input[use.slot]
        values = translation.tensors[tensor]
        assert not isinstance(values, Signal)
        return Parameter(tensor, values, use.axis, use.node, use.slot)

    layers = []
    for layer in translation.network.outline:
        uses = [use for value in layer.values for use in stages[value - 1][0].uses]
        weights = tuple(parameter(use) for use in uses if use.role == "weights")
        added = [parameter(use) for use in uses if use.role == "bias"]
        # One number that is added on top of the bias belongs to the activation, as a gate's shift.
        biases = (*added[:1], *(each for each in added[1:] if each.values.size > 1))
        layers.append(Layer(layer.name, weights, biases))
    return layers


def with_parameters(
    model: onnx.ModelProto, changes: Iterable[tuple[Parameter, Array]]
) -> onnx.ModelProto:
    """Return a copy of a model with new values, converted to each parameter's type."""
    editor = Editor(model)
    nodes = all_nodes(editor.graph.model.graph)
    for parameter, values in changes:
        array = values.reshape(parameter.values.shape).astype(parameter.values.dtype)
        node = nodes[parameter.node]
        if isinstance(parameter.slot, str):
            next(a for a in node.attribute if a.name == parameter.slot).floats[:] = array.ravel()
        elif array.tobytes() != parameter.values.tobytes():
            editor.set_constant(node, parameter.slot, array)
    return editor.finished()


def model_tensors(layers: list[Layer]) -> list[list[Floats]]:
    """Return each layer's weights as matrices with a row per output channel, then its biases."""
    return [[tensor for _, tensor in _tensors(layer)] for layer in layers]


def change_model(
    model: onnx.ModelProto,
    layers: list[Layer],
    change: Callable[[int, Floats], Floats],
    chosen: set[int],
) -> onnx.ModelProto:
    """Return a copy in which `change` has replaced each tensor of the chosen layers."""
    changes = []
    for number, layer in enumerate(layers):
        for parameter, tensor in _tensors(layer) if number in chosen else ():
            try:
                changes.append((parameter, as_stored(parameter, change(number, tensor))))
            except InputError as error:
                raise InputError(f"{error} (tensor {parameter.name!r})") from error
    return with_parameters(model, changes)


def _tensors(layer: Layer) -> list[tuple[Parameter, Floats]]:
    weights = [(parameter, by_channel(parameter)) for parameter in layer.weights]
    biases = [(parameter, parameter.values.ravel()) for parameter in layer.biases]
    return [(parameter, tensor.astype(np.float64)) for parameter, tensor in weights + biases]


def by_channel(parameter: Parameter) -> Floats:
    if parameter.axis is None:
        return parameter.values.reshape(1, -1)
    channels_first = np.moveaxis(parameter.values, parameter.axis, 0)
    return channels_first.reshape(len(channels_first), -1)


def as_stored(parameter: Parameter, tensor: Floats) -> Floats:
    if parameter.axis is None:
        return tensor
    shape = np.moveaxis(parameter.values, parameter.axis, 0).shape
    return np.moveaxis(tensor.reshape(shape), 0, parameter.axis)
