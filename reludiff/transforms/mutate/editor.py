"""A copy of a model that an operator changes, with the random choices that it makes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reludiff.arrays import Floats, Indices
from reludiff.graphs import Graph, layers_of
from reludiff.graphs.graph import reads

T = TypeVar("T")


class NoPlace(Exception):
    """The graph has nothing that the operator applies to."""


class Editor:
    """Nodes may be changed in place. `graph` indexes the copy as it was before any change."""

    def __init__(
        self, model: onnx.ModelProto, rng: np.random.Generator, fraction: float, noise: float
    ) -> None:
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        self.graph = Graph(copy)
        self.layers = layers_of(self.graph)
        self.rng = rng
        self.fraction = fraction
        self.noise = noise
        self._nodes = list(self.graph.nodes)
        self._constants: list[onnx.TensorProto] = []
        self._names = {*self.graph.producer, *self.graph.initializers, *self.graph.variables}
        self._names.update(node.name for node in self._nodes)

    def pick(self, choices: Sequence[T]) -> T:
        if not choices:
            raise NoPlace
        return choices[self.rng.integers(len(choices))]

    def some(self, count: int) -> Indices:
        """Choose the mutation's fraction of `count` things."""
        return self.rng.choice(count, max(1, int(self.fraction * count + 1e-9)), replace=False)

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
        """Add a copy of a chain of one-output nodes that reads `source`, and return its output."""
        for node in chain:
            copy = onnx.NodeProto()
            copy.CopyFrom(node)
            copy.input[:] = [source if n in self.graph.variables else n for n in node.input]
            copy.name = copy.output[0] = source = self.fresh(node.op_type)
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
