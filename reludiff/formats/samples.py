"""Sample inputs and their labels: in `.npy`, `.npz` or CSV files, gzipped or not, or in memory."""

from __future__ import annotations

import contextlib
import io
import math
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.intake import Intake, left_out
from reludiff.formats.columns import arrays_in, as_numbers, filled, from_table, joined
from reludiff.formats.numpy_files import holds_arrays, read_arrays
from reludiff.formats.tables import (
    INDEX_NAMES,
    Row,
    Table,
    column_named,
    first_out_of_order,
    is_number,
)
from reludiff.network import Network
from reludiff.network.features import Feature
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import (
    MAX_FILE_BYTES,
    PathLike,
    is_path,
    read_bytes,
    read_within,
    reading,
    text_lines,
)
from reludiff.support.text import listing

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


class Held(NamedTuple):
    """Samples that wait in memory for a model: named arrays, or a file's content."""

    name: str
    content: dict[str, Floats] | bytes

    @classmethod
    def of(cls, source: Any, name: str = "the samples") -> Held:
        """Take a path, an array, a mapping or a DataFrame."""
        if isinstance(source, Held):
            return source
        if not is_path(source):
            return cls(name, arrays_in(source, name))
        return cls(os.fspath(source), read_bytes(source))

    @property
    def has_names(self) -> bool:
        """Whether they may name their parts. Asking refuses a table whose rows differ in length."""
        with opened(self) as content:
            if isinstance(content, Table):
                return bool(content.titles or content.skipped) and all(content.rows(()))
            return list(content) != [""]


def name_of(source: Any) -> str:
    """Return what messages call a source of samples."""
    if isinstance(source, Held):
        return source.name
    return os.fspath(source) if is_path(source) else "the samples"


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
    return Samples(inputs, None if own is None else _classes(own(), len(inputs), name_of(path)))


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
    own = {key: x for key, x in arrays.items() if key.lower() in _LABEL_NAMES and key not in names}
    name = os.fspath(path)
    return arrays, _classes(_choose(own, _LABEL_NAMES[:1], name), count, name) if own else None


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
    tensors = {key: x for key, x in arrays.items() if key.lower() not in _LABEL_NAMES}
    is_one = any(key.lower() in _INPUT_NAMES for key in tensors)
    return {} if is_one or any(x.ndim < 2 for x in tensors.values()) else tensors


def read_labels(path: PathLike, count: int | None = None) -> Indices:
    """Read class numbers, or one-hot rows. If `count` is given, there must be that many."""
    name = os.fspath(path)
    with opened(path) as table:
        if not isinstance(table, Table):
            return _classes(_choose(table, _LABEL_NAMES, name), count, name)
        column = table.find(*_LABEL_NAMES)
        columns = (
            range(int(_has_index(table.columns or [])), table.width) if column is None else [column]
        )
        values = table.numbers(table.rows(columns), columns)
    # No one-hot row has a 2 in it, and with fewer columns the count tells a header from a label.
    is_header = table.may_have_numbered_header and table.width > 2
    return _classes(values[int(is_header) :], count, name)


@contextlib.contextmanager
def opened(source: Any, intake: Intake | None = None) -> Iterator[Table | dict[str, Floats]]:
    """Yield a source's table, or its arrays. Words count as data if the intake takes any."""
    name = name_of(source)
    titles = [intake.name_of(i).lower() for i in intake.strings] if intake else []
    content = None if is_path(source) else Held.of(source).content
    if isinstance(content, dict):
        yield content
        return
    with reading(source) if content is None else io.BytesIO(content) as file:
        start = file.read(8)
        file.seek(0)
        if holds_arrays(start):
            yield read_arrays(read_within(file, name, MAX_FILE_BYTES), name, bool(titles))
        else:
            yield Table(
                text_lines(file, name, MAX_TABLE_CHARACTERS), name, (*_LABEL_NAMES, *titles)
            )


def _intake(size: int | Network | Intake | None) -> Intake:
    return size if isinstance(size, Intake) else Intake.of(size)


def _aloud(found: Found) -> Found:
    for note in found.notes:
        warnings.warn(note, stacklevel=1)
    return found


def _labels_among(titles: list[str], places: Collection[int], intake: Intake) -> list[int]:
    """Beside a pipeline's columns, `target` or `y` is as likely to be a regression's."""
    names = _LABEL_NAMES if len(intake.ports) < 2 else _LABEL_NAMES[1:3]
    found = [k for k, title in enumerate(titles) if k not in places and title.lower() in names]
    return [k for k in found if titles[k].lower() in _NEVER_INPUTS] or found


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
    spare = _labels_among(table.titles, places, intake)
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
    spare = [values[k] for k in _labels_among(titles, places, intake)]
    return Found(inputs, spare.pop().copy if len(spare) == 1 else None, notes=notes)


def _from_arrays(
    arrays: dict[str, Floats], intake: Intake, name: str, may_be_columns: bool
) -> Found:
    others = {key: array for key, array in arrays.items() if key.lower() not in _LABEL_NAMES}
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
    own = (lambda: _choose(labels, _LABEL_NAMES[:1], name)) if labels else None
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
    check_first_row(table)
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
        if _unnamed_label_column(values, table) == 0:
            return Found(values[:, 1:], lambda: _unless_row_numbers(values[:, 0], table))
        return Found(values[:, :-1], lambda: values[:, -1])
    return Found(values, None, titles, notes)


def check_first_row(table: Table) -> None:
    """Refuse a table whose first row may be a header or a sample."""
    if table.may_have_numbered_header and table.width > 1:
        raise InputError(
            f"{table.name}: its first row counts 0,1,..., so it may be pandas' header or a sample: "
            "remove it if it is a header, or put a header of names above it if it is a sample"
        )


def _has_names(titles: list[str]) -> bool:
    return not all(
        title.isdecimal() or title.lower() in (*INDEX_NAMES, *_NEVER_INPUTS) for title in titles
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
    doubtful = [
        titles[k] for k in (index, label) if k is not None and names[k] not in _NEVER_INPUTS
    ]
    return columns, label, left_out(doubtful if intake.ports else (), source, intake.owner)


def _check_count(titles: list[str], count: int, size: int | None, source: str) -> None:
    if size not in (None, count):
        raise InputError(
            f"{source}: the network takes {size} inputs, here by their order, but there are "
            f"{count} columns among {listing([*filter(None, titles)])}"
        )


def _has_index(names: list[str]) -> bool:
    return len(names) > 1 and names[0] in INDEX_NAMES


def set_aside(
    names: list[str], width: int, size: int | None, source: str
) -> tuple[int | None, int | None]:
    """Return the columns of row numbers and of labels. An input may be called `id` or `target`."""
    index = 0 if _has_index(names) else None
    label = column_named(names, [name for name in _LABEL_NAMES if name in _NEVER_INPUTS], source)
    named = [column for column in (index, label) if column is not None]
    spare = width if size is None else width - size
    if spare <= sum(names[column] in _NEVER_INPUTS for column in named):
        return (0 if index == 0 and names[0] in _NEVER_INPUTS else None), label
    if label is None:
        label = column_named(names, _LABEL_NAMES[1:], source)
    is_at_an_end = "y" in (*names[: len(named) + 1], *names[-1:])  # else it is a coordinate
    if label is None and "x" not in names and is_at_an_end and spare > len(named):
        label = column_named(names, ["y"], source)
    if spare == 1 and index is not None and label is not None:
        raise InputError(
            f"{source}: either {names[index]!r} or {names[label]!r} is an input, "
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
