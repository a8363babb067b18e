"""The C parser against exact rational rounding."""

import random
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

from reludiff.formats._decimals import read_rows


def parse(text):
    values = np.empty((1, 1))
    rows, _ = read_rows(text.encode(), 0, values)
    return values[0, 0] if rows else None


def nearest_float32(text):
    value = abs(Fraction(text))
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= value < Fraction(2) ** exponent
    spacing = Fraction(2) ** (max(exponent, -126) - 23)
    rounded = round(value / spacing) * spacing
    return None if rounded >= 2**128 else float(-rounded if text[0] == "-" else rounded)


def test_random_decimals_are_correctly_rounded():
    rng = random.Random(0)
    for _ in range(5000):
        digits = "".join(rng.choices("0123456789", k=rng.choice([1, 6, 9, 17, 19, 20, 40, 150])))
        point = rng.randint(0, len(digits))
        exponent = rng.randint(-50, 42) - point
        text = f"{rng.choice('+-')}{digits[:point]}.{digits[point:]}e{exponent}"
        assert parse(text) == nearest_float32(text), text


def test_decimals_at_and_beside_a_tie_are_rounded_once():
    patterns = np.random.default_rng(0).integers(0, 0x7F7FFFFF, 500, dtype=np.uint32)
    with localcontext(prec=400):
        for bits in [0, 1, 0x7FFFFF, 0x3F800000, *patterns]:
            low, high = np.array([bits, bits + 1], np.uint32).view(np.float32).tolist()
            tie = (Decimal(low) + Decimal(high)) / 2
            assert parse(str(tie)) == (high if bits % 2 else low)
            for nudge in map(Decimal, ("1e-17", "1e-30", "1e-200")):
                assert parse(str(tie * (1 + nudge))) == high
                assert parse(str(tie * (1 - nudge))) == low


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.", 1),
        (".5", 0.5),
        ("+25E-001", 2.5),
        ("0e99999999999999999999999", 0),
        ("1e-99999999999999999999999", 0),
        ("0." + "0" * 5000 + "1e5001", 1),
        ("3.4028235e38", float(np.finfo(np.float32).max)),
        ("\n ,\n// note\n\t7 , // seven", 7),
    ],
    ids=range(8),
)
def test_spellings(text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    "text",
    ["", ".", "-", "1e", "1e+", "--1", "1.2.3", "1-2", "1 2", "1/2", "0x10", "nan", "3.5e38"],
)
def test_what_is_not_one_finite_number_stops_the_reading(text):
    assert parse(text) is None


def test_negative_zero_keeps_its_sign():
    assert np.signbit(parse("-0.0"))
