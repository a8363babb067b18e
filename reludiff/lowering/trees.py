"""MaxPool, Softmax and LogSoftmax, as trees of one step: a + f(b - a).

With f = relu that step is max(a, b), and with f = softplus it is log(exp(a) + exp(b)). The
functions take the addresses of the sums, and return the result's value.
"""

from __future__ import annotations

import numpy as np

from reludiff.arrays import Indices
from reludiff.lowering.builder import NOTHING, Builder
from reludiff.lowering.form import Kind


def max_pool(builder: Builder, windows: Indices) -> int:
    """Give the largest of each row."""
    if windows.shape[1] == 1:
        return builder.pick("linear", (windows, 1.0))
    while windows.shape[1] > 1:
        windows = _halved(builder, windows, "relu")
    return len(builder.stages)


def softmax(builder: Builder, sums: Indices, groups: Indices) -> int:
    """softmax(z)[j] = sigmoid(z[j] - the log-sum-exp of the others)."""
    if groups.shape[1] == 1:
        zeros = builder.pick("linear", (sums, 0.0))
        return builder.add(builder.mix("linear", (zeros, 1.0))._replace(bias=np.ones(len(sums))))
    return builder.pick("sigmoid", (sums, 1.0), (_rivals(builder, sums, groups), -1.0))


def log_softmax(builder: Builder, sums: Indices, groups: Indices) -> int:
    """log_softmax(z)[j] = -softplus(the log-sum-exp of the others - z[j])."""
    if groups.shape[1] == 1:
        return builder.pick("linear", (sums, 0.0))
    loss = builder.pick("softplus", (sums, -1.0), (_rivals(builder, sums, groups), 1.0))
    return builder.add(builder.mix("linear", (loss, -1.0)))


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
