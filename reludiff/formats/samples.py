"""Sample inputs and their labels: in `.npy`, `.npz` or CSV files, gzipped or not, or in memory."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.intake import Intake, left_out
from reludiff.formats.columns import as_numbers, filled, from_table, joined
from reludiff.formats.labels import (
    LABEL_NAMES,
    NEVER_INPUTS,
    as_classes,
    has_index,
    labels_among,
    set_aside,
    unless_row_numbers,
    unnamed_label_column,
)
from reludiff.formats.sources import name_of, opened
from reludiff.formats.tables import INDEX_NAMES, Row, Table, first_out_of_order, is_number
from reludiff.network import Network
from reludiff.network.features import Feature
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, is_path
from reludiff.support.text import listing

_INPUT_NAMES = ("x", "inputs", "input", "images", "samples", "data", "x_test")

_Labels = Callable[[], Floats] | None  # read only if they are wanted


class Samples(NamedTuple):
    """Finite float64 inputs of shape (n, ...), and n class numbers if there are labels."""

    inputs: Floats
    labels: Indices | None = None

    @property
    def flat(self) -> Floats:
        """The inputs as (n, size)."""
        return self.inputs.reshape(len(self.inputs), -1)


class Found(NamedTuple):
    """Samples in the order of a model's inputs.

    Attributes:
        columns: What their source calls the inputs, if it names each and the model does not.
        is_text: They were written as decimals.
    """

    inputs: Floats
    labels: _Labels = None
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_text: bool = False


def read_samples(
    path: PathLike, size: int | Network | Intake | None = None, labels: PathLike | None = None
) -> Samples:
    """Read one sample or many.

    An array's first axis counts the samples, and each keeps its shape. An `.npz` file holds one
    array, or names its inputs `x` and its labels `y`. A table has a sample a row, and may have a
    column named `label`.

    Args:
        size: How many values one sample has. With it, an array may be a single sample without the
            first axis, and a table with no names may have a label column, first or last. Give
            the network itself, and columns or arrays that it names are matched by their names.
        labels: A file of labels, which take the place of any in `path`.
    """
    return labelled(find_samples(path, _intake(size)), path, labels)


def labelled(found: Found, path: PathLike, labels: PathLike | None) -> Samples:
    """Return samples with their own labels or a file's. Their notes become warnings."""
    inputs, own = _aloud(found)[:2]
    if labels is not None:
        return Samples(inputs, read_labels(labels, len(inputs)))
    return Samples(inputs, None if own is None else as_classes(own(), len(inputs), name_of(path)))


def read_named(
    path: PathLike, names: Collection[str], labels: PathLike | None = None
) -> tuple[dict[str, Floats], Indices | None] | None:
    """Read the arrays and the labels of an `.npz` file, if any array has one of these names."""
    with opened(path) as arrays:
        if isinstance(arrays, Table) or arrays.keys().isdisjoint(names):
            return None
    count = len(np.atleast_1d(next(arrays[key] for key in names if key in arrays)))
    if labels is not None:
        return arrays, read_labels(labels, count)
    own = {key: x for key, x in arrays.items() if key.lower() in LABEL_NAMES and key not in names}
    name = os.fspath(path)
    return arrays, as_classes(_choose(own, LABEL_NAMES[:1], name), count, name) if own else None


def read_inputs(source: Any, size: int | Network | Intake | None) -> Samples:
    """Read samples and leave their labels aside, so those may be words or regression targets."""
    return Samples(_aloud(find_samples(source, _intake(size))).inputs)


def find_samples(source: Any, intake: Intake) -> Found:
    """Read a path, an array, a mapping or a DataFrame: by name if both sides have names."""
    name = name_of(source)
    with opened(source, intake) as content:
        if isinstance(content, Table):
            named = _named_rows(content, intake)
            found = named or _from_table(content, intake)
        else:
            may_be_columns = intake.size is not None or not is_path(source)
            named = _named_arrays(content, intake, name)
            found = named or _from_arrays(content, intake, name, may_be_columns)
    inputs, notes = _one_sample_a_row(found.inputs, intake.size, name), [*found.notes]
    if not np.isfinite(inputs).all():
        features = [intake.features.get(i, Feature()) for i in range(inputs[0].size)]
        rows = filled(inputs.reshape(len(inputs), -1), features, name, notes)
        inputs = rows.reshape(inputs.shape)
    columns = found.columns if len(found.columns) == inputs[0].size else ()
    if named is None:
        notes += intake.by_order(columns, name)
    return Found(inputs, found.labels, columns, tuple(notes), isinstance(content, Table))


