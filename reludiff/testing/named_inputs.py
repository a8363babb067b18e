"""Samples that come as one array for each named input, as a tokeniser gives them."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.formats.onnx.editor import Graph, TensorType
from reludiff.formats.samples import read_inputs
from reludiff.runtimes.feeds import fitted, flat
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.testing.intake import intake_of
from reludiff.testing.model import Model

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LARGEST_EXACT_INTEGER = 2**53


def input_names(model: Model) -> list[str]:
    return [value.name for value in Graph(model.graph).inputs]


def by_columns(inputs: Any, *models: Model) -> Any:
    """Return a DataFrame as an array in the models' order, and anything else as it is."""
    return read_inputs(inputs, intake_of(*models)).inputs if hasattr(inputs, "columns") else inputs


def joined(models: Sequence[Model], arrays: Mapping[str, ArrayLike]) -> tuple[list[Model], Floats]:
    """Return the models with their inputs in A's order and of these shapes, and the flat samples.

    Each array's first axis counts the samples. One that names no input is left aside.
    """
    names = input_names(models[0])
    if missing := [name for name in names if name not in arrays]:
        raise InputError(
            f"{models[0].name} has the inputs {names}, but there is no array {missing[0]!r} "
            f"among {list(arrays)}"
        )
    chosen = {name: _numbers(name, arrays[name]) for name in names}
    if len({len(array) for array in chosen.values()}) > 1:
        counts = ", ".join(f"{name} has {len(array)}" for name, array in chosen.items())
        raise InputError(f"the arrays' first axes count the samples, but {counts}")
    if len(names) == 1:
        return list(models), chosen[names[0]]
    return [_shaped(model, chosen) for model in models], flat(chosen.values())


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name!r} must be an array of numbers, padded to one length") from error
    if not array.ndim or not array.size:
        raise InputError(f"{name!r} must have a first axis that counts the samples")
    if np.asarray(values).dtype.kind in "iu" and np.abs(array).max() >= _LARGEST_EXACT_INTEGER:
        raise InputError(f"{name!r} holds an integer beyond the limit of 2**53")
    return array


def _shaped(model: Model, arrays: Mapping[str, Floats]) -> Model:
    if sorted(own := input_names(model)) != sorted(arrays):
        raise InputError(f"{model.name} has the inputs {own}, and not {list(arrays)}")
    graph = Graph(copy.deepcopy(model.graph))
    inputs = {value.name: value for value in graph.inputs}
    is_open = False
    for name, array in arrays.items():
        declared, sample = TensorType.of(inputs[name]).shape, array.shape[1:]
        shape = fitted(declared, sample)
        if [n for n in shape if n != 1] != [n for n in sample if n != 1]:
            raise InputError(
                f"{model.name}: its input {name!r} takes {list(declared)}, but each sample of that "
                f"array has the shape {list(sample)}"
            )
        for dim, length in zip(inputs[name].type.tensor_type.shape.dim, shape, strict=True):
            is_open |= length != max(dim.dim_value, 1)
            dim.dim_value = length
    if own == list(arrays) and not is_open:
        return model
    constants = [value for value in graph.model.graph.input if value.name not in inputs]
    ordered = copy.deepcopy([*(inputs[name] for name in arrays), *constants])
    del graph.model.graph.input[:]
    graph.model.graph.input.extend(ordered)
    graph.model.graph.name = model.name
    return Model.of(graph.model)
