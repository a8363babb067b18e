"""Tables, as programs and spreadsheets save them: their lines and cells, then their numbers."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

DELIMITERS = "\t;,|"
INDEX_NAMES = ("", "unnamed: 0", "id", "index")
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "<na>")

_LINES_FOR_LAYOUT = 50
_TRUTHS = {"true": "1", "false": "0"}
_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.ASCII | re.I
)
_SHARE = re.compile(r"[+-]?[\d.,]+ ?(?:%|/ ?[\d.,]+)", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|#*[\t;,|]\s*[-+.\d])")
_INDEX_HEADER = re.compile(rf'"?(?:id|index)?"?([{DELIMITERS}])"?[a-z]', re.I)
_INPUT_NUMBER = re.compile(r"([a-z][a-z_ .\[]*)?(\d{1,12})]?", re.ASCII | re.I)
_ANY_DELIMITER = re.compile(rf"\s*[{DELIMITERS}]\s*|\s+")


class Line(NamedTuple):
    """A line that holds something, counted from 1."""

    number: int
    text: str

    @property
    def is_marked(self) -> bool:
        """Whether it starts as a comment does, and not with a bad value such as #N/A or ####."""
        return bool(_COMMENT.match(self.text))

    def cells(self, delimiter: str | None) -> list[str]:
        """Return the cells, stripped and without empty ones at the end. None parts at blanks.

        Raises:
            csv.Error: A quoted cell is not closed, or is beyond that module's limit on size.
        """
        if '"' not in self.text:
            cells = self.text.split(delimiter)
        else:
            text = f"{self.text}\n"
            cells = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True))
            if cells[-1].endswith("\n"):
                raise csv.Error("a quoted cell does not end on its line: remove any line break")
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        return cells


class Row(NamedTuple):
    line: int
    cells: list[str]