def tensors_in(source: Any) -> dict[str, Floats]:
    """Return a source's arrays but for labels, if each has a first axis and more."""
    with opened(source) as content:
        arrays = {} if isinstance(content, Table) else content
    tensors = {key: x for key, x in arrays.items() if key.lower() not in LABEL_NAMES}
    is_one = any(key.lower() in _INPUT_NAMES for key in tensors)
    return {} if is_one or any(x.ndim < 2 for x in tensors.values()) else tensors


def read_labels(path: PathLike, count: int | None = None) -> Indices:
    """Read class numbers, or one-hot rows. If `count` is given, there must be that many."""
    name = os.fspath(path)
    with opened(path) as table:
        if not isinstance(table, Table):
            return as_classes(_choose(table, LABEL_NAMES, name), count, name)
        column = table.find(*LABEL_NAMES)
        columns = (
            range(int(has_index(table.columns or [])), table.width) if column is None else [column]
        )
        values = table.numbers(table.rows(columns), columns)
    # No one-hot row has a 2 in it, and with fewer columns the count tells a header from a label.
    is_header = table.may_have_numbered_header and table.width > 2
    return as_classes(values[int(is_header) :], count, name)


def _intake(size: int | Network | Intake | None) -> Intake:
    return size if isinstance(size, Intake) else Intake.of(size)


def _aloud(found: Found) -> Found:
    for note in found.notes:
        warnings.warn(note, stacklevel=1)
    return found


def _named_rows(table: Table, intake: Intake) -> Found | None:
    if not table.titles or not (places := intake.places(table.titles, table.name)):
        return None
    for k, span in places.items():
        if len(span) > 1:
            title = table.titles[k]
            raise InputError(
                f"{table.name}: {title!r} has {len(span)} entries in {intake.owner}: give each a "
                f"column, as {title}[0] to {title}[{len(span) - 1}]"
            )
    kept: list[Row] = []
    spare = labels_among(table.titles, places, intake)
    numeric = [k for k, span in places.items() if span.start not in intake.strings]

    def rows() -> Iterator[Row]:
        for row in table.rows(numeric):
            kept.append(Row(row.line, [row.cells[k] for k in spare]))
            yield row

    inputs, notes = from_table(table, places, intake, rows())
    labels = partial(table.numbers, kept, [0]) if len(spare) == 1 else None
    return Found(inputs, labels, notes=notes)


def _named_arrays(arrays: dict[str, Floats], intake: Intake, name: str) -> Found | None:
    titles, values = [*arrays], [*arrays.values()]
    is_tensor = [each.ndim > 1 for each in values]
    if titles == [""] or not (places := intake.places(titles, name, is_tensor)):
        return None
    if len(places) == 1:  # the arrays beside a model's one input, such as labels, need no note
        shown = [title * (k in places) for k, title in enumerate(titles)]
    else:
        shown = titles
    inputs, notes = joined(shown, dict(enumerate(values)), places, intake, name)
    spare = [values[k] for k in labels_among(titles, places, intake)]
    return Found(inputs, spare.pop().copy if len(spare) == 1 else None, notes=notes)


def _from_arrays(
    arrays: dict[str, Floats], intake: Intake, name: str, may_be_columns: bool
) -> Found:
    others = {key: array for key, array in arrays.items() if key.lower() not in LABEL_NAMES}
    labels = {key: array for key, array in arrays.items() if key not in others}
    if not others:
        raise InputError(f"{name}: it holds no array of inputs")
    shapes = {array.shape for array in arrays.values()}
    is_flat = len(shapes) == 1 and len(min(shapes)) < 2 and len(arrays) >= (intake.size or 0)
    if may_be_columns and is_flat and (len(others) > 1 or len(arrays) == intake.size != 1):
        return _from_columns(arrays, intake, name)
    inputs = _choose(others, _INPUT_NAMES, name)
    if intake.strings and inputs.dtype.kind in "OU":
        return _from_cells(inputs, intake, name)
    for i in (i for i in intake.strings if any(map(is_number, intake.features[i].words))):
        raise InputError(
            f"{name}: its numbers for {intake.name_of(i)} may be that input's words, or their "
            "places among them: name the columns"
        )
    own = (lambda: _choose(labels, LABEL_NAMES[:1], name)) if labels else None
    return Found(as_numbers(inputs, name), own)


def _from_columns(arrays: dict[str, Floats], intake: Intake, name: str) -> Found:
    """Columns that the model does not name count by their order, as a table's do."""
    titles, values = [*arrays], [*arrays.values()]
    columns, label, _ = _inputs_among(titles, len(titles), intake, name)
    _check_count(titles, len(columns), intake.size, name)
    places = {k: range(i, i + 1) for i, k in enumerate(columns)}
    bare = intake._replace(size=len(columns), ports=())
    inputs, more = joined(titles, dict(enumerate(values)), places, bare, name)
    own = None if label is None else lambda: values[label]
    return Found(inputs, own, tuple(titles[k] for k in columns), more)


