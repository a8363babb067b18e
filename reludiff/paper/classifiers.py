"""The MNIST and HAR properties: a box around a test sample, checked on the output of its label."""

from __future__ import annotations

import numpy as np

from reludiff.claim.region import Box, Region, box_around
from reludiff.paper.folder import data_file, shipped_file
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import read_text

_PIXELS = 784
_HAR_FEATURES = 561


def mnist_region(digit: int, perturb: float | None) -> Region:
    """Each pixel moves by up to `perturb` grey levels."""
    perturb = 3 if perturb is None else perturb
    label, levels = _mnist_digit(digit)
    box = _over_255(box_around(Box(levels, levels), perturb, (0, 255)))
    return Region([box], f"MNIST test digit {digit}, every pixel +-{perturb:g}/255", [label])


def mnist_pixel_region(digit: int, three: bool, count: int | None, seed: int | None) -> Region:
    """A few pixels take any value, and the others stay as they are."""
    if three and count is not None:
        raise InputError("give either three pixels (-t) or a number of pixels (-x)")
    count = 3 if count is None else count
    if not 1 <= count <= _PIXELS:
        raise InputError(f"the number of free pixels must be 1 to {_PIXELS}, not {count}")
    free = _listed_pixels(digit, three, count) if seed is None else _drawn_pixels(digit, seed)
    label, lower = _mnist_digit(digit)
    upper = lower.copy()
    lower[free[:count]], upper[free[:count]] = 0, 255
    drawn = "" if seed is None else f", drawn with seed {seed}"
    description = f"MNIST test digit {digit}, {count} of its pixels free{drawn}"
    return Region([_over_255(Box(lower, upper))], description, [label])


def har_region(sample: int, perturb: float | None) -> Region:
    """Each feature moves by up to `perturb`, within [-1, 1]."""
    perturb = 0.1 if perturb is None else perturb
    row = _read_row(data_file("har_test_100.csv"), sample, 1 + _HAR_FEATURES)
    # Each decimal of the file lies between the two neighbours of its float64.
    below, above = np.nextafter(row[1:], -np.inf), np.nextafter(row[1:], np.inf)
    box = box_around(Box(below, above, (above, below)), perturb, (-1, 1))
    return Region([box], f"HAR test sample {sample}, every feature +-{perturb:g}", [int(row[0])])


def _mnist_digit(digit: int) -> tuple[int, Floats]:
    row = _read_row(shipped_file("mnist_test_100.csv"), digit, 1 + _PIXELS)
    return int(row[0]), row[1:]


def _listed_pixels(digit: int, three: bool, count: int) -> list[int]:
    name, length = ("reludiff", 10) if three else ("neurodiff", 30)
    if count > length:
        raise InputError(f"NeuroDiff lists {length} pixels a digit: for more, give --pixel-seed")
    try:
        path = data_file(f"mnist_pixels_{name}.csv")
    except InputError as error:
        raise InputError(f"{error}; or draw pixels with --pixel-seed") from error
    pixels = _read_row(path, digit, length).tolist()
    if not all(pixel.is_integer() and 0 <= pixel < _PIXELS for pixel in pixels):
        raise _damaged(path, digit)
    return [int(pixel) for pixel in pixels]


def _drawn_pixels(digit: int, seed: int) -> list[int]:
    """Shuffle with `random()` alone, the one stream that Python keeps the same across versions."""
    import random

    draw = random.Random(f"{seed} {digit}").random
    return sorted(range(_PIXELS), key=lambda _: draw())


def _read_row(path: str, index: int, length: int) -> Floats:
    try:
        row = np.array(read_text(path).split("\n", index + 1)[index].split(","), np.float64)
    except (IndexError, ValueError) as error:
        raise _damaged(path, index) from error
    if len(row) != length or not np.isfinite(row).all():
        raise _damaged(path, index)
    return row


def _damaged(path: str, index: int) -> InputError:
    return InputError(f"{path}, line {index + 1}: it is damaged: run 'reludiff data fetch'")


def _over_255(box: Box) -> Box:
    inner = -_over_255_down(-box.inner[0]), _over_255_down(box.inner[1])
    return Box(_over_255_down(box.lower), -_over_255_down(-box.upper), inner)


def _over_255_down(levels: Floats) -> Floats:
    """The largest float64 at most levels / 255.

    256 q is exact, and within a factor of two of the level, so their difference is exact too.
    """
    quotient = levels / 255
    too_large = 256 * quotient - levels > quotient
    return np.where(too_large, np.nextafter(quotient, -np.inf), quotient)
