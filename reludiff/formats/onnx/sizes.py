"""Fixing the sizes that a model leaves open, by the shape of a sample."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence

import onnx

from reludiff.formats.onnx.tensors import Shape
from reludiff.support.errors import InputError


def sized(
    model: onnx.ModelProto, name: str, shapes: Callable[[], Sequence[Shape]]
) -> onnx.ModelProto:
    """Return the model, or if it leaves sizes open and there are shapes to be had, a fixed copy."""
    is_open = any(dim.dim_value < 1 for value in _inputs(model) for dim in _dims(value)[1:])
    if not (is_open and (given := shapes())):
        return model
    try:
        return _with_sizes(model, given)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _with_sizes(model: onnx.ModelProto, shapes: Sequence[Shape]) -> onnx.ModelProto:
    """Return a copy whose inputs have the sizes of the last axes of these shapes.

    Axes before those count samples. An open first axis is the batch and stays open, unless a later
    axis is called that.
    """
    model = copy.deepcopy(model)
    inputs = _inputs(model)
    if len(shapes) != len(inputs):
        raise InputError(
            f"it has {len(inputs)} inputs, of which not all have a fixed size: give reludiff.load "
            "a tuple with an example for each"
        )
    named: dict[str, int] = {}
    for value, shape in zip(inputs, shapes, strict=True):
        declared = [dim.dim_value if dim.dim_value > 0 else dim.dim_param for dim in _dims(value)]
        is_first = not any("batch" in str(size).lower() for size in declared[1:])
        dims = _dims(value)[is_first:]
        misfit = InputError(
            f"its input {value.name!r} takes the shape {declared}, and a sample of the shape "
            f"{list(shape)} does not fit that"
        )
        if len(shape) < len(dims):
            raise misfit
        for dim, size in zip(dims, shape[len(shape) - len(dims) :], strict=True):
            wanted = named.setdefault(dim.dim_param, size) if dim.dim_param else dim.dim_value
            if size < 1 or 0 < wanted != size:
                raise misfit
            dim.dim_value = size
    return model


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in model.graph.initializer}
    stored.update(tensor.values.name for tensor in model.graph.sparse_initializer)
    return [value for value in model.graph.input if value.name not in stored]


def _dims(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)
