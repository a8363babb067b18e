"""The bounds that constraints imply, by the simplex method in exact arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import TypeAlias

from reludiff.claim.constraints import Halfspace
from reludiff.formats.vnnlib.syntax import SpecError

MAX_STEPS = 1 << 20  # for all the boxes of a spec

# An end is a side and an entry. The floor of side 0 is the least x, and of side 1 the least -x.
End: TypeAlias = tuple[int, int]


class Budget:
    """Counts operations on fractions, the long ones for more."""

    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise SpecError(
                f"its constraints between inputs take more than the limit of {MAX_STEPS:,} steps "
                "to work out; it helps to state a lower and an upper bound for each input"
            )


def implied_floors(
    floors: Mapping[End, Fraction], halfspaces: Sequence[Halfspace], budget: Budget
) -> dict[End, Fraction] | None:
    """Return the tightest floor for each end that has none, or None if no point meets them all.

    Ends that are truly unbounded are left out. A strict inequality counts as its closure, which
    can only widen the answer.
    """
    found: dict[End, Fraction] = {}
    for entries, own in _connected(halfspaces):
        if missing := [end for end in product((0, 1), entries) if end not in floors]:
            program = _Program(entries, floors, own, budget)
            if not program.make_feasible():
                return None
            found |= {end: x for end in missing if (x := program.floor(end)) is not None}
    return found


def _connected(halfspaces: Sequence[Halfspace]) -> Iterator[tuple[list[int], list[Halfspace]]]:
    """Yield the groups of entries that constraints link, each with those constraints."""
    uses: dict[int, list[int]] = defaultdict(list)
    for r, halfspace in enumerate(halfspaces):
        for i, _ in halfspace.terms:
            uses[i].append(r)
    while uses:
        entries, rows = [next(reversed(uses))], set[int]()
        seen = set(entries)
        for entry in entries:
            for r in set(uses.pop(entry)) - rows:
                rows.add(r)
                entries += (new := [i for i, _ in halfspaces[r].terms if i not in seen])
                seen.update(new)
        yield entries, [halfspaces[r] for r in sorted(rows)]


class _Program:
    """Variables with floors, of which the *basic* ones are sums of the others.

    The variables are the entries, and -1 - r for the left side of halfspace r. Those that are not
    basic always keep to their floors. Every choice takes the lowest variable that will do, which
    is Bland's rule, so no loop is endless.
    """

    def __init__(
        self,
        entries: list[int],
        floors: Mapping[End, Fraction],
        halfspaces: list[Halfspace],
        budget: Budget,
    ) -> None:
        self._budget = budget
        self._floors = {end: floors[end] for end in product((0, 1), entries) if end in floors}
        self._values = {i: floors.get((0, i), -floors.get((1, i), Fraction(0))) for i in entries}
        self._sums: dict[int, dict[int, Fraction]] = {}
        for r, (terms, threshold, _) in enumerate(halfspaces):
            budget.spend(len(terms))
            self._sums[-1 - r], self._floors[0, -1 - r] = dict(terms), threshold
            self._values[-1 - r] = sum((c * self._values[i] for i, c in terms), Fraction(0))

    def make_feasible(self) -> bool:
        """Bring the basic variables to their floors too, unless one of them cannot get there."""
        while True:
            self._budget.spend(len(self._sums))
            rooms = (
                (self._room((side, v)), side, v) for v in sorted(self._sums) for side in (0, 1)
            )
            broken = next((each for each in rooms if each[0] is not None and each[0] < 0), None)
            if broken is None:
                return True
            room, side, basic = broken
            if (moving := self._mover((1 - side, basic))) is None:
                return False
            assert room is not None
            self._move(moving, -room / abs(self._sums[basic][moving[1]]))
            self._exchange(basic, moving[1])

    def floor(self, end: End) -> Fraction | None:
        """Move towards this end for as long as anything can. None means for ever."""
        while moving := self._mover(end):
            side, free = moving
            stops = [] if (room := self._room(moving)) is None else [(room, free)]
            for basic, terms in self._sums.items():
                factor = terms.get(free)
                if factor and (room := self._room((side ^ (factor < 0), basic))) is not None:
                    stops.append((room / abs(factor), basic))
            if not stops:
                return None
            distance, stopped = min(stops)
            self._move(moving, distance)
            if stopped != free:
                self._exchange(stopped, free)
        return self._signed(end)

    def _signed(self, end: End) -> Fraction:
        return -self._values[end[1]] if end[0] else self._values[end[1]]

    def _room(self, end: End) -> Fraction | None:
        """How far a variable is from its floor on one side, if it has one."""
        return self._signed(end) - self._floors[end] if end in self._floors else None

    def _mover(self, end: End) -> End | None:
        """Return the end towards which a free variable can go, and take this one to its own."""
        side, variable = end
        terms = sorted(self._sums.get(variable, {variable: Fraction(1)}).items())
        self._budget.spend(len(terms))
        ends = ((side ^ (factor < 0), free) for free, factor in terms)
        return next((each for each in ends if self._room(each) != 0), None)

    def _move(self, end: End, distance: Fraction) -> None:
        side, free = end
        change = distance if side else -distance
        self._budget.spend(len(self._sums))
        self._values[free] += change
        for basic, terms in self._sums.items():
            if free in terms:
                self._values[basic] += terms[free] * change

    def _exchange(self, basic: int, free: int) -> None:
        """Solve a basic variable's sum for a free one, and put that into the other sums."""
        own = self._sums.pop(basic)
        pivot = own.pop(free)
        solved = {v: -c / pivot for v, c in own.items()} | {basic: 1 / pivot}
        cost = sum(1 + (c.numerator * c.denominator).bit_length() // 256 for c in solved.values())
        for terms in self._sums.values():
            if factor := terms.pop(free, None):
                self._budget.spend(cost)
                for v, c in solved.items():
                    if total := terms.pop(v, 0) + factor * c:
                        terms[v] = total
        self._sums[free] = solved
