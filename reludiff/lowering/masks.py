"""Attention that hides scores by adding a number such as -1e9, whose rounding would drown the rest.

Let each hidden score have a bias of -M or less, and let every score without that bias have terms
that add up to under M / 16 in size. Even after rounding, a hidden score is then below a kept one by
M / 8. Its share is far less than FLOOR, so it may be left out for an error of that size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reludiff.lowering import float32, trees
from reludiff.lowering.builder import NOTHING, Builder
from reludiff.lowering.form import PlainStage
from reludiff.lowering.noise import FLOOR, bias_magnitude, disturbed, error
from reludiff.network import Network, Softmax, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices

_LEAST_MASK = 2.0**20


class Mask(NamedTuple):
    """Which scores of each group are kept, and the limit on the terms of all."""

    groups: Indices
    kept: Floats
    limit: float


def unmasked(network: Network) -> tuple[Network, dict[Stage, Mask]]:
    """Return the network without the biases that hide, and the masks of its new stages."""
    found = [_split(stage) or (stage, None) for stage in network.stages]
    masks = {stage: mask for stage, mask in found if mask}
    return replace(network, stages=tuple(s for s, _ in found)) if masks else network, masks


def masked_softmax(builder: Builder, scores: PlainStage, mask: Mask) -> int:
    """Take the scores as a linear stage not yet added. Groups that keep as many share a tree."""
    size, counts = len(scores.bias), mask.kept.sum(axis=1)
    z = builder.add(disturbed(scores, error(scores.bias)._replace(terms_limit=mask.limit)))
    shares = np.full(size, NOTHING, np.int64)
    for count in np.unique(counts):
        entries = mask.groups[mask.kept & (counts == count)[:, None]]
        term = Term(z, Stencil.selection(entries, size))
        sums = PlainStage((term,), np.zeros(len(entries)), "linear", None)
        value = trees.softmax(builder, sums, np.arange(len(entries)).reshape(-1, count))
        shares[entries] = builder.addresses(value)
    result = builder.pick("linear", (shares, 1.0))
    builder.disturb(result, error(np.zeros(size), absolute=FLOOR))
    return result


def _split(stage: Stage) -> tuple[Stage, Mask] | None:
    if not isinstance(stage.activation, Softmax):
        return None
    groups, magnitude = stage.activation.groups, bias_magnitude(stage)
    hidden = (stage.bias <= -_LEAST_MASK) & (magnitude <= -1.5 * stage.bias)
    if not hidden.any() or hidden[groups].all(axis=1).any():
        return None
    if magnitude.max() > np.finfo(np.float32).max * (1 + float32.UNIT / 4):  # it may overflow
        return None
    scores = replace(stage, bias=stage.bias * ~hidden, bias_magnitude=magnitude * ~hidden)
    limit = min(-stage.bias[hidden].max() / 16, float32.CEILING)
    return scores, Mask(groups, ~hidden[groups], limit)
