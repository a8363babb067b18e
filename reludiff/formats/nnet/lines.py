"""The lines of a `.nnet` file, with the place of each fault."""

from __future__ import annotations

import math
import re

import numpy as np

from reludiff.formats._decimals import read_rows
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

MAX_LINE_BYTES = 1 << 26

_FILLED_LINE = re.compile(rb"[ \t\n]*+(.+\n?)")


class Lines:
    """A cursor over the lines that hold something: not blank, and not only a comment."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.comments: list[str] = []
        self._text = text.encode()
        self._start = 0  # of the line that an error names
        self._next = 0

    @property
    def bytes_left(self) -> int:
        return len(self._text) - self._next

    def error(self, cause: str) -> InputError:
        """Return the error for a fault in the line that was read last."""
        number = self._text.count(b"\n", 0, self._start) + 1
        return InputError(f"{self.name}, line {number}: {cause}")

    def line(self, what: str) -> str:
        """Read a line without its comment and its trailing commas."""
        if content := self._advance():
            return content
        self._start = len(self._text.rstrip())
        raise self.error(f"the file ends before {what}")

    def numbers(self, what: str) -> list[float]:
        """Read a line of float64 values, which may be infinite."""
        line = self.line(what)
        if ";" in line:
            raise self.error(f"expected {what} parted by commas, but found a semicolon")
        return [self._number(field, what) for field in re.split(r"[ \t]*+,[ \t]*|[ \t]+", line)]

    def matrix(self, rows: int, columns: int, what: str) -> Floats:
        """Read `rows` lines of `columns` decimals, each rounded to the nearest float32."""
        # Each number takes two bytes or more, so a header cannot make us allocate beyond the file.
        room = (self.bytes_left + 1) // (2 * columns)
        values = np.empty((min(rows, room), columns))
        done, self._next = read_rows(self._text, self._next, values)
        if done < rows:
            raise self._bad_row(columns, f"row {done + 1} of the {rows} rows of {what}")
        values.flags.writeable = False
        return values

    def finish(self) -> None:
        """Check that the file ends here, and not in the middle of its last number."""
        if self._advance():
            raise self.error("the file goes on after the last layer that its header announces")
        before, _, last = self._text[-256:].rpartition(b"\n")
        if before.rstrip().endswith(b",") and last.strip() and not re.search(rb",|//", last):
            self._start = len(self._text)
            raise self.error("the file seems cut short: its last number has no comma or line end")

    def _advance(self) -> str:
        """Read the next line that holds something. At the end of the file, return nothing."""
        while line := _FILLED_LINE.match(self._text, self._next):
            self._start, self._next = line.span(1)
            if self._next - self._start > MAX_LINE_BYTES:
                raise self.error(f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes")
            content, _, comment = line[1].decode().partition("//")
            if comment:
                self.comments.append(comment.strip())
            if content := content.rstrip(" \t\n,"):
                return content
        return ""

    def _number(self, field: str, what: str) -> float:
        try:
            value = float(field)
        except ValueError:
            value = None
        if value is None or "_" in field or not field.isascii():
            raise self.error(f"expected {what}, but {field[:40]!r} is not a number")
        if math.isnan(value):
            raise self.error(f"there is a NaN in {what}")
        return value

    def _bad_row(self, columns: int, what: str) -> InputError:
        """Find out why the next line is not a row of this many finite float32 values."""
        values = self.numbers(what)
        if len(values) != columns:
            return self.error(f"{what} has {len(values)} numbers, but the header implies {columns}")
        if max(map(abs, values)) > float(np.finfo(np.float32).max):
            return self.error(f"a number in {what} is infinite, or too large for float32")
        return self.error(f"{what} holds a character that is no part of a number")
