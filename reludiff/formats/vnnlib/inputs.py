"""From inequalities on inputs to a box."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reludiff.claim.region import Box
from reludiff.formats.vnnlib.declarations import Declarations
from reludiff.formats.vnnlib.syntax import SpecError
from reludiff.formats.vnnlib.terms import Inequality
from reludiff.support.arrays import bracket


class _Floor(NamedTuple):
    """x >= value, or > if strict. The larger of two floors is the tighter."""

    value: Fraction
    strict: bool


class InputLimits:
    """What some inequalities say of the inputs.

    Side 0 holds the floors of each x, and side 1 those of -x. The two networks' inputs share their
    limits, which is right once each pair is tied; `box` insists on that.
    """

    def __init__(self, declarations: Declarations) -> None:
        self.emptiness = ""  # why no input is within the limits
        self._declarations = declarations
        self._size = declarations.input_size()
        self._floors: dict[tuple[int, int], _Floor] = {}
        self._outer = np.full((2, self._size), -np.inf)
        self._inner = self._outer.copy()
        self._ordered = np.zeros((2, self._size), bool)  # x_f >= x_g, and x_g >= x_f
        self._coupled: Inequality | None = None

    def narrowed(self, inequalities: Iterable[Inequality]) -> InputLimits:
        """Return these limits with more inequalities."""
        limits = copy.copy(self)
        for name in ("_floors", "_outer", "_inner", "_ordered"):
            setattr(limits, name, getattr(self, name).copy())
        for inequality in inequalities:
            limits._add(inequality)
        return limits

    def box(self) -> Box | None:
        """Return the box, or None if it is empty. Only tied inputs can be said to clash."""
        name = self._declarations.input_name
        if len(self._declarations.networks) == 2:
            for i in np.flatnonzero(~self._ordered.all(axis=0)).tolist():
                raise SpecError(
                    "untied inputs are not supported: both networks must get the same input, "
                    f"but nothing says (== {name(i)} {name(i, 1)})"
                )
        if self.emptiness:
            return None
        if self._coupled:
            names = [name(v.position, v.network) for v, _ in self._coupled.terms[:2]]
            raise SpecError(
                f"a constraint couples the inputs {' and '.join(names)}: "
                "only boxes and unions of boxes are supported"
            )
        for side, i in np.argwhere(np.isinf(self._outer))[:1].tolist():
            raise SpecError(f"the input {name(i)} is unbounded {('below', 'above')[side]}")
        return Box(self._outer[0], 0.0 - self._outer[1], (self._inner[0], 0.0 - self._inner[1]))

    def _add(self, inequality: Inequality) -> None:
        (variable, factor), *others = inequality.terms
        side, position = int(factor < 0), variable.position
        twin = variable._replace(network=1), -factor
        if not others:
            floor = _Floor(inequality.threshold / abs(factor), inequality.strict)
            self._raise_floor(side, position, floor)
        elif others == [twin] and not (inequality.threshold or inequality.strict):
            self._ordered[side, position] = True
        else:
            self._coupled = inequality

    def _raise_floor(self, side: int, position: int, floor: _Floor) -> None:
        if (side, position) in self._floors and floor <= self._floors[side, position]:
            return
        self._floors[side, position] = floor
        try:
            outer, inner = bracket(floor.value)
        except OverflowError as error:
            name = self._declarations.input_name(position)
            raise SpecError(f"a bound on {name} is too large for float64") from error
        # A proof covers the closed box, but a counterexample must keep off a strict end.
        self._outer[side, position] = outer
        self._inner[side, position] = math.nextafter(outer, math.inf) if floor.strict else inner
        if opposite := self._floors.get((1 - side, position)):
            overlap = floor.value + opposite.value
            if overlap > 0 or (overlap == 0 and (floor.strict or opposite.strict)):
                name = self._declarations.input_name(position)
                self.emptiness = f"the bounds on {name} leave it no value"
