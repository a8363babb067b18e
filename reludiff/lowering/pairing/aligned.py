"""Recognise the common case from the weights alone: a changed copy, neuron for neuron.

A weight that is zero on either side counts as pruned, and so as no evidence of a shuffle.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering import PlainNetwork
from reludiff.lowering.joining import same_structure
from reludiff.support.arrays import Floats

_SMALL_CHANGE = 2.0**-5  # of one weight, as a share of its own size plus the mean size
_LARGE_CHANGE = 0.15  # of a row or column, as a squared distance: unrelated ones are 1 apart


def is_aligned(a: PlainNetwork, b: PlainNetwork) -> bool:
    """Whether the networks have one shape, and no neuron seems to have changed its place.

    Each neuron's bias and middle weight settle this for a rounded or pruned copy. Only a copy that
    changed more has all of its weights read.
    """
    if len(a.stages) != len(b.stages):
        return False
    marks_a, marks_b, matrices = [], [], []
    for old, new in zip(a.stages, b.stages, strict=True):
        if (
            old.kind != new.kind
            or len(old.terms) != len(new.terms)
            or len(old.bias) != len(new.bias)
        ):
            return False
        marks_a.append(old.bias)
        marks_b.append(new.bias)
        for (source_a, map_a), (source_b, map_b) in zip(old.terms, new.terms, strict=True):
            if source_a != source_b or not same_structure(map_a, map_b):
                return False
            middle = map_a.fan_in // 2
            marks_a.append(map_a.weights[:, middle])
            marks_b.append(map_b.weights[:, middle])
            matrices.append((map_a.weights, map_b.weights))
    with np.errstate(all="ignore"):
        if _barely_changed(np.concatenate(marks_a), np.concatenate(marks_b)):
            return True
        return all(_still_alike(*both) for both in matrices)


def _barely_changed(old: Floats, new: Floats) -> bool:
    size = np.abs(old)
    moved = np.abs(new - old) > _SMALL_CHANGE * (size + size.sum() / len(size))
    return not np.count_nonzero(moved) or not (moved & (old != 0) & (new != 0)).any()


def _still_alike(old: Floats, new: Floats) -> bool:
    """Whether each row and each column is close to what it was, or too small to matter."""
    kept = (old != 0) & (new != 0)
    apart, size = np.square(new - old) * kept, (old * old + new * new) * kept
    for axis in (0, 1):
        sizes = size.sum(axis=axis)
        if (apart.sum(axis=axis) > _LARGE_CHANGE * (sizes + sizes.mean() / 16)).any():
            return False
    return True
