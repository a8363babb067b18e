"""Regions that move in whole steps. A point counts steps, so the search halves whole numbers."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.claim.region import Box, Region, add_up
from reludiff.claim.steps import Ladder, nearly_one_more, step_of, steps_within
from reludiff.claim.sweep import Sweep
from reludiff.network import Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.claim.perturbation import Perturbation
    from reludiff.claim.result import Parameters

# A rung of a ladder, and the line `start + k * step` in floats, are each a few roundings from the
# exact value. So they are within these shares of abs(start) + abs(k * step) of each other.
_OFF_IN_DOUBLE, _OFF_IN_SINGLE = 2.0**-49, 2.0**-22
_UNDERFLOW = 2.0**-149

_MOST_VALUES = 1 << 24  # that `values_taken` lists


class SteppedBox(Region):
    """A box in which some inputs take only lower + k * step, and the others any value.

    A point has an entry for each input that can move: its k, or if it has no step its value.
    An upper end that is a whole step but for its digits is the last of them.
    """

    def __init__(
        self,
        lower: Sequence[Fraction],
        upper: Sequence[Fraction],
        steps: Sequence[Fraction],
        description: str = "a box",
        shape: Sequence[int] = (-1,),
    ) -> None:
        """A step of zero is none. The description gains the number of points."""
        if len(steps) != len(lower):
            raise InputError(f"the box has {len(lower)} inputs, but {len(steps)} steps")
        self._box = Box.exact(lower, upper).reshaped(shape)
        self._given = {"lower": lower, "upper": upper, "step": [s and step_of(s) for s in steps]}
        self._steps, self._tops = (np.array(self._given[name], float) for name in ("step", "upper"))
        if not np.abs([self._box.lower, self._tops]).max() < 1e100:
            raise InputError("the ends of a box with steps must be below 1e+100")
        widths = np.array([high - low for low, high in zip(lower, upper, strict=True)], float)
        self._is_free = (self._steps == 0) & (widths > 0)
        strides = np.where(self._steps, self._steps, np.inf)
        self._counts = steps_within(widths, strides) + nearly_one_more(widths, strides)
        for i in np.flatnonzero((self._counts == 0) & (widths > 0) & ~self._is_free):
            raise InputError(
                f"input {i} has a range of {widths[i]:g}, less than its step of {strides[i]:g}: "
                "give both in the units of the network's inputs, or a step of 0 to leave it free"
            )
        self._ladder = Ladder.from_decimals(lower, self._given["step"])
        moves = self._is_free | (self._counts > 0)
        self._moving = np.flatnonzero(moves) if moves.any() else np.zeros(1, np.intp)
        self.whole = ~self._is_free[self._moving]
        self.roots = (self._between(0 * self._counts, self._counts, self._moving),)
        self.outputs, self.arithmetic = None, None
        self.description = description + self.counted_points()

    @property
    def boxes(self) -> tuple[Box, ...]:  # type: ignore[override]
        raise AttributeError(f"the region ({self.description}) is no union of boxes of inputs")

    @cached_property
    def hulls(self) -> tuple[Box, ...]:
        return (self._between(self._at(0 * self._counts), self._at(self._counts), slice(None)),)

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        return {self._box.shape}

    def parts(self) -> Iterator[Region]:
        yield self

    def terms(self) -> dict[str, list[str]]:
        """Return the ends and the steps, as text that `Fraction` reads back exactly."""
        return {name: [*map(str, values)] for name, values in self._given.items()}

    def definition(self) -> list[Any]:
        return [list(json.dumps(self.terms()).encode())]

    def inputs_at(self, points: Floats) -> Floats:
        entries = np.zeros((len(points), self._box.size))
        entries[:, self._moving] = self.nearest(points)
        return np.where(self._is_free, entries, self._at(entries * ~self._is_free))

    def input_at(self, point: Floats, root: int) -> tuple[Floats, Floats]:
        (x,) = self.inputs_at(point[None])
        return x, Region([self._box]).input_at(x, 0)[1] * self._is_free

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        steps = (x - self._box.lower) / np.where(self._steps, self._steps, np.inf)
        return np.where(self._is_free, x, np.rint(steps))[self._moving], 0

    def name_of(self, index: int) -> str:
        i = self._moving[index]
        return f"input {i}" + " in steps" * (not self._is_free[i])

    def first_stage(self, inputs: Floats) -> tuple[Stage, Floats]:
        places = np.full(self._box.size, -1)
        places[self._moving] = np.arange(len(self._moving))
        starts = np.where(self._is_free, 0.0, self._at(0 * self._counts))
        factors = np.where(self._is_free, 1.0, self._steps)
        cut = self._ladder.at(self._counts) - self._at(self._counts)
        off_by = 2 * cut + _OFF_IN_DOUBLE * (np.abs(starts) + self._counts * self._steps)
        linear = Stencil.selection(places[inputs], len(self._moving), factors[inputs])
        return Stage((Term(0, linear),), starts[inputs], None, "region", False), off_by[inputs]

    def values_taken(self) -> Floats | None:
        levels = int(self._counts.max()) + 1
        if not self.is_finite or levels * self.size > _MOST_VALUES:
            return None
        return self._at(np.minimum(np.arange(levels)[:, None], self._counts))

    def _at(self, steps: Floats) -> Floats:
        """The last step may be a little short."""
        return np.minimum(self._ladder.at(steps), self._tops)

    def _between(self, least: Floats, most: Floats, chosen: Indices | slice) -> Box:
        """The box with these ends for the inputs that have steps, and their own for the others."""
        own = self._box.lower, self._box.upper, *self._box.inner
        ends = np.where(self._is_free, own, (least, most, least, most))[:, chosen]
        return Box(ends[0], ends[1], (ends[2], ends[3]))


class SteppedSweep(Sweep):
    """A sweep whose brightness and offsets count steps. With no other parameter it is finite."""

    def __init__(self, samples: Floats, perturbation: Perturbation, description: str) -> None:
        assert perturbation.step
        self._step, self._unit = perturbation.step, float(perturbation.step)
        self._only_steps = not perturbation.contrast and perturbation.directions is None
        flat = np.reshape(samples, (len(samples), -1)).astype(np.float64)
        self._ladder, self._in_single = Ladder.from_samples(flat, self._step)
        super().__init__(samples, perturbation, description)
        self.description += self.counted_points()

    @cached_property
    def whole(self) -> Indices:  # type: ignore[override]
        places = self._places
        return np.isin(range(places["offsets"].stop), [*places["brightness"], *places["offsets"]])

    def inputs_at(self, points: Floats) -> Floats:
        points = self.nearest(points)
        if not self._only_steps:
            return super().inputs_at(points)
        place = self._places["sample"]
        roots = points[:, place].argmax(axis=1) if place else 0
        return self._inputs(roots, self._steps_at(points))

    def input_at(self, point: Floats, root: int) -> tuple[Floats, Floats]:
        if not self._only_steps:
            return super().input_at(self.nearest(point), root)
        return self._inputs(root, self._steps_at(self.nearest(point))), np.zeros(self.size)

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        point, root = super().point_of(x, parameters)
        return np.where(self.whole, np.rint(point / self._unit), point), root

    def name_of(self, index: int) -> str:
        return super().name_of(index) + " in steps" * bool(self.whole[index])

    def first_stage(self, inputs: Floats) -> tuple[Stage, Floats]:
        stage, off_by = super().first_stage(inputs)
        reach = np.max([self._steps_at(np.maximum(-b.lower, b.upper)) for b in self.roots], axis=0)
        sizes = np.abs(self._flat).max(axis=0) + reach * self._unit
        if self._only_steps:  # the ends of a clip are rounded too
            sizes = np.maximum(sizes, np.maximum(-self.lower, self.upper))
        share = _OFF_IN_SINGLE if self._only_steps and self._in_single.any() else _OFF_IN_DOUBLE
        is_exact = self._step.denominator == 1 and np.isin(self._flat % 1, 0).all()
        if is_exact and sizes.max() < 2**24 and share == _OFF_IN_DOUBLE:
            return stage, off_by
        return stage, add_up(off_by, share * sizes[inputs] + _UNDERFLOW)

    def values_taken(self) -> Floats | None:
        ends = [(self._steps_at(box.lower), self._steps_at(box.upper)) for box in self.roots]
        levels = int(max((most - least).max() for least, most in ends)) + 1
        if not self._only_steps or levels * self._flat.size > _MOST_VALUES:
            return None
        return np.concatenate(
            [
                self._inputs(root, np.minimum(least + np.arange(levels)[:, None], most))
                for root, (least, most) in enumerate(ends)
            ]
        )

    def _amounts(self, point: Floats) -> Floats:
        steps = Ladder.from_decimals([Fraction(0)], [self._step]).at(self.nearest(point))
        return np.where(self.whole, steps + 0.0, point)

    def _steps_at(self, points: Floats) -> Floats:
        """How far each input has moved."""
        steps = np.zeros((*points.shape[:-1], self._flat.shape[1]))
        steps[..., self._offset_inputs] = points[..., self._places["offsets"]]
        return np.asarray(steps + points[..., self._places["brightness"]].sum(-1, keepdims=True))

    def _inputs(self, roots: Indices | int, steps: Floats) -> Floats:
        low, high = map(float, self.perturbation.ends)
        x = self._ladder.of(roots).at(steps).clip(low, high)
        with np.errstate(over="ignore"):
            return np.where(self._in_single[roots, None], x.astype(np.float32), x)

    def _root(self, root: int) -> Box:
        box = super()._root(root)
        most = steps_within(box.upper * self.whole, self._unit)
        least, offsets = -most, self._places["offsets"]
        if self._only_steps and not self._places["brightness"]:
            least[offsets], most[offsets] = (
                self._up_to_clip(root, most[offsets], side) for side in (-1, 1)
            )
        ends = np.where(self.whole, (least, most) * 2, (box.lower, box.upper, *box.inner)) + 0.0
        return Box(ends[0], ends[1], (ends[2], ends[3]))

    def _up_to_clip(self, root: int, counts: Floats, side: int) -> Floats:
        """Steps that follow one which has met the clip lead to no other input."""
        end, moved = float(self.perturbation.ends[side > 0]), self._offset_inputs
        steps, room = np.zeros(self._flat.shape[1]), side * (end - self._flat[root, moved])
        steps[moved] = side * np.clip(np.rint(room / self._unit), 0, counts)
        for _ in range(2):
            falls_short = side * (self._ladder.of(root).at(steps)[moved] - end) < 0
            steps[moved] += side * falls_short
        return np.asarray(
            side * np.where(falls_short, counts, np.minimum(side * steps[moved], counts))
        )

    def _hull(self, root: int) -> Box:
        hull, box = super()._hull(root), self.roots[root]
        if not self._only_steps:
            return hull
        least, most = (self._inputs(root, self._steps_at(end)) for end in (box.lower, box.upper))
        return Box(least, most)

    def _ends(self, root: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        if not self._only_steps:
            return super()._ends(root, self._amounts(lower), self._amounts(upper))
        ladder = self._ladder.of(root)
        return ladder.at(self._steps_at(lower)), ladder.at(self._steps_at(upper))
