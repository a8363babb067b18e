"""Whether models are the ones that a spec declares."""

from __future__ import annotations

from typing import Literal

import numpy as np

from reludiff.claim.region import Region
from reludiff.formats.vnnlib.declarations import Declarations
from reludiff.network import Network
from reludiff.network.layouts import check_ports
from reludiff.support.errors import InputError


def check_end(
    name: str,
    declarations: Declarations,
    number: int,
    model: Network,
    role: Literal["input", "output"],
) -> None:
    """Refuse a model whose inputs, or outputs, are not those of the spec's network `number`."""
    stated, actual, ports = (
        (declarations.input_size(), model.input_size, model.inputs)
        if role == "input"
        else (declarations.output_size(number), model.output_size, model.outputs)
    )
    if stated != actual:
        raise InputError(f"{name} has {stated} {role}s, but {model.name} has {actual}")
    if not declarations.networks:
        return
    tensors = declarations.networks[number].in_order(role)
    if max(len(tensors), len(ports)) > 1:  # one tensor is the right one, whatever it is called
        for k, tensor in enumerate(tensors):
            if tensor.node and [tensor.node] != [port.name for port in ports[k : k + 1]]:
                raise InputError(
                    f"{name} takes {role} {k} to be {tensor.node!r}, but those of {model.name} "
                    f"are {', '.join(map(str, ports)) or 'not named'}"
                )
    check_ports(f"{role}s", (name, model.name), [tensor.port for tensor in tensors], ports)


def check_units(region: Region, network: Network) -> None:
    """Refuse to take for normalised inputs what only fits the raw limits of a `.nnet` header."""
    if (header := network.header) is None:
        return
    lower, upper = region.lower[: network.input_size], region.upper[: network.input_size]
    if ((upper < header.minima) | (lower > header.maxima)).any():
        return
    with np.errstate(all="ignore"):
        ends = (np.array([header.minima, header.maxima]) - header.means) / header.ranges
        least, most = np.sort(ends, axis=0)
        room = most - least
        is_far = (room > 0) & ((lower < least - room) | (upper > most + room))
    for i in np.flatnonzero(is_far)[:1]:
        raise InputError(
            f"{region.description} seems to be in raw units: input {i} runs from {lower[i]:g} to "
            f"{upper[i]:g}, and the header of {network.name} normalises it to "
            f"[{least[i]:.4g}, {most[i]:.4g}]. Say which is meant, with 'reludiff verify --units "
            "raw' or '--units network'"
        )


def check_float32(name: str, network: Network) -> None:
    if network.model is None:
        return
    from onnx import TensorProto

    ends = {port.name for port in (*network.inputs, *network.outputs)}
    for value in (*network.model.graph.input, *network.model.graph.output):
        element_type = value.type.tensor_type.elem_type
        if value.name in ends and element_type not in (TensorProto.FLOAT, 0):
            raise InputError(
                f"{name} declares float32 variables, but {value.name!r} of "
                f"{network.name} is {TensorProto.DataType.Name(element_type).lower()}"
            )


def check_relation(name: str, declarations: Declarations, a: Network, b: Network) -> None:
    first, second = declarations.networks
    widths = [[network.stages[k].width for k in network.layers] for network in (a, b)]
    if second.relation == "equal-to" and a.digest() != b.digest():
        fault = "are not the same network"
    elif second.relation and widths[0] != widths[1]:
        fault = f"have layers of {widths[0]} and of {widths[1]} neurons"
    else:
        return
    raise InputError(
        f"{name} declares {second.name} {second.relation} {first.name}, "
        f"but {a.name} and {b.name} {fault}"
    )
