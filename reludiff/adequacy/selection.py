"""Choosing diverse inputs from a pool, scoring a set, and counting the faults that it shows.

Failing inputs that cluster together are taken for one fault. This follows Aghababaeyan et al.
(2023), with PCA in place of their two rounds of UMAP.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.data import OnProgress, are_split, outputs_of, silent
from reludiff.claim.result import SCHEMA
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, require
from reludiff.testing import diversity
from reludiff.testing.model import Source, running

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

NOISE = -1
_LEAST_CLUSTER = 5
_LEAST_SILHOUETTE = 0.1
_DIMENSIONS = (2, 4, 8, 16)
_SILHOUETTE_SAMPLE = 5000


class Faults(NamedTuple):
    """Some failing inputs, the clusters that they hit, and those plus each input in no cluster."""

    inputs: int
    clusters: int
    faults: int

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
        return self.within(subset)._asdict() | {
            "pool": Faults.among(self.clusters)._asdict(),
            "silhouette": self.silhouette,
        }


@dataclass(frozen=True)
class Selection:
    """The answer of `select`.

    Attributes:
        indices: The set, as rows of the pool, in the order picked.
        failures: "mispredicted" where there are labels, "disagreeing" where there are two models.
    """

    indices: Indices
    pool: int
    features: int
    geometric_diversity: float
    std: float
    ncd: float | None
    failures: dict[str, Failures]

    def to_json(self) -> dict[str, Any]:
        failures = {kind: found.to_json(self.indices) for kind, found in self.failures.items()}
        plain = {"indices": self.indices.tolist(), "failures": failures}
        return {"schema": SCHEMA} | vars(self) | plain


def select(
    pool: ArrayLike,
    count: int | None = None,
    *,
    subset: ArrayLike | None = None,
    extractor: Source | None = None,
    layer: int | str | None = None,
    model: Source | None = None,
    labels: ArrayLike | None = None,
    other: Source | None = None,
    epsilon: float | None = None,
    ncd: bool = False,
    progress: data.OnProgress = data.silent,
) -> Selection:
    """Pick `count` diverse inputs, or score `subset` (rows of the pool), or else the whole pool.

    Args:
        extractor: A model whose outputs are the features. By default, the inputs themselves are.
        layer: Take the features from this affine layer, or this ONNX tensor, of the extractor if
            there is one, and else of `model`.
        model, labels: Estimate the faults among the inputs that the model mispredicts.
        other: Estimate the faults among the inputs to which it and `model` give different
            classes, or with `epsilon`, outputs that far apart.
        ncd: Also compute NCD, whose cost is cubic in the size of the set.
    """
    rows = data.as_rows(pool, "the pool's inputs").reshape(np.shape(pool))
    _check_choices(count, subset, model, other, epsilon)
    indices = np.arange(len(rows)) if subset is None else _as_subset(subset, len(rows))
    failing = {} if model is None else _failing(rows, model, labels, other, epsilon, progress)
    if extractor is not None or layer is not None:
        source = model if extractor is None else extractor
        if source is None:
            raise InputError("features from a layer need a model or an extractor")
        # A layer's number is the one that `info` gives it, which takes the Network.
        with running(source, prefer_runtime=layer is None or isinstance(layer, str)) as run:
            rows = outputs_of(run, rows, "extracting features", progress, layer)
    features = diversity.min_max_scaled(rows)
    if count is not None:
        indices = diversity.select_diverse(features, count, partial(progress, "selecting"))
    chosen = features[indices]
    return Selection(
        indices,
        len(features),
        features.shape[1],
        diversity.geometric_diversity(chosen),
        diversity.deviation_norm(chosen),
        diversity.compression_distance(chosen, partial(progress, "compressing")) if ncd else None,
        {
            kind: Failures(at, *cluster_failures(features[at], expected[at], got[at], progress))
            for kind, (at, expected, got) in failing.items()
        },
    )


def _failing(
    rows: Floats,
    model: Source,
    labels: ArrayLike | None,
    other: Source | None,
    epsilon: float | None,
    progress: data.OnProgress,
) -> dict[str, tuple[Indices, Indices, Indices]]:
    """Return, for each kind of failure, the failing rows and every row's two labels."""
    with running(model) as run:
        outputs = outputs_of(run, rows, "running the model", progress)
    predicted = outputs.argmax(axis=1)
    failing = {}
    if labels is not None:
        truth = data.as_labels(labels, "the labels", *outputs.shape)
        failing["mispredicted"] = np.flatnonzero(truth != predicted), truth, predicted
    if other is not None:
        with running(other) as run:
            second = outputs_of(run, rows, "running the other model", progress)
        split = np.flatnonzero(are_split(outputs, second, epsilon))
        failing["disagreeing"] = split, predicted, second.argmax(axis=1)
    return failing


def _check_choices(
    count: int | None, subset: object, model: object, other: object, epsilon: float | None
) -> None:
    if count is not None:
        data.check_count(count, "the number to select")
        if subset is not None:
            raise InputError("give a number of inputs to select or a subset to score, not both")
    if other is not None and model is None:
        raise InputError("the other model needs a model to be compared with")
    if epsilon is not None and other is None:
        raise InputError("epsilon is the distance at which two models disagree: give the other")


def _as_subset(subset: ArrayLike, pool: int) -> Indices:
    indices = np.asarray(subset)
    if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu":
        raise InputError("the subset must be a list of row numbers, and not empty")
    for index in indices[(indices < 0) | (indices >= pool)]:
        raise InputError(f"the subset names row {index}, but the pool has rows 0 to {pool - 1}")
    return indices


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
    labels = diversity.min_max_scaled(np.column_stack([expected, predicted]))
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
