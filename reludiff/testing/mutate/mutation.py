"""One mutation in the making: the graph's editor, with the random choices that operators make."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Editor
from reludiff.formats.onnx.layers import weighted_layers
from reludiff.support.arrays import Indices

T = TypeVar("T")


class NoPlace(Exception):
    """The graph has nothing that the operator applies to."""


class Mutation(Editor):
    def __init__(
        self, model: onnx.ModelProto, rng: np.random.Generator, fraction: float, noise: float
    ) -> None:
        super().__init__(model)
        self._must_sort = True  # some runtimes refuse nodes out of order, as converters leave them
        self.layers = weighted_layers(self.graph)
        self.rng = rng
        self.fraction = fraction
        self.noise = noise

    def fresh(self, stem: str) -> str:
        """Mark the name as a mutation's."""
        names = (f"{stem}_m{k}" for k in itertools.count(1))
        return super().fresh(next(name for name in names if name not in self._names))

    def repeat(self, chain: Sequence[onnx.NodeProto], source: str) -> str:
        """Copy a chain of nodes, with first outputs only, to read `source`; return its output."""
        for node in chain:
            inputs = [source if name in self.graph.variables else name for name in node.input]
            source = self.add(node.op_type, *inputs, domain=node.domain or None)
            self._proto.node[-1].attribute.extend(node.attribute)
        return source

    def pick(self, choices: Sequence[T]) -> T:
        if not choices:
            raise NoPlace
        return choices[int(self.rng.integers(len(choices)))]

    def some(self, count: int) -> Indices:
        """Choose the mutation's fraction of `count` things."""
        return self.rng.choice(count, max(1, int(self.fraction * count + 1e-9)), replace=False)
