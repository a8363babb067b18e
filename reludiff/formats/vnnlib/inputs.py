"""From inequalities on inputs to a box, and the constraints that cut it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.claim.constraints import Halfspace
from reludiff.claim.region import Box, Region
from reludiff.claim.untied import Untied
from reludiff.formats.vnnlib.declarations import Declarations
from reludiff.formats.vnnlib.implied import Budget, End, implied_floors
from reludiff.formats.vnnlib.syntax import SpecError
from reludiff.formats.vnnlib.terms import Conjunction, Inequality
from reludiff.support.arrays import bracket

_CONTRADICTION = "its constraints contradict each other"


class Piece(NamedTuple):
    """One of the sets whose union is the region.

    Attributes:
        nearest: For each entry whose range holds no float64, such as 0.1 alone, the nearest one.
    """

    box: Box
    constraints: tuple[Halfspace, ...]
    nearest: dict[int, float]

    def key(self) -> tuple[bytes, frozenset[Halfspace]]:
        """Return what is equal for two pieces that are the same to a proof and to a witness."""
        ends = np.array([self.box.lower, self.box.upper, *self.box.inner]) + 0.0  # -0 is 0
        return ends.tobytes(), frozenset(self.constraints)


class Entries:
    """Where a spec's inputs stand in a box: the first network's, then the second one's own.

    An input is *tied*, and so one entry for both networks, only if every case says that they get
    the same value there. Any other relation stays a constraint.
    """

    def __init__(
        self, declarations: Declarations, common: Conjunction, cases: Iterable[Conjunction]
    ) -> None:
        self._declarations = declarations
        self._count = declarations.input_size()
        self._untied: list[int] = []
        if len(declarations.networks) == 2:
            always = _orders(common) | set.intersection(*map(_orders, cases))
            self._untied = [i for i in range(self._count) if not {(0, i), (1, i)} <= always]
        self._own = {i: self._count + k for k, i in enumerate(self._untied)}
        self.size = self._count + len(self._untied)

    def halfspace(self, inequality: Inequality) -> Halfspace:
        factors: dict[int, Fraction] = {}
        for (_, network, position), factor in inequality.terms:
            entry = self._own.get(position, position) if network else position
            factors[entry] = factors[entry] + factor if entry in factors else factor
        terms = tuple(sorted(item for item in factors.items() if item[1]))
        return Halfspace(terms, inequality.threshold, inequality.strict)

    def name(self, entry: int) -> str:
        """Spell an entry as the spec does."""
        if entry < self._count:
            return self._declarations.input_name(entry)
        return self._declarations.input_name(self._untied[entry - self._count], 1)

    def unbounded(self, side: int, entry: int) -> SpecError:
        cause = f"the input {self.name(entry)} is unbounded {('below', 'above')[side]}"
        if entry < self._count:
            return SpecError(cause)
        twin = self.name(self._untied[entry - self._count])
        return SpecError(f"{cause}: bound it, or tie it by (== {twin} {self.name(entry)})")

    def region(self, pieces: Sequence[Piece], name: str) -> Region:
        boxes, constraints, _ = zip(*pieces, strict=True)
        extent = "input box" if len(boxes) == 1 else f"{len(boxes):,} input boxes"
        description = f"the {'constrained ' * any(constraints)}{extent} of {name}"
        if self._untied:
            of_b = [self._own.get(i, i) for i in range(self._count)]
            region: Region = Untied(boxes, of_b, description)
        else:
            region = Region(boxes, description)
        if self._declarations.element_type == "float32":
            region.arithmetic = "float32"
        return region.with_constraints(constraints) if any(constraints) else region


def _orders(inequalities: Conjunction) -> set[End]:
    """Return (0, i) where A's input i is said to be at least B's, and (1, i) where at most."""
    found = set()
    for ((variable, factor), *others), threshold, strict in inequalities:
        if others == [(variable._replace(network=1), -factor)] and not (threshold or strict):
            found.add((int(factor < 0), variable.position))
    return found


class _Floor(NamedTuple):
    """x >= value, or > if strict. The larger of two floors is the tighter."""

    value: Fraction
    strict: bool


class InputLimits:
    """What some inequalities say of the entries. Side 0 has the floors of x, and side 1 of -x."""

    def __init__(self, entries: Entries) -> None:
        self.emptiness = ""  # why no input is within the limits
        self._entries, self._budget = entries, Budget()
        self._floors: dict[End, _Floor] = {}
        self._outer = np.full((2, entries.size), -np.inf)
        self._inner = self._outer.copy()
        self._constraints: list[Halfspace] = []

    def narrowed(self, inequalities: Iterable[Inequality]) -> InputLimits:
        """Return these limits with more inequalities."""
        limits = copy.copy(self)
        for name in ("_floors", "_outer", "_inner", "_constraints"):
            setattr(limits, name, getattr(self, name).copy())
        for inequality in inequalities:
            limits._add(self._entries.halfspace(inequality))
        return limits

    def piece(self) -> Piece | None:
        """Return the box and its constraints, or None if they are seen to hold no input."""
        while self._constraints and not self.emptiness and self._put_in_fixed():
            pass
        if self._constraints and not self.emptiness and np.isinf(self._outer).any():
            self._add_implied()
        if self.emptiness:
            return None
        for side, entry in np.argwhere(np.isinf(self._outer))[:1].tolist():
            raise self._entries.unbounded(side, entry)
        box = Box(self._outer[0], 0.0 - self._outer[1], (self._inner[0], 0.0 - self._inner[1]))
        vague = np.flatnonzero(np.greater(*box.inner)).tolist()
        nearest = {i: float(self._floors[0, i].value) for i in vague}
        return Piece(box, tuple(self._constraints), nearest)

    def _add(self, halfspace: Halfspace) -> None:
        terms, threshold, strict = halfspace
        if len(terms) > 1:
            self._constraints.append(halfspace)
        elif terms:
            ((entry, factor),) = terms
            self._raise_floor(int(factor < 0), entry, _Floor(threshold / abs(factor), strict))
        elif threshold > 0 or (strict and not threshold):
            self.emptiness = _CONTRADICTION

    def _put_in_fixed(self) -> bool:
        """Replace fixed entries by their exact values. Return whether any constraint had one."""
        used = [i for halfspace in self._constraints for i, _ in halfspace.terms]
        self._budget.spend(len(used))
        ends = {i: (self._floors.get((0, i)), self._floors.get((1, i))) for i in used}
        fixed = {i: low.value for i, (low, up) in ends.items() if low and up == (-low.value, False)}
        constraints, self._constraints = self._constraints, []
        for terms, threshold, strict in constraints:
            known = sum(c * fixed[i] for i, c in terms if i in fixed)
            others = tuple(term for term in terms if term[0] not in fixed)
            self._add(Halfspace(others, threshold - known, strict))
        return bool(fixed)

    def _add_implied(self) -> None:
        """Every input that meets the constraints keeps to these bounds, so none is lost."""
        stated = {end: floor.value for end, floor in self._floors.items()}
        implied = implied_floors(stated, self._constraints, self._budget)
        if implied is None:
            self.emptiness = _CONTRADICTION
        for (side, entry), value in (implied or {}).items():
            self._raise_floor(side, entry, _Floor(value, strict=False))

    def _raise_floor(self, side: int, position: int, floor: _Floor) -> None:
        if (side, position) in self._floors and floor <= self._floors[side, position]:
            return
        self._floors[side, position] = floor
        try:
            outer, inner = bracket(floor.value)
        except OverflowError as error:
            name = self._entries.name(position)
            raise SpecError(f"a bound on {name} is too large for float64") from error
        # A proof covers the closed box, but a counterexample must keep off a strict end.
        self._outer[side, position] = outer
        self._inner[side, position] = math.nextafter(outer, math.inf) if floor.strict else inner
        if opposite := self._floors.get((1 - side, position)):
            overlap = floor.value + opposite.value
            if overlap > 0 or (overlap == 0 and (floor.strict or opposite.strict)):
                name = self._entries.name(position)
                self.emptiness = f"the bounds on {name} leave it no value"
