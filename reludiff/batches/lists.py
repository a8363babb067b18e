"""Lists of instances: VNN-COMP's `instances.csv`, or a table with a header of named columns."""

from __future__ import annotations

import csv
import functools
import os
import re
from collections.abc import Callable

from reludiff.batches.columns import check_header, instance_of
from reludiff.batches.competition import PAIR, in_declared_order, network_paths
from reludiff.batches.instances import BadRow, Instance
from reludiff.engine.options import Options
from reludiff.errors import InputError
from reludiff.files import PathLike, read_text
from reludiff.formats.tables import split_cells
from reludiff.formats.vnnlib import read_vnnlib

MAX_LIST_BYTES = 1 << 26

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20


def read_list(path: PathLike, epsilon: float | None, options: Options) -> list[Instance | BadRow]:
    """Read every row of a list, whose paths are relative to its own folder.

    `epsilon` and `options` apply where a row gives none of its own; the shorter time limit wins.
    """
    numbered = enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1)
    lines = [
        (line, text)
        for line, text in numbered
        if text.strip(f'{_DELIMITERS} "') and not text.lstrip().startswith("#")
    ]
    read_row, first = _layout(lines, path)
    if first == len(lines):
        raise InputError(f"{path}: it lists no instance")
    rows: list[Instance | BadRow] = []
    for line, text in lines[first:]:
        cells: dict[str, str] = {}
        try:
            cells = read_row(text)
            rows.append(instance_of(line, cells, os.path.dirname(path), epsilon, options))
        except (InputError, csv.Error) as error:
            rows.append(BadRow(line, cells.get("name", ""), str(error)))
    return rows


def _layout(
    lines: list[tuple[int, str]], path: PathLike
) -> tuple[Callable[[str], dict[str, str]], int]:
    """Return the reader of a row's cells, and where the rows start."""
    for k, (line, text) in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            header = [re.sub("[- ]", "_", cell.lower()) for cell in _split(text, delimiter)]
            if {"a", "b"} <= set(header):
                check_header(header, f"{path}, line {line}")
                return _named_columns(header, delimiter), k + 1
    if any(PAIR.search(text) for _, text in lines):
        return _competition_rows(os.path.dirname(path)), 0
    raise InputError(
        f"{path}: it has neither a header with the columns a and b, nor VNN-COMP's rows for "
        "pairs, which start with [('f', 'a.onnx'), ('g', 'b.onnx')]"
    )


def _named_columns(header: list[str], delimiter: str) -> Callable[[str], dict[str, str]]:
    def read(text: str) -> dict[str, str]:
        cells = split_cells(text, delimiter)
        if len(cells) > len(header):
            raise InputError(f"it has {len(cells)} cells, and the header {len(header)}")
        return dict(zip(header, cells, strict=False))

    return read


def _competition_rows(folder: str) -> Callable[[str], dict[str, str]]:
    """The spec says which of a row's networks is A."""
    spec_in = functools.cache(read_vnnlib)

    def read(text: str) -> dict[str, str]:
        pair = PAIR.search(text)
        rest = text[pair.end() :].lstrip('" ') if pair else ""
        if pair is None or not rest.startswith(tuple(_DELIMITERS)) or not _split(rest, rest[0]):
            raise InputError("a row is [('f', A), ('g', B)], then a spec and a time limit")
        cells = _named_columns(["", "vnnlib", "timeout"], rest[0])(rest)
        spec = spec_in(os.path.join(folder, cells["vnnlib"]))
        a, b = in_declared_order(network_paths(pair[0]), spec)
        return cells | {"a": a, "b": b}

    return read


def _split(text: str, delimiter: str) -> list[str]:
    try:
        return split_cells(text, delimiter)
    except csv.Error:
        return [text]
