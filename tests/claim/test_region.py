import math
from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.region import Box, box_around
from reludiff.support.errors import InputError
from tests.engine.modes import floating_point_mode


@pytest.mark.parametrize("scale", [1e-30, 1e-3, 1, 1e30])
@pytest.mark.parametrize("radius", ["0", "0.1", "0.25", "3e-20", "7e25"])
def test_the_box_encloses_the_exact_one_and_its_inner_ends_are_inside(scale, radius):
    x = np.random.default_rng(0).normal(size=50) * scale
    box = box_around(Box(x, x), float(radius))
    rows = zip(x, box.lower, *box.inner, box.upper, strict=True)
    for center, lower, inner_lower, inner_upper, upper in rows:
        low, high = Fraction(center) - Fraction(radius), Fraction(center) + Fraction(radius)
        assert lower <= low <= inner_lower <= inner_upper <= high <= upper
        assert upper - inner_upper <= 4 * math.ulp(abs(center) + float(radius))


def test_exact_ends_stay_exact_and_clipping_is_outwards():
    box = box_around(Box([0.5, 0], [0.5, 0]), 0.25, (0.1, math.inf))
    assert (box.lower[0], *box.upper) == (0.25, 0.75, 0.25)
    assert box.lower[1] < Fraction("0.1") < box.inner[0][1]


@pytest.mark.parametrize(
    ("radius", "clip", "message"),
    [
        (-1, None, "the radius must be"),
        (math.nan, None, "the radius must be"),
        (1, (1, 0), "leaves no input"),
        (1, (0, 1), r"input 0 is 255, more than the radius outside \[0, 1\]"),
    ],
)
def test_faults(radius, clip, message):
    with pytest.raises(InputError, match=message):
        box_around(Box([255], [255]), radius, clip)


def test_a_subnormal_radius_counts_when_the_caller_flushes_to_zero():
    center, radius = Box([0.0], [0.0]), 2.0**-1030
    with floating_point_mode("flush to zero"):
        box = box_around(center, radius)
    assert box.upper[0] >= Fraction(repr(radius))
