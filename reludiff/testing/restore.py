"""B with some of its layers taken back from A."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from reludiff.errors import InputError
from reludiff.network import Network, Stage, Term
from reludiff.testing.subjects import NetworkSubject


def restored(
    a: NetworkSubject, b: NetworkSubject, pairs: Sequence[tuple[int, int]], layers: Collection[int]
) -> Network:
    """Return the network that has A's stages for these of A's layers, and B's for the others."""
    sides = (a, b)
    chosen = tuple(zip(*pairs, strict=True))
    stages: list[Stage] = []
    # For each side, where its values are in the new network. A matched layer's serves both.
    places: tuple[dict[int, int], ...] = ({0: 0}, {0: 0})
    for pair in pairs:
        side = 0 if pair[0] in layers else 1
        subject, place = sides[side], places[side]
        for value in subject.segment(pair[side], chosen[side]):
            if value not in place:
                stage = subject.network.stages[value - 1]
                if not all(term.source in place for term in stage.terms):
                    raise InputError("the layers of A and B are not joined in the same order")
                terms = tuple(Term(place[source], linear) for source, linear in stage.terms)
                stages.append(replace(stage, terms=terms))
                place[value] = len(stages)
        places[1 - side][sides[1 - side].ends[pair[1 - side]]] = place[subject.ends[pair[side]]]
    return replace(b.network, stages=tuple(stages), name=f"{b.network.name}, restored", model=None)
