"""A plain network under construction, and stages that pick single neurons out of it."""

from __future__ import annotations

import numpy as np

from reludiff.lowering.form import Kind, Noise, PlainStage
from reludiff.lowering.noise import disturbed
from reludiff.network import Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

NOTHING = -1  # the address that reads zero
_INDEX_BITS = 32


class Builder:
    """Collects stages. A neuron's address packs its value's number and its index into one int."""

    def __init__(self, input_size: int) -> None:
        self.stages: list[PlainStage] = []
        self._sizes = [input_size]

    def add(self, stage: PlainStage) -> int:
        """Append a stage, and return the number of its value."""
        check_time()
        self.stages.append(stage)
        self._sizes.append(len(stage.bias))
        return len(self.stages)

    def disturb(self, value: int, noise: Noise) -> None:
        """Add an error to the sum of the stage that gives this value."""
        self.stages[value - 1] = disturbed(self.stages[value - 1], noise)

    def addresses(self, value: int) -> Indices:
        return (value << _INDEX_BITS) + np.arange(self._sizes[value], dtype=np.int64)

    def mix(self, kind: Kind, *parts: tuple[int, Floats | float]) -> PlainStage:
        """Return kind(the sum of factors * value), over values of one size."""
        size = self._sizes[parts[0][0]]
        terms = tuple(Term(value, Stencil.identity(size, factors)) for value, factors in parts)
        return PlainStage(terms, np.zeros(size), kind, None)

    def pick(self, kind: Kind, *parts: tuple[Indices, float]) -> int:
        """Add kind(the sum of factor * the neurons at some addresses), and return its value."""
        addresses = np.stack([np.ravel(part) for part, _ in parts], axis=1)
        factors = np.array([[factor for _, factor in parts]])
        sources, indices = np.divmod(addresses, 1 << _INDEX_BITS)
        rows = np.arange(len(addresses))
        terms = []
        for source in np.flatnonzero(np.bincount(sources[sources >= 0])).tolist() or [0]:
            used = (sources == source).any(axis=0) | (sources < 0).all()
            taps = np.where(sources == source, indices, -1)[:, used]
            stencil = Stencil(factors[:, used], taps, 0 * rows, rows, self._sizes[source])
            terms.append(Term(source, stencil))
        return self.add(PlainStage(tuple(terms), np.zeros(len(rows)), kind, None))
