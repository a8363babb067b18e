"""Files of sample inputs and of their labels: `.npy`, `.npz` or CSV, gzipped or not."""

from __future__ import annotations

import contextlib
import math
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from reludiff.formats.numpy_files import holds_arrays, read_arrays
from reludiff.formats.tables import INDEX_NAMES, Row, Table, first_out_of_order
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import MAX_FILE_BYTES, PathLike, read_within, reading, text_lines

_INPUT_NAMES = ("x", "inputs", "input", "images", "samples", "data", "x_test")
_LABEL_NAMES = ("y", "label", "labels", "class", "target", "targets", "y_test")
# The other names of labels and of row numbers may be an input's too.
_NEVER_INPUTS = ("label", "labels", "y_test", "", "unnamed: 0")

MAX_TABLE_CHARACTERS = 1 << 28

_Labels = Callable[[], Floats] | None  # read only if they are wanted


class Samples(NamedTuple):
    """Finite float64 inputs of shape (n, ...), and n class numbers if there are labels."""

    inputs: Floats
    labels: Indices | None = None

    @property
    def flat(self) -> Floats:
        """The inputs as (n, size)."""
        return self.inputs.reshape(len(self.inputs), -1)


def read_samples(
    path: PathLike, size: int | None = None, labels: PathLike | None = None
) -> Samples:
    """Read one sample or many.

    An array's first axis counts the samples, and each keeps its shape. An `.npz` file holds one
    array, or names its inputs `x` and its labels `y`. A table has a sample a row, and may have a
    column named `label`.

    Args:
        size: How many values one sample has. With it, an array may be a single sample without the
            first axis, and a table with no names may have a label column, first or last.
        labels: A file of labels, which take the place of any in `path`.
    """
    inputs, own = _read(path, size)
    if labels is not None:
        return Samples(inputs, read_labels(labels, len(inputs)))
    return Samples(inputs, None if own is None else _classes(own(), len(inputs), os.fspath(path)))


def read_named(
    path: PathLike, names: Collection[str], labels: PathLike | None = None
) -> tuple[dict[str, Floats], Indices | None] | None:
    """Read the arrays and the labels of an `.npz` file, if any array has one of these names."""
    with _opened(path) as arrays:
        if isinstance(arrays, Table) or arrays.keys().isdisjoint(names):
            return None
    count = len(np.atleast_1d(next(arrays[key] for key in names if key in arrays)))
    if labels is not None:
        return arrays, read_labels(labels, count)
    own = {key: x for key, x in arrays.items() if key.lower() in _LABEL_NAMES and key not in names}
    name = os.fspath(path)
    return arrays, _classes(_choose(own, _LABEL_NAMES[:1], name), count, name) if own else None


def read_inputs(path: PathLike | Floats, size: int | None) -> Samples:
    """Read samples and leave their labels aside, so those may be words or regression targets."""
    if not isinstance(path, str | os.PathLike):
        return Samples(_one_sample_a_row(np.array(path, np.float64), size, "the samples"))
    return Samples(_read(path, size)[0])


def read_values(path: PathLike, samples: PathLike | None = None) -> Floats:
    """Read a table or an array as it stands. Several arrays of an `.npz` file are stacked.

    Args:
        samples: A file of those to which the values apply, entry by entry.
    """
    with _opened(path) as content:
        if not isinstance(content, Table):
            return _stacked(content, os.fspath(path))
        values = _from_table(content, None)[0]
    _check_order(path, samples, has_row_per_input=values.shape[1] == 1)
    return values


def read_labels(path: PathLike, count: int | None = None) -> Indices:
    """Read class numbers, or one-hot rows. If `count` is given, there must be that many."""
    name = os.fspath(path)
    with _opened(path) as table:
        if not isinstance(table, Table):
            return _classes(_choose(table, _LABEL_NAMES, name), count, name)
        column = table.find(*_LABEL_NAMES)
        columns = range(int(_has_index(table)), table.width) if column is None else [column]
        values = table.numbers(table.rows(columns), columns)
    # No one-hot row has a 2 in it, and with fewer columns the count tells a header from a label.
    is_header = table.may_have_numbered_header and table.width > 2
    return _classes(values[int(is_header) :], count, name)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Table | dict[str, Floats]]:
    name = os.fspath(path)
    with reading(path) as file:
        start = file.read(8)
        file.seek(0)
        if holds_arrays(start):
            yield read_arrays(read_within(file, path, MAX_FILE_BYTES), name)
        else:
            yield Table(text_lines(file, path, MAX_TABLE_CHARACTERS), name, _LABEL_NAMES)


