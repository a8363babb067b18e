"""Writing any network as an ONNX graph."""

from __future__ import annotations

import numpy as np
import onnx

from reludiff.errors import InputError
from reludiff.formats.onnx.draft import Draft
from reludiff.formats.onnx.reader import from_model
from reludiff.formats.onnx.write_activations import write_activation
from reludiff.formats.onnx.write_maps import write_map
from reludiff.network import Dense, Network, Stage


def to_model(network: Network) -> onnx.ModelProto:
    """Return a model that computes the network, in network units.

    A network that was read from a model gives that model back. Any other is written in float32
    if that holds all its constants exactly, and otherwise in float64.
    """
    if network.model is not None and from_model(network.model).digest() == network.digest():
        model = onnx.ModelProto()
        model.CopyFrom(network.model)
        return model
    try:
        draft = _written(network, np.float32)
        return (draft if draft.is_exact else _written(network, np.float64)).model()
    except InputError as error:
        raise InputError(f"{network.name}: cannot write it as ONNX: {error}") from error


def _written(network: Network, dtype: type) -> Draft:
    """Every value is a tensor of (batch, size)."""
    shape = network.input_shape or ()
    one_input = shape[1:] if len(shape) > 1 and shape[0] == 1 else (network.input_size,)
    draft = Draft(dtype, one_input, network.output_size)
    values = [draft.node("Flatten", "input") if len(one_input) > 1 else "input"]
    for number, stage in enumerate(network.stages):
        draft.begin(stage.name or f"layer{number}")
        sums = _write_sums(draft, stage, values)
        activation = stage.activation
        values.append(
            write_activation(draft, activation, sums, stage.width) if activation else sums
        )
    draft.end_with(values[-1])
    return draft


def _write_sums(draft: Draft, stage: Stage, values: list[str]) -> str:
    bias, terms = stage.bias, stage.terms or [(0, Dense(np.zeros((stage.width, draft.input_size))))]
    total = None
    for source, linear in terms:
        term = write_map(draft, linear, values[source], bias, stage.is_layer)
        total = term if total is None else draft.node("Add", total, term)
        bias = np.zeros(stage.width)
    assert total is not None
    return total
