"""Writing any network as an ONNX graph."""

from __future__ import annotations

import numpy as np
import onnx

from reludiff.arrays import Floats
from reludiff.errors import InputError
from reludiff.formats.onnx.draft import Draft
from reludiff.formats.onnx.reader import from_model
from reludiff.formats.onnx.tensors import DType
from reludiff.formats.onnx.write_activations import write_activation
from reludiff.formats.onnx.write_maps import write_map, write_shift
from reludiff.network import Network, Port, Stage, Stencil, Term


def to_model(network: Network, round_weights: bool = False) -> onnx.ModelProto:
    """Return a model that computes the network, in network units.

    A network that was read from a model gives that model back. Any other is written in float32
    if that holds all its constants exactly, and otherwise in float64, unless `round_weights`
    allows the nearest float32.
    """
    if network.model is not None and from_model(network.model).digest() == network.digest():
        model = onnx.ModelProto()
        model.CopyFrom(network.model)
        return model
    try:
        draft = _written(network, np.float32)
        if round_weights and not draft.is_finite:
            raise InputError("a weight is too large for float32")
        return (draft if draft.is_exact or round_weights else _written(network, np.float64)).model()
    except InputError as error:
        raise InputError(f"{network.name}: cannot write it as ONNX: {error}") from error


def _written(network: Network, dtype: type) -> Draft:
    """Every value is a tensor of (batch, size)."""
    shape = network.input_shape or ()
    one_input = shape[1:] if len(shape) > 1 and shape[0] == 1 else (network.input_size,)
    given = Port(_name(network.inputs, "input"), one_input)
    draft = Draft(dtype, given, Port(_name(network.outputs, "output"), (network.output_size,)))
    values = [draft.node("Flatten", given.name) if len(one_input) > 1 else given.name]
    for number, stage in enumerate(network.stages):
        draft.begin(stage.name or f"layer{number}")
        sums = _write_sums(draft, stage, values)
        activation = stage.activation
        values.append(
            write_activation(draft, activation, sums, stage.width) if activation else sums
        )
    draft.end_with(values[-1])
    return draft


def _name(ports: tuple[Port, ...], default: str) -> str:
    """Keep the user's name for a tensor, which the code that runs the model may rely on."""
    return (len(ports) == 1 and ports[0].name) or default


def _write_sums(draft: Draft, stage: Stage, values: list[str]) -> str:
    zero = np.zeros(stage.width)
    first, *others = stage.terms or [Term(0, Stencil.selection(zero - 1, draft.input_size))]
    bias, rest = _split(stage.bias, draft.dtype)
    total = write_map(draft, first.map, values[first.source], bias, stage.is_layer)
    for source, linear in others:
        total = draft.node(
            "Add", total, write_map(draft, linear, values[source], zero, stage.is_layer)
        )
    return write_shift(draft, total, rest)


def _split(bias: Floats, dtype: DType) -> tuple[Floats, Floats]:
    """Return two vectors that add up to a bias exactly, and are of the type if that can be done.

    The biases of a residual sum were added up in reading, and would otherwise force float64.
    """
    with np.errstate(all="ignore"):
        nearest = bias.astype(dtype).astype(np.float64)
        rest = bias - nearest
        fits = np.isfinite(rest).all() and np.array_equal(rest.astype(dtype), rest)
    return (nearest, rest) if fits else (bias, np.zeros_like(bias))