def _read(path: PathLike, size: int | None) -> tuple[Floats, _Labels]:
    name = os.fspath(path)
    with _opened(path) as content:
        if isinstance(content, Table):
            inputs, labels = _from_table(content, size)
            return _one_sample_a_row(inputs, size, name), labels
        inputs, labels = _from_arrays(content, name)
    inputs = _one_sample_a_row(inputs.astype(np.float64), size, name)
    for sample, *_ in np.argwhere(~np.isfinite(inputs))[:1]:
        raise InputError(f"{name}: sample {sample} holds a NaN or an infinite value")
    return inputs, labels


def _stacked(arrays: dict[str, Floats], name: str) -> Floats:
    first, *others = arrays.values()
    if any(other.shape != first.shape for other in others):
        shapes = ", ".join(f"{key} {list(array.shape)}" for key, array in arrays.items())
        raise InputError(f"{name}: its arrays differ in shape: {shapes}")
    values = np.stack([first, *others]) if others else first
    if not np.isfinite(values).all():
        raise InputError(f"{name}: it holds a NaN or an infinite value")
    return values


def _check_order(path: PathLike, samples: PathLike | None, has_row_per_input: bool) -> None:
    """Values meet inputs by their place, so refuse a table whose names say otherwise."""
    names = _names(path, has_row_per_input)
    k = first_out_of_order(names, is_index=has_row_per_input)
    if not k and names and samples is not None:
        places = {name: k for k, name in enumerate(_names(samples)) if name not in INDEX_NAMES}
        names = [name for name in names if name in places]
        k = next((k for k in range(1, len(names)) if places[names[k]] < places[names[k - 1]]), 0)
    if k:
        raise InputError(
            f"{os.fspath(path)}: input {names[k]} comes after {names[k - 1]}: put the inputs in "
            "the samples' order, and remove their names if they already are"
        )


def _names(path: PathLike, of_rows: bool = False) -> list[str]:
    """Return a table's header, or its index, if it has one."""
    with _opened(path) as table:
        if not isinstance(table, Table) or (of_rows and not _has_index(table)):
            return []
        if of_rows:
            return [row.cells[0].lower() for row in table.rows(range(1, table.width))]
        return table.columns or []


def _from_arrays(arrays: dict[str, Floats], name: str) -> tuple[Floats, _Labels]:
    others = {key: array for key, array in arrays.items() if key.lower() not in _LABEL_NAMES}
    labels = {key: array for key, array in arrays.items() if key not in others}
    if not others:
        raise InputError(f"{name}: it holds no array of inputs")
    inputs = _choose(others, _INPUT_NAMES, name)
    return inputs, (lambda: _choose(labels, _LABEL_NAMES[:1], name)) if labels else None


def _choose(arrays: dict[str, Floats], names: tuple[str, ...], name: str) -> Floats:
    """Return the only array, or the only one that has one of these names."""
    chosen = [key for key in arrays if len(arrays) == 1 or key.lower() in names]
    if len(chosen) != 1:
        raise InputError(
            f"{name}: cannot tell which of its arrays {list(arrays)} to use: name it {names[0]!r}"
        )
    return arrays[chosen[0]]