def filled_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Number the lines, and leave out those that have only empty cells."""
    for number, text in enumerate(lines, 1):
        if text.strip().strip(f'{DELIMITERS} "'):
            yield Line(number, text.removesuffix("\n"))


class Table:
    """Rows of equal length that hold numbers, read once and one at a time.

    Cells are parted by tabs, semicolons, commas, bars or blanks. Empty rows, `#` comments and
    titles are skipped.

    Attributes:
        columns: The header's names in lower case, if there is one.
        titles: The same as they are written, or none.
        skipped: The cells of the lines above it that were taken for titles.
        may_have_numbered_header: The first row is 0,1,2..., as pandas names columns.
    """

    def __init__(self, lines: Iterable[str], name: str, known_names: Sequence[str] = ()) -> None:
        """Find the layout. A row of column numbers is the header if it has a known name too."""
        self.name = name
        rest = filled_lines(line.replace("\N{MINUS SIGN}", "-") for line in lines)
        head: list[Line] = []
        plain: list[Line] = []
        for line in rest:
            head.append(line)
            plain += [] if line.is_marked else [line]
            if len(plain) == _LINES_FOR_LAYOUT:
                break
        self._delimiter = _delimiter(plain)
        rows = [Row(line.number, self._cells(line)) for line in plain]
        rows = [row for row in rows if row.cells]
        header = _header(rows, self._delimiter, (*known_names, *INDEX_NAMES))
        header = header or _header_over_row_names(rows, plain)
        if not rows or (header and header.line == head[-1].number):
            raise InputError(f"{name}: there is no row of numbers in it")
        self._first = header or next(row for row in rows if _holds_data(row, rows[-1]))
        start = self._first.line + bool(header)
        self._lines = chain((line for line in head if line.number >= start), rest)
        self.width = len(self._first.cells)
        names = header.cells if header else _header_in_comment(head, self._first)
        self.titles = names or []
        self.skipped = [cell for row in rows if row.line < self._first.line for cell in row.cells]
        self.columns = names and [cell.lower() for cell in names]
        counts = self._first.cells == list(map(str, range(self.width)))
        self.may_have_numbered_header = counts and not names and self._first is not rows[-1]

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def find(self, *names: str) -> int | None:
        """Return the column that has one of these names, if any."""
        return column_named(self.columns or (), names, self.name)

    def check_first_row(self) -> None:
        """Refuse a table whose first row may be a header or a sample."""
        if self.may_have_numbered_header and self.width > 1:
            raise InputError(
                f"{self.name}: its first row counts 0,1,..., so it may be pandas' header or a "
                "sample: remove it if it is a header, or put a header of names above it if it "
                "is a sample"
            )

    def rows(self, numeric: Sequence[int]) -> Iterator[Row]:
        """Yield the rows, given which columns hold numbers. Any other may start with `#`."""
        for line in self._lines:
            if line.is_marked and not self._names_a_row(line, numeric):
                continue
            cells = self._cells(line)
            if self.columns and self._delimiter:  # a named column may be empty
                written = min(self.width, line.text.count(self._delimiter) + 1)
                cells += [""] * (written - len(cells))
            if len(cells) != self.width:
                first = f"line {self._first.line} has {self.width}"
                raise self.error(line.number, f"it has {len(cells)} cells, but {first}")
            yield Row(line.number, cells)

    def decimals(self, rows: Iterable[Row], columns: Sequence[int]) -> Iterator[Row]:
        """Yield these columns with decimal points. Commas that may group thousands are refused."""
        with_comma: tuple[int, str] | None = None
        has_points = has_decimal_commas = False
        pick = itemgetter(*columns, 0)  # with one index alone, it would not give a tuple
        for line, all_cells in rows:
            cells = list(pick(all_cells)[:-1])
            if not all(cells):
                raise self.error(line, "an empty cell, where a number belongs")
            text = "".join(cells)
            has_points |= "." in text
            if any(letter in text for letter in "uUsS"):  # as pandas writes a one-hot column
                cells = [_TRUTHS.get(cell.lower(), cell) for cell in cells]
            if "," in text or ";" in text:
                self._check_numbers(Row(line, cells))
                commas = [cell for cell in cells if "," in cell]
                with_comma = with_comma or (line, commas[0])
                has_decimal_commas |= not all(map(_MAYBE_THOUSANDS.fullmatch, commas))
                cells = [cell.replace(",", ".") for cell in cells]
            yield Row(line, cells)
        if with_comma and (has_points or not has_decimal_commas):
            raise self.error(
                with_comma[0],
                f"the comma in {with_comma[1][:40]!r} may mark decimals or thousands: "
                "write decimal points, and no thousands separators",
            )

    def numbers(self, rows: Iterable[Row], columns: Sequence[int]) -> Floats:
        """Return these columns as finite float64 values."""
        lines: list[int] = []
        current = Row(0, [])

        def texts() -> Iterator[str]:
            nonlocal current
            for current in self.decimals(rows, columns):
                lines.append(current.line)
                yield ";".join(current.cells)
            if not lines:
                raise InputError(f"{self.name}: there is no row of numbers in it")

        try:
            values = np.loadtxt(texts(), delimiter=";", comments=None, ndmin=2)
        except InputError:
            raise
        except ValueError as error:  # NumPy stops at the row that it cannot read
            self._check_numbers(current)
            raise self.error(current.line, str(error)) from error
        for row in np.flatnonzero(~np.isfinite([values.min(axis=1), values.max(axis=1)]).all(0)):
            raise self.error(lines[row], "a value is NaN or infinite")
        return values

    def _check_numbers(self, row: Row) -> None:
        for cell in filterfalse(_NUMBER.fullmatch, row.cells):
            raise self.error(row.line, f"{cell[:40]!r} is not a number")

    def _cells(self, line: Line) -> list[str]:
        try:
            return line.cells(self._delimiter)
        except csv.Error as error:
            raise self.error(line.number, str(error)) from error

    def _names_a_row(self, line: Line, numeric: Sequence[int]) -> bool:
        """Whether a `#` starts a row's first cell, as in `#2 new,0.5`, and no comment."""
        if line.text.count('"') % 2:
            return False
        cells = self._cells(line)
        if 0 in numeric and not re.match("#[a-z]", cells[0], re.I):  # a row that is commented out
            return False
        if self._delimiter and line.text.count(self._delimiter) + 1 >= self.width > 1:
            cells += [""] * (self.width - len(cells))
            if not numeric and len(cells) == self.width and cells[0][1:2].strip():
                return True  # where only words are read, nothing else tells it from a comment
        own = [cells[i].lower() for i in numeric if 0 < i < len(cells)]
        values = sum(is_number(cell) or cell in _TRUTHS or cell in MISSING for cell in own)
        return values >= max(1, len(numeric) - 1) and any(cells[1:])


