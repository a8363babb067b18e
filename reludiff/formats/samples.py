"""Files of sample inputs and of their labels: `.npy`, `.npz` or CSV, gzipped or not."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reludiff.arrays import Floats, Indices
from reludiff.errors import InputError
from reludiff.files import PathLike, decode_text, read_bytes
from reludiff.formats.numpy_files import holds_arrays, read_arrays
from reludiff.formats.tables import Table

_INPUT_NAMES = ("x", "inputs", "input", "images", "samples", "data", "x_test")
_LABEL_NAMES = ("y", "label", "labels", "class", "target", "targets", "y_test")
_INDEX_NAMES = ("", "id", "index", "unnamed: 0")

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


def read_inputs(path: PathLike, size: int) -> Samples:
    """Read samples and leave their labels aside, so those may be words or regression targets."""
    return Samples(_read(path, size)[0])


def read_labels(path: PathLike, count: int | None = None) -> Indices:
    """Read class numbers, or one-hot rows. If `count` is given, there must be that many."""
    name, content = os.fspath(path), read_bytes(path)
    if holds_arrays(content):
        return _classes(_choose(read_arrays(content, name), _LABEL_NAMES, name), count, name)
    table = Table(decode_text(content, name), name)
    column = table.find(*_LABEL_NAMES)
    return _classes(
        _values(table, _data_columns(table) if column is None else [column]), count, name
    )


def _read(path: PathLike, size: int | None) -> tuple[Floats, _Labels]:
    name, content = os.fspath(path), read_bytes(path)
    if holds_arrays(content):
        inputs, labels = _from_arrays(read_arrays(content, name), name)
    else:
        inputs, labels = _from_table(Table(decode_text(content, name), name), size)
    inputs = _one_sample_a_row(inputs.astype(np.float64), size, name)
    for sample, *_ in np.argwhere(~np.isfinite(inputs))[:1]:
        raise InputError(f"{name}: sample {sample} holds a NaN or an infinite value")
    return inputs, labels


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
    columns = _data_columns(table)
    # An input may be called y, as a coordinate. It is the label only where a column is left over.
    has_spare = size is None or len(columns) > size
    label = table.find(*_LABEL_NAMES[1:])
    if label is None and has_spare and table.find("x") is None:
        label = table.find("y")
    values = _values(table, [column for column in columns if column != label])
    if label is not None:
        return values, lambda: _values(table, [label])
    # With one input, `0,5` is as likely a decimal comma as a label and a value.
    if size is not None and size > 1 and len(columns) == size + 1:
        end = _unnamed_label_column(values, table)
        return np.delete(values, end, axis=1), lambda: values[:, end]
    return values, None


def _data_columns(table: Table) -> list[int]:
    """Return every column but a leading one of row numbers, as pandas writes it."""
    numbered = table.columns is not None and table.width > 1 and table.columns[0] in _INDEX_NAMES
    return list(range(int(numbered), table.width))


def _values(table: Table, columns: list[int]) -> Floats:
    values = np.array([list(map(float, row)) for row in table.decimals(columns)])
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]:
        raise table.error(table.rows[row], "a value is NaN or infinite")
    return values


def _unnamed_label_column(values: Floats, table: Table) -> int:
    """Find the end column that holds classes. A column of zeros may be an image's corner."""
    spare = f"{table.name}: its rows have {values.shape[1]} values, one more than the network takes"
    if not all(column.isdecimal() or column in _INDEX_NAMES for column in table.columns or ()):
        raise InputError(f"{spare}: name the column that is no input 'label', or remove it")
    ends = [end for end in (0, -1) if _are_classes(values[:, end])]
    if len(ends) > 1:
        ends = [end for end in ends if values[:, end].any()] or [0]
    if len(ends) != 1:
        cause = "either end could" if ends else "neither end can"
        raise InputError(
            f"{spare}, and {cause} hold the labels: add a header row that names one column 'label'"
        )
    return ends[0]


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
