"""From a property's number to its region."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units
from reludiff.formats.networks import Source, load_sized
from reludiff.network import Header, Network
from reludiff.paper.classifiers import har_region, mnist_pixel_region, mnist_region
from reludiff.paper.folder import shipped_file
from reludiff.support.errors import InputError
from reludiff.support.files import read_text
from reludiff.support.floating import in_standard_mode

ACAS_XU = (*range(1, 17), 26)
MNIST = range(400, 500)
HAR = range(1000, 1100)


@in_standard_mode
def paper_property(
    number: int,
    network: Source,
    perturb: float | None = None,
    *,
    three_pixels: bool = False,
    pixels: int | None = None,
    pixel_seed: int | None = None,
    units: Units = "network",
) -> Region:
    """Return one of the paper's regions, with the one output that it checks.

    Args:
        number: ACAS Xu 1-16 and 26 (6 is 16 and 26 together), MNIST 400-499, or HAR 1000-1099.
        network: The network that it is for. An ACAS Xu box is normalised by its header, or by that
            of the ACAS Xu files if it has none.
        perturb: The radius: 3 grey levels for MNIST and 0.1 for HAR, unless given.
        three_pixels: Fix an MNIST digit but for the three pixels that ReluDiff's paper frees.
        pixels: Fix an MNIST digit but for this many pixels of NeuroDiff's list.
        pixel_seed: Draw the free pixels with this seed, in place of the papers' lists.
        units: Whether the region is in the network's units or in its header's raw ones.
    """
    frees_pixels = three_pixels or pixels is not None
    if number not in (*ACAS_XU, *MNIST, *HAR):
        raise InputError(
            f"there is no property {number}: "
            "ACAS Xu has 1-16 and 26, MNIST 400-499, and HAR 1000-1099"
        )
    if frees_pixels and number not in MNIST:
        raise InputError("free pixels (-t, -x) apply only to the MNIST properties, 400-499")
    if pixel_seed is not None and not frees_pixels:
        raise InputError("a pixel seed needs a number of pixels to free (-t or -x)")

    if number in ACAS_XU:
        if perturb is not None:
            raise InputError("a perturbation (-p) applies only to the MNIST and HAR properties")
        network = _read(number, network, 5)
        region = acas_xu_region(number, network.header, units)
    else:
        network = _read(number, network, 784 if number in MNIST else 561)
        if number in HAR:
            region = har_region(number - HAR.start, perturb)
        elif frees_pixels:
            region = mnist_pixel_region(number - MNIST.start, three_pixels, pixels, pixel_seed)
        else:
            region = mnist_region(number - MNIST.start, perturb)
    boxes = region.boxes
    if number not in ACAS_XU and units == "raw" and network.header:
        boxes = tuple(_in_raw_units(box, network.header) for box in boxes)
    unused = "; -p has no effect on it" if frees_pixels and perturb is not None else ""
    return Region(boxes, f"property {number} ({region.description}{unused})", region.outputs)


def _read(number: int, source: Source, inputs: int) -> Network:
    network = load_sized(source, lambda: [(inputs,)])
    if network.input_size != inputs:
        raise InputError(
            f"property {number} has {inputs} inputs, but {network.name} takes {network.input_size}"
        )
    return network


def _in_raw_units(box: Box, header: Header) -> Box:
    def convert(lower: list[float], upper: list[float]) -> Box:
        rows = zip(lower, upper, header.ranges.tolist(), header.means.tolist(), strict=True)
        ends = [
            sorted(Fraction(end) * Fraction(scale) + Fraction(mean) for end in (low, high))
            for low, high, scale, mean in rows
        ]
        return Box.exact(*zip(*ends, strict=True))

    outer = convert(box.lower.tolist(), box.upper.tolist())
    inner = convert(box.inner[0].tolist(), box.inner[1].tolist())
    return Box(outer.lower, outer.upper, inner.inner)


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
