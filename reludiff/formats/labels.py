"""The labels and row numbers beside samples: which columns they are, and what they may hold."""

from __future__ import annotations

import warnings
from collections.abc import Collection

import numpy as np

from reludiff.claim.intake import Intake
from reludiff.formats.tables import INDEX_NAMES, Table, column_named
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

LABEL_NAMES = ("y", "label", "labels", "class", "target", "targets", "y_test")
# The other names of labels and of row numbers may be an input's too.
NEVER_INPUTS = ("label", "labels", "y_test", "", "unnamed: 0")


def set_aside(
    names: list[str], width: int, size: int | None, source: str
) -> tuple[int | None, int | None]:
    """Return the columns of row numbers and of labels. An input may be called `id` or `target`."""
    index = 0 if has_index(names) else None
    label = column_named(names, [name for name in LABEL_NAMES if name in NEVER_INPUTS], source)
    named = [column for column in (index, label) if column is not None]
    spare = width if size is None else width - size
    if spare <= sum(names[column] in NEVER_INPUTS for column in named):
        return (0 if index == 0 and names[0] in NEVER_INPUTS else None), label
    if label is None:
        label = column_named(names, LABEL_NAMES[1:], source)
    is_at_an_end = "y" in (*names[: len(named) + 1], *names[-1:])  # else it is a coordinate
    if label is None and "x" not in names and is_at_an_end and spare > len(named):
        label = column_named(names, ["y"], source)
    if spare == 1 and index is not None and label is not None:
        raise InputError(
            f"{source}: either {names[index]!r} or {names[label]!r} is an input, "
            "since only one column is spare: rename the one that is"
        )
    return index, label


def has_index(names: list[str]) -> bool:
    return len(names) > 1 and names[0] in INDEX_NAMES


def labels_among(titles: list[str], places: Collection[int], intake: Intake) -> list[int]:
    """Beside a pipeline's columns, `target` or `y` is as likely to be a regression's."""
    names = LABEL_NAMES if len(intake.ports) < 2 else LABEL_NAMES[1:3]
    found = [k for k, title in enumerate(titles) if k not in places and title.lower() in names]
    return [k for k in found if titles[k].lower() in NEVER_INPUTS] or found


def unnamed_label_column(values: Floats, table: Table) -> int:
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


def unless_row_numbers(column: Floats, table: Table) -> Floats:
    if len(column) > 1 and column[0] <= 1 and (np.diff(column) == 1).all():
        raise InputError(
            f"{table.name}: its first column may number the rows or hold labels: "
            "add a header row that names it 'index' or 'label'"
        )
    return column


def as_classes(values: Floats, count: int | None, name: str) -> Indices:
    """Return class numbers, given as such or as one-hot rows. There must be `count`, if given."""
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


def _are_classes(values: Floats) -> bool:
    return bool(((values >= 0) & (values < 2**31) & (values == np.floor(values))).all())
