"""A plain network under construction, and stages that pick single neurons out of it."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from reludiff.lowering.form import Kind, Noise, PlainStage
from reludiff.lowering.noise import disturbed, error
from reludiff.network import Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

NOTHING = -1  # the address that reads zero
ROUNDING = 2.0**-52  # bounds the relative error of a constant computed by one float64 operation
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

    def know(self, value: int, least: Floats | float, most: Floats | float) -> None:
        """State a range that the sums of this value's stage never leave, their noise included."""
        known = np.empty((self._sizes[value], 2))
        known[:, 0], known[:, 1] = least, most
        self.stages[value - 1] = self.stages[value - 1]._replace(known=known)

    def size(self, value: int) -> int:
        return self._sizes[value]

    def addresses(self, value: int) -> Indices:
        return (value << _INDEX_BITS) + np.arange(self._sizes[value], dtype=np.int64)

    def mix(self, kind: Kind, *parts: tuple[int, Floats | float]) -> PlainStage:
        """Return kind(the sum of factors * value), over values of one size."""
        size = self._sizes[parts[0][0]]
        terms = tuple(Term(value, Stencil.identity(size, factors)) for value, factors in parts)
        return PlainStage(terms, np.zeros(size), kind, None)

    def weigh(self, kind: Kind, *parts: tuple[int, Fraction]) -> int:
        """Add a `mix` whose factors may be no floats, and return its value."""
        stage = self.mix(kind, *((value, float(factor)) for value, factor in parts))
        is_exact = all(float(factor) == factor for _, factor in parts)
        return self.add(
            stage if is_exact else disturbed(stage, error(stage.bias, of_terms=ROUNDING))
        )

    def share_of(self, value: int, share: float) -> tuple[Term, Term]:
        """Return terms that add up to anything within `share` times the size of a value."""
        scaled = self.mix("linear", (value, 2 * share))
        noisy = self.add(disturbed(scaled, error(scaled.bias, of_sum=0.5)))
        first, second = self.mix("linear", (noisy, 1.0), (value, -2 * share)).terms
        return first, second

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
