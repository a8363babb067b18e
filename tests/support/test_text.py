from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reludiff.support.text import duration, harmless, index_ranges, rounded_down, rounded_up


@settings(derandomize=True, max_examples=500)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_printed_bounds_enclose_the_value_closely(value):
    low, exact, high = Fraction(rounded_down(value)), Fraction(value), Fraction(rounded_up(value))
    assert low <= exact <= high
    assert high - low <= abs(exact) / 1000


@pytest.mark.parametrize(
    ("value", "down", "up"),
    [
        (0.5, "0.5", "0.5"),
        (0.012341, "0.01234", "0.01235"),
        (-0.012341, "-0.01235", "-0.01234"),
        (0.99999, "0.9999", "1"),
        (1.00001e-7, "1e-07", "1.001e-07"),
        (-0.0, "0", "0"),
        (None, "none", "none"),
        (float("inf"), "none", "none"),
    ],
)
def test_rounding_goes_outwards(value, down, up):
    assert (rounded_down(value), rounded_up(value)) == (down, up)


def test_control_characters_become_visible():
    assert harmless("a\x1b[2J\r\nb\u202e\udcff") == r"a\x1b[2J\r\nb\u202e\udcff"
    assert harmless("réseau 网络 $x$ <b>") == "réseau 网络 $x$ <b>"


def test_durations_take_a_fitting_unit():
    texts = [duration(s) for s in (0.0123, 0.9999, 12.34, 99.99, 7325)]
    assert texts == ["12.3 ms", "1 s", "12.3 s", "1 min 40 s", "2 h 2 min"]


def test_runs_of_indices_are_shortened():
    assert index_ranges([0, 1, 2, 3, 7, 8, 5]) == "0-3, 7, 8, 5"
