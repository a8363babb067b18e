"""Changing the weights and biases of chosen layers, and nothing else about a network."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from reludiff.formats.networks import Source, format_held, load
from reludiff.network import Network, Stage, Term
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import is_path, keeping_pipes
from reludiff.support.remembering import remembered

if TYPE_CHECKING:
    import onnx

    from reludiff.formats.onnx.parameters import Layer
    from reludiff.formats.onnx.unread import UnreadModel

# What has layers of weights: a network, or any ONNX graph.
Weighted = TypeVar("Weighted", Network, "UnreadModel")

# Takes a layer's number and one of its tensors, and returns the new tensor. Weights come as a
# matrix with one row per output channel, and biases as a vector.
Change: TypeAlias = Callable[[int, Floats], Floats]


@keeping_pipes()
def with_weights(source: Source, example: Any = None) -> Network | UnreadModel:
    """Return a network, or what is known of an ONNX graph that cannot be read as one."""
    try:
        return load(source, example)
    except InputError as refusal:
        import onnx

        from reludiff.formats.onnx import read_model
        from reludiff.formats.onnx.unread import UnreadModel

        if isinstance(source, onnx.ModelProto):
            unread = UnreadModel.of(source, source.graph.name or "network")
        elif is_path(source) and format_held(source) == ".onnx":
            unread = UnreadModel.of(read_model(source), os.fspath(source))
        else:
            raise
        if not unread.layers:
            raise InputError(f"{refusal}\nNo floating-point weights were found in it.") from None
        return unread


def chosen_layers(network: Network | UnreadModel, layers: Sequence[int] | None) -> set[int]:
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


def change_parameters(network: Weighted, change: Change, layers: set[int], name: str) -> Weighted:
    """Return a copy in which `change` has replaced each tensor of the given layers.

    In an ONNX model these are the tensors that the graph's own nodes read, so a BatchNormalization
    is neither changed nor folded in first.
    """
    if network.model is not None:
        from reludiff.formats.onnx import from_model
        from reludiff.formats.onnx.parameters import change_model

        changed = change_model(*_graph_layers(network), change, layers)
        return (
            from_model(changed, name) if isinstance(network, Network) else network.of(changed, name)
        )
    assert isinstance(network, Network)
    stages = list(network.stages)
    for layer in sorted(layers):
        position = network.layers[layer]
        stages[position] = _changed_stage(stages[position], layer, change)
    return replace(network, stages=tuple(stages), name=name)


def layer_tensors(network: Network | UnreadModel) -> list[list[Floats]]:
    """Return each layer's tensors, as a `Change` gets them."""
    if network.model is not None:
        from reludiff.formats.onnx.parameters import model_tensors

        return model_tensors(_graph_layers(network)[1])
    assert isinstance(network, Network)
    stages = (network.stages[position] for position in network.layers)
    return [[*(term.map.weights for term in stage.terms), stage.bias] for stage in stages]


def all_parameters(network: Network | UnreadModel) -> Floats:
    """Return the layers' weights and biases as one vector."""
    return np.concatenate([tensor.ravel() for layer in layer_tensors(network) for tensor in layer])


@remembered
def _graph_layers(network: Network | UnreadModel) -> tuple[onnx.ModelProto, list[Layer]]:
    if not isinstance(network, Network):
        return network.model, network.layers
    from reludiff.formats.onnx import to_model
    from reludiff.formats.onnx.parameters import layers_of
    from reludiff.formats.onnx.unfusing import spelt_out

    model = spelt_out(to_model(network))
    return model, layers_of(model, network.name)


def _changed_stage(stage: Stage, layer: int, change: Change) -> Stage:
    """The new values define the copy, so nothing is left of the old ones' tolerance."""
    terms = tuple(
        Term(source, linear.with_weights(change(layer, linear.weights)))
        for source, linear in stage.terms
    )
    bias = change(layer, stage.bias)
    return replace(stage, terms=terms, bias=bias, tolerance=0.0, bias_magnitude=None)
