"""Estimating distinct faults: failing inputs that cluster together are taken for one fault.

This follows Aghababaeyan et al. (2023), with PCA in place of their two rounds of UMAP.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.adequacy.data import OnProgress, silent
from reludiff.arrays import Floats, Indices
from reludiff.errors import require
from reludiff.testing.diversity import min_max_scaled

NOISE = -1
_LEAST_CLUSTER = 5
_LEAST_SILHOUETTE = 0.1
_DIMENSIONS = (2, 4, 8, 16)
_SILHOUETTE_SAMPLE = 5000


class Clustering(NamedTuple):
    """The cluster of each failing input, or NOISE. No silhouette means that none was found."""

    clusters: Indices
    silhouette: float | None


def cluster_failures(
    features: Floats, expected: Indices, predicted: Indices, progress: OnProgress = silent
) -> Clustering:
    """Cluster failing inputs by their scaled features and their two labels.

    HDBSCAN runs on a few numbers of principal components, and the best silhouette wins. Where none
    gives two clusters with a silhouette of 0.1, every input is noise.
    """
    best = Clustering(np.full(len(features), NOISE), None)
    if len(features) < 2 * _LEAST_CLUSTER:
        return best
    hdbscan = require("sklearn.cluster", "adequacy").HDBSCAN
    labels = min_max_scaled(np.column_stack([expected, predicted]))
    components = _components(np.hstack([features, labels]))
    for done, dimensions in enumerate(_DIMENSIONS, 1):
        points = np.hstack([components[:, :dimensions], labels])
        clusters = hdbscan(min_cluster_size=_LEAST_CLUSTER, copy=True).fit_predict(points)
        score = _silhouette(points[clusters != NOISE], clusters[clusters != NOISE])
        if score >= max(_LEAST_SILHOUETTE, best.silhouette or 0):
            best = Clustering(clusters, score)
        progress("clustering failures", done, len(_DIMENSIONS))
    return best


def _components(points: Floats) -> Floats:
    """Return the leading principal components, the first spanning 1 as each label does."""
    pca = require("sklearn.decomposition", "adequacy").PCA
    with np.errstate(all="ignore"):  # constant points have no shares of variance
        components = pca(min(*points.shape, _DIMENSIONS[-1]), random_state=0).fit_transform(points)
    return components / (np.ptp(components[:, 0]) or 1)


def _silhouette(points: Floats, clusters: Indices) -> float:
    if len(np.unique(clusters)) < 2:
        return -1.0
    score = require("sklearn.metrics", "adequacy").silhouette_score
    return float(score(points, clusters, sample_size=_SILHOUETTE_SAMPLE, random_state=0))
