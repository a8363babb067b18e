"""Rounding a network's weights and biases to a smaller number format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import NumberFormat, number_format
from reludiff.transforms.parameters import change_parameters, chosen_layers


def truncate(
    network: Network, format: str = "fp16", layers: Sequence[int] | None = None
) -> Network:
    """Return a copy whose weights and biases are rounded to the nearest values of a format.

    The copy holds those values as float32, so it saves and loads bit for bit. Activations are not
    rounded. A network read from ONNX keeps its graph.

    Args:
        format: "fp16", "bf16", "e4m3" or "e5m2"; "int8" or "int8-channel" for integers of 2 to 24
            bits with a scale per tensor or per output channel; "dec3" for 3 decimal places.
        layers: The affine layers to round, counted from 0. By default, all.

    Raises:
        InputError: A value is too large for the format.
    """
    number = number_format(format)
    formats = dict.fromkeys(chosen_layers(network, layers), number)
    return round_layers(network, formats, f"{network.name} ({number.name})")


def round_layers(network: Network, formats: Mapping[int, NumberFormat], name: str) -> Network:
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
