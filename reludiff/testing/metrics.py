"""Distances between two sets of (n, size) values, after CRADLE and LEMON."""

from __future__ import annotations

import numpy as np

from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

CONFIDENCE = 0.95

_RANKS_THAT_SCORE = 5
_SMALLEST_SCALE = 1e-2  # near zero a runtime's tanh and sigmoid are accurate only in absolute terms


def differences(a: Floats, b: Floats) -> Floats:
    """Return abs(b - a). A NaN or infinity counts 0 against its like, and infinity otherwise."""
    with np.errstate(all="ignore"):
        gaps = np.abs(b - a)
    alike = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(alike, 0.0, np.where(np.isnan(gaps), np.inf, gaps))


def relative_gaps(a: Floats, b: Floats) -> Floats:
    """Return each sample's largest difference, as a share of its largest value."""
    scale = np.maximum(magnitudes(a), magnitudes(b)).max(axis=1)
    return np.asarray(differences(a, b).max(axis=1) / (scale + _SMALLEST_SCALE))


def magnitudes(values: Floats) -> Floats:
    """Return absolute values, with 0 for those that are not finite."""
    return np.where(np.isfinite(values), np.abs(values), 0.0)


def decibels(signal: Floats, noise: Floats) -> float:
    """Return the ratio of the mean squares in dB, which is infinite if there is no noise."""
    with np.errstate(all="ignore"):
        power = np.mean(noise**2)
        return float(10 * np.log10(np.mean(magnitudes(signal) ** 2) / power)) if power else np.inf


def changes_class(a: Floats, b: Floats) -> Floats:
    """Return whether B fails to put A's best class first, per sample. A tie is such a failure."""
    in_a, in_b = (y >= y.max(axis=1, keepdims=True) for y in (a, b))
    return np.asarray((in_a != in_b).any(axis=1) | (in_b.sum(axis=1) != 1))


def share_bound(broken: int, count: int) -> float:
    """Return Clopper and Pearson's upper bound on the share of inputs that break a claim."""
    if broken in (0, count):  # the usual case has a closed form, and SciPy is slow to load
        return 1.0 if broken else 1 - (1 - CONFIDENCE) ** (1 / count)
    from scipy.special import betaincinv

    return float(betaincinv(broken + 1, count - broken, CONFIDENCE))


def d_mad(a: Floats, b: Floats, labels: Indices) -> Floats:
    """Return, per sample, how unequally far a and b are from the one-hot truth: 0 to 1."""
    check_labels(labels, a)
    truth = np.zeros(a.shape)
    truth[np.arange(len(a)), labels] = 1
    from_a, from_b = (differences(y, truth).mean(axis=1) for y in (a, b))
    with np.errstate(invalid="ignore"):
        ratio = np.abs(from_a - from_b) / (from_a + from_b)
    return np.where(from_a == from_b, 0.0, np.nan_to_num(ratio, nan=1.0))


def d_class(a: Floats, b: Floats, labels: Indices) -> Floats:
    """Return, per sample, how differently a and b rank the true class: 0 to 16."""
    check_labels(labels, a)
    return np.asarray(np.abs(_rank_score(a, labels) - _rank_score(b, labels)))


def change_rate(distance: float, before: float) -> float:
    """Return how much a layer raises the distance that its predecessors had."""
    return (distance - before) / (before + 1e-7)


def check_labels(labels: Indices, outputs: Floats) -> None:
    count, classes = outputs.shape
    if labels.shape != (count,):
        raise InputError(f"there are {count} samples, but the labels have shape {labels.shape}")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= classes:
        raise InputError(f"the model has {classes} outputs, so labels must be 0 to {classes - 1}")


def _rank_score(scores: Floats, labels: Indices) -> Floats:
    true = scores[np.arange(len(scores)), labels]
    rank = 1 + (scores > true[:, None]).sum(axis=1)
    return np.where((rank <= _RANKS_THAT_SCORE) & ~np.isnan(true), 2.0 ** (5 - rank), 0.0)
