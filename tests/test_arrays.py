import math
import random
from fractions import Fraction

from reludiff.arrays import bracket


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
