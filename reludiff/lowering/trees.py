"""MaxPool, Softmax and LogSoftmax, as trees of one step: a + f(b - a).

With f = relu that step is max(a, b), and with f = softplus it is log(exp(a) + exp(b)). The
functions take the sums as a linear stage not yet added, and return the result's value.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.builder import NOTHING, Builder
from reludiff.lowering.form import Kind, PlainStage
from reludiff.lowering.noise import error
from reludiff.network.stages import selection
from reludiff.support.arrays import Indices


def max_pool(builder: Builder, sums: PlainStage, windows: Indices) -> int:
    """Give the largest sum in each window."""
    noise = sums.noise
    # In float32 a selection cannot overflow, and can only flush, which may as well come last.
    is_exact = noise and not (noise.of_terms or noise.of_sum) and noise.sum_limit == np.inf
    is_late = is_exact and selection(sums.terms) is not None and not sums.bias.any()
    rows = _addresses(builder, sums._replace(noise=None) if is_late else sums)[windows]
    if rows.shape[1] == 1:
        builder.pick("linear", (rows, 1.0))
    while rows.shape[1] > 1:
        rows = _halved(builder, rows, "relu")
    result = len(builder.stages)
    if noise and is_late:
        builder.disturb(result, error(np.zeros(len(rows)), absolute=noise.absolute.max()))
    return result


def softmax(builder: Builder, sums: PlainStage, groups: Indices) -> int:
    """softmax(z)[j] = sigmoid(z[j] - the log-sum-exp of the others)."""
    z = _addresses(builder, sums)
    if groups.shape[1] == 1:
        zeros = builder.pick("linear", (z, 0.0))
        return builder.add(builder.mix("linear", (zeros, 1.0))._replace(bias=np.ones(len(z))))
    return builder.pick("sigmoid", (z, 1.0), (_rivals(builder, z, groups), -1.0))


def log_softmax(builder: Builder, sums: PlainStage, groups: Indices) -> int:
    """log_softmax(z)[j] = -softplus(the log-sum-exp of the others - z[j])."""
    z = _addresses(builder, sums)
    if groups.shape[1] == 1:
        return builder.pick("linear", (z, 0.0))
    loss = builder.pick("softplus", (z, -1.0), (_rivals(builder, z, groups), 1.0))
    return builder.add(builder.mix("linear", (loss, -1.0)))


def _addresses(builder: Builder, sums: PlainStage) -> Indices:
    """Return where the sums are. They need no stage if they only select from an earlier value."""
    chosen = None if sums.noise or sums.bias.any() else selection(sums.terms)
    if chosen is None:
        return builder.addresses(builder.add(sums))
    return np.where(chosen < 0, NOTHING, builder.addresses(sums.terms[0].source)[chosen])


def _rivals(builder: Builder, sums: Indices, groups: Indices) -> Indices:
    """For each neuron, the address of the log-sum-exp of the others in its group."""
    rivals = np.empty_like(sums)
    rivals[groups] = _all_but_one(builder, sums[groups])
    return rivals


def _all_but_one(builder: Builder, rows: Indices) -> Indices:
    """What lies outside an entry is its sibling, and what lies outside their parent."""
    if rows.shape[1] == 2:
        return rows[:, ::-1]
    pairs = rows.shape[1] // 2
    outside = _all_but_one(builder, _halved(builder, rows, "softplus"))
    siblings = rows[:, np.arange(2 * pairs) ^ 1]
    merged = _merged(builder, np.repeat(outside[:, :pairs], 2, axis=1), siblings, "softplus")
    return np.concatenate([merged, outside[:, pairs:]], axis=1)


def _halved(builder: Builder, rows: Indices, kind: Kind) -> Indices:
    """Merge the entries of each row in twos. An odd one at the end is carried along."""
    end = rows.shape[1] // 2 * 2
    merged = _merged(builder, rows[:, 0:end:2], rows[:, 1:end:2], kind)
    return np.concatenate([merged, rows[:, end:]], axis=1)


def _merged(builder: Builder, a: Indices, b: Indices, kind: Kind) -> Indices:
    # A short window repeats a member, and z - z is better written as nothing at all.
    plus, minus = np.where(a == b, NOTHING, b), np.where(a == b, NOTHING, a)
    gain = builder.addresses(builder.pick(kind, (plus, 1.0), (minus, -1.0)))
    return builder.addresses(builder.pick("linear", (a, 1.0), (gain, 1.0))).reshape(a.shape)
