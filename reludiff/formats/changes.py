"""Radii and directions, which have a value for each input: by its name, or else by its place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from reludiff.claim.intake import Intake
from reludiff.formats.columns import Matched, as_numbers, joined
from reludiff.formats.labels import set_aside
from reludiff.formats.sources import Held, name_of, opened
from reludiff.formats.tables import INDEX_NAMES, Table, first_out_of_order, is_number
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import is_path


def read_values(source: Any, intake: Intake, what: str) -> Matched:
    """Read a file, or what Python holds. A table has a column for each input, or a row.

    Inputs that are words need no value. Arrays whose names are no inputs' are stacked.
    """
    source = source if is_path(source) else Held.of(source, what)
    with opened(source) as content:
        if isinstance(content, Table):
            return _from_table(content, intake)
    name, titles, arrays = name_of(source), [*content], dict(enumerate(content.values()))
    if titles == [""]:
        return Matched(_stacked(content, name), ())
    is_tensor = [array.ndim > 1 for array in arrays.values()]
    if places := intake.places(titles, name, is_tensor, words=False):
        return _placed(titles, arrays, places, intake, name)
    if is_path(source):
        return Matched(_stacked(content, name), ())
    values = _stacked(content, name)  # a DataFrame's columns, unless they are tensors
    return Matched(values.T if values.ndim == 2 else values, intake.by_order(titles, name))


def _from_table(table: Table, intake: Intake) -> Matched:
    table.check_first_row()
    name, rows = table.name, list(table.rows(range(min(1, table.width - 1), table.width)))
    cells = [[row.cells[k] for row in rows] for k in range(table.width)]
    heading = _column_of_titles(table, cells, intake)
    aside = set_aside(table.columns or [], table.width, None, name)
    kept = [k for k in range(table.width) if k not in (*aside, heading)]
    if heading is None:
        titles = table.titles if table.width > 1 else []
        if titles and (places := intake.places(titles, name, words=False)):
            columns = table.numbers(rows, list(places)).T
            return _placed(titles, dict(zip(places, columns, strict=True)), places, intake, name)
        titles = [titles[k] for k in kept if titles]
    else:
        titles, kept = cells[heading], [k for k in kept if any(map(is_number, cells[k]))]
    if not kept:
        raise InputError(f"{name}: it has no column of values")
    values = table.numbers(rows, kept)
    if heading is not None and (places := intake.places(titles, name, words=False)):
        return _placed(titles, dict(enumerate(values)), places, intake, name)
    if k := first_out_of_order([title.lower() for title in titles], heading is not None):
        raise InputError(
            f"{name}: input {titles[k]} comes after {titles[k - 1]}: put the inputs in the "
            "samples' order, and remove their names if they already are"
        )
    return Matched(values, intake.by_order(titles, name))


def _column_of_titles(table: Table, cells: list[list[str]], intake: Intake) -> int | None:
    """Return the column that names or numbers the inputs, if each has a row."""
    for k, own in enumerate(cells):
        if not any(map(is_number, own)) and intake.knows(own) and not intake.knows(table.titles):
            return k
    has_index = table.width == 2 and table.columns and table.columns[0] in INDEX_NAMES
    return 0 if has_index and len(cells[0]) > 1 else None


def _placed(
    titles: list[str],
    values: Mapping[int, Floats],
    places: Mapping[int, range],
    intake: Intake,
    name: str,
) -> Matched:
    """One number may stand for all of a tensor's."""
    spread = {
        k: values[k].repeat(len(places[k])) if values[k].size == 1 else values[k] for k in places
    }
    return joined(titles, spread, places, intake._replace(features={}), name)


def _stacked(arrays: dict[str, Floats], name: str) -> Floats:
    first, *others = (as_numbers(array, name) for array in arrays.values())
    if any(other.shape != first.shape for other in others):
        shapes = ", ".join(f"{key} {list(array.shape)}" for key, array in arrays.items())
        raise InputError(f"{name}: its arrays differ in shape: {shapes}")
    values = np.stack([first, *others]) if others else first
    if not np.isfinite(values).all():
        raise InputError(f"{name}: it holds a NaN or an infinite value")
    return values
