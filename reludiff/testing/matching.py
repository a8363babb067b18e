"""Which layer of B stands for which layer of A."""

from __future__ import annotations

import itertools

import numpy as np

from reludiff.arrays import Floats
from reludiff.testing.subjects import Subject

_SAMPLES = 8
_CLEARLY_ALIKE = 0.9


def match_layers(a: Subject, b: Subject, x: Floats) -> list[tuple[int, int]]:
    """Return pairs of layer indices, in order, and none if only the outputs would match.

    Names are no guide, since every exporter makes up its own. Two layers can match if their
    outputs have one size, and they have equally many weights or clearly compute the same. Of the
    alignments that keep the order, the one with the most, and most alike, pairs is taken.
    """
    last = len(a.layers) - 1, len(b.layers) - 1
    in_a, in_b = a.hidden, b.hidden
    if not in_a or not in_b:
        return [] if in_a or in_b else [last]
    values_a, values_b = a.values(x[:_SAMPLES], in_a), b.values(x[:_SAMPLES], in_b)
    best = np.zeros((len(in_a) + 1, len(in_b) + 1))
    for (i, p), (j, q) in itertools.product(enumerate(values_a), enumerate(values_b)):
        gain = 0.0
        if p.shape == q.shape:
            likeness = _correlation(p, q)
            if a.layers[in_a[i]].weights == b.layers[in_b[j]].weights or likeness > _CLEARLY_ALIKE:
                gain = 1 + max(likeness, 0)
        best[i + 1, j + 1] = max(best[i, j] + gain, best[i, j + 1], best[i + 1, j])
    pairs = [(in_a[i], in_b[j]) for i, j in _walk_back(best)]
    return [*pairs, last] if pairs else []


def _walk_back(best: Floats) -> list[tuple[int, int]]:
    pairs = []
    i, j = len(best) - 1, best.shape[1] - 1
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return pairs[::-1]


def _correlation(a: Floats, b: Floats) -> float:
    with np.errstate(all="ignore"):
        p, q = (values.ravel() - values.mean() for values in (a, b))
        return float(np.nan_to_num(p @ q / np.sqrt((p @ p) * (q @ q)), posinf=0, neginf=0))
