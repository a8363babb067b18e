"""Reading the value of an option or a cell from its text."""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

from reludiff.support.arrays import exact
from reludiff.support.errors import InputError

_MOST_OUTPUTS = 1 << 24
_HINTS = {",": "write a decimal point", "/": "write it as a decimal"}


def output_list(text: str) -> list[int] | list[str] | Literal["all"]:
    """Read `all`, names, or indices and ranges such as `0,3-5`, which blanks may part too."""
    if text.strip().lower() == "all":
        return "all"
    if re.search(r"[^\d\s,.;+-]", text):
        return [name.strip() for name in text.split(",")]
    indices: list[int] = []
    for part in text.replace(",", " ").split() or [""]:
        ends = part.split("-", 1)
        if not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
            raise InputError(f"give 'all', names, or indices such as 0,3-5, not '{text}'")
        if int(ends[-1]) + len(indices) >= _MOST_OUTPUTS:
            raise InputError(f"'{text}' is past the limit of {_MOST_OUTPUTS:,} outputs")
        indices += range(int(ends[0]), int(ends[-1]) + 1)
    return indices


def number(text: str) -> float:
    """Read a number with a decimal point."""
    try:
        return float(text)
    except ValueError:
        hint = next((f"; {hint}" for mark, hint in _HINTS.items() if mark in text), "")
        raise InputError(f"'{text}' is not a number{hint}") from None


def numbers(text: str) -> float | tuple[float, ...]:
    """Read a number, or several with commas between. `1,5` might be either, and is refused."""
    if re.fullmatch(r"\s*\d*,\d+([eE][+-]?\d+)?\s*", text):
        raise InputError(
            f"'{text}' is not a number; write a decimal point, and in a list too, as in 1.0,5.0"
        )
    return tuple(map(number, text.split(","))) if "," in text else number(text)


def fraction(text: str) -> Fraction | float:
    """Read a number, or a fraction such as 1/255."""
    above, stroke, below = text.partition("/")
    if not stroke:
        return number(text)
    try:
        return exact(above.strip()) / exact(below.strip())
    except (ValueError, ZeroDivisionError):
        raise InputError(f"'{text[:40]}' is neither a number nor a fraction like 1/255") from None


def fraction_or_file(text: str) -> Fraction | float | str:
    """Read a number or a fraction. What looks like neither names a file."""
    is_number = re.fullmatch(r"\s*[+-]?(nan|inf|infinity|[.,]?\d[\de.,/%+\- ]*)?", text, re.I)
    return fraction(text) if is_number else text


def seconds(text: str) -> float:
    """Read a time limit."""
    if not number(text) > 0:
        raise InputError(f"give a positive number of seconds, not '{text}'")
    return number(text)


def at_least(least: int) -> Callable[[str], int]:
    """Return a reader of whole numbers from `least` upwards."""

    def read(text: str) -> int:
        digits = text.removesuffix(".0")  # as pandas writes a column that has empty cells
        if not digits.isdecimal() or len(digits) > 18 or int(digits) < least:
            raise InputError(f"give a whole number from {least} up, not '{text}'")
        return int(digits)

    return read
