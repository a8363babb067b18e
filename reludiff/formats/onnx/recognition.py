"""Finding the convolution that a stencil is. A guess counts only if it rebuilds the very taps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reludiff.formats.onnx.windows import Slide, convolution_taps
from reludiff.network import Stencil
from reludiff.support.arrays import Indices


class Convolution(NamedTuple):
    """A Conv node's geometry. The stencil's output i is the node's flat output `order[i]`."""

    channels: int
    channels_last: bool
    groups: int
    slides: list[Slide]
    order: Indices


def as_convolution(stencil: Stencil) -> Convolution | None:
    """Return the 1-D or 2-D convolution of the whole input that a stencil computes, if any."""
    filters, rows = len(stencil.weights), len(stencil.taps)
    groups, rest = divmod(filters * rows, stencil.output_size)
    if rest or filters % groups or rows % groups:
        return None
    positions = rows // groups
    if np.any(stencil.kernel_of // (filters // groups) != stencil.taps_of // positions):
        return None
    order = stencil.kernel_of * positions + stencil.taps_of % positions
    for depth, last in itertools.product(_divisors(stencil.fan_in)[::-1], (False, True)):
        channels = depth * groups
        if stencil.input_size % channels:
            continue
        flat = np.arange(stencil.input_size)
        places = flat.reshape(-1, channels).T if last else flat.reshape(channels, -1)
        first = stencil.taps[:positions, : stencil.fan_in // depth]  # of the first channel
        for slides in _guesses(first // channels if last else first, places.shape[1]):
            image = places.reshape(1, channels, *(slide.size for slide in slides))
            if np.array_equal(convolution_taps(image, slides, groups), stencil.taps):
                return Convolution(channels, last, groups, slides, order)
    return None


def _guesses(table: Indices, area: int) -> Iterator[list[Slide]]:
    """Yield geometries that may give one channel's table of (positions, kernel entries)."""
    if table.max() >= area:
        return
    for width, columns, kernel in itertools.product(*map(_squarest_first, (area, *table.shape))):
        grid = table.reshape(-1, columns, table.shape[1] // kernel, kernel)
        down = _slide(grid.max(axis=(1, 3)) // width, area // width)
        if down:
            across = _slide(np.where(grid < 0, -1, grid % width).max(axis=(0, 2)), width)
            if across:
                yield [down, across]


def _slide(coordinates: Indices, size: int) -> Slide | None:
    """Fit coordinate = position * stride + entry * dilation - before, where it is not padding."""
    steps, kernel = coordinates.shape
    stride, dilation = _step(coordinates), _step(coordinates.T)
    position, entry = np.unravel_index(coordinates.argmax(), coordinates.shape)
    before = int(position * stride + entry * dilation - coordinates.max())
    after = (steps - 1) * stride + (kernel - 1) * dilation + 1 - before - size
    if min(stride, dilation) < 1 or before < 0 or after <= -stride:
        return None
    slide = Slide(size, kernel, stride, dilation, before, max(after, 0), steps)
    expected = slide.coordinates()
    expected[(expected < 0) | (expected >= size)] = -1
    return slide if np.array_equal(expected, coordinates) else None


def _step(coordinates: Indices) -> int:
    """Return the distance from one row to the next, or 1 if no two rows show it."""
    both = (coordinates[1:] >= 0) & (coordinates[:-1] >= 0)
    return int(np.diff(coordinates, axis=0)[both][0]) if both.any() else 1


def _divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


def _squarest_first(n: int) -> list[int]:
    return sorted(_divisors(n), key=lambda side: abs(side * side - n))
