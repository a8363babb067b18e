"""Matrices that are nearly all zeros, as stencils. Neurons and their values stay as they are.

Networks that are put together from gadgets, such as trees of minima and maxima, are exported with
wide matrices of a few entries a row.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.joint import Joint, JointTerm
from reludiff.network import Dense, Stencil

# A product through a stencil costs about as much as this many through a matrix.
_STENCIL_COST = 16


def sparsified(joint: Joint) -> Joint:
    stages = (stage._replace(terms=tuple(map(_cheaper, stage.terms))) for stage in joint.stages)
    return joint._replace(stages=tuple(stages))


def _cheaper(term: JointTerm) -> JointTerm:
    matrices = [each.weights for each in (term.a, term.b) if isinstance(each, Dense)]
    if not matrices or not matrices[0].size:
        return term
    width, inputs = matrices[0].shape
    most = inputs // _STENCIL_COST
    if np.count_nonzero(matrices[0][0]) > most:  # the first row settles it for most matrices
        return term
    is_used = np.logical_or.reduce([matrix != 0 for matrix in matrices])
    counts = np.count_nonzero(is_used, axis=1)
    if not 0 < counts.max() <= most:
        return term
    taps = np.full((width, counts.max()), -1)
    taps[np.arange(counts.max()) < counts[:, None]] = np.nonzero(is_used)[1]
    rows = np.arange(width)

    def as_stencil(dense: Dense) -> Stencil:
        weights = np.where(taps < 0, 0, dense.weights[rows[:, None], taps])
        return Stencil(weights, taps, rows, rows, inputs)

    a = as_stencil(term.a) if isinstance(term.a, Dense) else None
    b = a if term.b is term.a else as_stencil(term.b) if isinstance(term.b, Dense) else None
    return JointTerm(term.source, a, b)
