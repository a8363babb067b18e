"""Regions that move in whole steps. A point counts steps, so the search halves whole numbers."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.claim.region import Box, Region, add_up, exactly
from reludiff.claim.steps import MAX_STEPS, Ladder, nearly_one_more, step_of, steps_within
from reludiff.claim.sweep import Sweep
from reludiff.network import Dense, Relu, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.claim.constraints import Halfspace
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

    Attributes:
        listed: The inputs whose k picks from a rising list of whole numbers instead.
        pieces: If there are any, the region is only what lies in one of these boxes of inputs.
    """

    def __init__(
        self,
        lower: Sequence[Fraction],
        upper: Sequence[Fraction],
        steps: Sequence[Fraction],
        description: str = "a box",
        shape: Sequence[int] = (-1,),
        listed: Mapping[int, Sequence[int]] | None = None,
        pieces: Sequence[Box] = (),
    ) -> None:
        """A step of zero is none, and a list overrides the ends and the step of its input.

        The description gains the number of points.
        """
        if len(steps) != len(lower):
            raise InputError(f"the box has {len(lower)} inputs, but {len(steps)} steps")
        lower, upper, steps = [*lower], [*upper], [*steps]
        self.listed, self.pieces = {}, tuple(pieces)
        for i, values in sorted((listed or {}).items()):
            gaps = _gaps(values, i, len(steps))
            lower[i], upper[i] = Fraction(values[0]), Fraction(values[-1])
            steps[i] = Fraction(min(gaps, default=1))
            if len(gaps) > 1:
                self.listed[i] = tuple(values)
        self._box = Box.exact(lower, upper).reshaped(shape)
        self.given = {"lower": lower, "upper": upper, "step": [s and step_of(s) for s in steps]}
        self._steps, self._tops = (np.array(self.given[name], float) for name in ("step", "upper"))
        if not np.abs([self._box.lower, self._tops]).max() < 1e100:
            raise InputError("the ends of a box with steps must be below 1e+100")
        widths = np.array([high - low for low, high in zip(lower, upper, strict=True)], float)
        self._is_free = (self._steps == 0) & (widths > 0)
        strides = np.where(self._steps, self._steps, np.inf)
        self._counts = steps_within(widths, strides) + nearly_one_more(widths, strides)
        for i in np.flatnonzero((self._counts == 0) & (widths > 0) & ~self._is_free).tolist():
            raise InputError(
                f"input {i} has a range of {widths[i]:g}, less than its step of {strides[i]:g}: "
                "give both in the units of the network's inputs, or a step of 0 to leave it free"
            )
        self._counts[list(self.listed)] = [len(values) - 1 for values in self.listed.values()]
        self._ladder = Ladder.from_decimals(lower, self.given["step"])
        moves = self._is_free | (self._counts > 0)
        self._moving = np.flatnonzero(moves) if moves.any() else np.zeros(1, np.intp)
        self.whole = ~self._is_free[self._moving]
        self._spans = [*map(self._span_in, pieces)] or [(self._box, 0 * self._counts, self._counts)]
        self.roots = tuple(self._between(*span, self._moving) for span in self._spans)
        self.outputs, self.arithmetic = None, None
        self.description = description + self.counted_points()

    @classmethod
    def from_terms(cls, terms: Mapping[str, Any], shape: Sequence[int]) -> SteppedBox:
        """Undo `terms`. Text that it could not have given raises ValueError or TypeError."""
        lower, upper, steps = ([*map(_rational, terms[k])] for k in ("lower", "upper", "step"))
        rows = ([*map(int, str(row).split())] or [-1] for row in terms.get("listed", ()))
        ends = (np.array(str(row).split(), float).reshape(4, -1) for row in terms.get("pieces", ()))
        pieces = [Box(each[0], each[1], (each[2], each[3])) for each in ends]
        return cls(lower, upper, steps, "a box", shape, {i: rest for i, *rest in rows}, pieces)

    @property
    def boxes(self) -> tuple[Box, ...]:  # type: ignore[override]
        raise AttributeError(f"the region ({self.description}) is no union of boxes of inputs")

    @cached_property
    def hulls(self) -> tuple[Box, ...]:
        return tuple(
            self._between(box, self._at(least), self._at(most), slice(None))
            for box, least, most in self._spans
        )

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        return {self._box.shape}

    def parts(self) -> Iterator[Region]:
        if len(self.roots) == 1:
            yield self
            return
        lower, upper, steps = self.given.values()
        for root, piece in enumerate(self.pieces):
            part = SteppedBox(lower, upper, steps, "a box", self._box.shape, self.listed, [piece])
            yield self._with_constraints_of(root, part)

    def terms(self) -> dict[str, list[str]]:
        """Return all that defines it but its constraints, as exact text."""
        ends = (np.ravel([box.lower, box.upper, *box.inner]).tolist() for box in self.pieces)
        more = {
            "listed": [" ".join(map(str, (i, *values))) for i, values in self.listed.items()],
            "pieces": [" ".join(map(repr, each)) for each in ends],
        }
        own = {name: [*map(str, values)] for name, values in self.given.items()}
        return own | {name: rows for name, rows in more.items() if rows}

    def sides(self, root: int) -> list[str]:
        """Return in words what each input can be in a root, with every digit."""
        (box, least, most), hull = self._spans[root], self.hulls[root]
        lower, upper, steps = self.given.values()
        ends = (lower, upper) if box is self._box else (hull.lower.tolist(), hull.upper.tolist())
        return [
            f"{{{', '.join(map(str, self.listed[i][int(least[i]) : int(most[i]) + 1]))}}}"
            if i in self.listed
            else f"[{low}, {high}]" + f" by {step}" * bool(step)
            for i, (low, high, step) in enumerate(zip(*ends, steps, strict=True))
        ]

    def definition(self) -> list[Any]:
        return [list(json.dumps(self.terms()).encode()), *self._definition_of_constraints()]

    def on_points(self, halfspace: Halfspace) -> Halfspace:
        """An input with a step counts as the exact lower + k * step, of which it is the float."""
        from reludiff.claim.constraints import Halfspace

        places = {i: k for k, i in enumerate(self._moving.tolist())}
        terms, threshold, strict = halfspace
        own, threshold = [], Fraction(exactly(threshold))
        for i, factor in ((i, Fraction(exactly(c))) for i, c in terms if c):
            if not 0 <= i < self.size:
                raise InputError(f"a constraint names input {i}, but there are {self.size}")
            start, top, step = (self.given[name][i] for name in ("lower", "upper", "step"))
            if i in self.listed and len(terms) == 1:
                sums = [factor * value for value in self.listed[i]]
                met = sum(each > threshold if strict else each >= threshold for each in sums)
                sign, first = (1, len(sums) - met) if factor > 0 else (-1, 1 - met)
                return Halfspace(((places[i], Fraction(sign)),), Fraction(first))
            if i in self.listed or start + int(self._counts[i]) * step > top:
                raise InputError(
                    f"the values of {super().name_of(i)} are not evenly spaced, so a constraint "
                    + ("can name it only by itself" if i in self.listed else "cannot name it")
                )
            if self._is_free[i]:
                own.append((places[i], factor))
            else:
                threshold -= factor * start
                own += [(places[i], factor * step)] if self._counts[i] else []
        return Halfspace(tuple(own), threshold, strict)

    def inputs_at(self, points: Floats) -> Floats:
        entries = np.zeros((len(points), self._box.size))
        entries[:, self._moving] = self.nearest(points)
        return np.where(self._is_free, entries, self._at(entries * ~self._is_free))

    def input_at(self, point: Floats, root: int) -> tuple[Floats, Floats]:
        doubt = np.zeros(self._box.size)
        doubt[self._moving] = super().input_at(self.nearest(point), root)[1]
        return self.inputs_at(point[None])[0], doubt * self._is_free

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        point = np.where(self._is_free, x, np.rint(self._steps_to(x)))[self._moving]
        return point, self.root_of(point)

    def name_of(self, index: int) -> str:
        i = self._moving[index]
        return super().name_of(i) + " in steps" * (not self._is_free[i])

    def stages_before(self) -> tuple[Stage, ...]:
        """A list's values lie on a line in k that bends by relu(k - j) wherever its gaps change."""
        if not self.listed:
            return ()
        inputs, knots, _ = self._bends
        linear = Stencil.selection(np.searchsorted(self._moving, inputs), len(self._moving))
        return (Stage((Term(0, linear),), -knots, Relu(), "region", False),)

    def first_stage(self, inputs: Floats) -> tuple[Stage, Floats]:
        places = np.full(self._box.size, -1)
        places[self._moving] = np.arange(len(self._moving))
        starts = np.where(self._is_free, 0.0, self._at(0 * self._counts))
        factors = np.where(self._is_free, 1.0, self._steps)
        cut = self._ladder.at(self._counts) - self._at(self._counts)
        off_by = 2 * cut + _OFF_IN_DOUBLE * (np.abs(starts) + self._counts * self._steps)
        for i, values in self.listed.items():  # whole numbers, and so exact
            factors[i], off_by[i] = values[1] - values[0], 0.0
        terms = [Term(0, Stencil.selection(places[inputs], len(self._moving), factors[inputs]))]
        if self.listed:
            owners, _, changes = self._bends
            terms.append(Term(1, Dense((inputs[:, None] == owners) * changes)))
        return Stage(tuple(terms), starts[inputs], None, "region", False), off_by[inputs]

    def values_taken(self) -> Floats | None:
        levels = int(self._counts.max()) + 1
        if self._is_free.any() or levels * self.size > _MOST_VALUES:
            return None
        return self._at(np.minimum(np.arange(levels)[:, None], self._counts))

    @cached_property
    def _bends(self) -> tuple[Indices, Floats, Floats]:
        """For each bend: its input, the k at which it is, and by how much the gap changes there."""
        changes = {i: np.diff(values, 2) for i, values in self.listed.items()}
        bends = [(i, k + 1, own[k]) for i, own in changes.items() for k in np.flatnonzero(own)]
        if len(bends) * self.size > _MOST_VALUES:
            raise InputError(
                f"its inputs times its categories are past the limit of {_MOST_VALUES:,}"
            )
        inputs, knots, amounts = np.array(bends, float).T
        return inputs.astype(np.intp), knots, amounts

    def _at(self, steps: Floats) -> Floats:
        """The last step may be a little short."""
        x = np.minimum(self._ladder.at(steps), self._tops)
        for i, values in self.listed.items():
            x[..., i] = np.take(values, steps[..., i].astype(np.intp), mode="clip")
        return x

    def _steps_to(self, x: Floats) -> Floats:
        """How many steps lead to an input. That is not whole if it lies between two values."""
        steps = (x - self._box.lower) / np.where(self._steps, self._steps, np.inf)
        for i, values in self.listed.items():
            ends = values[0] - 1, *values, values[-1] + 1
            steps[i] = np.interp(x[i], ends, range(-1, len(values) + 1))
        return np.asarray(steps)

    def _span_in(self, piece: Box) -> tuple[Box, Floats, Floats]:
        """Return a piece, with the least and the most steps that lead into it."""
        if piece.size != self._box.size:
            raise InputError("the boxes of a region must have the same number of inputs")
        least, most = (np.rint(self._steps_to(end)).clip(0, self._counts) for end in piece.inner)
        has_step = self._steps > 0
        least += has_step & (self._at(least) < piece.inner[0])
        most -= has_step & (self._at(most) > piece.inner[1])
        return piece, least, most

    def _between(self, box: Box, least: Floats, most: Floats, chosen: Indices | slice) -> Box:
        """The box with these ends for the inputs that have steps, and its own for the others."""
        own = box.lower, box.upper, *box.inner
        ends = np.where(self._is_free, own, (least, most, least, most))[:, chosen]
        return Box(ends[0], ends[1], (ends[2], ends[3]))


def _gaps(values: Sequence[int], index: int, size: int) -> set[int]:
    """Return the distances between neighbours in a list."""
    gaps = {high - low for low, high in pairwise(values)}
    is_sound = 0 <= index < size and values and min(gaps, default=1) > 0
    if not is_sound or max(-values[0], values[-1]) > MAX_STEPS // 2:
        raise InputError(
            f"input {index} must list rising whole numbers, of at most {MAX_STEPS // 2:,} in size"
        )
    return gaps


def _rational(text: str) -> Fraction:
    if not re.fullmatch(r"-?\d{1,2300}(/[1-9]\d{0,2300})?", text, re.ASCII):
        raise ValueError(f"{text[:40]!r} is no fraction")
    return Fraction(text)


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
