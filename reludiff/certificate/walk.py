"""Walk the split tree, and close every case on every part of the region.

The two children of a split cover their parent by construction, and a node is dropped only when
none of its cases is open. So the claim holds once no node is left, whatever tree was given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from reludiff.arrays import Floats, Indices
from reludiff.certificate.bounds import Bounds
from reludiff.certificate.cases import Cases
from reludiff.certificate.contents import TUNING_FIELDS, CertificateError, Hint, Split
from reludiff.certificate.layers import DELTA, A, B, Pair
from reludiff.certificate.ranges import Ranges
from reludiff.certificate.tree import Tree

# Lines are chosen by rules that jump, so a leaf that closed in the search may miss here. The first
# rule (see `relax`) is the search's own. A leaf that misses is tried with each of the others, and
# after that it is halved, with the rules in turn.
_RULES = np.array([(2, 0), (64, 0), (2, np.inf), (1, 0), (4, 0), (1 / 64, 0), (2, -np.inf)])

# That goes on for this many steps from a leaf, and for this many boxes per node of the tree in all.
MAX_OWN_STEPS, MAX_OWN_BOXES = 32, 64

_BATCH_BOXES, _BATCH_NEURONS, _BATCH_MEMBERS = 32, 1 << 14, 1 << 22


class _Node(NamedTuple):
    """A node of the tree or, after `own_steps` further tries, all or part of one of its leaves."""

    number: int
    own_steps: int
    share: float  # of the region, for the display of progress
    ranges: Ranges
    is_open: Indices
    hints: dict[int, Hint]  # by case
    best_input: int = 0  # to halve, if a leaf stays open


class Effort(NamedTuple):
    """How many boxes were bounded, and how many of those were the checker's own."""

    boxes: int
    own_boxes: int


def walk(
    pair: Pair,
    cases: Cases,
    tree: Tree,
    roots: list[tuple[Floats, Floats]],
    progress: Callable[[float], None] | None = None,
) -> Effort:
    """Raise CertificateError unless every case is ruled out on every root box."""
    everything = np.ones(len(cases.members), bool)
    waiting = (
        _Node(number, 0, 1 / len(roots), Ranges.of_box(pair, *box), everything, {})
        for number, box in enumerate(roots)
    )
    neurons, members = pair.layers[-1].neurons.stop, cases.members.size
    size = min(_BATCH_BOXES, 1 + _BATCH_NEURONS // neurons, 1 + _BATCH_MEMBERS // members)
    stack: list[_Node] = []
    boxes, own_boxes, done = 0, 0, 0.0
    while batch := [stack.pop() for _ in stack[-size:]] or list(islice(waiting, size)):
        batch = [node._replace(hints=node.hints | tree.hints_at(node.number)) for node in batch]
        for node in _bounded(pair, cases, batch):
            if node.is_open.any():
                stack.extend(_children(tree, node))
            else:
                done += node.share
        boxes += len(batch)
        own_boxes += sum(node.own_steps > 0 for node in batch)
        if own_boxes > MAX_OWN_BOXES * tree.size:
            raise _stays_open(next(node for node in batch if node.own_steps))
        if progress:
            progress(done)
    return Effort(boxes, own_boxes)


def _bounded(pair: Pair, cases: Cases, batch: list[_Node]) -> Iterator[_Node]:
    """Return the nodes with narrower ranges, and with fewer cases open."""
    fields = zip(*(node.ranges for node in batch), strict=True)
    ranges = Ranges(*(np.stack(arrays, axis=1) for arrays in fields))
    bounds = Bounds(pair, ranges, _RULES[[node.own_steps % len(_RULES) for node in batch]])
    is_open = np.array([node.is_open for node in batch]) & ~bounds.is_empty[:, None]
    if cases.members.shape[1] > 1:
        is_open &= ~_closed_by_conditions(cases, bounds, is_open)
    is_open &= ~_closed_by_default(cases, bounds, is_open)
    is_open &= ~_closed_by_hints(pair, cases, bounds, is_open, batch)
    for box, node in enumerate(batch):
        own = Ranges(*(array[:, box] for array in ranges))
        yield node._replace(ranges=own, is_open=is_open[box], best_input=bounds.votes[box].argmax())


def _closed_by_conditions(cases: Cases, bounds: Bounds, is_open: Indices) -> Indices:
    """Cases share conditions, so those are first bounded one by one."""

    def bound(conditions: Indices) -> Floats:
        return cases.bound(bounds, conditions[..., None], np.ones((*conditions.shape, 1)))

    box, case = np.nonzero(is_open)
    members = cases.members[case]
    wanted = np.zeros((len(is_open), len(cases.plus)), bool)
    wanted[box[:, None], members] = True
    upper = bounds.each(wanted, bound)[box[:, None], members]
    is_closed = np.zeros_like(is_open)
    is_closed[box, case] = cases.is_ruled_out(members, upper)
    return is_closed


def _closed_by_default(cases: Cases, bounds: Bounds, is_open: Indices) -> Indices:
    def bound(chosen: Indices) -> Floats:
        return cases.bound(bounds, cases.members[chosen], cases.multipliers[chosen])

    return bounds.each(is_open, bound) < 0


def _closed_by_hints(
    pair: Pair, cases: Cases, bounds: Bounds, is_open: Indices, batch: list[_Node]
) -> Indices:
    def bound(chosen: Indices) -> Floats:
        multipliers = cases.multipliers[chosen]
        tuning = np.full((TUNING_FIELDS, *chosen.shape, pair.layers[-1].neurons.stop), np.nan)
        for (row, box), case in np.ndenumerate(chosen):
            if hint := batch[box].hints.get(int(case)):
                multipliers[row, box] = hint.multipliers
                tuning[:, row, box, hint.neurons] = hint.tuning.T
        return cases.bound(bounds, cases.members[chosen], multipliers, tuning)

    has_hint = np.zeros_like(is_open)
    for box, node in enumerate(batch):
        has_hint[box, list(node.hints)] = True
    return bounds.each(is_open & has_hint, bound) < 0


def _children(tree: Tree, node: _Node) -> list[_Node]:
    if step := tree.split_at(node.number):
        split, index, first = step
        return [_side_of(node._replace(number=first + side), split, index, side) for side in (0, 1)]
    node = node._replace(own_steps=node.own_steps + 1)
    if node.own_steps > MAX_OWN_STEPS:
        raise _stays_open(node)
    if node.own_steps < len(_RULES):
        return [node]
    return [_side_of(node, Split.INPUT, node.best_input, side) for side in (0, 1)]


def _side_of(node: _Node, split: Split, index: int, side: int) -> _Node:
    """Side 0 is the chosen case, or what lies at or below the cut. Side 1 is the rest."""
    node = node._replace(share=node.share / 2)
    if split == Split.CASE:
        is_chosen = np.arange(len(node.is_open)) == index
        return node._replace(is_open=node.is_open & (~is_chosen if side else is_chosen))
    low, high, noise = node.ranges
    where = (slice(DELTA), A, B)[split], index
    cut = 0.5 * low[A, index] + 0.5 * high[A, index] if split == Split.INPUT else 0.0
    if side:
        low = low.copy()
        low[where] = np.maximum(low[where], cut)
    else:
        high = high.copy()
        high[where] = np.minimum(high[where], cut)
    return node._replace(ranges=Ranges(low, high, noise))


def _stays_open(node: _Node) -> CertificateError:
    return CertificateError(
        f"the bounds do not prove the claim at node {node.number} of the tree, "
        "even when it is split further"
    )
