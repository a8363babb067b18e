"""Giving a model the layout that another one has: the order of its inputs, or of their axes."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import onnx
from onnx import helper

from reludiff.formats.onnx.editor import Editor
from reludiff.formats.onnx.origin import has_origin
from reludiff.formats.onnx.reader import from_model
from reludiff.network import Network, Port
from reludiff.support.errors import InputError

Order: TypeAlias = tuple[int, ...]

_STORED = "/as stored"  # ends the name of an end in its own layout


def in_layout_of(a: Network, b: Network, to_channels_last: bool) -> Network:
    """Return B with its channels where A has them. Doing this twice changes nothing more."""
    if b.model is not None and any(map(_is_added, b.model.graph.node)):
        return b
    inputs = dict(_orders(a.inputs, b.inputs, to_channels_last))
    if b.model is None or not inputs:
        of_a, of_b = (", ".join(map(str, each.inputs)) or "a flat input" for each in (a, b))
        where = "last" if to_channels_last else "first"
        raise InputError(
            f"{b.name} takes {of_b}, and moving its channels {where} does not give what {a.name} "
            f"takes, {of_a}"
        )
    editor = Editor(_unchanged(b.model, b))
    graph = editor.graph.model.graph
    for value in (value for value in graph.input if value.name in inputs):
        editor.redirect(value.name, value.name + _STORED)
        back = tuple(map(inputs[value.name].index, range(len(inputs[value.name]))))
        _add(editor, value.name, value.name + _STORED, back)
        _transpose_type(graph, value, inputs[value.name])
    outputs = dict(_orders(a.outputs, b.outputs, to_channels_last))
    for value in (value for value in graph.output if value.name in outputs):
        editor.redirect(value.name, value.name + _STORED)
        last = editor.graph.producer[value.name]
        last.output[:] = [name + _STORED * (name == value.name) for name in last.output]
        _add(editor, value.name + _STORED, value.name, outputs[value.name])
        _transpose_type(graph, value, outputs[value.name])
    moved = from_model(editor.finished(), b.name)
    return replace(moved, hazards=b.hazards, integer_ends=b.integer_ends)


def with_inputs_in(order: Sequence[int], network: Network) -> Network:
    """Return the network with its input tensors in this order, if a runtime feeds them by name."""
    if network.model is None or has_origin(network.model):
        return network
    model = copy.deepcopy(_unchanged(network.model, network))
    places = {network.inputs[k].name: place for place, k in enumerate(order)}
    model.graph.input.sort(key=lambda value: places.get(value.name, len(places)))
    moved = from_model(model, network.name)
    return replace(moved, hazards=network.hazards, integer_ends=network.integer_ends)


def _unchanged(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    """Return a network's model, which must still be its function."""
    if from_model(model, network.name).digest() != network.digest():
        raise InputError(
            f"{network.name} has been changed since it was read: save it and load it again"
        )
    return model


def without_transposes(model: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, Order]]:
    """Take those nodes out of a model or a part of one, and return each one's order by its end."""
    model = copy.deepcopy(model)
    nodes = [*model.graph.node]
    added = [node for node in nodes if _is_added(node)]
    orders = {
        node.output[0].removesuffix(_STORED): tuple(helper.get_node_attr_value(node, "perm"))
        for node in added
    }
    for node in nodes:
        if _is_added(node):
            model.graph.node.remove(node)
        for names in (node.input, node.output):
            names[:] = [name.removesuffix(_STORED) for name in names]
    return model, orders


def _orders(
    theirs: Sequence[Port], own: Sequence[Port], to_channels_last: bool
) -> Iterator[tuple[str, Order]]:
    """Yield the ends that have the other's shape once their channels are moved."""
    for other, port in zip(theirs, own, strict=False):
        last = len(port.shape) - 1
        order = (0, *range(2, last + 1), 1) if to_channels_last else (0, last, *range(1, last))
        if last > 1 and tuple(port.shape[axis] for axis in order) == other.shape:
            yield port.name, order


def _add(editor: Editor, source: str, result: str, order: Order) -> None:
    editor.add("Transpose", source, stem=f"{result}/Transpose", perm=order, doc_string=_STORED)
    editor.graph.model.graph.node[-1].output[0] = result


def _is_added(node: onnx.NodeProto) -> bool:
    return bool(node.doc_string == _STORED)


def _transpose_type(graph: onnx.GraphProto, value: onnx.ValueInfoProto, order: Order) -> None:
    dims = value.type.tensor_type.shape.dim
    moved = [copy.deepcopy(dims[axis]) for axis in order if axis < len(dims)]
    for dim, new in zip(dims, moved, strict=False):
        dim.CopyFrom(new)
    for stale in [each for each in graph.value_info if each.name == value.name]:
        graph.value_info.remove(stale)
