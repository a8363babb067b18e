"""Counting faults: failing inputs that cluster together are taken for one.

This follows Aghababaeyan et al. (2023), on a smaller grid of settings.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from reludiff.adequacy.data import OnProgress, silent
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import require
from reludiff.testing.diversity import min_max_scaled

NOISE = -1
_LEAST_CLUSTER = 5
_LEAST_SILHOUETTE = 0.1
_SILHOUETTE_SAMPLE = 5000

# UMAP's neighbours in its two rounds, for each setting; and the dimensions and least distance.
_NEIGHBOURS = ((5, 3), (10, 5), (15, 10), (20, 15), (25, 20))
_DIMENSIONS = (32, 16)
_LEAST_DISTANCE = 0.1


class Faults(NamedTuple):
    """Some failing inputs, the clusters that they hit, and those plus each input in no cluster."""

    inputs: int
    clusters: int
    faults: int

    @property
    def unclustered(self) -> int:
        return self.faults - self.clusters

    def to_json(self) -> dict[str, int]:
        return self._asdict() | {"unclustered": self.unclustered}

    @classmethod
    def among(cls, clusters: Indices) -> Faults:
        hit = len(np.unique(clusters[clusters != NOISE]))
        return cls(len(clusters), hit, hit + int(np.count_nonzero(clusters == NOISE)))


class Failures(NamedTuple):
    """The pool's failing inputs, and the cluster of each (-1 for none)."""

    indices: Indices
    clusters: Indices
    silhouette: float | None

    def within(self, subset: Indices) -> Faults:
        """Count the failures and faults that these inputs of the pool show."""
        return Faults.among(self.clusters[np.isin(self.indices, subset)])

    def to_json(self, subset: Indices) -> dict[str, Any]:
        return self.within(subset).to_json() | {
            "pool": Faults.among(self.clusters).to_json(),
            "silhouette": self.silhouette,
        }


class Clustering(NamedTuple):
    """The cluster of each failing input, or NOISE. No silhouette means that none was found."""

    clusters: Indices
    silhouette: float | None


def cluster_failures(
    features: Floats,
    expected: Indices,
    predicted: Indices,
    progress: OnProgress = silent,
    seed: int = 0,
) -> Clustering:
    """Cluster failing inputs by their scaled features and their two labels.

    HDBSCAN runs after two rounds of UMAP, and the setting with the best silhouette wins. Where none
    gives two clusters with a silhouette of 0.1, every input is noise.
    """
    best = Clustering(np.full(len(features), NOISE), None)
    if len(features) < 2 * _LEAST_CLUSTER:
        return best
    hdbscan = require("sklearn.cluster", "adequacy").HDBSCAN
    labels = min_max_scaled(np.column_stack([expected, predicted]))
    # UMAP would scatter equal inputs, and so make up clusters among them.
    distinct, copy_of = np.unique(np.hstack([features, labels]), axis=0, return_inverse=True)
    tried = []
    for done, neighbours in enumerate(_NEIGHBOURS, 1):
        points = np.hstack([_embedded(distinct, neighbours, seed)[copy_of.ravel()], labels])
        clusters = hdbscan(min_cluster_size=_LEAST_CLUSTER, copy=True).fit_predict(points)
        tried.append(clusters)
        score = _silhouette(points[clusters != NOISE], clusters[clusters != NOISE])
        if score >= max(_LEAST_SILHOUETTE, best.silhouette or 0):
            best = Clustering(clusters, score)
        progress("clustering failures", done, len(_NEIGHBOURS))
    return best._replace(clusters=_with_strays_adopted(best.clusters, np.array(tried)))


def _with_strays_adopted(clusters: Indices, tried: Indices) -> Indices:
    """Put an unclustered input with the one that most of the settings cluster it with.

    Which inputs one run leaves out is largely chance, and each would count as a fault.
    """
    adopted = clusters.copy()
    for stray in np.flatnonzero(clusters == NOISE):
        own = tried[:, [stray]]
        together = ((tried == own) & (own != NOISE) & (clusters != NOISE)).sum(axis=0)
        if 2 * together.max() > len(tried):
            adopted[stray] = clusters[together.argmax()]
    return adopted


def _embedded(points: Floats, neighbours: tuple[int, int], seed: int) -> Floats:
    if len(points) <= neighbours[0]:
        return points
    with warnings.catch_warnings(action="ignore"):  # it warns that a seed costs it its threads
        umap = require("umap", "adequacy").UMAP
        for count, dimensions in zip(neighbours, _DIMENSIONS, strict=True):
            points = umap(
                n_neighbors=count,
                n_components=min(dimensions, len(points) - 2),
                min_dist=_LEAST_DISTANCE,
                random_state=seed % 2**32,
            ).fit_transform(points)
    return points


def _silhouette(points: Floats, clusters: Indices) -> float:
    if len(np.unique(clusters)) < 2:
        return -1.0
    score = require("sklearn.metrics", "adequacy").silhouette_score
    return float(score(points, clusters, sample_size=_SILHOUETTE_SAMPLE, random_state=0))
