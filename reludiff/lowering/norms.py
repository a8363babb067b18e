"""Normalise, written as a mean, squares, a reciprocal square root and products.

In float32, for groups of n, let g be the error of n + 4 + 2 log2(n) roundings, and E a mean.

The mean: adding up in any order errs by at most g E[abs(z)]. So does Welford's running mean, whose
step k errs by u abs(m) + 2 u abs(z - m) / k and counts k / n in the end. Call the result m.

The variance: the mean square of c = z - m errs by g times itself. E[z^2] - m^2 errs by g E[z^2] in
its first part and about 2 g E[z^2] in its second, and is within g^2 E[z^2] of E[c^2] before that.
Since E[z^2] <= (E[c^2] + m^2) (1 + g) / (1 - g), both are within 4 g (E[c^2] + m^2) of E[c^2]. That
is assumed of Welford's too. The second may come out below zero, so no least variance is known.

The result: c r, or z r - m r, whose roundings are shares of abs(z) + abs(m), and so noise on c.
"""

from __future__ import annotations

import math

import numpy as np

from reludiff.lowering import float32
from reludiff.lowering.builder import ROUNDING, Builder
from reludiff.lowering.form import Noise, PlainStage
from reludiff.lowering.noise import SLACK, disturbed, error
from reludiff.lowering.products import Factor, product
from reludiff.network import Normalise, Stencil, Term
from reludiff.support.arrays import Floats, Indices

_MOST_ERROR = 2.0**-4  # of 4 g
_MOST_SIZE = 2.0**50  # of a mean or a root of a mean square: n of their squares add up in float32


def normalise(builder: Builder, sums: PlainStage, norm: Normalise, in_float32: bool) -> int:
    """Take the sums as a linear stage not yet added, and return the result's value."""
    groups, (count, n) = norm.groups, norm.groups.shape
    group_of = np.empty(groups.size, np.int32)
    group_of[groups] = np.arange(count)[:, None]
    g = float32.gamma(min(n, 1 << 22) + 4 + 2 * n.bit_length()) if in_float32 else 0.0

    c = builder.add(sums)
    if norm.centred:
        means = _means(c, groups, np.zeros(count))
        mean = builder.add(disturbed(means, _adding(means.bias, g, n, _MOST_SIZE)))
        spread = Term(mean, Stencil.selection(group_of, count, -1.0))
        centred = builder.mix("linear", (c, 1.0))
        c = builder.add(centred._replace(terms=(*centred.terms, spread)))
    squares = builder.add(builder.mix("square", (c, 1.0)))
    variance = _means(squares, groups, np.full(count, norm.epsilon))
    variance = disturbed(variance, _adding(variance.bias, 4 * g, n, _MOST_SIZE**2))
    if norm.centred and in_float32:
        doubt = builder.share_of(builder.add(builder.mix("square", (mean, 1.0))), 4 * g)
        variance = variance._replace(terms=variance.terms + doubt)
        noise = error(sums.bias * 0, of_terms=float32.gamma(4), absolute=4 * float32.TINY)
        c = builder.add(builder.stages[c - 1]._replace(noise=noise))
    root = builder.add(variance._replace(kind="rsqrt"))
    result = product(builder, Factor(c, np.arange(groups.size)), Factor(root, group_of))
    if not in_float32:  # one c^2 is at most n times the mean of them all
        most = math.sqrt(n) * (1 + SLACK)
        builder.know(root, norm.epsilon, math.inf)
        builder.know(result, -most, most)
    return result


def _means(value: int, groups: Indices, bias: Floats) -> PlainStage:
    count, n = groups.shape
    rows = np.arange(count)
    means = Stencil(np.full((1, n), 1 / n), groups, 0 * rows, rows, groups.size)
    noise = error(bias, of_terms=ROUNDING) if n.bit_count() > 1 else None
    return PlainStage((Term(value, means),), bias, "linear", noise)


def _adding(bias: Floats, share: float, n: int, limit: float) -> Noise | None:
    """Each of a few operations per entry may also flush its result to zero."""
    if not share:
        return None
    if not 0 < share <= _MOST_ERROR:
        return error(bias, sum_limit=0.0)
    noise = error(bias, of_terms=share, absolute=8 * (n + 1) * float32.TINY)
    return noise._replace(terms_limit=limit)
