"""The rows that all analyses work on: checked inputs and labels, and a model's outputs for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, check_positive
from reludiff.testing.model import Model
from reludiff.testing.named_inputs import by_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Called with what is being done, how much of it is finished, and how much there is.
OnProgress: TypeAlias = Callable[[str, int, int], None]

BATCH = 512


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def as_rows(inputs: ArrayLike, what: str, size: int | None = None) -> Floats:
    """Return the inputs as (n, size) finite numbers, or say what is wrong with `what`."""
    try:
        rows = np.asarray(inputs, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error
    if rows.ndim < 2 or not rows.size:
        raise InputError(f"{what} must hold one row per input, but have shape {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    if size is not None and rows.shape[1] != size:
        raise InputError(f"{what} have {rows.shape[1]} values each, where {size} are needed")
    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        raise InputError(f"{what}: row {row} holds NaN or infinity")
    return rows


def as_labels(labels: ArrayLike, what: str, count: int, classes: int | None = None) -> Indices:
    """Return one class number for each of `count` inputs, or say what is wrong with `what`."""
    values = np.asarray(labels)
    if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{what} must be one class number for each of the {count} inputs, "
            f"but have shape {values.shape} and type {values.dtype}"
        )
    values = values.ravel().astype(np.float64)
    end = 2**31 if classes is None else classes
    for row in np.flatnonzero(~((values >= 0) & (values < end) & (values == np.floor(values)))):
        allowed = "count from 0" if classes is None else f"of the model are 0 to {classes - 1}"
        raise InputError(f"{what}: row {row} has label {values[row]:g}, but the classes {allowed}")
    return values.astype(np.int64)


def check_count(value: int, what: str, least: int = 1, most: int = 10**9) -> None:
    """Refuse a setting that is not a whole number in its range."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value}")


def seeded(seed: int) -> np.random.Generator:
    """Return the generator of a user's seed."""
    check_count(seed, "the seed", 0, 2**63 - 1)
    return np.random.default_rng(seed)


def batches(rows: Floats, task: str = "", progress: OnProgress = silent) -> Iterator[Floats]:
    """Yield the rows a few at a time, so that a model's inner values fit in memory."""
    for start in range(0, len(rows), BATCH):
        yield rows[start : start + BATCH]
        progress(task, min(start + BATCH, len(rows)), len(rows))


def rows_for(model: Model, inputs: ArrayLike, what: str) -> Floats:
    """Return the inputs as flat rows that the model takes, or say what is wrong with `what`."""
    inputs = by_columns(inputs, model)
    rows = as_rows(inputs, what, model.input_size)
    model.check_layout(what, np.shape(inputs)[1:])
    return rows


def outputs_of(
    model: Model, inputs: Floats, task: str, progress: OnProgress, layer: int | str | None = None
) -> Floats:
    """Return the model's outputs, or a layer's, as finite rows."""
    rows_for(model, inputs[:1], f"the inputs of {model.name}")
    outputs = np.concatenate([model(batch, layer) for batch in batches(inputs, task, progress)])
    return as_rows(outputs, f"the outputs of {model.name}")


def are_split(a: Floats, b: Floats, epsilon: float | None) -> Floats:
    """Return which rows of two models' outputs have different classes, or are epsilon apart."""
    if a.shape != b.shape:
        raise InputError(f"one model has {a.shape[1]} outputs and the other {b.shape[1]}")
    if epsilon is None and a.shape[1] == 1:
        raise InputError("the models have one output, and so no classes: give an epsilon")
    if epsilon is None:
        return (a.argmax(axis=1) != b.argmax(axis=1)) | np.isnan(b).any(axis=1)
    check_positive(epsilon, "epsilon")
    return ~(np.abs(a - b).max(axis=1) < epsilon)
