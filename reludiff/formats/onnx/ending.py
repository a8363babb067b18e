"""Making the graph's outputs the output of the last stage."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.nodes import normal_axis
from reludiff.formats.onnx.tensors import DType, Shape, numpy_type
from reludiff.network import Activation, LogSoftmax, MaxPool, Normalise, Product, Softmax
from reludiff.network.stages import Choice
from reludiff.support.arrays import Indices, frozen
from reludiff.support.errors import InputError


def end_with(builder: Builder, outputs: Sequence[Signal]) -> None:
    """Join flat outputs in order. If they only reorder the last stage, that stage is reordered."""
    places = np.concatenate([builder.places(x) for x in outputs])
    if places.size == 0:
        raise InputError("its output is empty")
    joined = Signal(places, places.shape, outputs[0].dtype)
    last = len(builder.stages)
    if last and builder.value_of(joined) == last:
        return
    if last and builder.value_of(Signal(np.sort(places), joined.shape, joined.dtype)) == last:
        _reorder_last_stage(builder, places - places.min())
    else:
        builder.name = "output"
        builder.places(Signal(builder.sums(joined), joined.shape, joined.dtype))


def choice_among(graph: onnx.GraphProto, node: onnx.NodeProto, shape: Shape) -> Choice:
    """Check that a final ArgMax or ArgMin picks one of all the scores, and the output tells it."""
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
    if shape[normal_axis(axis, len(shape))] != math.prod(shape):
        raise InputError(
            f"its final {node.op_type} along axis {axis} of {list(shape)} is not one choice among "
            "all the scores: export the scores instead, and compare them with --top1 and --outputs"
        )
    classes = np.arange(math.prod(shape))
    for dtype in _casts_after(graph, node):
        if not np.array_equal(classes.astype(dtype).astype(float), classes):
            raise InputError(f"it casts its class to {dtype.name}, which cannot hold {classes[-1]}")
    return "ArgMax" if node.op_type == "ArgMax" else "ArgMin"


def _casts_after(graph: onnx.GraphProto, chooser: onnx.NodeProto) -> Iterator[DType]:
    """Yield the types of number that a class takes on its way to the output."""
    producers = {name: node for node in graph.node for name in node.output}
    name = graph.output[0].name
    while name not in chooser.output:
        codes = (each.i for each in producers[name].attribute if each.name == "to")
        yield from (numpy_type(code) for code in codes if code != onnx.TensorProto.STRING)
        name = producers[name].input[0]


def _reorder_last_stage(builder: Builder, order: Indices) -> None:
    sums, activation = builder.stages[-1]
    if isinstance(activation, MaxPool):
        builder.stages[-1] = sums, MaxPool(activation.windows[order])
    elif isinstance(activation, Product):
        builder.stages[-1] = sums, Product(activation.pairs[order])
    else:
        builder.stages[-1] = sums.reordered(order), activation and _reordered(activation, order)


def _reordered(activation: Activation, order: Indices) -> Activation:
    if isinstance(activation, Softmax | LogSoftmax):
        return type(activation)(np.argsort(order)[activation.groups])
    if isinstance(activation, Normalise):
        groups = np.argsort(order)[activation.groups]
        return Normalise(groups, activation.epsilon, activation.centred)
    moved = copy.copy(activation)
    for name, value in vars(activation).items():
        if np.ndim(value) == 1:  # one entry per neuron
            setattr(moved, name, frozen(value[order]))
    return moved
