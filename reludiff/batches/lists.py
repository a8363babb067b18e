"""Lists of instances: VNN-COMP's `instances.csv`, or a table with a header of named columns."""

from __future__ import annotations

import csv
import functools
import os
import re
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, cast, get_args

from reludiff.arguments.region_source import RegionSource
from reludiff.arguments.values import at_least, number, output_list, seconds
from reludiff.batches.competition import PAIR, in_declared_order, network_paths
from reludiff.batches.instances import BadRow, Instance
from reludiff.engine.options import Branching, Options
from reludiff.errors import InputError
from reludiff.files import PathLike, read_text
from reludiff.formats.vnnlib import read_vnnlib
from reludiff.network import Arithmetic
from reludiff.question import HowFar, Question, SameClass, Within
from reludiff.result import Method, Units

MAX_LIST_BYTES = 1 << 26

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_PATHS = ("a", "b", "box", "vnnlib", "center")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise InputError(f"'{text}' is none of {', '.join(choices)}")
        return text.lower()

    return read


def _flag(text: str) -> bool:
    return _FLAGS[_one_of(*_FLAGS)(text)]


def _two_numbers(text: str) -> tuple[float, ...]:
    if len(text.split()) != 2:
        raise InputError(f"give two numbers with a blank between them, not '{text}'")
    return tuple(map(number, text.split()))


COLUMNS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys((*_PATHS, "name", "comment", "note", "notes", "remarks"), str),
    **dict.fromkeys(("epsilon", "gap", "confidence", "perturb", "radius"), number),
    **dict.fromkeys(("prop", "pixels", "pixel_seed", "layer", "depth"), at_least(0)),
    **dict.fromkeys(("top1", "argmin", "three_pixels", "logits"), _flag),
    "clip": _two_numbers,
    "outputs": output_list,
    "timeout": seconds,
    "units": _one_of(*get_args(Units)),
    "arithmetic": _one_of(*get_args(Arithmetic)),
    "method": _one_of(*get_args(Method)),
    "branching": _one_of(*get_args(Branching)),
}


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
            rows.append(_instance(line, _values(cells, os.path.dirname(path)), epsilon, options))
        except InputError as error:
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
                _check_header(header, f"{path}, line {line}")
                return _named_columns(header, delimiter), k + 1
    if any(PAIR.search(text) for _, text in lines):
        return _competition_rows(os.path.dirname(path)), 0
    raise InputError(
        f"{path}: it has neither a header with the columns a and b, nor VNN-COMP's rows for "
        "pairs, which start with [('f', 'a.onnx'), ('g', 'b.onnx')]"
    )


def _check_header(header: list[str], place: str) -> None:
    """Refuse an unknown column, since a misspelt one would change the question in silence."""
    for column in header:
        if column not in COLUMNS:
            known = get_close_matches(column, COLUMNS, n=1) or sorted(COLUMNS)
            raise InputError(f"{place}: there is no column '{column}'; try {', '.join(known)}")
        if header.count(column) > 1:
            raise InputError(f"{place}: more than one column is named {column}")


def _named_columns(header: list[str], delimiter: str) -> Callable[[str], dict[str, str]]:
    def read(text: str) -> dict[str, str]:
        cells = _split(text, delimiter)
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
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell beyond the module's limit on size
        return [text]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _values(cells: dict[str, str], folder: str) -> dict[str, Any]:
    values = {}
    for column, cell in cells.items():
        if not cell:
            continue
        try:
            values[column] = COLUMNS[column](cell)
        except InputError as error:
            raise InputError(f"{column}: {error}") from error
        if column in _PATHS:
            values[column] = os.path.abspath(os.path.join(folder, cell))
    return values


def _instance(
    line: int, values: dict[str, Any], epsilon: float | None, defaults: Options
) -> Instance:
    if not {"a", "b"} <= values.keys():
        raise InputError("it must name both networks, a and b")
    region = {
        field.name: values[field.name] for field in fields(RegionSource) if field.name in values
    }
    own = {name: values[name] for name in Options.__annotations__ if name in values}
    if "timeout" in own:
        own["timeout"] = min(own["timeout"], defaults.get("timeout") or own["timeout"])
    return Instance(
        line,
        values.get("name", ""),
        values["a"],
        values["b"],
        RegionSource(**region),
        _question(values, epsilon),
        defaults | cast(Options, own),
    )


def _question(values: dict[str, Any], epsilon: float | None) -> Question | None:
    if ("epsilon" in values) + ("gap" in values) + values.get("top1", False) > 1:
        raise InputError("give only one of epsilon, top1 and gap")
    if values.get("top1"):
        return SameClass(values.get("confidence"), values.get("argmin", False))
    if "confidence" in values or values.get("argmin"):
        raise InputError("argmin and confidence go with top1")
    if "gap" in values:
        return HowFar(values["gap"])
    epsilon = values.get("epsilon", epsilon)
    return None if epsilon is None else Within(epsilon)
