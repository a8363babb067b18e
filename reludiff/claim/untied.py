"""Regions in which the two networks get different inputs, as in a claim of monotonicity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.claim.region import Box, Region
from reludiff.network import Network, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices, frozen
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reludiff.claim.result import Parameters


class Untied(Region):
    """Boxes whose entries are A's inputs, and then those of B's inputs that are its own.

    B's input i is entry `of_b[i]`, which is i itself where the two are tied. Constraints relate
    the others. The claim is about networks that pick their inputs from such a *joined* input.
    """

    def __init__(self, boxes: Sequence[Box], of_b: ArrayLike, description: str = "") -> None:
        super().__init__(boxes, description)
        del self.boxes  # they are no boxes of a network's inputs
        self.of_b: Indices = frozen(of_b, np.int64)
        count = len(self.of_b)
        own = self.of_b[self.of_b != np.arange(count)]
        if sorted(own.tolist()) != list(range(count, self.size)) or count > self.size:
            raise InputError("each input of B must be A's, or an entry of its own after A's inputs")
        self.description += f", where B has {len(own):,} of {count:,} inputs to itself"

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        return {(len(self.of_b),)}

    def parts(self) -> Iterator[Region]:
        return (
            self._with_constraints_of(root, Untied([box], self.of_b))
            for root, box in enumerate(self.roots)
        )

    def definition(self) -> list[Any]:
        return [*super().definition(), self.of_b]

    def inputs_of(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., : len(self.of_b)], x[..., self.of_b]

    def parameters_at(self, point: Floats, root: int, x: Floats) -> Parameters:
        return {"input_b": x[self.of_b]}

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        if parameters is None:
            raise InputError(f"the result is not of this region ({self.description})")
        point = np.zeros(self.size)
        point[self.of_b], point[: len(x)] = parameters["input_b"], x
        return point, self.root_of(point)

    def name_of(self, index: int) -> str:
        if index < len(self.of_b):
            return super().name_of(index)
        return f"B's input {self.of_b.tolist().index(index)}"

    def joined(self, a: Network, b: Network) -> tuple[Network, Network]:
        """Return the networks that take a joined input."""
        own = self.inputs_of(np.arange(self.size))
        return self._picking(a, own[0]), self._picking(b, own[1])

    def _picking(self, network: Network, entries: Indices) -> Network:
        pick = Term(0, Stencil.selection(entries, self.size))
        stages = [Stage((pick,), np.zeros(len(entries)), name="own inputs", is_layer=False)]
        for stage in network.stages:
            terms = tuple(Term(source + 1, linear) for source, linear in stage.terms)
            stages.append(replace(stage, terms=terms))
        changes = {"input_size": self.size, "stages": tuple(stages), "inputs": ()}
        return replace(network, **changes, header=None, model=None)  # type: ignore[arg-type]
