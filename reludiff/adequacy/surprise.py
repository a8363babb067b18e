"""Surprise (Kim, Feldt and Yoo, 2019): how unlike the training set's an activation is.

It is infinite for an input whose predicted class gives it nothing to compare with.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from reludiff.support.arrays import Floats, Indices

_LEAST_VARIANCE = 1e-5  # a neuron that varies less in some class is left out of LSA
_VARIANCE_FLOOR = 1e-10  # along directions in which a class does not vary at all
_PAIRS_AT_ONCE = 1 << 20


class LikelihoodSurprise:
    """LSA: minus the logarithm of the predicted class's Gaussian kernel density.

    Attributes:
        neurons: Those that vary in every class of two or more training inputs.
    """

    def __init__(self, activations: Floats, classes: Indices) -> None:
        groups = {label: activations[classes == label] for label in np.unique(classes)}
        groups = {label: group for label, group in groups.items() if len(group) > 1}
        varies = [group.var(axis=0) >= _LEAST_VARIANCE for group in groups.values()]
        self.neurons = np.flatnonzero(np.all(varies, axis=0) if varies else [])
        self._densities = {
            label: _Density(group[:, self.neurons])
            for label, group in groups.items()
            if len(self.neurons)
        }

    @property
    def singularity(self) -> str:
        """Say so if a class's training inputs do not spread in every direction."""
        flat = {c: own for c, own in self._densities.items() if own.rank < len(self.neurons)}
        if not flat:
            return ""
        label = min(flat, key=lambda label: flat[label].rank)
        return (
            f"the density is singular in {len(flat)} of {len(self._densities)} classes: the "
            f"{flat[label].count:,} training inputs of class {label} span {flat[label].rank} of "
            f"{len(self.neurons):,} dimensions. Give more training inputs, or a narrower layer"
        )

    def __call__(self, activations: Floats, classes: Indices) -> Floats:
        surprise = np.full(len(activations), np.inf)
        for label in self._densities.keys() & set(classes):
            points = activations[classes == label][:, self.neurons]
            surprise[classes == label] = -self._densities[label].log_at(points)
        return surprise


class DistanceSurprise:
    """DSA: |a - u| / |u - v|, with u nearest a in its class, and v nearest u in any other."""

    def __init__(self, activations: Floats, classes: Indices) -> None:
        self._activations = activations
        self._classes = classes
        self._margins = np.full(len(classes), np.nan)  # |u - v|, filled in as each u is met
        self.is_defined = len(np.unique(classes)) > 1

    def __call__(self, activations: Floats, classes: Indices) -> Floats:
        surprise = np.full(len(activations), np.inf)
        for label in np.intersect1d(classes, self._classes) if self.is_defined else ():
            own = np.flatnonzero(self._classes == label)
            nearest, distance = _nearest(activations[classes == label], self._activations[own])
            margin = self._margin(own[nearest], label)
            endless = np.full(len(margin), np.inf)
            surprise[classes == label] = np.divide(distance, margin, out=endless, where=margin > 0)
        return surprise

    def _margin(self, members: Indices, label: int) -> Floats:
        new = np.unique(members[np.isnan(self._margins[members])])
        if len(new):
            others = self._activations[self._classes != label]
            self._margins[new] = _nearest(self._activations[new], others)[1]
        return self._margins[members]


class _Density:
    """A Gaussian kernel density with Scott's bandwidth.

    SciPy's `gaussian_kde` gives the same values, but refuses a class with collinear neurons or
    with fewer inputs than neurons, and ReLU layers give both.
    """

    def __init__(self, points: Floats) -> None:
        count, width = points.shape
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points, rowvar=False)))
        self.count, self.rank = count, np.count_nonzero(variances > _VARIANCE_FLOOR)
        variances = np.maximum(variances, _VARIANCE_FLOOR) * count ** (-2 / (width + 4))
        self._centre = points.mean(axis=0)
        self._whiten = axes / np.sqrt(variances)
        self._points = (points - self._centre) @ self._whiten
        self._log_scale = np.log(count) + np.log(2 * np.pi * variances).sum() / 2

    def log_at(self, points: Floats) -> Floats:
        from scipy.special import logsumexp

        blocks = _squared_distances((points - self._centre) @ self._whiten, self._points)
        return np.concatenate([logsumexp(-block / 2, axis=1) for block in blocks]) - self._log_scale


def _nearest(points: Floats, candidates: Floats) -> tuple[Indices, Floats]:
    blocks = _squared_distances(points, candidates)
    nearest = np.concatenate([block.argmin(axis=1) for block in blocks])
    return nearest, np.linalg.norm(points - candidates[nearest], axis=1)


def _squared_distances(points: Floats, others: Floats) -> Iterator[Floats]:
    """Yield the (points, others) table, a few rows at a time.

    scikit-learn's routines take milliseconds a call, and `generate` makes thousands of small calls.
    """
    squares = np.einsum("ij,ij->i", others, others)
    step = max(1, _PAIRS_AT_ONCE // len(others))
    for rows in np.split(points, range(step, len(points), step)):
        yield np.maximum(
            np.einsum("ij,ij->i", rows, rows)[:, None] - 2 * rows @ others.T + squares, 0
        )
