"""What is left to prove. A goal is a part of the region, and the cases not yet ruled out there.

The first goals are the region's boxes with their cases. A split leaves two goals that cover the old
one, and a goal goes away only when bounds have closed all its cases. So wherever the claim is false
some goal remains, whichever steps are taken.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.advice import Advice
from reludiff.certificate.trusted.bounds import Bounds
from reludiff.certificate.trusted.cases import Cases
from reludiff.certificate.trusted.layers import Pair
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.support.arrays import Floats, Indices


class _Goal(NamedTuple):
    ranges: Ranges
    is_open: Indices  # by case


class Goals:
    """Goals have numbers, and box k of the region starts as goal k."""

    def __init__(
        self,
        pair: Pair,
        cases: Cases,
        boxes: list[tuple[Floats, Floats]],
        whole: Indices | None = None,
    ) -> None:
        """`whole` marks the inputs that take whole numbers only."""
        self.pair, self.cases, self._boxes, self._whole = pair, cases, boxes, whole
        self._left: dict[int, _Goal | None] = dict.fromkeys(range(len(boxes)))  # None: as at first
        self._new_numbers = itertools.count(len(boxes))

    def __len__(self) -> int:
        return len(self._left)

    def __contains__(self, number: int) -> bool:
        return number in self._left

    def cut(self, number: int, side: int, neuron: int) -> int:
        """Cut an input in the middle, or a sum at zero. Returns the upper part, as a new goal."""
        (low, high, noise), is_open = self._goal(number)
        at = side, neuron
        cut = 0.5 * low[at] + 0.5 * high[at] if neuron < self.pair.inputs else 0.0
        raised, lowered = low.copy(), high.copy()
        raised[at], lowered[at] = max(low[at], cut), min(high[at], cut)
        if neuron < self.pair.inputs and self._whole is not None and self._whole[neuron]:
            raised[at], lowered[at] = min(np.floor(cut) + 1, high[at]), np.floor(cut)
        self._left[number] = _Goal(Ranges(low, lowered, noise), is_open)
        return self._add(_Goal(Ranges(raised, high, noise), is_open))

    def set_apart(self, number: int, case: int) -> int:
        """Leave a goal with one case. Returns all its other cases, as a new goal."""
        ranges, is_open = self._goal(number)
        is_chosen = np.arange(len(is_open)) == case
        self._left[number] = _Goal(ranges, is_open & is_chosen)
        return self._add(_Goal(ranges, is_open & ~is_chosen))

    def bound(self, numbers: list[int], advice: Advice) -> None:
        """Narrow some goals' ranges, and close the cases that the bounds rule out."""
        goals = [self._goal(number) for number in numbers]
        ranges = Ranges.stacked([goal.ranges for goal in goals])
        bounds = Bounds(self.pair, ranges, advice)
        is_open = np.array([goal.is_open for goal in goals]) & ~bounds.is_empty[:, None]
        is_open = _still_open(self.cases, bounds, is_open, advice)
        for box, number in enumerate(numbers):
            if is_open[box].any():
                self._left[number] = _Goal(ranges.of(box), is_open[box])
            else:
                del self._left[number]

    def _goal(self, number: int) -> _Goal:
        return self._left[number] or _Goal(
            Ranges.of_box(self.pair, *self._boxes[number]), self.cases.in_box(number)
        )

    def _add(self, goal: _Goal) -> int:
        number = next(self._new_numbers)
        self._left[number] = goal
        return number


def _still_open(cases: Cases, bounds: Bounds, is_open: Indices, advice: Advice) -> Indices:
    """Try the (boxes, cases) that are open in three ways, the cheapest first."""

    def as_usual(chosen: Indices) -> Floats:
        return cases.bound(bounds, cases.members[chosen], cases.multipliers[chosen])

    def as_hinted(chosen: Indices) -> Floats:
        return cases.bound(bounds, cases.members[chosen], *advice.hints(chosen))

    if cases.members.shape[1] > 1:
        is_open = is_open & ~_closed_by_conditions(cases, bounds, is_open)
    is_open = is_open & ~(bounds.each(is_open, as_usual) < 0)
    return is_open & ~(bounds.each(is_open & advice.has_hint, as_hinted) < 0)


def _closed_by_conditions(cases: Cases, bounds: Bounds, is_open: Indices) -> Indices:
    """Cases share conditions, so those are first bounded one by one."""

    def alone(conditions: Indices) -> Floats:
        return cases.bound(bounds, conditions[..., None], np.ones((*conditions.shape, 1)))

    box, case = np.nonzero(is_open)
    members = cases.members[case]
    wanted = np.zeros((len(is_open), len(cases.plus)), bool)
    wanted[box[:, None], members] = True
    upper = bounds.each(wanted, alone)[box[:, None], members]
    is_closed = np.zeros_like(is_open)
    is_closed[box, case] = cases.is_ruled_out(members, upper)
    return is_closed
