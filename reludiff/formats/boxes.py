"""Box files: JSON with `lower` and `upper` lists, or CSV with columns of those names."""

from __future__ import annotations

import json
import math
import os
from fractions import Fraction

from reludiff.errors import InputError
from reludiff.files import PathLike, read_text
from reludiff.floating import in_standard_mode
from reludiff.formats.rationals import exact
from reludiff.region import Box

MAX_BOX_BYTES = 1 << 26
_ENDS = ("lower", "upper")


@in_standard_mode
def read_box(path: PathLike) -> Box:
    """Read a box. Its decimal ends are taken exactly, and rounded outwards."""
    name, text = os.fspath(path), read_text(path, MAX_BOX_BYTES)
    is_json = text.lstrip().startswith(("{", "[")) or name.lower().endswith((".json", ".json.gz"))
    ends = _json_ends(text, name) if is_json else _table_ends(text, name)
    lower, upper = (_flatten(ends[k], f'{name}: "{end}"') for k, end in enumerate(_ENDS))
    try:
        box = Box.exact(_exact_ends(lower, "lower"), _exact_ends(upper, "upper"))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return box.reshaped(_shape(ends[0], box.size))


def _exact_ends(decimals: list[str], end: str) -> list[Fraction]:
    ends: list[Fraction] = []
    try:
        for decimal in decimals:
            ends.append(exact(decimal))
    except ValueError as error:
        raise InputError(f"the {end} end of input {len(ends)}: {error}") from error
    return ends


def _json_ends(text: str, name: str) -> list[object]:
    try:
        # Numbers stay text, and objects become tuples of pairs so that a repeated key shows.
        fields = json.loads(
            text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: bad JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply") from error
    ends = []
    for end in _ENDS:
        found = [v for key, v in fields if key.lower() == end] if isinstance(fields, tuple) else []
        if len(found) != 1:
            raise InputError(f'{name}: expected one "{end}" in {{"lower": [...], "upper": [...]}}')
        ends.append(found[0])
    return ends


def _flatten(nested: object, place: str) -> list[str]:
    flat, waiting = [], [nested]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += reversed(item)
        elif isinstance(item, str):
            flat.append(item)
        else:
            raise InputError(f"{place}: entry {len(flat)} is not a finite number")
    return flat


def _shape(nested: object, size: int) -> list[int]:
    """Return the lengths of nested lists, apart from any of 1. Ragged lists count as flat."""
    lengths = []
    while isinstance(nested, list) and nested:
        lengths.append(len(nested))
        nested = nested[0]
    return [n for n in lengths if n > 1] if math.prod(lengths) == size else [size]


def _table_ends(text: str, name: str) -> list[object]:
    from reludiff.formats.tables import Table

    table = Table(text, name)
    columns = [column for end in _ENDS if (column := table.find(end)) is not None]
    if len(columns) != len(_ENDS):
        raise InputError(f"{name}: expected a header row with the columns 'lower' and 'upper'")
    return [list(end) for end in zip(*table.decimals(columns), strict=True)]
