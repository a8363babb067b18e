"""LEMON's search: which model to mutate next, with which operator, and which mutants to keep."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from reludiff.support.arrays import Floats, Indices
from reludiff.testing.metrics import d_mad, differences, magnitudes

POOL_SIZE = 51
RANK_DECAY = 0.08
_COLLAPSED = 0.95  # the share of inputs in one class at which a classifier is no longer one


@dataclass(eq=False)
class Member:
    """A model of the pool. `history` lists the mutations that led to it."""

    model: onnx.ModelProto
    fitness: float
    history: tuple[str, ...] = ()
    draws: int = 0


class Search:
    """Unguided, it draws parents and operators uniformly, and keeps every mutant that runs."""

    def __init__(
        self, first: Member, operators: Sequence[str], rng: np.random.Generator, guided: bool
    ) -> None:
        self.pool = [first]
        self.uses: Counter[str] = Counter()
        self.gains: Counter[str] = Counter()
        self._operators, self._rng, self._guided = list(operators), rng, guided
        self._previous: str | None = None

    def parent(self) -> Member:
        """Roulette: the less often a model has been drawn, the likelier it is."""
        odds = np.array([1 / (member.draws + 1) if self._guided else 1 for member in self.pool])
        member = self.pool[self._rng.choice(len(odds), p=odds / odds.sum())]
        member.draws += 1
        return member

    def operator(self) -> str:
        """Metropolis-Hastings over the operators, ranked by how often they raised the fitness."""
        shuffled = [self._operators[k] for k in self._rng.permutation(len(self._operators))]
        ranked = sorted(shuffled, key=lambda name: -self.gains[name] / max(1, self.uses[name]))
        while True:
            rank = int(self._rng.integers(len(ranked)))
            fall = rank - ranked.index(self._previous) if self._guided and self._previous else 0
            if self._rng.random() < (1 - RANK_DECAY) ** fall:
                self._previous = ranked[rank]
                self.uses[ranked[rank]] += 1
                return ranked[rank]

    def offer(self, child: Member, parent: Member, operator: str) -> None:
        gained = child.fitness > parent.fitness
        self.gains[operator] += gained
        if gained or not self._guided:
            if len(self.pool) >= POOL_SIZE:  # the original always stays
                del self.pool[self._rng.integers(1, len(self.pool))]
            self.pool.append(child)


def fitness(outputs: Iterable[Floats], labels: Indices | None) -> float:
    """Sum the inconsistency over inputs and pairs of runtimes.

    With labels it is D_MAD. Without, it is the mean difference over the two mean magnitudes, which
    has the same range.
    """
    total = 0.0
    for a, b in itertools.combinations(outputs, 2):
        if labels is not None:
            total += d_mad(a, b, labels).sum()
        else:
            scale = (magnitudes(a) + magnitudes(b)).mean(axis=1) + np.finfo(np.float32).tiny
            total += np.minimum(differences(a, b).mean(axis=1), scale).dot(1 / scale)
    return float(total)


def collapsed(outputs: Iterable[Floats], labels: Indices | None) -> bool:
    """Whether every runtime gives nearly all inputs one class, although the labels do not."""
    if labels is None or _is_one_class(labels):
        return False
    return all(_is_one_class(scores.argmax(axis=1)) for scores in outputs)


def _is_one_class(classes: Indices) -> bool:
    return bool(np.bincount(classes).max() > _COLLAPSED * len(classes))
