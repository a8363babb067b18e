"""Recognise the common case from a few weights: a slightly changed copy, neuron for neuron."""

from __future__ import annotations

import numpy as np

from reludiff.lowering import PlainNetwork
from reludiff.lowering.joining import same_structure

_CHANGE = 2.0**-5  # how far a weight may move, as a share of its own size plus the mean size


def is_aligned(a: PlainNetwork, b: PlainNetwork) -> bool:
    """Whether the shapes agree, and each neuron's bias and middle weight barely changed.

    A weight that is zero on one side counts as pruned, and so as no evidence of a shuffle.
    """
    if len(a.stages) != len(b.stages):
        return False
    marks_a, marks_b = [], []
    for (terms_a, bias_a, kind_a, _), (terms_b, bias_b, kind_b, _) in zip(
        a.stages, b.stages, strict=True
    ):
        if kind_a != kind_b or len(terms_a) != len(terms_b) or len(bias_a) != len(bias_b):
            return False
        marks_a.append(bias_a)
        marks_b.append(bias_b)
        for (source_a, map_a), (source_b, map_b) in zip(terms_a, terms_b, strict=True):
            if source_a != source_b or not same_structure(map_a, map_b):
                return False
            middle = map_a.weights.shape[1] // 2
            marks_a.append(map_a.weights[:, middle])
            marks_b.append(map_b.weights[:, middle])
    old, new = np.concatenate(marks_a), np.concatenate(marks_b)
    size = np.abs(old)
    moved = np.abs(new - old) > _CHANGE * (size + size.sum() / len(size))
    return not np.count_nonzero(moved) or not (moved & (old != 0) & (new != 0)).any()
