"""Changing the weights and biases of an ONNX model in place, so that its graph stays as it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from reludiff.arrays import Floats
from reludiff.errors import InputError
from reludiff.formats.onnx.layers import Layer, Parameter, layers_of, with_parameters

if TYPE_CHECKING:
    import onnx


def model_tensors(model: onnx.ModelProto, name: str) -> list[list[Floats]]:
    """Return each layer's weights as matrices with a row per output channel, then its biases."""
    return [[tensor for _, tensor in _tensors(layer)] for layer in layers_of(model, name)]


def change_model(
    model: onnx.ModelProto, name: str, change: Callable[[int, Floats], Floats], layers: set[int]
) -> onnx.ModelProto:
    """Return a copy in which `change` has replaced each tensor of the given layers."""
    changes = []
    for number, layer in enumerate(layers_of(model, name)):
        for parameter, tensor in _tensors(layer) if number in layers else ():
            try:
                changes.append((parameter, _as_stored(parameter, change(number, tensor))))
            except InputError as error:
                raise InputError(f"{error} (tensor {parameter.name!r})") from error
    return with_parameters(model, changes)


def _tensors(layer: Layer) -> list[tuple[Parameter, Floats]]:
    weights = [(parameter, _by_channel(parameter)) for parameter in layer.weights]
    biases = [(parameter, parameter.values.ravel()) for parameter in layer.biases]
    return [(parameter, tensor.astype(np.float64)) for parameter, tensor in weights + biases]


def _by_channel(parameter: Parameter) -> Floats:
    if parameter.axis is None:
        return parameter.values.reshape(1, -1)
    channels_first = np.moveaxis(parameter.values, parameter.axis, 0)
    return channels_first.reshape(len(channels_first), -1)


def _as_stored(parameter: Parameter, tensor: Floats) -> Floats:
    if parameter.axis is None:
        return tensor
    shape = np.moveaxis(parameter.values, parameter.axis, 0).shape
    return np.moveaxis(tensor.reshape(shape), 0, parameter.axis)
