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
from reludiff.certificate.trusted.halfspaces import Halfspaces
from reludiff.certificate.trusted.layers import Pair
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.support.arrays import Floats, Indices


class _Goal(NamedTuple):
    ranges: Ranges
    is_open: Indices  # by case
    root: int
    box: Floats  # (2, inputs) ends as the cuts alone have left them. They say where to cut next.


class Goals:
    """Goals have numbers, and box k of the region starts as goal k."""

    def __init__(
        self,
        pair: Pair,
        cases: Cases,
        boxes: list[tuple[Floats, Floats]],
        whole: Indices | None = None,
        halfspaces: Halfspaces | None = None,
    ) -> None:
        """`whole` marks the inputs that take whole numbers only. `halfspaces` are the boxes'."""
        self.pair, self.cases, self._boxes, self._whole = pair, cases, boxes, whole
        self._halfspaces = halfspaces
        self._left: dict[int, _Goal | None] = dict.fromkeys(range(len(boxes)))  # None: as at first
        self._new_numbers = itertools.count(len(boxes))

    def __len__(self) -> int:
        return len(self._left)

    def __contains__(self, number: int) -> bool:
        return number in self._left

    def cut(self, number: int, side: int, neuron: int) -> int:
        """Cut an input in the middle, or a sum at zero. Returns the upper part, as a new goal."""
        goal = self._goal(number)
        top = bottom = 0.0  # of the lower part, and of the upper one
        below, above = goal.box.copy(), goal.box.copy()
        if neuron < self.pair.inputs:
            least, most = goal.box[:, neuron]
            top = bottom = 0.5 * least + 0.5 * most
            if self._whole is not None and self._whole[neuron]:
                top, bottom = np.floor(top), min(np.floor(top) + 1, most)
            below[1, neuron], above[0, neuron] = top, bottom
        (low, high, noise), at = goal.ranges, (side, neuron)
        raised, lowered = low.copy(), high.copy()
        raised[at], lowered[at] = max(low[at], bottom), min(high[at], top)
        self._left[number] = goal._replace(ranges=Ranges(low, lowered, noise), box=below)
        return self._add(goal._replace(ranges=Ranges(raised, high, noise), box=above))

    def set_apart(self, number: int, case: int) -> int:
        """Leave a goal with one case. Returns all its other cases, as a new goal."""
        goal = self._goal(number)
        is_chosen = np.arange(len(goal.is_open)) == case
        self._left[number] = goal._replace(is_open=goal.is_open & is_chosen)
        return self._add(goal._replace(is_open=goal.is_open & ~is_chosen))

    def bound(self, numbers: list[int], advice: Advice) -> None:
        """Narrow some goals' ranges, and close the cases that the bounds rule out."""
        goals = [self._goal(number) for number in numbers]
        ranges = Ranges.stacked([goal.ranges for goal in goals])
        halfspaces = self._halfspaces and self._halfspaces.of([goal.root for goal in goals])
        bounds = Bounds(self.pair, ranges, advice, halfspaces)
        is_open = np.array([goal.is_open for goal in goals]) & ~bounds.is_empty[:, None]
        is_open = _still_open(self.cases, bounds, is_open, advice)
        for box, number in enumerate(numbers):
            if is_open[box].any():
                self._left[number] = goals[box]._replace(
                    ranges=ranges.of(box), is_open=is_open[box]
                )
            else:
                del self._left[number]

    def _goal(self, number: int) -> _Goal:
        if goal := self._left[number]:
            return goal
        box = np.array(self._boxes[number])
        return _Goal(Ranges.of_box(self.pair, *box), self.cases.in_box(number), number, box)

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
    wanted = np.zeros((len(is_open), len(cases.offset)), bool)
    wanted[box[:, None], members] = True
    upper = bounds.each(wanted, alone)[box[:, None], members]
    is_closed = np.zeros_like(is_open)
    is_closed[box, case] = cases.is_ruled_out(members, upper)
    return is_closed
