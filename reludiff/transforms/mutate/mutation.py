"""One mutation in the making: the graph's editor, with the random choices that operators make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import onnx

from reludiff.arrays import Indices
from reludiff.graphs.editor import Editor

T = TypeVar("T")


class NoPlace(Exception):
    """The graph has nothing that the operator applies to."""


class Mutation(Editor):
    def __init__(
        self, model: onnx.ModelProto, rng: np.random.Generator, fraction: float, noise: float
    ) -> None:
        super().__init__(model)
        self.rng = rng
        self.fraction = fraction
        self.noise = noise

    def pick(self, choices: Sequence[T]) -> T:
        if not choices:
            raise NoPlace
        return choices[int(self.rng.integers(len(choices)))]

    def some(self, count: int) -> Indices:
        """Choose the mutation's fraction of `count` things."""
        return self.rng.choice(count, max(1, int(self.fraction * count + 1e-9)), replace=False)