def _from_cells(cells: Floats, intake: Intake, name: str) -> Found:
    """An array that mixes words and numbers has a column for each input."""
    rows = _one_sample_a_row(cells, intake.size, name).reshape(-1, intake.size or 1)
    places = {i: range(i, i + 1) for i in range(rows.shape[1])}
    titles = [*map(intake.name_of, places)]
    inputs, notes = joined(titles, dict(enumerate(rows.T)), places, intake, name)
    return Found(inputs, notes=notes)


def _choose(arrays: dict[str, Floats], names: tuple[str, ...], name: str) -> Floats:
    """Return the only array, or the only one that has one of these names."""
    chosen = [key for key in arrays if len(arrays) == 1 or key.lower() in names]
    if len(chosen) != 1:
        raise InputError(
            f"{name}: cannot tell which of its arrays {list(arrays)} to use: name it {names[0]!r}"
        )
    return arrays[chosen[0]]


def _from_table(table: Table, intake: Intake) -> Found:
    table.check_first_row()
    if intake.names and intake.knows(table.skipped):
        raise InputError(
            f"{table.name}: a line above its rows names inputs of {intake.owner}, but is no "
            f"header of their {table.width} cells: give each column a name, in one row"
        )
    size = intake.size
    columns, label, notes = _inputs_among(table.titles, table.width, intake, table.name)
    titles = tuple(table.titles[k] for k in columns) if _has_names(table.titles) else ()
    if 1 < len(titles) < (size or 0):  # its rows must not join into one sample
        _check_count(table.titles, len(titles), size, table.name)
    numeric = [k for i, k in enumerate(columns) if i not in intake.strings]
    labels: list[Row] = []

    def rows() -> Iterator[Row]:
        for row in table.rows(numeric if label is None else [*numeric, label]):
            if label is not None:
                labels.append(Row(row.line, [row.cells[label]]))
            yield row

    if intake.features and len(columns) == size:
        places = {k: range(i, i + 1) for i, k in enumerate(columns)}
        values, notes = from_table(table, places, intake._replace(ports=()), rows())
    else:
        values = table.numbers(rows(), columns)
    if label is not None:
        return Found(values, lambda: table.numbers(labels, [0]), titles, notes)
    # With one input, `0,5` is as likely a decimal comma as a label and a value.
    if size is not None and size > 1 and len(columns) == size + 1:
        if unnamed_label_column(values, table) == 0:
            return Found(values[:, 1:], lambda: unless_row_numbers(values[:, 0], table))
        return Found(values[:, :-1], lambda: values[:, -1])
    return Found(values, None, titles, notes)


def _has_names(titles: list[str]) -> bool:
    return not all(
        title.isdecimal() or title.lower() in (*INDEX_NAMES, *NEVER_INPUTS) for title in titles
    )


def _inputs_among(
    titles: list[str], width: int, intake: Intake, source: str
) -> tuple[list[int], int | None, tuple[str, ...]]:
    """Return the columns that are inputs by their order, that of labels, and a note on others."""
    names = [title.lower() for title in titles]
    index, label = set_aside(names, width, intake.size, source)
    columns = [column for column in range(width) if column not in (index, label)]
    if not columns:
        raise InputError(f"{source}: it has labels, but no column of inputs")
    own = [names[column] for column in columns] if names else []
    if k := first_out_of_order(own):
        raise InputError(
            f"{source}: column {own[k]} comes after {own[k - 1]}: put the columns in the "
            "network's order, and remove the header if they already are"
        )
    doubtful = [titles[k] for k in (index, label) if k is not None and names[k] not in NEVER_INPUTS]
    return columns, label, left_out(doubtful if intake.ports else (), source, intake.owner)


def _check_count(titles: list[str], count: int, size: int | None, source: str) -> None:
    if size not in (None, count):
        raise InputError(
            f"{source}: the network takes {size} inputs, here by their order, but there are "
            f"{count} columns among {listing([*filter(None, titles)])}"
        )


def _one_sample_a_row(inputs: Floats, size: int | None, name: str) -> Floats:
    if not inputs.size:
        raise InputError(f"{name}: it holds no samples")
    if size is None:
        return np.atleast_2d(inputs)
    if inputs.ndim > 1 and math.prod(inputs.shape[1:]) == size:
        return inputs
    if size == 1 and inputs.ndim < 2:
        return inputs.reshape(-1, 1)
    if inputs.size == size:
        return inputs[None]
    raise InputError(
        f"{name}: the network takes {size} inputs, but the samples have shape {inputs.shape}"
    )
