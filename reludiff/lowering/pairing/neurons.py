"""Match the neurons of two stages by how alike their sums are on the sample points."""

from __future__ import annotations

import numpy as np

from reludiff.lowering.joining import ABSENT
from reludiff.lowering.pairing.profiles import Profile
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

_UNRELATED = 0.5  # the distance from which two neurons are better left unpaired
_LEVEL_WEIGHT = 0.01  # how much a neuron's level counts in its size, beside its variation
_PROBES = 16  # neurons that stand for a stage in `likeness`
_POSITIONS = 16  # neurons that stand for a channel
_MOST_PAIRS = 1 << 24  # that are compared in one stage
_ORDER_BONUS = 4.0  # how much closer another order must be to replace the given one
_ROUNDS = 32


def likeness(a: Profile, b: Profile) -> float:
    """Return about what share of the narrower stage has a counterpart in the other."""
    narrow, wide = sorted((a.sums, b.sums), key=len)
    nearest = _distances(narrow[_spread(len(narrow), _PROBES)], wide).min(axis=1)
    return float(1 - np.sqrt(nearest / _UNRELATED).mean())


def likeness_in_order(a: Profile, b: Profile) -> float:
    """Return what `likeness` is at least, far sooner, from each neuron in its own place."""
    if len(a.sums) != len(b.sums):
        return 0.0
    probes = _spread(len(a.sums), _PROBES)
    own = _distances(a.sums[probes], b.sums[probes]).diagonal()
    return float(1 - np.sqrt(own / _UNRELATED).mean())


def match_neurons(a: Profile, b: Profile) -> tuple[Indices | None, Indices | None]:
    """Return each side's neurons in joint order: A's own order, then those that only B has."""
    size_a, size_b = len(a.sums), len(b.sums)
    channels_a, channels_b = a.channels, b.channels
    if channels_a.shape[1] != channels_b.shape[1]:
        channels_a, channels_b = np.arange(size_a)[:, None], np.arange(size_b)[:, None]
    partner = np.full(size_a, ABSENT)
    if len(channels_a) * len(channels_b) <= _MOST_PAIRS:
        chosen = _partners(_distances(_features(a, channels_a), _features(b, channels_b)))
        partner[channels_a[chosen != ABSENT]] = channels_b[chosen[chosen != ABSENT]]
    elif size_a == size_b:
        return None, None
    is_alone = np.ones(size_b, bool)
    is_alone[partner[partner != ABSENT]] = False
    neurons_b = np.concatenate([partner, np.flatnonzero(is_alone)])
    neurons_a = np.concatenate([np.arange(size_a), np.full(is_alone.sum(), ABSENT)])
    return _unless_in_order(neurons_a), _unless_in_order(neurons_b)


def _partners(distances: Floats) -> Indices:
    """Give each row a column of its own, or ABSENT: closest pairs first."""
    rows, columns = np.arange(distances.shape[0]), np.arange(distances.shape[1])
    if len(rows) == len(columns):
        best = max(distances.min(axis=0).sum(), distances.min(axis=1).sum())
        if distances.trace() <= _ORDER_BONUS * best + 1e-9:
            return rows
    partner = np.full(len(rows), ABSENT)
    for _ in range(_ROUNDS):
        left = distances[np.ix_(rows, columns)]
        if not left.size or left.min() >= _UNRELATED:
            break
        nearest, own = left.argmin(axis=1), np.arange(len(rows))
        mutual = (left.argmin(axis=0)[nearest] == own) & (left[own, nearest] < _UNRELATED)
        partner[rows[mutual]] = columns[nearest[mutual]]
        rows, columns = rows[~mutual], np.delete(columns, nearest[mutual])
    return partner


def _distances(a: Floats, b: Floats) -> Floats:
    """Return the squared distance of each two rows, relative to their sizes, up to _UNRELATED."""
    check_time()
    scale = max(np.abs(a).max(), np.abs(b).max()) or 1.0
    a, b = a / scale, b / scale
    squares_a, squares_b = np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b)
    size_a = squares_a - (1 - _LEVEL_WEIGHT) * a.sum(axis=1) ** 2 / a.shape[1]
    size_b = squares_b - (1 - _LEVEL_WEIGHT) * b.sum(axis=1) ** 2 / b.shape[1]
    apart = squares_a[:, None] + squares_b - 2 * (a @ b.T)
    return np.clip(apart / (size_a[:, None] + size_b + 1e-300), 0, _UNRELATED)


def _features(profile: Profile, channels: Indices) -> Floats:
    chosen = channels[:, _spread(channels.shape[1], _POSITIONS)]
    return profile.sums[chosen].reshape(len(channels), -1)


def _spread(size: int, most: int) -> Indices:
    """Choose up to `most` indices, by steps of the golden ratio so as to miss any period."""
    if size <= most:
        return np.arange(size)
    return (np.arange(1, most + 1) * 0.6180339887 % 1 * size).astype(int)


def _unless_in_order(neurons: Indices) -> Indices | None:
    return None if np.array_equal(neurons, np.arange(len(neurons))) else neurons