def _from_table(table: Table, size: int | None) -> tuple[Floats, _Labels]:
    if table.may_have_numbered_header and table.width > 1:
        raise InputError(
            f"{table.name}: its first row counts 0,1,..., so it may be pandas' header or a sample: "
            "remove it if it is a header, or put a header of names above it if it is a sample"
        )
    index, label = _set_aside(table, size)
    columns = [column for column in range(table.width) if column not in (index, label)]
    if not columns:
        raise InputError(f"{table.name}: it has labels, but no column of inputs")
    names = [table.columns[column] for column in columns] if table.columns else []
    if k := first_out_of_order(names):
        raise InputError(
            f"{table.name}: column {names[k]} comes after {names[k - 1]}: put the columns in the "
            "network's order, and remove the header if they already are"
        )
    labels: list[Row] = []

    def rows() -> Iterator[Row]:
        for row in table.rows(columns if label is None else [*columns, label]):
            if label is not None:
                labels.append(Row(row.line, [row.cells[label]]))
            yield row

    values = table.numbers(rows(), columns)
    if label is not None:
        return values, lambda: table.numbers(labels, [0])
    # With one input, `0,5` is as likely a decimal comma as a label and a value.
    if size is not None and size > 1 and len(columns) == size + 1:
        if _unnamed_label_column(values, table) == 0:
            return values[:, 1:], lambda: _unless_row_numbers(values[:, 0], table)
        return values[:, :-1], lambda: values[:, -1]
    return values, None


def _has_index(table: Table) -> bool:
    return table.columns is not None and table.width > 1 and table.columns[0] in INDEX_NAMES


def _set_aside(table: Table, size: int | None) -> tuple[int | None, int | None]:
    """Return the columns of row numbers and of labels. An input may be called `id` or `target`."""
    names = table.columns or []
    index = 0 if _has_index(table) else None
    label = table.find(*(name for name in _LABEL_NAMES if name in _NEVER_INPUTS))
    named = [column for column in (index, label) if column is not None]
    spare = table.width if size is None else table.width - size
    if spare <= sum(names[column] in _NEVER_INPUTS for column in named):
        return (0 if index == 0 and names[0] in _NEVER_INPUTS else None), label
    if label is None:
        label = table.find(*_LABEL_NAMES[1:])
    is_at_an_end = "y" in (*names[: len(named) + 1], *names[-1:])  # else it is a coordinate
    if label is None and "x" not in names and is_at_an_end and spare > len(named):
        label = table.find("y")
    if spare == 1 and index is not None and label is not None:
        raise InputError(
            f"{table.name}: either {names[index]!r} or {names[label]!r} is an input, "
            "since only one column is spare: rename the one that is"
        )
    return index, label


def _unnamed_label_column(values: Floats, table: Table) -> int:
    """Find the end column that holds classes. A column of zeros may be an image's corner."""
    spare = f"{table.name}: its rows have {values.shape[1]} values, one more than the network takes"
    if not all(column.isdecimal() or column in INDEX_NAMES for column in table.columns or ()):
        raise InputError(f"{spare}: name the column that is no input 'label', or remove it")
    ends = [end for end in (0, -1) if _are_classes(values[:, end])]
    if len(ends) > 1:
        ends = [end for end in ends if values[:, end].any()] or ends
    if len(ends) != 1:
        cause = "either end could" if ends else "neither end can"
        raise InputError(
            f"{spare}, and {cause} hold the labels: add a header row that names one column 'label'"
        )
    warnings.warn(
        f"{spare}, so the {'last' if ends[0] else 'first'} is set aside as no input: "
        "a header row that names one column 'label' settles which",
        stacklevel=1,
    )
    return ends[0]


def _unless_row_numbers(column: Floats, table: Table) -> Floats:
    if len(column) > 1 and column[0] <= 1 and (np.diff(column) == 1).all():
        raise InputError(
            f"{table.name}: its first column may number the rows or hold labels: "
            "add a header row that names it 'index' or 'label'"
        )
    return column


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


def _are_classes(values: Floats) -> bool:
    return bool(((values >= 0) & (values < 2**31) & (values == np.floor(values))).all())


def _classes(values: Floats, count: int | None, name: str) -> Indices:
    values = values.astype(np.float64)
    if not values.size or not _are_classes(values):
        raise InputError(f"{name}: labels must be class numbers: whole, and zero or more")
    is_matrix = values.ndim == 2 and values.shape[1] > 1
    if is_matrix and (values.sum(axis=1) == 1).all() and values.size != count:
        values = values.argmax(axis=1)
    if values.size != max(values.shape, default=1):
        raise InputError(f"{name}: labels must be a list or one-hot rows, not shape {values.shape}")
    if count is not None and values.size != count:
        raise InputError(f"{name}: there are {values.size} labels for {count} samples")
    return values.ravel().astype(np.int64)
