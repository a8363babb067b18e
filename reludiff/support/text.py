"""Numbers and users' names as text that a person can rely on."""

from __future__ import annotations

import decimal
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from reludiff.support.arrays import Floats

DIGITS = 4
_MOST_VALUES = 12

_NUMERIC = r"|-|none|nan|[+-]?(inf|[\d.,]+(e[+-]\d+)?(%| .*)?)"


class Table(NamedTuple):
    """A header and rows, whose cells `as_text` turns into text."""

    header: tuple[str, ...]
    rows: list[tuple[object, ...]]


def harmless(value: object) -> str:
    """Return one line that cannot steer a terminal: control characters appear as their escapes."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(value: object) -> str:
    """Return a table's cell: four digits of a float, yes or no, and a dash for None."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.{DIGITS}g}"
    return "-" if value is None else harmless(value)


def is_numeric(column: Sequence[str]) -> bool:
    """Whether a column's cells are numbers, which read best aligned to the right."""
    return all(re.fullmatch(_NUMERIC, cell) for cell in column)


def rounded_up(value: float | None) -> str:
    """Return a short decimal that is at least `value`, so that a proved upper bound stays true."""
    return _rounded(value, decimal.ROUND_CEILING)


def rounded_down(value: float | None) -> str:
    """Return a short decimal that is at most `value`."""
    return _rounded(value, decimal.ROUND_FLOOR)


def duration(seconds: float) -> str:
    """Return a time in the unit that suits it."""
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    if seconds < 99.95:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return "1 box" or "1,200 boxes"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Sequence[str]) -> str:
    """Join names with commas, and cut a long list short."""
    rest = f" and {len(names) - _MOST_VALUES:,} more" * (len(names) > _MOST_VALUES)
    return ", ".join(names[:_MOST_VALUES]) + rest


def index_ranges(indices: Sequence[int]) -> str:
    """Return "0-3, 7, 8" for 0, 1, 2, 3, 7 and 8."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and index == runs[-1][-1] + 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )


def vector(values: Floats) -> str:
    """Nine digits are enough to give back any float32 value."""
    shown = ", ".join(f"{value:.9g}" for value in values[:_MOST_VALUES])
    rest = f", ... ({len(values):,} in all)" if len(values) > _MOST_VALUES else ""
    return f"[{shown}{rest}]"


def _rounded(value: float | None, direction: str) -> str:
    if value is None or not math.isfinite(value):
        return "none"
    short = decimal.Context(DIGITS, direction).create_decimal_from_float(float(value) + 0.0)
    mantissa, _, exponent = f"{short:.{DIGITS - 1}e}".partition("e")
    if short.is_zero() or -4 <= short.adjusted() < 6:
        return f"{float(short):g}"
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent):+03d}"
