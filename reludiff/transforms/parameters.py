"""Changing the weights and biases of chosen layers, and nothing else about a network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from reludiff.network import Network, Stage, Term
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

# Takes a layer's number and one of its tensors, and returns the new tensor. Weights come as a
# matrix with one row per output channel, and biases as a vector.
Change: TypeAlias = Callable[[int, Floats], Floats]


def chosen_layers(network: Network, layers: Sequence[int] | None) -> set[int]:
    """Check a choice of affine layers, counted from 0. None chooses all."""
    count = len(network.layers)
    if not count:
        raise InputError(f"{network.name} has no layer with weights")
    if layers is None:
        return set(range(count))
    if not len(layers):
        raise InputError("no layer is chosen")
    for layer in layers:
        if layer not in range(count):
            raise InputError(f"{network.name} has layers 0 to {count - 1}, and no layer {layer}")
    return set(layers)


def change_parameters(network: Network, change: Change, layers: set[int], name: str) -> Network:
    """Return a copy in which `change` has replaced each tensor of the given layers.

    In an ONNX model these are the tensors that the graph's own nodes read, so a BatchNormalization
    is neither changed nor folded in first.
    """
    if network.model is not None:
        from reludiff.formats.onnx import from_model, to_model
        from reludiff.formats.onnx.parameters import change_model

        return from_model(change_model(to_model(network), network.name, change, layers), name)
    stages = list(network.stages)
    for layer in sorted(layers):
        position = network.layers[layer]
        stages[position] = _changed_stage(stages[position], layer, change)
    return replace(network, stages=tuple(stages), name=name)


def layer_tensors(network: Network) -> list[list[Floats]]:
    """Return each layer's tensors, as a `Change` gets them."""
    if network.model is not None:
        from reludiff.formats.onnx import to_model
        from reludiff.formats.onnx.parameters import model_tensors

        return model_tensors(to_model(network), network.name)
    stages = (network.stages[position] for position in network.layers)
    return [[*(term.map.weights for term in stage.terms), stage.bias] for stage in stages]


def all_parameters(network: Network) -> Floats:
    """Return the layers' weights and biases as one vector."""
    return np.concatenate([tensor.ravel() for layer in layer_tensors(network) for tensor in layer])


def _changed_stage(stage: Stage, layer: int, change: Change) -> Stage:
    """The new values define the copy, so nothing is left of the old ones' tolerance."""
    terms = tuple(
        Term(source, linear.with_weights(change(layer, linear.weights)))
        for source, linear in stage.terms
    )
    bias = change(layer, stage.bias)
    return replace(stage, terms=terms, bias=bias, tolerance=0.0, bias_magnitude=None)
