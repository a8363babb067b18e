"""The values of a spec's variables at a witness, as a solver reports them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reludiff.formats.vnnlib.declarations import DeclaredNetwork, Tensor
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, write_bytes, writing


class Run(NamedTuple):
    """One network's flat input and output."""

    input: Floats
    output: Floats


def assignment_lines(networks: Sequence[DeclaredNetwork], runs: Sequence[Run]) -> list[str]:
    """Return the standard's text, or for version 1.0, which declares no network, VNN-COMP's."""
    if not networks:
        sides = zip("XY", runs[0], strict=True)
        pairs = [f"({side}_{i} {_decimal(v)})" for side, own in sides for i, v in enumerate(own)]
        return ("(" + "\n ".join(pairs) + ")").split("\n")
    lines = []
    for tensor, values in _tensors(networks, runs):
        lines.append(f"{tensor.name} {tensor.element_type} [{','.join(map(str, tensor.shape))}]")
        lines += map(_decimal, values)
    return lines


def serialise_assignment(
    networks: Sequence[DeclaredNetwork], runs: Sequence[Run], folder: PathLike
) -> None:
    """Write a TensorProto for each variable, of float64 for a real one. Version 1.0 has X and Y."""
    from onnx import numpy_helper

    arrays = {} if networks else dict(zip("XY", runs[0], strict=True))
    for tensor, values in _tensors(networks, runs):
        if os.path.basename(tensor.name) != tensor.name:
            raise InputError(f"the variable {tensor.name[:40]!r} cannot give a file its name")
        kind = np.float64 if tensor.element_type.lower() == "real" else np.float32
        arrays[tensor.name] = values.reshape(tensor.shape).astype(kind)
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
    for name, array in arrays.items():
        content = numpy_helper.from_array(array, name).SerializeToString()
        write_bytes(os.path.join(folder, f"{name}.pb"), content)


def _tensors(
    networks: Sequence[DeclaredNetwork], runs: Sequence[Run]
) -> Iterator[tuple[Tensor, Floats]]:
    for network, run in zip(networks, runs, strict=False):
        for tensor in network.tensors:
            yield tensor, getattr(run, tensor.role)[tensor.start : tensor.start + tensor.size]


def _decimal(value: float) -> str:
    """The standard's numbers have no exponent."""
    return np.format_float_positional(float(value), trim="0")
