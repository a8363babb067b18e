"""What the report shows beyond the result. All of it is measured at points, and none is proved."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reludiff.claim.region import Box
from reludiff.network import Arithmetic, Network
from reludiff.network.counterparts import counterparts
from reludiff.support.arrays import Floats

_GRID = 48
_MOST_CANDIDATES = 1024
_WORK = 1 << 35  # multiplications for one figure, which gets no fewer than these points
_FEWEST_POINTS = 16
_ROWS_AT_ONCE = 128
_SMALLEST_SIDE = 8


class Slice(NamedTuple):
    """abs(B - A) on a grid over one or two inputs. `point` is where the others are taken from."""

    inputs: tuple[int, ...]
    axes: tuple[Floats, ...]
    differences: Floats
    point: Floats

    def crosses(self, level: float | None) -> bool:
        values = self.differences
        return level is not None and bool((values < level).any() and (values > level).any())

    def where(self, through: Floats, holds: Callable[[Floats], bool]) -> Slice | None:
        """Blank out what is no point of the region. An equality may leave nothing to draw."""
        values, point = self.differences.copy(), through.copy()
        for place in np.ndindex(values.shape):
            point[list(self.inputs)] = [axis[k] for axis, k in zip(self.axes, place, strict=True)]
            values[place] = values[place] if holds(point) else np.nan
        is_seen = np.count_nonzero(~np.isnan(values)) > len(self.axes[0]) * (values.ndim - 1) + 1
        return self._replace(differences=values) if is_seen else None


class Pair(NamedTuple):
    """Two networks, and how they were compared."""

    a: Network
    b: Network
    outputs: Sequence[int]
    arithmetic: Arithmetic
    inputs_at: Callable[[Floats], Floats] = np.asarray  # of the region's points

    def affordable(self, points: int) -> int:
        """Return how many of the points that a figure wants it can have."""
        work = 1 + self.a.multiplications + self.b.multiplications
        return min(points, max(_FEWEST_POINTS, _WORK // work))

    def difference(self, points: Floats) -> Floats:
        """Return the largest abs(B - A) over the chosen outputs, at each point."""
        x = self.inputs_at(points)
        with np.errstate(all="ignore"):
            gaps = self.b(x, self.arithmetic) - self.a(x, self.arithmetic)
        return np.abs(gaps[:, list(self.outputs)]).max(axis=1)

    def layer_errors(self, points: Floats) -> list[float | None]:
        """Return the largest abs(B - A) at each layer's output, neuron against neuron.

        It is None where a layer of A has no counterpart in B.
        """
        a, b = self.a, self.b
        found = counterparts(a.outline, b.outline)
        errors: list[float | None] = [None] * len(a.layers)
        for x in _rows(self.inputs_at(points), min(a.rows_at_once, b.rows_at_once)):
            values_a, values_b = a.trace(x, self.arithmetic), b.trace(x, self.arithmetic)
            for k, counterpart in found.items():
                with np.errstate(all="ignore"):
                    gaps = np.abs(values_b[counterpart.value] - values_a[a.layer_output(k)])
                errors[k] = float(gaps.max(initial=errors[k] or 0.0))
        return errors

    def slice_through(self, point: Floats, box: Box) -> Slice | None:
        """Vary the two inputs that move the difference most. None if no input is free."""
        inputs = self._most_telling(point, box)
        if not inputs:
            return None
        side = math.isqrt(self.affordable(_GRID**2))
        axes = tuple(np.linspace(box.lower[i], box.upper[i], side) for i in inputs)
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        differences = []
        for values in _rows(grid.reshape(-1, len(inputs))):
            points = np.tile(point, (len(values), 1))
            points[:, inputs] = values
            differences.append(self.difference(points))
        shaped = np.concatenate(differences).reshape(grid.shape[:-1])
        return Slice(tuple(inputs), axes, shaped, point[inputs])

    def _most_telling(self, point: Floats, box: Box) -> list[int]:
        """Move each free input alone to the far end of its range, and see what changes most."""
        widths = box.upper - box.lower
        count = self.affordable(min(int(np.count_nonzero(widths)), _MOST_CANDIDATES))
        free = np.argsort(-widths, kind="stable")[:count]
        far_end = np.where(point - box.lower > box.upper - point, box.lower, box.upper)
        before, changes = self.difference(point[None]), [np.empty(0)]
        for inputs in _rows(free):
            points = np.tile(point, (len(inputs), 1))
            points[np.arange(len(inputs)), inputs] = far_end[inputs]
            with np.errstate(all="ignore"):
                changes.append(np.abs(self.difference(points) - before))
        return sorted(free[np.argsort(-np.concatenate(changes), kind="stable")[:2]].tolist())


def as_image(values: Floats, shape: Sequence[int] | None) -> Floats | None:
    """Return an input as (height, width, channels), or None if it does not look like an image."""
    sides = [side for side in shape or values.shape if side != 1]
    if len(sides) == 1:
        sides = [math.isqrt(values.size)] * 2
    if math.prod(sides) != values.size:
        return None
    match sides:
        case [3, _, _]:
            image = values.reshape(sides).transpose(1, 2, 0)
        case [height, width] | [height, width, 3]:
            image = values.reshape(height, width, -1)
        case _:
            return None
    return image if min(image.shape[:2]) >= _SMALLEST_SIDE else None


def _rows(array: Floats, step: int = _ROWS_AT_ONCE) -> Iterator[Floats]:
    return (array[start : start + step] for start in range(0, len(array), step))
