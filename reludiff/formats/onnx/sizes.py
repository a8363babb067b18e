"""Fixing the sizes that a model leaves open, by the shape of a sample."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence

import onnx

from reludiff.formats.onnx.editor import Graph
from reludiff.formats.onnx.layers import RECURRENT
from reludiff.formats.onnx.tensors import Shape
from reludiff.support.errors import InputError


def sized(
    model: onnx.ModelProto, name: str, shapes: Callable[[], Sequence[Shape]]
) -> onnx.ModelProto:
    """Return the model, or if it leaves sizes open and there are shapes to be had, a fixed copy."""
    timed = _with_time_first(model)
    is_open = any(dim.dim_value < 1 for value in _inputs(model) for dim in _dims(value)[1:])
    given = shapes() if is_open or timed else ()
    try:
        if timed and not given:
            raise InputError(
                f"the first axis of its input {min(timed)!r} counts steps, and has no fixed size: "
                "let a sample fix it, with --center or reludiff.load(path, example)"
            )
        return _with_sizes(model, given, timed) if given else model
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _with_sizes(
    model: onnx.ModelProto, shapes: Sequence[Shape], timed: set[str]
) -> onnx.ModelProto:
    """Return a copy whose inputs have the sizes of the last axes of these shapes.

    Axes before those count samples. An open first axis is the batch and stays open, unless it
    counts steps or a later axis is called that.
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
        is_later = any("batch" in str(size).lower() for size in declared[1:])
        is_first = not (is_later or value.name in timed)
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


def _with_time_first(model: onnx.ModelProto) -> set[str]:
    """Return the inputs whose open first axis is the one along which a recurrent node steps."""
    recurrent = [node for node in model.graph.node if node.op_type in RECURRENT and node.input]
    if not recurrent:
        return set()
    labelled, owners = copy.deepcopy(model), {}
    del labelled.graph.value_info[:]
    for value in _inputs(labelled):
        for first in (dim for dim in _dims(value)[:1] if dim.dim_value < 1):
            first.dim_param = f"first axis of {value.name}"
            owners[first.dim_param] = value.name
    try:
        types = Graph(labelled).types if owners else {}
    except InputError:  # the reader will say what is wrong with the graph
        return set()
    steps = (
        types[node.input[0]].shape[any(a.name == "layout" and a.i for a in node.attribute) :][:1]
        for node in recurrent
        if node.input[0] in types
    )
    return {owners[length] for lengths in steps for length in lengths if length in owners}


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in model.graph.initializer}
    stored.update(tensor.values.name for tensor in model.graph.sparse_initializer)
    return [value for value in model.graph.input if value.name not in stored]


def _dims(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)