def column_named(columns: Sequence[str], names: Sequence[str], source: str) -> int | None:
    """Return which of these columns has one of these names, if any."""
    found = [i for i, column in enumerate(columns) if column in names]
    if len(found) > 1:
        raise InputError(f"{source}: more than one column is named {' or '.join(names)}")
    return found[0] if found else None


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def first_out_of_order(cells: list[str], is_index: bool = False) -> int | None:
    """Check cells that number inputs: an index, names such as `x3`, or a count from 0 or 1.

    Other names may be meant to fall, as `lag2, lag1` do, and count only if they are sorted as text.
    """
    matches = [match for cell in cells if (match := _INPUT_NUMBER.fullmatch(cell))]
    numbers = [int(match[2]) for match in matches]
    stems = {(match[1] or "").lower().rstrip(" _.[") for match in matches}
    counts = len(cells) > 2 and any(sorted(numbers) == [*range(k, k + len(cells))] for k in (0, 1))
    if stems == {""}:
        are_numbered = is_index or counts
    else:
        are_numbered = stems <= {"x", "in", "input"} or (len(stems) == 1 and cells == sorted(cells))
    if len(matches) == len(cells) and are_numbered:
        return next((k for k in range(1, len(cells)) if numbers[k] <= numbers[k - 1]), None)
    return None


def _delimiter(lines: list[Line]) -> str | None:
    """Judge by the last line with a digit, since a title may hold anything. None means blanks."""
    texts = [line.text for line in reversed(lines)]
    text = next((text for text in texts if re.search(r"\d", text)), "".join(texts[:1]))
    unquoted = re.sub(r'"[^"]*"', "", text).strip()
    found = [delimiter for delimiter in DELIMITERS if delimiter in unquoted]
    # Rows that hold only their numbers must not pass for a table of one column.
    found += [match[1] for text in texts if (match := _INDEX_HEADER.match(text))]
    return found[0] if found else None


def _header(rows: list[Row], delimiter: str | None, known_names: Sequence[str]) -> Row | None:
    """Whatever follows the header is data, so that a damaged first row is refused, not skipped."""
    first = next((i for i, row in enumerate(rows) if _holds_data(row, rows[-1])), None)
    if first is None:
        named = (row for row in rows if {*map(str.lower, row.cells)} & {*known_names} - {""})
        return next(named, rows[-1] if rows else None)  # a model may take only words
    width = len(rows[first].cells)
    if first and len(rows[first - 1].cells) > width:
        above = rows[first - 1]  # with blanks for delimiters, any title may be this wide
        if delimiter or above.cells[0].lower() in INDEX_NAMES:
            width = len(above.cells)
    for row in rows[:first]:
        if len(row.cells) == width:
            return row
    return rows[first] if _numbers_the_columns(rows[first], rows[-1], known_names) else None


def _header_over_row_names(rows: list[Row], lines: list[Line]) -> Row | None:
    """R's `write.table` gives the rows' names no title. Quotes, or rows that count, show that."""
    first = next((i for i, row in enumerate(rows) if _holds_data(row, rows[-1])), 0)
    if not (first and 1 < len(rows[first - 1].cells) == len(rows[first].cells) - 1):
        return None
    above, names = rows[first - 1], [row.cells[0] for row in rows[first:]]
    text = next(line.text for line in lines if line.number == above.line)
    is_quoted = text.count('"') == 2 * len(above.cells)
    counts = len(names) > 1 and names in ([str(k + n) for n in range(len(names))] for k in (0, 1))
    lacks_last_title = text.rstrip(" \r").endswith(tuple(DELIMITERS))
    is_header = (is_quoted or counts) and not lacks_last_title
    return Row(above.line, ["", *above.cells]) if is_header else None


def _holds_data(row: Row, last: Row) -> bool:
    """A row of values such as 1/255 or 5% cannot be read, but it is no header."""
    numbers = sum(map(bool, map(_NUMBER.fullmatch, row.cells)))
    may_be_title = len(row.cells) != len(last.cells) and not _NUMBER.fullmatch(row.cells[0])
    are_shares = len(row.cells) == len(last.cells) and all(map(_SHARE.fullmatch, row.cells))
    return are_shares or numbers > may_be_title  # a title may hold a year


def _numbers_the_columns(row: Row, last: Row, known_names: Sequence[str]) -> bool:
    """pandas names columns 0, 1, 2, ... A name beside them tells such a header from a sample."""
    cells = [cell.lower() for cell in row.cells]
    numbers = [cell for cell in cells if cell not in known_names]
    may_say_yes = "y" in cells and not all(map(_NUMBER.fullmatch, last.cells))
    counts = any(numbers == list(map(str, range(k, k + len(numbers)))) for k in (0, 1))
    lacks_a_value = "" in cells[1:] or (cells[0] == "" and numbers[0] != "0")
    return counts and len(numbers) < len(cells) and not (may_say_yes or lacks_a_value)


def _header_in_comment(head: list[Line], first: Row) -> list[str] | None:
    """NumPy writes its header as a comment."""
    above = next((line.text.strip() for line in head if line.number == first.line - 1), "")
    names = _ANY_DELIMITER.split(above.removeprefix("#").strip())
    return names if above.startswith("#") and len(names) == len(first.cells) else None
