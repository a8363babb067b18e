"""A copy of a model that is being changed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from reludiff.arrays import Floats
from reludiff.graphs.graph import Graph, reads
from reludiff.graphs.layers import weighted_layers


class Editor:
    """Nodes may be changed in place. `graph` indexes the copy as it was before any change."""

    def __init__(self, model: onnx.ModelProto) -> None:
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        self.graph = Graph(copy)
        self.layers = weighted_layers(self.graph)
        self._nodes = list(self.graph.nodes)
        self._constants: list[onnx.TensorProto] = []
        self._names = {*self.graph.producer, *self.graph.initializers, *self.graph.variables}
        self._names.update(node.name for node in self._nodes)

    def constant_positions(self, node: onnx.NodeProto) -> list[int]:
        return [k for k, name in enumerate(node.input) if name and name not in self.graph.variables]

    def fresh(self, stem: str) -> str:
        name = next(n for k in itertools.count(1) if (n := f"{stem}_m{k}") not in self._names)
        self._names.add(name)
        return name

    def constant(self, values: Floats) -> str:
        self._constants.append(numpy_helper.from_array(values, self.fresh("constant")))
        return str(self._constants[-1].name)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return its output."""
        name = self.fresh(operator)
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def repeat(self, chain: Sequence[onnx.NodeProto], source: str) -> str:
        """Copy a chain of nodes, with first outputs only, to read `source`; return its output."""
        for node in chain:
            copy = onnx.NodeProto()
            copy.CopyFrom(node)
            copy.input[:] = [source if n in self.graph.variables else n for n in node.input]
            copy.name = source = self.fresh(node.op_type)
            copy.output[:] = [source]
            self._nodes.append(copy)
        return source

    def redirect(self, tensor: str, replacement: str) -> None:
        """Make the nodes that read `tensor` before any change read `replacement`."""
        for node in self.graph.consumers[tensor]:
            node.input[:] = [replacement if name == tensor else name for name in node.input]

    def finished(self) -> onnx.ModelProto:
        """Return the changed model, with its nodes in order and without those that are unused."""
        producer = {name: node for node in self._nodes for name in node.output if name}
        ordered: list[onnx.NodeProto] = []
        done: set[str] = set()
        pending = self.graph.outputs[::-1]
        while pending:
            node = producer.get(pending[-1])
            if node is None or pending[-1] in done:
                done.add(pending.pop())
            elif missing := [name for name in reads(node) if name not in done]:
                pending += missing[::-1]
            else:
                ordered.append(node)
                done.update(node.output)
        outputs = self.graph.model.graph.output
        return self.graph.rebuilt(ordered, self.graph.inputs, outputs, self._constants)
