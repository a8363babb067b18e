import math
import random
from fractions import Fraction

import numpy as np

from reludiff.support.arrays import bracket


def test_a_rational_lies_between_neighbouring_floats_or_is_one():
    draw = random.Random(0)
    values = [Fraction(0), Fraction(1, 10**400), Fraction(-1, 10**400)] + [
        Fraction(draw.randint(-(10**20), 10**20) >> draw.randrange(60), draw.choice([1, 3, 8]))
        * Fraction(2) ** draw.randint(-1150, 950)
        for _ in range(2000)
    ]
    for value in values:
        below, above = bracket(value)
        assert below == value == above or below < value < above == math.nextafter(below, math.inf)


def test_a_fraction_of_numpy_integers_does_not_wrap_around():
    for top, bottom in np.random.default_rng(0).integers(1, 1000, (200, 2)):
        assert bracket(Fraction(top, bottom)) == bracket(Fraction(int(top), int(bottom)))
    assert bracket(Fraction(np.int64(1), np.int64(10**6))) == bracket(Fraction(1, 10**6))
