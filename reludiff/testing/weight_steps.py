"""The number format that weights were rounded to, told from their values.

A copy need not declare it: a `.nnet` file, like many an ONNX one, holds rounded weights as floats.
"""

from __future__ import annotations

import numpy as np

from reludiff.support.arrays import Floats
from reludiff.transforms.number_formats import Float, number_format

FEWEST_VALUES = 7  # a handful of round numbers lies on many a grid by chance

_FLOATS = tuple(map(number_format, ("e5m2", "e4m3", "bf16", "fp16")))
_MOST_STEPS = 4096
_SLACK = 2.0**-21  # a few float32 roundings, as a share of the largest value
_WITNESSES = 4


def steps_of(values: Floats) -> Floats | None:
    """Return the distance from each value to the next of its format, if they show a format.

    That is a short float, or integers times a scale for the tensor, each row or each column.
    """
    matrix = np.abs(np.atleast_2d(values).astype(np.float64))
    matrix = matrix.reshape(len(matrix), -1)
    if not np.isfinite(matrix).all() or len(np.unique(values)) < FEWEST_VALUES:
        return None
    found = [steps for steps in (_float_steps(matrix), _integer_steps(matrix)) if steps is not None]
    return np.max(found, axis=0).reshape(values.shape) if found else None


def _float_steps(matrix: Floats) -> Floats | None:
    for number in _FLOATS:
        assert isinstance(number, Float)
        if all(np.array_equal(number.round(part), part) for part in (matrix[:1], matrix)):
            return number.spacing(matrix)
    return None


def _integer_steps(matrix: Floats) -> Floats | None:
    if (scale := _scales(matrix.reshape(1, -1))) is not None:
        return np.broadcast_to(scale, matrix.shape)
    if (scales := _scales(matrix)) is not None:
        return np.broadcast_to(scales[:, None], matrix.shape)
    scales = _scales(matrix.T)
    return None if scales is None else np.broadcast_to(scales, matrix.shape)


def _scales(rows: Floats) -> Floats | None:
    """Return for each row the largest step that all its magnitudes are multiples of."""
    tops, counts = rows.max(axis=1), np.full(len(rows), np.nan)
    for k, row in enumerate(rows):
        magnitudes = np.unique(row[row > 0])
        if len(magnitudes) > 2:
            counts[k] = _steps_to_the_top(magnitudes / tops[k])
            if not counts[k]:
                return None
    unknown = np.isnan(counts)  # two numbers have some common step whatever their format
    if unknown.all() or 2 * unknown[tops > 0].sum() > np.count_nonzero(tops):
        return None
    return np.asarray(tops / np.where(unknown, np.nanmedian(counts), counts))


def _steps_to_the_top(shares: Floats) -> int:
    """Return the least k that makes every share whole, or 0 if there is none."""
    counts = np.arange(1, _MOST_STEPS + 1)
    for some in (shares[:_WITNESSES], shares):
        multiples = np.outer(counts, some)
        counts = counts[np.abs(multiples - np.rint(multiples)).max(axis=1) <= _SLACK * counts][:8]
    return int(counts[0]) if len(counts) else 0
