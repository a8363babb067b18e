"""Rounding a network's weights and biases, and its activations too, to a smaller number format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from reludiff.formats.networks import Source
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import Rounder, number_format
from reludiff.transforms.parameters import Weighted, change_parameters, chosen_layers, with_weights

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike


@overload
def truncate(
    network: Network,
    format: str = ...,
    layers: Sequence[int] | None = ...,
    *,
    activations: str | None = ...,
    calibration: ArrayLike | None = ...,
    example: Any = ...,
) -> Network: ...
@overload
def truncate(
    network: Source,
    format: str = ...,
    layers: Sequence[int] | None = ...,
    *,
    activations: str | None = ...,
    calibration: ArrayLike | None = ...,
    example: Any = ...,
) -> Network | onnx.ModelProto: ...
def truncate(
    network: Source,
    format: str = "fp16",
    layers: Sequence[int] | None = None,
    *,
    activations: str | None = None,
    calibration: ArrayLike | None = None,
    example: Any = None,
) -> Network | onnx.ModelProto:
    """Return a copy whose weights and biases are rounded to the nearest values of a format.

    The copy holds those values as float32, so it saves and loads bit for bit. A network read from
    ONNX keeps its graph. A graph that cannot be read as a network is rounded all the same, and
    comes back as an `onnx.ModelProto`.

    Args:
        format: "fp16", "bf16", "e4m3" or "e5m2"; "int8" or "int8-channel" for integers of 2 to 24
            bits with a scale per tensor or per output channel; "q8.8" for fixed point; "dec3" for
            3 decimal places.
        layers: The affine layers to round, counted from 0. By default, all.
        activations: A format for the inputs and for those layers' outputs: "fp16", "bf16", fixed
            point, which saturates, or "int8". By default they are not rounded.
        calibration: For "int8" activations, (n, ...) samples that give their ranges, or a
            mapping or DataFrame whose names are matched.
        example: As for `load`.

    Raises:
        InputError: A value is too large for the format.
    """
    original = with_weights(network, example)
    if isinstance(original, Network):
        if hasattr(calibration, "items"):  # a mapping or a DataFrame
            from reludiff.formats.samples import read_inputs

            calibration = read_inputs(calibration, original).inputs
        copy = rounded_copy(original, format, layers)
        return round_activations(copy, activations, layers, calibration)
    graph = rounded_copy(original, format, layers)
    return round_activations(graph, activations, layers, calibration).model


def rounded_copy(network: Weighted, format: str, layers: Sequence[int] | None) -> Weighted:
    """Return a copy in which the given layers, or all, are rounded to one format."""
    number = number_format(format)
    formats = dict.fromkeys(chosen_layers(network, layers), number)
    return round_layers(network, formats, f"{network.name} ({number.name})")


def round_activations(
    network: Weighted,
    format: str | None,
    layers: Sequence[int] | None,
    calibration: ArrayLike | None,
) -> Weighted:
    """Return a copy that rounds the given layers' outputs, or with no format the network itself."""
    number = None if format is None else number_format(format)
    if calibration is not None and (number is None or number.name != "int8"):
        raise InputError("calibration samples are for int8 activations only")
    if number is None:
        return network
    from reludiff.formats.onnx import from_model
    from reludiff.transforms.activations import with_rounded_activations

    model = with_rounded_activations(network, number, chosen_layers(network, layers), calibration)
    if isinstance(network, Network):
        return replace(from_model(model, network.name), header=network.header)
    return network.of(model, network.name)


def round_layers(network: Weighted, formats: Mapping[int, Rounder], name: str) -> Weighted:
    """Return a copy in which each of the given layers is rounded to a format of its own."""

    def round_tensor(layer: int, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = formats[layer].round(values)
        if np.isfinite(rounded).all():
            return rounded
        index = np.unravel_index((np.abs(values) * ~np.isfinite(rounded)).argmax(), values.shape)
        kind = "weight" if values.ndim == 2 else "bias"
        raise InputError(
            f"{network.name}: layer {layer}: {kind} {list(map(int, index))} is "
            f"{values[index]:.9g}, which overflows {formats[layer].name}"
        )

    return change_parameters(network, round_tensor, set(formats), name)
