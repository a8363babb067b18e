"""Tables of numbers, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from typing import NamedTuple

from reludiff.errors import InputError

_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.ASCII | re.I
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_DELIMITERS = "\t;,|"


class Row(NamedTuple):
    """A line of a table, counted from 1."""

    line: int
    cells: list[str]


class Table:
    """Rows of equal length that hold numbers, and the names of their columns if the file has any.

    Cells are parted by tabs, semicolons, commas, bars or blanks. Empty rows, `#` comments and
    titles are skipped; the last row without numbers above the data is the header.
    """

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        rows = split_rows(text, name)
        first = next((i for i, row in enumerate(rows) if _holds_data(row, rows[-1])), None)
        if first is None:
            raise InputError(f"{name}: there is no row of numbers in it")
        self.rows = rows[first:]
        self.width = len(self.rows[0].cells)
        for row in self.rows:
            if len(row.cells) != self.width:
                raise self.error(
                    row, f"it has {len(row.cells)} cells, and line {rows[first].line} {self.width}"
                )
        headers = [row.cells for row in rows[:first] if len(row.cells) == self.width]
        self.columns = [cell.lower() for cell in headers[-1]] if headers else None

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
            if not all(map(_NUMBER.fullmatch, row.cells)):
                cell = next(cell for cell in row.cells if not _NUMBER.fullmatch(cell))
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


def split_rows(text: str, name: str) -> list[Row]:
    numbered = enumerate(text.replace("\u2212", "-").split("\n"), 1)
    lines = [(number, line) for number, line in numbered if line.strip(f'{_DELIMITERS} "')]
    data = [line for _, line in lines if not line.lstrip().startswith("#")]
    delimiter = _delimiter(data)
    rows: list[Row] = []
    for number, line in lines:
        try:
            cells = _cells(line.lstrip(" ").removeprefix("#"), delimiter)
        except csv.Error as error:
            raise InputError(f"{name}, line {number}: {error}") from error
        # NumPy writes its header as a comment. Any other comment is dropped.
        is_header = not rows and not any(map(_NUMBER.fullmatch, cells))
        if cells and (is_header or not line.lstrip().startswith("#")):
            rows.append(Row(number, cells))
    return rows


def _delimiter(lines: list[str]) -> str | None:
    """Judge by the last line, which is data. None stands for blanks."""
    unquoted = re.sub(r'"[^"]*"', "", lines[-1]).strip() if lines else ""
    return next((delimiter for delimiter in _DELIMITERS if delimiter in unquoted), None)


def _cells(line: str, delimiter: str | None) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _holds_data(row: Row, last: Row) -> bool:
    """Any number makes a row data, so that a damaged first row is refused and not skipped."""
    if len(row.cells) != len(last.cells) and not _NUMBER.fullmatch(row.cells[0]):
        return sum(map(bool, map(_NUMBER.fullmatch, row.cells))) > 1  # else a title with a year
    return any(map(_NUMBER.fullmatch, row.cells))
