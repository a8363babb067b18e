"""Box files: JSON with `lower` and `upper` lists, or CSV with columns of those names.

Either may have a `step` too.
"""

from __future__ import annotations

import json
import math
import os
from fractions import Fraction

from reludiff.claim.grid import SteppedBox
from reludiff.claim.region import Box, Region
from reludiff.claim.values import fraction
from reludiff.support.arrays import exact
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, read_text
from reludiff.support.floating import in_standard_mode

MAX_BOX_BYTES = 1 << 26
_ENDS = ("lower", "upper")


@in_standard_mode
def read_box(path: PathLike) -> Box | Region:
    """Read a box. Its decimal ends are taken exactly, and rounded outwards.

    If some input has a step, the result is the region of the box's points that lie on the grid.
    """
    name, text = os.fspath(path), read_text(path, MAX_BOX_BYTES)
    is_json = text.lstrip().startswith(("{", "[")) or name.lower().endswith((".json", ".json.gz"))
    ends = _json_ends(text, name) if is_json else _table_ends(text, name)
    lower, upper = (_flatten(ends[k], f'{name}: "{end}"') for k, end in enumerate(_ENDS))
    try:
        lows, highs = _exact_ends(lower, "lower"), _exact_ends(upper, "upper")
        box, steps = Box.exact(lows, highs), _exact_steps(ends[2], len(lows))
        shape = _shape(ends[0], box.size)
        if any(steps):
            return SteppedBox(lows, highs, steps, f"the grid in {name}", shape)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return box.reshaped(shape)


def _exact_steps(given: object, size: int) -> list[Fraction]:
    """One step may stand for all. An empty cell, a null or a 0 is none."""
    texts = _flatten(given, '"step"', "0") if isinstance(given, list) else [given or "0"] * size
    steps: list[Fraction] = []
    for text in map(str, texts):
        try:
            step = fraction(text) if "/" in text else exact(text)
        except (ValueError, InputError) as error:
            raise InputError(f"the step of input {len(steps)}: {error}") from error
        if step < 0:
            raise InputError(f"the step of input {len(steps)} is negative: {text}")
        steps.append(Fraction(step))
    return steps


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
    steps = [value for key, value in fields if key.lower() == "step"]
    if len(steps) > 1:
        raise InputError(f'{name}: expected at most one "step"')
    return [*ends, steps[0] if steps else None]


def _flatten(nested: object, place: str, null: str | None = None) -> list[str]:
    flat, waiting = [], [nested]
    while waiting:
        item = waiting.pop()
        item = null if item is None else item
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
    from reludiff.formats.tables import INDEX_NAMES, Table, first_out_of_order

    table = Table(text.split("\n"), name)
    columns = [column for end in _ENDS if (column := table.find(end)) is not None]
    if len(columns) != len(_ENDS):
        raise InputError(f"{name}: expected a header row with the columns 'lower' and 'upper'")
    rows = list(table.rows(columns))
    if (steps := table.find("step")) is not None:
        columns.append(steps)
        for row in rows:
            row.cells[steps] = row.cells[steps] or "0"
    for column, title in enumerate(table.columns or ()):
        is_index = title in (*INDEX_NAMES, "i", "input", "dim", "dimension", "feature")
        cells = [row.cells[column] for row in rows]
        if column not in columns and (k := first_out_of_order(cells, is_index)):
            raise table.error(
                rows[k].line,
                f"input {cells[k]} comes after {cells[k - 1]}: put the rows in the network's "
                "order, and remove the column of input numbers if they already are",
            )
    ends = [row.cells for row in table.decimals(rows, columns)]
    return [[cells[k] for cells in ends] if k < len(columns) else None for k in range(3)]
