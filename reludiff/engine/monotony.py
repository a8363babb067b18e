"""Claims that one network is monotone, which are proved by the signs of its slopes.

Such a claim has no room to spare where the two inputs meet, so bounds on values, which round, can
never close it. But let B be A, and let each untied input of B lie on a known side of A's. Go from
A's input to B's, one entry at a time. If a sum of the outputs rises on no leg of that way, anywhere
in the box around both, then it is no higher at B's input. If it falls on a leg that has some
length, it is lower.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from reludiff.claim.query import Query, claimed_pair
from reludiff.claim.question import Avoids, Constraint
from reludiff.claim.units import headers_differ
from reludiff.claim.untied import Untied
from reludiff.exact.slopes import has_slopes, slopes_along
from reludiff.lowering.intervals import Enclosure
from reludiff.network import Dense, Network, Stage, Term
from reludiff.support.arrays import Floats, Indices

# In multiplications: what one proof may take, or one that bounds on values might make instead; and
# one batch of its boxes.
_MOST_WORK, _LITTLE_WORK, _WORK_AT_ONCE = 1 << 42, 1 << 34, 1 << 26
_NEURON_WORK = 200  # what a neuron costs beside its products

_FEW_KINKS = 6  # then their slopes are taken one at a time, in place of halving an input
_NOISE = 1e-12  # a rise that is this share of the outputs may be rounding


_Offer = Callable[[Floats, int], None]


class _Leg(NamedTuple):
    """B's `input` may lie on this side of A's, and if it `has_length`, it does."""

    input: int
    side: int
    has_length: bool


def rule_out(query: Query, is_open: Indices, offer: _Offer) -> None:
    """Clear the (roots, cases) that slopes rule out, one by one, since the time may run out.

    Args:
        offer: Gets a point and its root, where a sum was seen to rise that must not.
    """
    claim, region, question = query.claim, query.claim.region, query.claim.question
    if not (isinstance(region, Untied) and isinstance(question, Avoids) and _is_one_network(query)):
        return
    network = claimed_pair(*query.given, claim.layer, claim.logits, claim.units, region)[0]
    if not has_slopes(network):
        return
    for root, box in enumerate(region.roots):
        ends = np.stack(region.inputs_of(np.stack([box.lower, box.upper])))
        hull = Enclosure(ends[:, 0].min(axis=0), ends[:, 1].max(axis=0))
        slopes = _Signs(network, hull, partial(_offer_pair, offer, region, root))
        legs = list(_legs(region, root))
        for number in np.flatnonzero(is_open[root]).tolist():
            constraints = question.cases[number].constraints
            is_open[root, number] = not any(slopes.rule_out(each, legs) for each in constraints)


def _is_one_network(query: Query) -> bool:
    """Folded constants are known only within a tolerance, so their sources must be equal too."""
    a, b = query.given
    if query.claim.arithmetic != "real":
        return False
    return a is b or (a.digest() == b.digest() and a.model == b.model and not headers_differ(a, b))


def _legs(region: Untied, root: int) -> Iterator[_Leg]:
    box, halfspaces = region.roots[root], region.constraints[root] if region.constraints else ()
    for i, own in enumerate(region.of_b.tolist()):
        if own == i:
            continue
        # For each side, the least that B's input lies on that side by, and whether it is more.
        gaps = {
            1: (box.lower[own] - box.upper[i], False),
            -1: (box.lower[i] - box.upper[own], False),
        }
        for terms, threshold, strict in halfspaces:
            for side in gaps:
                if dict(terms) == {own: Fraction(side), i: Fraction(-side)}:
                    gaps[side] = max(gaps[side], (threshold, strict))
        sides = [side for side, (gap, _) in gaps.items() if gap >= 0][:1] or gaps
        yield from (_Leg(i, side, gaps[side] > (0, False)) for side in sides)


def _offer_pair(offer: _Offer, region: Untied, root: int, of_a: Floats, of_b: Floats) -> None:
    offer(region.point_of(of_a, {"input_b": of_b})[0], root)


class _Signs:
    """Proofs about the signs of one network's slopes on one box."""

    def __init__(
        self, network: Network, hull: Enclosure, offer: Callable[[Floats, Floats], None]
    ) -> None:
        self._network, self._hull, self._offer = network, hull, offer
        self._never_rises = cache(self._prove)

    def rule_out(self, constraint: Constraint, legs: list[_Leg]) -> bool:
        """Whether the constraint says that a sum is higher in B than in A, and that never is."""
        terms, threshold, strict = constraint.b, constraint.threshold, constraint.strict
        opposite = sorted((j, -factor) for j, factor in constraint.a)
        if sorted(terms) != opposite or threshold < 0 or len(dict(terms)) < len(terms):
            return False
        falling = None
        if threshold == 0 and not strict:
            falling = next((leg for leg in legs if leg.has_length), None)
            if falling is None:
                return False
        work = _LITTLE_WORK if threshold else _MOST_WORK
        return all(self._never_rises(tuple(terms), leg, leg == falling, work) for leg in legs)

    def _prove(
        self, terms: tuple[tuple[int, Fraction], ...], leg: _Leg, must_fall: bool, work: int
    ) -> bool:
        """Each box that is left open gives way to two that cover it, and all its slopes."""
        network = _summed(self._network, terms)
        if not has_slopes(network):
            return False
        neurons = sum(stage.width for stage in network.stages)
        rows = 3 + int((self._hull.lower < self._hull.upper).sum())
        cost = 8 * rows * (network.multiplications + _NEURON_WORK * neurons)
        waiting = [(*(end[None] for end in self._hull), np.zeros((1, neurons), np.int8))]
        at_once = _WORK_AT_ONCE // cost + 1
        while waiting:
            lower, upper, sides = batch = waiting.pop()
            if len(lower) > at_once:
                waiting += zip(*(np.array_split(part, 2) for part in batch), strict=True)
                continue
            work -= cost * max(len(lower), at_once // 16)
            if work < 0 or self._is_seen_to_rise(network, lower, upper, leg):
                return False
            (least, most), kinks, inputs = slopes_along(
                network, Enclosure(lower, upper), leg.input, sides
            )
            rise = (most if leg.side > 0 else -least)[:, 0]
            is_open = ~(rise < 0 if must_fall else rise <= 0)
            middle = lower / 2 + upper / 2
            inputs = np.where((lower < middle) & (middle < upper), inputs, 0.0)
            if (is_open & ~(inputs.max(axis=1) > 0)).any():  # no halving would narrow its slopes
                return False
            if is_open.any():
                waiting.append(_split(*(x[is_open] for x in (*batch, kinks, inputs))))
        return True

    def _is_seen_to_rise(self, network: Network, lower: Floats, upper: Floats, leg: _Leg) -> bool:
        starts = lower / 2 + upper / 2
        ends = starts.copy()
        starts[:, leg.input], ends[:, leg.input] = (lower[:, leg.input], upper[:, leg.input])[
            :: leg.side
        ]
        before, after = network(starts)[:, 0], network(ends)[:, 0]
        rises = after - before - _NOISE * (1 + np.abs(before))
        if not rises.max() > 0:
            return not np.isfinite(rises).all()
        self._offer(starts[rises.argmax()], ends[rises.argmax()])
        return True


def _summed(network: Network, terms: tuple[tuple[int, Fraction], ...]) -> Network:
    """Return the network whose one output is this sum, over its largest factor."""
    weights, largest = (
        np.zeros((1, network.output_size)),
        max((abs(c) for _, c in terms), default=0),
    )
    for j, factor in terms:
        share = factor / (largest or 1)
        weights[0, j] = float(share) or (5e-324 if share else 0.0)  # too small for `has_slopes`
    total = Stage((Term(len(network.stages), Dense(weights)),), np.zeros(1), tolerance=2.0**-52)
    return replace(network, stages=(*network.stages, total))


def _split(
    lower: Floats, upper: Floats, sides: Indices, kinks: Floats, inputs: Floats
) -> tuple[Floats, Floats, Indices]:
    """Return two children of each box: with either slope of one kink, or its halves."""
    unset = np.where(sides == 0, kinks, 0.0)
    by_kink = (unset.max(axis=1) > 0) & (np.count_nonzero(kinks, axis=1) <= _FEW_KINKS)
    at_kink = by_kink[:, None] & (unset.argmax(axis=1)[:, None] == np.arange(sides.shape[1]))
    at_input = ~by_kink[:, None] & (inputs.argmax(axis=1)[:, None] == np.arange(lower.shape[1]))
    middle = lower / 2 + upper / 2
    return (
        np.concatenate([lower, np.where(at_input, middle, lower)]),
        np.concatenate([np.where(at_input, middle, upper), upper]),
        np.concatenate([sides - at_kink, sides + at_kink]),
    )
