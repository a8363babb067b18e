"""The operators that add, remove and move nodes."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import onnx

from reludiff.graphs import label
from reludiff.graphs.layers import ACTIVATIONS
from reludiff.transforms.mutate.catalogue import Site
from reludiff.transforms.mutate.editor import Editor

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


def remove_activation(editor: Editor) -> str:
    node = editor.pick(_hidden_activations(editor))
    editor.redirect(node.output[0], node.input[0])
    return f"removed the {node.op_type} {label(node)}"


def replace_activation(editor: Editor) -> str:
    node = editor.pick(_hidden_activations(editor))
    kind = editor.pick([kind for kind in _REPLACEMENTS if kind != node.op_type])
    editor.redirect(node.output[0], editor.add(kind, node.input[0]))
    return f"replaced the {node.op_type} {label(node)} by {kind}"


def remove_layer(editor: Editor) -> str:
    block = editor.pick(_shape_preserving(editor))
    editor.redirect(block.output, block.source)
    return f"removed {block.name}"


def copy_layer(editor: Editor) -> str:
    block = editor.pick(_shape_preserving(editor))
    editor.redirect(block.output, editor.repeat(block.nodes, block.output))
    return f"repeated {block.name}"


def add_layer(editor: Editor) -> str:
    site = _pick_site(editor)
    start = site.tensor
    site.add_any()
    editor.redirect(start, site.tensor)
    return f"inserted {', '.join(site.added)} after {start}"


def add_layers(editor: Editor) -> str:
    site = _pick_site(editor)
    start = site.tensor
    site.add_chain()
    editor.redirect(start, site.tensor)
    return f"inserted {', '.join(site.added)} after {start}"


def switch_layers(editor: Editor) -> str:
    types = editor.graph.types
    first, second = editor.pick(
        [
            (p, q)
            for p, q in itertools.combinations(_blocks(editor), 2)
            if (types[p.source], types[p.output]) == (types[q.source], types[q.output])
        ]
    )
    in_place_of_first = editor.repeat(second.nodes, first.source)
    source = in_place_of_first if second.source == first.output else second.source
    in_place_of_second = editor.repeat(first.nodes, source)
    for block, replacement in ((first, in_place_of_first), (second, in_place_of_second)):
        # Rewritten in place, as the block's output may be one of the graph's.
        last = block.nodes[-1]
        last.CopyFrom(onnx.helper.make_node("Identity", [replacement], [block.output], last.name))
    return f"exchanged {first.name} and {second.name}"


def _hidden(editor: Editor) -> set[str]:
    """Return the tensors that come before the final layer."""
    graph = editor.graph
    ends = graph.operands(editor.layers[-1].nodes[0]) if editor.layers else graph.outputs
    return {name for node in graph.upstream(ends) for name in node.output} - set(graph.outputs)


def _hidden_activations(editor: Editor) -> list[onnx.NodeProto]:
    hidden = _hidden(editor)
    return [n for n in editor.graph.steps if n.op_type in ACTIVATIONS and n.output[0] in hidden]


def _blocks(editor: Editor) -> list[Block]:
    """Return the blocks, in order, whose types are known. No two share a node."""
    graph = editor.graph
    chains = {layer.nodes[0].output[0]: layer.nodes for layer in editor.layers}
    inside = {node.output[0] for layer in editor.layers for node in layer.nodes[1:]}
    blocks = []
    for node in graph.steps:
        if node.output[0] in inside or node.op_type in _DO_NOTHING:
            continue
        chain = chains.get(node.output[0], (node,))
        if all(len(graph.operands(link)) == len(link.output) == 1 for link in chain):
            blocks.append(Block(chain, graph.operands(node)[0], chain[-1].output[0]))
    return [b for b in blocks if _is_plain(editor, b.source) and _is_plain(editor, b.output)]


def _shape_preserving(editor: Editor) -> list[Block]:
    types, hidden = editor.graph.types, _hidden(editor)
    return [b for b in _blocks(editor) if b.output in hidden and types[b.source] == types[b.output]]


def _is_plain(editor: Editor, tensor: str) -> bool:
    """Whether a tensor is known to hold floats, and has a known rank of at least 1."""
    kind = editor.graph.types.get(tensor)
    return kind is not None and kind.element in _FLOATS and bool(kind.shape)


def _pick_site(editor: Editor) -> Site:
    graph = editor.graph
    inside = {node.output[0] for layer in editor.layers for node in layer.nodes[:-1]}
    tensors = dict.fromkeys(name for node in graph.steps for name in graph.operands(node))
    return Site(
        editor, editor.pick([t for t in tensors if t not in inside and _is_plain(editor, t)])
    )
