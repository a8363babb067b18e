"""Lists of instances: VNN-COMP's `instances.csv`, or a table with a header of named columns."""

from __future__ import annotations

import csv
import functools
import os
import re
from collections.abc import Callable, Mapping

from reludiff.claim.options import Options
from reludiff.formats.networks import FORMATS, format_of
from reludiff.formats.tables import DELIMITERS, Line, filled_lines
from reludiff.formats.vnnlib import Spec, read_vnnlib
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, is_stream, read_text
from reludiff.workflows.batch.columns import check_header, instance_of
from reludiff.workflows.batch.instances import BadRow, Instance

MAX_LIST_BYTES = 1 << 26

_LINES_ABOVE_HEADER = 20
_NOTES = ("comment", "note", "notes", "remarks")

_RowReader = Callable[[Line], dict[str, str]]


def read_list(path: PathLike, epsilon: float | None, options: Options) -> list[Instance | BadRow]:
    """Read every row of a list, whose paths are relative to its folder, or for a pipe to ours.

    `epsilon` and `options` apply where a row gives none of its own; the shorter time limit wins.
    """
    lines = list(filled_lines(read_text(path, MAX_LIST_BYTES).split("\n")))
    folder = "" if is_stream(path) else os.path.dirname(path)
    read_row, lines = _layout(lines, path, folder)
    if not lines:
        raise InputError(f"{path}: it lists no instance")
    rows: list[Instance | BadRow] = []
    for line in lines:
        cells: dict[str, str] = {}
        try:
            cells = read_row(line)
            if any("\ufffd" in cell for name, cell in cells.items() if name not in _NOTES):
                raise InputError("it is not in UTF-8: save the list in that encoding")
            rows.append(instance_of(line.number, cells, folder, epsilon, options))
        except (InputError, csv.Error) as error:
            rows.append(BadRow(line.number, cells.get("name", ""), str(error)))
    return rows


def _layout(lines: list[Line], path: PathLike, folder: str) -> tuple[_RowReader, list[Line]]:
    """Return the reader of a row's cells, and the lines that are rows."""
    plain = [line for line in lines if not line.is_marked]
    for line in plain[:_LINES_ABOVE_HEADER]:
        for delimiter in DELIMITERS:
            header = [re.sub("[- ]", "_", cell.lower()) for cell in _split(line, delimiter)]
            if {"a", "b"} <= set(header):
                check_header(header, f"{path}, line {line.number}")
                rows = [row for row in lines if _is_row(row, line, header, delimiter, folder)]
                if rows and rows[0].number < line.number:
                    raise InputError(f"{path}, line {rows[0].number}: a row is above the header")
                return _named_columns(header, delimiter), rows
    if any(PAIR.search(line.text) for line in plain):
        return _competition_rows(folder), plain
    raise InputError(
        f"{path}: it has neither a header with the columns a and b, nor VNN-COMP's rows for "
        "pairs, which start with [('f', 'a.onnx'), ('g', 'b.onnx')]"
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
    spec_in = functools.cache(read_vnnlib)

    def read(line: Line) -> dict[str, str]:
        pair = PAIR.search(line.text)
        rest = Line(line.number, line.text[pair.end() :].lstrip('" ') if pair else "")
        delimiter = rest.text[:1]
        if pair is None or delimiter not in tuple(DELIMITERS) or not _split(rest, delimiter):
            raise InputError("a row is [('f', A), ('g', B)], then a spec and a time limit")
        cells = _named_columns(["", "vnnlib", "timeout"], delimiter)(rest)
        spec = spec_in(os.path.join(folder, cells["vnnlib"]))
        a, b = in_declared_order(network_paths(pair[0]), spec)
        return cells | {"a": a, "b": b}

    return read


def _split(line: Line, delimiter: str) -> list[str]:
    try:
        return line.cells(delimiter)
    except csv.Error:
        return line.text.split(delimiter)


# A Python string. Inside a quoted cell of a CSV file, double quotes are doubled.
_STRING = r"""(?:'([^']+)'|"{1,2}([^"]+)"{1,2})"""
_TUPLE = rf"\(\s*{_STRING}\s*,\s*{_STRING}\s*\)"
PAIR = re.compile(rf"\[\s*{_TUPLE}\s*,\s*{_TUPLE}\s*\]")


def network_paths(text: str) -> dict[str, str]:
    """Return each network's path by its name."""
    match = PAIR.fullmatch(text.strip())
    if match is None:
        raise InputError(f"expected [('f', 'a.onnx'), ('g', 'b.onnx')], but got {text[:80]}")
    strings = [string for string in match.groups() if string is not None]
    return dict(zip(strings[::2], strings[1::2], strict=True))


def in_declared_order(paths: Mapping[str, str], spec: Spec) -> tuple[str, str]:
    """Return the paths of A and B, which are the spec's first and second network."""
    names = [network.name for network in spec.networks]
    if spec.question is None:
        raise InputError(f"{spec.name}: it is about one network, and reludiff compares two")
    if sorted(paths) != sorted(names):
        raise InputError(f"{spec.name} declares the networks {names}, but {list(paths)} are given")
    return paths[names[0]], paths[names[1]]
