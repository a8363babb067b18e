"""Rounding a network's weights and biases to a smaller number format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np

from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike
from reludiff.transforms.number_formats import NumberFormat, number_format
from reludiff.transforms.parameters import Weighted, change_parameters, chosen_layers, with_weights

if TYPE_CHECKING:
    import onnx


@overload
def truncate(
    network: Network, format: str = ..., layers: Sequence[int] | None = ...
) -> Network: ...
@overload
def truncate(
    network: PathLike | onnx.ModelProto, format: str = ..., layers: Sequence[int] | None = ...
) -> Network | onnx.ModelProto: ...
def truncate(
    network: Network | PathLike | onnx.ModelProto,
    format: str = "fp16",
    layers: Sequence[int] | None = None,
) -> Network | onnx.ModelProto:
    """Return a copy whose weights and biases are rounded to the nearest values of a format.

    The copy holds those values as float32, so it saves and loads bit for bit. Activations are not
    rounded. A network read from ONNX keeps its graph. A graph that cannot be read as a network is
    rounded all the same, and comes back as an `onnx.ModelProto`.

    Args:
        format: "fp16", "bf16", "e4m3" or "e5m2"; "int8" or "int8-channel" for integers of 2 to 24
            bits with a scale per tensor or per output channel; "dec3" for 3 decimal places.
        layers: The affine layers to round, counted from 0. By default, all.

    Raises:
        InputError: A value is too large for the format.
    """
    original = with_weights(network)
    if isinstance(original, Network):
        return rounded_copy(original, format, layers)
    return rounded_copy(original, format, layers).model


def rounded_copy(network: Weighted, format: str, layers: Sequence[int] | None) -> Weighted:
    """Return a copy in which the given layers, or all, are rounded to one format."""
    number = number_format(format)
    formats = dict.fromkeys(chosen_layers(network, layers), number)
    return round_layers(network, formats, f"{network.name} ({number.name})")


def round_layers(network: Weighted, formats: Mapping[int, NumberFormat], name: str) -> Weighted:
    """Return a copy in which each of the given layers is rounded to a format of its own."""

    def round_tensor(layer: int, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = formats[layer].round(values)
        if np.isfinite(rounded).all():
            return rounded
        index = np.unravel_index(np.abs(values).argmax(), values.shape)
        kind = "weight" if values.ndim == 2 else "bias"
        raise InputError(
            f"{network.name}: layer {layer}: {kind} {list(map(int, index))} is "
            f"{values[index]:.9g}, which overflows {formats[layer].name}"
        )

    return change_parameters(network, round_tensor, set(formats), name)
