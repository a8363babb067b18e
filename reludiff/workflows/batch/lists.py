"""Lists of instances: VNN-COMP's `instances.csv`, or a table with a header of named columns."""

from __future__ import annotations

import csv
import functools
import os
import re
from collections.abc import Callable

from reludiff.claim.options import Epsilon, Options
from reludiff.formats.networks import FORMATS, format_of
from reludiff.formats.tables import DELIMITERS, Line, filled_lines
from reludiff.formats.vnnlib import declared_networks
from reludiff.formats.vnnlib.files import NAMED_FILES, in_declared_order, network_paths
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, is_stream, read_text
from reludiff.workflows.batch.columns import check_header, instance_of
from reludiff.workflows.batch.instances import BadRow, Instance

MAX_LIST_BYTES = 1 << 26

_LINES_ABOVE_HEADER = 20
_NOTES = ("comment", "note", "notes", "remarks")
_SYNONYMS = {"onnx": "a", "network": "a", "spec": "vnnlib"}

_RowReader = Callable[[Line], dict[str, str]]


def read_list(
    path: PathLike, epsilon: Epsilon | None, options: Options, rtol: float | None = None
) -> list[Instance | BadRow]:
    """Read every row of a list, whose paths are relative to its folder, or for a pipe to ours.

    The others apply where a row gives none of its own, but of time limits the shorter wins.
    """
    lines = list(filled_lines(read_text(path, MAX_LIST_BYTES).split("\n")))
    folder = "" if is_stream(path) else os.path.dirname(path)
    read_row, lines = _layout(lines, path, folder)
    if not lines:
        raise InputError(f"{path}: it lists no instance")
    limits = {"epsilon": epsilon, "rtol": rtol}
    rows: list[Instance | BadRow] = []
    for line in lines:
        cells: dict[str, str] = {}
        try:
            cells = read_row(line)
            if any("\ufffd" in cell for name, cell in cells.items() if name not in _NOTES):
                raise InputError("it is not in UTF-8: save the list in that encoding")
            rows.append(instance_of(line.number, cells, folder, limits, options))
        except (InputError, csv.Error) as error:
            rows.append(BadRow(line.number, cells.get("name", ""), str(error)))
    return rows


def _layout(lines: list[Line], path: PathLike, folder: str) -> tuple[_RowReader, list[Line]]:
    """Return the reader of a row's cells, and the lines that are rows."""
    plain = [line for line in lines if not line.is_marked]
    for line in plain[:_LINES_ABOVE_HEADER]:
        for delimiter in DELIMITERS:
            header = [re.sub("[- ]", "_", cell.lower()) for cell in _split(line, delimiter)]
            header = [_SYNONYMS.get(column, column) for column in header]
            if "a" in header and {"b", "vnnlib"} & set(header):
                check_header(header, f"{path}, line {line.number}")
                rows = [row for row in lines if _is_row(row, line, header, delimiter, folder)]
                if rows and rows[0].number < line.number:
                    raise InputError(f"{path}, line {rows[0].number}: a row is above the header")
                return _named_columns(header, delimiter), rows
    if any(map(_competition_parts, plain)):
        return _competition_rows(folder), plain
    raise InputError(
        f"{path}: it has neither a header with the columns a and b, or a and vnnlib, nor "
        "VNN-COMP's rows, which start with a.onnx or [('f', 'a.onnx'), ('g', 'b.onnx')]"
    )


def _is_row(line: Line, top: Line, header: list[str], delimiter: str, folder: str) -> bool:
    """Tell rows from titles and comments, which name no networks. A row's name may start with #."""
    if line.number > top.number and not line.is_marked:
        return True
    cells = dict(zip(header, _split(line, delimiter), strict=False))
    if line.is_marked and header[0] not in ("name", *_NOTES):
        return os.path.isfile(os.path.join(folder, cells[header[0]]))
    if line.number > top.number and len(cells) == len(header):
        return True
    return line != top and any(
        format_of(path) in FORMATS or os.path.isfile(os.path.join(folder, path))
        for path in (cells.get("a", ""), cells.get("b", ""))
    )


def _named_columns(header: list[str], delimiter: str) -> _RowReader:
    def read(line: Line) -> dict[str, str]:
        cells = line.cells(delimiter)
        if len(cells) > len(header):
            raise InputError(f"it has {len(cells)} cells, and the header {len(header)}")
        return dict(zip(header, cells, strict=False))

    return read


def _competition_rows(folder: str) -> _RowReader:
    """The spec says which of a row's networks is A."""
    declared_in = functools.cache(declared_networks)

    def read(line: Line) -> dict[str, str]:
        parts = _competition_parts(line)
        if parts is None:
            raise InputError(
                "a row is a network or [('f', A), ('g', B)], then a spec and a time limit"
            )
        networks, rest, delimiter = parts
        cells = _named_columns(["", "vnnlib", "timeout"], delimiter)(rest)
        spec = os.path.join(folder, cells["vnnlib"])
        paths = in_declared_order(network_paths(networks), declared_in(spec), spec)
        return cells | {"": ""} | dict(zip("ab", paths, strict=False))

    return read


def _competition_parts(line: Line) -> tuple[str, Line, str] | None:
    """Return a row's networks, a line with its spec in the second cell, and the delimiter."""
    if named := NAMED_FILES.search(line.text):
        rest = Line(line.number, line.text[named.end() :].lstrip('" '))
        delimiter = rest.text[:1]
        has_spec = delimiter in tuple(DELIMITERS) and _split(rest, delimiter)
        return (named[0], rest, delimiter) if has_spec else None
    for delimiter in DELIMITERS:
        cells = _split(line, delimiter)
        if len(cells) > 1 and format_of(cells[0]) in FORMATS and format_of(cells[1]) not in FORMATS:
            return cells[0], line, delimiter
    return None


def _split(line: Line, delimiter: str) -> list[str]:
    try:
        return line.cells(delimiter)
    except csv.Error:
        return line.text.split(delimiter)
