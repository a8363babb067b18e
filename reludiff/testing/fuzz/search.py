"""LEMON's search: which model to mutate next, with which operator, and which mutants to keep.

LEMON's fitness knows nothing of operators that no model has yet, so new traits count as a gain too.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from reludiff.support.arrays import Floats, Indices
from reludiff.testing.metrics import d_mad, differences, magnitudes
from reludiff.testing.mutate import Mutant, mutate

POOL_SIZE = 51
RANK_DECAY = 0.08
MOST_NEW_NODES = 16  # beyond the original's, in a model of the pool
_DRAWS = 8  # for one mutant, less one for each mutant since the last new trait
_SIZES = ("hidden_size", "group", "value")
_COLLAPSED = 0.95  # the share of inputs in one class at which a classifier is no longer one


@dataclass(eq=False)
class Member:
    """A model of the pool. `history` lists the mutations that led to it."""

    model: onnx.ModelProto
    fitness: float
    history: tuple[str, ...] = ()
    shows_a_bug: bool = False
    draws: int = 0


class Search:
    """Unguided, it draws parents and operators uniformly, and keeps any small mutant that runs."""

    def __init__(
        self, first: Member, operators: Sequence[str], rng: np.random.Generator, guided: bool
    ) -> None:
        self.pool = [first]
        self.uses: Counter[str] = Counter()
        self.gains: Counter[str] = Counter()
        self._operators, self._rng, self._guided = list(operators), rng, guided
        self._previous: str | None = None
        self._seen, self._stale = traits(first.model), 0

    def draw(self) -> tuple[Member, Mutant] | None:
        """Return a parent and its mutant: the first of a few that has a new trait, or the last."""
        drawn = None
        for _ in range(max(1, _DRAWS - self._stale) if self._guided else 1):
            parent = self.parent()
            if mutant := mutate(parent.model, self.operator(), self._rng):
                drawn = parent, mutant
                if traits(mutant.model) - self._seen:
                    break
        return drawn

    def parent(self) -> Member:
        """Roulette: the less often a model has been drawn, the likelier it is."""
        odds = np.array([1 / (member.draws + 1) if self._guided else 1 for member in self.pool])
        member = self.pool[self._rng.choice(len(odds), p=odds / odds.sum())]
        member.draws += 1
        return member

    def operator(self) -> str:
        """Metropolis-Hastings over the operators, ranked by how often they gained."""
        shuffled = [self._operators[k] for k in self._rng.permutation(len(self._operators))]
        ranked = sorted(shuffled, key=lambda name: -self.gains[name] / max(1, self.uses[name]))
        while True:
            rank = int(self._rng.integers(len(ranked)))
            fall = rank - ranked.index(self._previous) if self._guided and self._previous else 0
            if self._rng.random() < (1 - RANK_DECAY) ** fall:
                self._previous = ranked[rank]
                self.uses[ranked[rank]] += 1
                return ranked[rank]

    def offer(self, mutant: Mutant, child: Member | None, parent: Member) -> None:
        """Take note of a mutant that was run. It has no `child` if it is unfit to be a parent.

        Guided, one that shows a bug is none either: its heirs would only show that bug again.
        """
        is_new = bool(traits(mutant.model) - self._seen)
        self._seen |= traits(mutant.model)
        self._stale = 0 if is_new else self._stale + 1
        is_fitter = child is not None and not child.shows_a_bug and child.fitness > parent.fitness
        self.gains[mutant.operator] += is_new or is_fitter
        growth = len(mutant.model.graph.node) - len(self.pool[0].model.graph.node)
        if child is None or growth > MOST_NEW_NODES:
            return
        if not self._guided or is_fitter or (is_new and not child.shows_a_bug):
            if len(self.pool) >= POOL_SIZE:  # the original always stays
                del self.pool[self._rng.integers(1, len(self.pool))]
            self.pool.append(child)


def traits(model: onnx.ModelProto) -> set[tuple[str, bytes]]:
    """Return each operator, alone and with each of its attributes' values but for sizes."""
    return {
        (node.op_type, setting)
        for node in model.graph.node
        for setting in (
            b"",
            *(a.SerializeToString() for a in node.attribute if a.name not in _SIZES),
        )
    }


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
