"""Tables of numbers, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from itertools import filterfalse
from typing import NamedTuple

from reludiff.errors import InputError

MAX_TABLE_CHARACTERS = 1 << 28

_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.ASCII | re.I
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# A spreadsheet's #N/A, #DIV/0! or a cell full of # is a bad value, and no comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|#*[\t;,|]\s*[-+.\d])")
_DELIMITERS = "\t;,|"


class Row(NamedTuple):
    """A line of a table, counted from 1."""

    line: int
    cells: list[str]


class Table:
    """Rows of equal length that hold numbers, and the names of their columns if the file has any.

    Cells are parted by tabs, semicolons, commas, bars or blanks. Empty rows, `#` comments and
    titles are skipped.
    """

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        if len(text) > MAX_TABLE_CHARACTERS:
            raise InputError(f"{name}: tables are limited to {MAX_TABLE_CHARACTERS:,} characters")
        header, self.rows = _header_and_data(text.replace("\N{MINUS SIGN}", "-"), name)
        self.width = len(self.rows[0].cells)
        self.columns = [cell.lower() for cell in header[: self.width]] if header else None
        for row in self.rows:
            if len(row.cells) != self.width:
                first = f"line {self.rows[0].line} has {self.width}"
                raise self.error(row, f"it has {len(row.cells)} cells, but {first}")

    def error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self.name}, line {row.line}: {cause}")

    def find(self, *names: str) -> int | None:
        """Return the column that has one of these names, if any."""
        found = [i for i, column in enumerate(self.columns or ()) if column in names]
        if len(found) > 1:
            raise InputError(f"{self.name}: more than one column is named {' or '.join(names)}")
        return found[0] if found else None

    def decimals(self, columns: list[int]) -> list[list[str]]:
        """Return these columns of each row, as numbers spelled with a decimal point."""
        rows = [Row(row.line, [row.cells[i] for i in columns]) for row in self.rows]
        for row in rows:
            for cell in filterfalse(_NUMBER.fullmatch, dict.fromkeys(row.cells)):
                raise self.error(row, f"{cell[:40]!r} is not a number" if cell else "an empty cell")
        if not any("," in "".join(row.cells) for row in rows):
            return [row.cells for row in rows]
        self._check_decimal_commas(rows)
        return [[cell.replace(",", ".") for cell in row.cells] for row in rows]

    def _check_decimal_commas(self, rows: list[Row]) -> None:
        """Refuse commas that might group thousands."""
        cells = [(row, cell) for row in rows for cell in row.cells]
        with_comma = [(row, cell) for row, cell in cells if "," in cell]
        if any("." in cell for _, cell in cells) or all(
            _MAYBE_THOUSANDS.fullmatch(cell) for _, cell in with_comma
        ):
            row, cell = with_comma[0]
            raise self.error(
                row,
                f"the comma in {cell[:40]!r} may mark decimals or thousands: "
                "write decimal points, and no thousands separators",
            )


def _split_rows(text: str, name: str) -> list[Row]:
    """Return the cells of each line that is neither empty nor a `#` comment."""
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(f'{_DELIMITERS} "') and not _COMMENT.match(line)
    ]
    delimiter = _delimiter([line for _, line in lines])
    rows = [
        Row(number, _cells(line, delimiter, f"{name}, line {number}")) for number, line in lines
    ]
    return [row for row in rows if row.cells]


def _delimiter(lines: list[str]) -> str | None:
    """Judge by the last line with a digit, since a title may hold anything. None means blanks."""
    line = next((line for line in reversed(lines) if re.search(r"\d", line)), "".join(lines[-1:]))
    unquoted = re.sub(r'"[^"]*"', "", line).strip()
    return next((delimiter for delimiter in _DELIMITERS if delimiter in unquoted), None)


def _cells(line: str, delimiter: str | None, place: str) -> list[str]:
    try:
        return split_cells(line, delimiter)
    except csv.Error as error:
        raise InputError(f"{place}: {error}") from error


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return a line's cells, stripped and without empty ones at the end. None parts at blanks.

    Raises:
        csv.Error: A quoted cell is not closed, or is beyond that module's limit on size.
    """
    if '"' not in line:
        cells = line.split(delimiter)
    else:
        cells = next(csv.reader([f"{line}\n"], delimiter=delimiter or " ", skipinitialspace=True))
        if cells[-1].endswith("\n"):
            raise csv.Error("a quoted cell does not end on its line: remove any line break in it")
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header_and_data(text: str, name: str) -> tuple[list[str] | None, list[Row]]:
    """Whatever follows the header is data, so that a damaged first row is refused, not skipped."""
    rows = _split_rows(text, name)
    first = next((i for i, row in enumerate(rows) if _holds_data(row, rows[-1])), None)
    if first is None:
        raise InputError(f"{name}: there is no row of numbers in it")
    width = len(rows[first].cells)
    for i, row in enumerate(rows[:first]):
        if len(row.cells) == width or (len(row.cells) > width and i == first - 1):
            return row.cells, rows[i + 1 :]
    if _numbers_the_columns(rows[first].cells) and rows[first + 1 :]:
        return rows[first].cells, rows[first + 1 :]
    return _header_in_comment(text, rows[first]), rows[first:]


def _holds_data(row: Row, last: Row) -> bool:
    numbers = sum(map(bool, map(_NUMBER.fullmatch, row.cells)))
    may_be_title = len(row.cells) != len(last.cells) and not _NUMBER.fullmatch(row.cells[0])
    return numbers > may_be_title  # a title may hold a year


def _numbers_the_columns(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2, ... So short a row as `0,1,2` is more likely a sample."""
    counting = list(map(str, range(len(cells))))
    return cells == ["", *counting[:-1]] or (cells == counting and len(cells) > 4)


def _header_in_comment(text: str, first: Row) -> list[str] | None:
    """NumPy writes its header as a comment."""
    above = text.split("\n", first.line)[first.line - 2].strip() if first.line > 1 else ""
    names = re.split(rf"\s*[{_DELIMITERS}]\s*|\s+", above.removeprefix("#").strip())
    return names if above.startswith("#") and len(names) == len(first.cells) else None
