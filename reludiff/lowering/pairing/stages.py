"""Match the stages of two networks, keeping their order, as one aligns two sequences."""

from __future__ import annotations

import numpy as np

from reludiff.lowering import Link, Matching, PlainNetwork
from reludiff.lowering.joining import ABSENT
from reludiff.lowering.pairing.neurons import likeness, likeness_in_order, match_neurons
from reludiff.lowering.pairing.profiles import Profile, profiles, sample_points
from reludiff.support.arrays import Floats

_LEAST_LIKENESS = 0.5
_COPY_LIKENESS = 0.9  # a stage with such a counterpart, neuron for neuron, looks no further
_LINEAR_WORTH = 0.1  # bounds pass exactly through linear stages, so pairing them only saves work
_WIDEST_RATIO = 16
_BAND = 12  # how far from its expected place a stage's counterpart is looked for


def match_by_samples(a: PlainNetwork, b: PlainNetwork, lower: Floats, upper: Floats) -> Matching:
    """Match by the sums on sample points. Stages with no counterpart stay alone."""
    with np.errstate(all="ignore"):
        points = sample_points(lower, upper)
        stages_a, stages_b = profiles(a, points), profiles(b, points)
        ending = []
        if stages_a[-1].kind == stages_b[-1].kind:
            del stages_a[-1], stages_b[-1]
            ending.append(Link(len(stages_a), len(stages_b)))
        links = [
            Link(i, j) if ABSENT in (i, j) else Link(i, j, *match_neurons(stages_a[i], stages_b[j]))
            for i, j in _pairs(stages_a, stages_b)
        ]
    return (*links, *ending)


def _pairs(a: list[Profile], b: list[Profile]) -> list[tuple[int, int]]:
    """Align what lies between the anchors. That keeps a long recurrent network's cost linear."""
    pairs, i, j = [], 0, 0
    for end_a, end_b in [*_anchors(a, b), (len(a), len(b))]:
        for p, q in _alignment(_worths(a[i:end_a], b[j:end_b])):
            pairs.append((p if p == ABSENT else i + p, q if q == ABSENT else j + q))
        pairs.append((end_a, end_b))
        i, j = end_a + 1, end_b + 1
    return pairs[:-1]


def _anchors(a: list[Profile], b: list[Profile]) -> list[tuple[int, int]]:
    """Where both have the same curves in the same order, pair those that are copies."""
    curved_a, curved_b = ([k for k, s in enumerate(side) if s.kind != "linear"] for side in (a, b))
    if [a[i].kind for i in curved_a] != [b[j].kind for j in curved_b]:
        return []
    pairs = zip(curved_a, curved_b, strict=True)
    return [(i, j) for i, j in pairs if likeness_in_order(a[i], b[j]) > _COPY_LIKENESS]


def _worths(a: list[Profile], b: list[Profile]) -> Floats:
    """Return what pairing each two stages is worth; zero where they should not be paired."""
    worths = np.zeros((len(a), len(b)))
    extra = len(b) - len(a)
    for i, stage in enumerate(a):
        band = range(max(0, i + min(extra, 0) - _BAND), min(len(b), i + max(extra, 0) + _BAND))
        in_order = {j: likeness_in_order(stage, b[j]) for j in band if stage.kind == b[j].kind}
        has_copy = max(in_order.values(), default=0) > _COPY_LIKENESS
        for j, least in in_order.items():
            narrow, wide = sorted((len(stage.sums), len(b[j].sums)))
            if wide <= _WIDEST_RATIO * narrow:
                worth = (least if has_copy else likeness(stage, b[j])) - _LEAST_LIKENESS
                weight = _LINEAR_WORTH if stage.kind == "linear" else 1.0
                worths[i, j] = worth * weight * narrow / wide if worth > 0 else 0.0
    return worths


def _alignment(worths: Floats) -> list[tuple[int, int]]:
    """Return the order-preserving pairs of greatest total worth, with the rest against ABSENT."""
    i, j = worths.shape
    best = np.zeros((i + 1, j + 1))
    for row in range(i):
        best[row + 1, 1:] = np.maximum.accumulate(
            np.maximum(best[row, 1:], best[row, :-1] + worths[row])
        )
    pairs = []
    while i or j:
        if j and best[i, j] == best[i, j - 1]:
            j -= 1
            pairs.append((ABSENT, j))
        elif best[i, j] == best[i - 1, j]:
            i -= 1
            pairs.append((i, ABSENT))
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return pairs[::-1]
