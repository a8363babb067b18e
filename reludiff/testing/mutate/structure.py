"""The operators that add, remove and move nodes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

import onnx

from reludiff.formats.onnx.editor import Graph, label
from reludiff.formats.onnx.layers import ACTIVATIONS, RECURRENT, GraphLayer
from reludiff.testing.mutate.mutation import Mutation
from reludiff.testing.mutate.new_layers import Site

_REPLACEMENTS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Identity")
_DO_NOTHING = ("Identity", "Dropout", "Cast", "Reshape", "Flatten")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)


class Block(NamedTuple):
    """A chain of nodes from one tensor to another: a layer with weights, or a lone node."""

    nodes: tuple[onnx.NodeProto, ...]
    source: str
    output: str

    @property
    def name(self) -> str:
        return label(self.nodes[0])


def remove_activation(edit: Mutation) -> str:
    node = edit.pick(_hidden_activations(edit))
    edit.redirect(node.output[0], node.input[0])
    return f"removed the {node.op_type} {label(node)}"


def replace_activation(edit: Mutation) -> str:
    node = edit.pick(_hidden_activations(edit))
    kind = edit.pick([kind for kind in _REPLACEMENTS if kind != node.op_type])
    edit.redirect(node.output[0], edit.add(kind, node.input[0]))
    return f"replaced the {node.op_type} {label(node)} by {kind}"


def remove_layer(edit: Mutation) -> str:
    block = edit.pick(_shape_preserving(edit))
    edit.redirect(block.output, block.source)
    return f"removed {block.name}"


def copy_layer(edit: Mutation) -> str:
    block = edit.pick(_shape_preserving(edit))
    edit.redirect(block.output, edit.repeat(block.nodes, block.output))
    return f"repeated {block.name}"


def add_layer(edit: Mutation) -> str:
    return _insert(edit, Site.add_any)


def add_layers(edit: Mutation) -> str:
    return _insert(edit, Site.add_chain)


def switch_layers(edit: Mutation) -> str:
    types = edit.graph.types
    first, second = edit.pick(
        [
            (p, q)
            for p, q in itertools.combinations(_blocks(edit), 2)
            if (types[p.source], types[p.output]) == (types[q.source], types[q.output])
        ]
    )
    in_place_of_first = edit.repeat(second.nodes, first.source)
    source = in_place_of_first if second.source == first.output else second.source
    in_place_of_second = edit.repeat(first.nodes, source)
    for block, replacement in ((first, in_place_of_first), (second, in_place_of_second)):
        # Rewritten in place, as the block's output may be one of the graph's.
        last = block.nodes[-1]
        last.CopyFrom(onnx.helper.make_node("Identity", [replacement], [block.output], last.name))
    return f"exchanged {first.name} and {second.name}"


def _hidden(edit: Mutation) -> set[str]:
    """Return the tensors that come before the final layer."""
    graph = edit.graph
    ends = graph.operands(edit.layers[-1].nodes[0]) if edit.layers else graph.outputs
    return {name for node in graph.upstream(ends) for name in node.output} - set(graph.outputs)


def _hidden_activations(edit: Mutation) -> list[onnx.NodeProto]:
    hidden = _hidden(edit)
    return [n for n in edit.graph.steps if n.op_type in ACTIVATIONS and n.output[0] in hidden]


def _blocks(edit: Mutation) -> list[Block]:
    """Return the blocks, in order, whose types are known. No two share a node."""
    graph = edit.graph
    chains = {id(layer.nodes[0]): _with_squeeze(edit, layer) for layer in edit.layers}
    inside = {node.output[0] for chain in chains.values() for node in chain[1:]}
    blocks = []
    for node in graph.steps:
        if node.output[0] in inside or node.op_type in _DO_NOTHING:
            continue
        chain = chains.get(id(node), (node,))
        if all(_is_link(graph, link) for link in chain):
            blocks.append(Block(chain, graph.operands(node)[0], chain[-1].output[0]))
    return [b for b in blocks if _is_plain(edit, b.source) and _is_plain(edit, b.output)]


def _with_squeeze(edit: Mutation, layer: GraphLayer) -> tuple[onnx.NodeProto, ...]:
    """A recurrent layer keeps its input's shape only once the axis of directions is gone."""
    readers = edit.graph.consumers[layer.output]
    if layer.nodes[-1].op_type in RECURRENT and [node.op_type for node in readers] == ["Squeeze"]:
        return (*layer.nodes, *readers)
    return layer.nodes


def _is_link(graph: Graph, node: onnx.NodeProto) -> bool:
    """Whether a node reads one variable, and only its first output is used."""
    used = [name for name in node.output if graph.consumers[name] or name in graph.outputs]
    return len(graph.operands(node)) == 1 and used == [node.output[0]]


def _shape_preserving(edit: Mutation) -> list[Block]:
    types, hidden = edit.graph.types, _hidden(edit)
    return [b for b in _blocks(edit) if b.output in hidden and types[b.source] == types[b.output]]


def _is_plain(edit: Mutation, tensor: str) -> bool:
    """Whether a tensor is known to hold floats, and has a known rank of at least 1."""
    kind = edit.graph.types.get(tensor)
    return kind is not None and kind.element in _FLOATS and bool(kind.shape)


def _insert(edit: Mutation, grow: Callable[[Site], None]) -> str:
    graph = edit.graph
    inside = {node.output[0] for layer in edit.layers for node in layer.nodes[:-1]}
    tensors = dict.fromkeys(name for node in graph.steps for name in graph.operands(node))
    start = edit.pick([t for t in tensors if t not in inside and _is_plain(edit, t)])
    site = Site(edit, start)
    grow(site)
    edit.redirect(start, site.tensor)
    return f"inserted {', '.join(site.added)} after {start}"
