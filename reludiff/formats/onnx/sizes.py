"""Fixing the sizes that a model leaves open, by the shape of a sample."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx

from reludiff.formats.onnx.graph import final_choice, stored_tensors
from reludiff.formats.onnx.integer_ends import with_real_ends
from reludiff.formats.onnx.layers import RECURRENT
from reludiff.formats.onnx.reader import from_model
from reludiff.formats.onnx.tensors import Shape
from reludiff.network import Network
from reludiff.network.activations import Rounding
from reludiff.support.errors import InputError

_POOLING = ("Attention", "Einsum", "Reduce", "Softmax", "LogSoftmax")  # how their names start
# How the names end of nodes that reach the first axis of an input too flat to have a batch as well.
_SPATIAL = ("Conv", "ConvTranspose", "Pool", "InstanceNormalization", "GroupNormalization", "Pad")


def sized(
    model: onnx.ModelProto, name: str, shapes: Callable[[], Sequence[Shape]]
) -> onnx.ModelProto:
    """Return the model, or if it leaves sizes open and there are shapes to be had, a fixed copy."""
    is_open = any(dim.dim_value < 1 for value in _inputs(model) for dim in _dims(value)[1:])
    try:
        given = shapes() if is_open else ()
        batched = _with_sizes(model, given, set()) if given else model
        if not (timed := _with_time_first(batched)):
            return batched
        if not (given := given or shapes()):
            raise InputError(
                f"the first axis of its input {min(timed)!r} counts steps, and has no fixed size: "
                "let a sample fix it, with --center or reludiff.load(path, example)"
            )
        return _with_sizes(model, given, timed)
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
        sizes = (1, *shape) if value.name in timed else shape  # with no such axis, it is one step
        if len(sizes) < len(dims):
            raise misfit
        for dim, size in zip(dims, sizes[len(sizes) - len(dims) :], strict=True):
            wanted = named.setdefault(dim.dim_param, size) if dim.dim_param else dim.dim_value
            if size < 1 or 0 < wanted != size:
                raise misfit
            dim.dim_value = size
    return model


def _with_time_first(model: onnx.ModelProto) -> set[str]:
    """Return the inputs whose open first axis is no batch: at a size of 2, its entries meet."""
    firsts = {v.name: dim for v in _inputs(model) for dim in _dims(v)[:1] if dim.dim_value < 1}
    is_named = all("batch" in dim.dim_param.lower() for dim in firsts.values())
    is_recurrent = any(node.op_type in RECURRENT for node in model.graph.node)
    if not firsts or not (is_recurrent or (not is_named and _may_mix(model))):
        return set()
    doubled = copy.deepcopy(model)
    for value in _inputs(doubled):
        if value.name in firsts:
            _dims(value)[0].dim_value = 2
    if chooser := final_choice(doubled.graph):
        doubled.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=chooser.input[0]))
    try:
        network = from_model(with_real_ends(doubled, "")[0])
    except InputError:  # it takes only one entry, or the reader will say what is wrong with it
        return set()
    return set(firsts) if _entries_meet(network, set(firsts)) else set()


def _may_mix(model: onnx.ModelProto) -> bool:
    """Whether a node may pool along the first axis, or move it. Few graphs are then read twice."""
    outputs = {value.name for value in model.graph.output}
    lacks_channels = any(len(_dims(value)) < 3 for value in _inputs(model))
    fixed = {"", *stored_tensors(model.graph)}  # what the inputs' values do not move
    for node in model.graph.node:
        if node.op_type == "Shape" or fixed.issuperset(node.input):
            fixed.update(node.output)
            continue
        if _picks_rows(node) or (node.op_type in ("Gemm", "MatMul") and node.input[1] not in fixed):
            return True
        if node.op_type.endswith(_SPATIAL) and lacks_channels:
            return True
        settings = {(a.name, a.i) for a in node.attribute}
        normalises = node.op_type.endswith(("Softmax", "Normalization"))
        if ("transA", 1) in settings or (normalises and ("axis", 0) in settings):
            return True
        if node.op_type == "Transpose" and not any(a.ints[:1] == [0] for a in node.attribute):
            return True
        is_head = "Softmax" in node.op_type and outputs.issuperset(node.output)
        if node.op_type.startswith(_POOLING) and not is_head:
            return True
    return False


def _picks_rows(node: onnx.NodeProto) -> bool:
    """Whether it may take or join entries along the first axis. A Slice's axes are an operand."""
    is_first = not any(a.name == "axis" and a.i > 0 for a in node.attribute)
    return is_first and node.op_type.startswith(("Gather", "Scatter", "Slice", "Split", "Concat"))


def _entries_meet(network: Network, doubled: set[str]) -> bool:
    """Whether an output moves with each half of these inputs. Rounding would only blur that."""
    stages = (
        replace(stage, activation=None) if isinstance(stage.activation, Rounding) else stage
        for stage in network.stages
    )
    exact = replace(network, stages=tuple(stages), features={})
    halves = np.concatenate(
        [
            np.repeat([1, 2], math.prod(shape[1:])) if name in doubled else np.zeros(shape).ravel()
            for name, shape in network.inputs
        ]
    )
    x, other = np.random.default_rng(0).random((2, network.input_size))
    with np.errstate(all="ignore"):
        y, *moved = (exact(np.where(halves == half, other, x)) for half in (-1, 1, 2))
        return bool((np.abs(moved - y) > 0).all(axis=0).any())


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    stored = stored_tensors(model.graph)
    return [value for value in model.graph.input if value.name not in stored]


def _dims(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)
