"""The ACAS Xu properties. Every step is exact, and the box is rounded outwards once at the end."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from reludiff.files import read_text
from reludiff.network import Header
from reludiff.paper.folder import shipped_file
from reludiff.region import Box, Region
from reludiff.result import Units

# The header of all 45 `.nnet` files. Their ONNX copies leave it out, and take normalised inputs.
STANDARD_HEADER = Header(
    minima=np.array([0.0, -3.141593, -3.141593, 100.0, 0.0]),
    maxima=np.array([60760.0, 3.141593, 3.141593, 1200.0, 1200.0]),
    means=np.array([19791.091, 0.0, 0.0, 650.0, 600.0]),
    ranges=np.array([60261.0, 6.28318530718, 6.28318530718, 1100.0, 1200.0]),
    output_mean=7.5188840201005975,
    output_range=373.94992,
)

_HALVES = {6: (16, 26)}


def acas_xu_region(number: int, header: Header | None, units: Units) -> Region:
    """Return a property's boxes, clipped to the header's limits."""
    table = [line.split(",") for line in read_text(shipped_file("acas_xu.csv")).splitlines()[1:]]
    rows = [row for row in table if int(row[0]) in _HALVES.get(number, (number,))]
    boxes = [_box(row[2::2], row[3::2], header or STANDARD_HEADER, units) for row in rows]
    description = "ACAS Xu" if len(boxes) == 1 else "ACAS Xu, both halves"
    return Region(boxes, description, [int(rows[0][1])])


def _box(lower: list[str], upper: list[str], header: Header, units: Units) -> Box:
    ends = []
    for low, high, *entries in zip(lower, upper, *(a.tolist() for a in header[:4]), strict=True):
        minimum, maximum, mean, scale = entries
        pair = [Fraction(min(max(Fraction(end), minimum), maximum)) for end in (low, high)]
        if units == "network":
            pair = sorted((end - Fraction(mean)) / Fraction(scale) for end in pair)
        ends.append(pair)
    return Box.exact(*zip(*ends, strict=True))
