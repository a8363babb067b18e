"""Tables, JSON and progress bars for every command. Users' names are made harmless on the way."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

from reludiff.result import plain
from reludiff.text import as_text, harmless, is_numeric

_SECONDS_BEFORE_A_BAR = 1.0


def say(line: str = "") -> None:
    """Print one line of a result."""
    print(_encodable(harmless(line)))


def warn(line: str) -> None:
    """Print one line on standard error."""
    print(f"reludiff: {harmless(line)}", file=sys.stderr)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print labels and their values in two columns."""
    rows = [(f"{label}:" if label else "", as_text(value)) for label, value in fields]
    width = max((len(label) for label, _ in rows), default=0)
    for label, value in rows:
        say(f"  {label:<{width}}  {value}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Floats get four digits, None a dash, and numbers go to the right."""
    cells = [[as_text(value) for value in row] for row in (header, *rows)]
    columns = [_aligned(column) for column in zip(*cells, strict=True)]
    for row in zip(*columns, strict=True):
        say("  ".join(row).rstrip())


def print_json(value: object) -> None:
    """Print one line of standard JSON. NumPy values become plain ones, NaN and infinity null."""
    import json

    print(json.dumps(plain(value), allow_nan=False))


class ProgressBar:
    """A bar on standard error, if that is a terminal and the work has lasted a second.

    Call it with how much is done so far; it serves as a `progress(done, total)` callback:

        with ProgressBar("mutants", total=100, unit="mutant") as bar:
            bar(17, note="3 survive")

    With no unit it shows only the percentage; "B" counts bytes.
    """

    def __init__(self, title: str, total: float | None = None, unit: str = "") -> None:
        self._title, self._total, self._unit = harmless(title), total, unit
        self._due = time.monotonic() + _SECONDS_BEFORE_A_BAR
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()

    def __call__(self, done: float, total: float | None = None, note: str = "") -> None:
        self._total = self._total if total is None else total
        if self._bar is None:
            if time.monotonic() < self._due or not sys.stderr.isatty():
                return
            self._bar = self._open(done, note)
        self._bar.total = self._total
        self._bar.set_postfix_str(harmless(note), refresh=False)
        self._bar.update(done - self._bar.n)

    def clear(self) -> None:
        """Take the bar off the screen, so that a line can be printed. The next call restores it."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _open(self, done: float, note: str) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=self._title,
            total=self._total,
            initial=done,
            postfix=harmless(note),
            unit=self._unit,
            unit_scale=self._unit == "B",
            bar_format=None
            if self._unit
            else "{desc} {percentage:5.1f}%|{bar}| {elapsed}{postfix}",
            miniters=0,
            dynamic_ncols=True,
            leave=False,
        )


def _aligned(column: Sequence[str]) -> list[str]:
    width = max(map(len, column))
    numeric = is_numeric(column[1:])
    return [cell.rjust(width) if numeric else cell.ljust(width) for cell in column]


def _encodable(line: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)
