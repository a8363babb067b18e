"""Choosing diverse inputs from a pool, scoring a set, and counting the faults that it shows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.adequacy import data
from reludiff.adequacy.data import OnProgress, are_split, outputs_of
from reludiff.adequacy.faults import Failures, cluster_failures
from reludiff.claim.result import SCHEMA
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.testing import diversity
from reludiff.testing.model import Model, Source, exported_for, running
from reludiff.testing.named_inputs import by_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_PAST_THE_RANK = (
    "The features span only {:,} dimensions, and geometric diversity cannot choose more inputs "
    "than that. Each later pick is the input farthest from all before it."
)


@dataclass(frozen=True)
class Selection:
    """The answer of `select`.

    Attributes:
        indices: The set, as rows of the pool, in the order picked.
        failures: "mispredicted" where there are labels, "disagreeing" where there are two models.
        layer: That the features came from, if any.
        notes: What a reader of the scores should know.
    """

    indices: Indices
    pool: int
    features: int
    geometric_diversity: float
    std: float
    ncd: float | None
    failures: dict[str, Failures]
    layer: int | str | None = None
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        failures = {kind: found.to_json(self.indices) for kind, found in self.failures.items()}
        plain = {"indices": self.indices.tolist(), "failures": failures, "notes": [*self.notes]}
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
    raw_features: bool = False,
    seed: int = 0,
    progress: data.OnProgress = data.silent,
) -> Selection:
    """Pick `count` diverse inputs, or score `subset` (rows of the pool), or else the whole pool.

    Args:
        extractor: A model whose outputs are the features. By default they are the last hidden
            layer of `model`, or with no model the inputs themselves.
        layer: Take the features from this affine layer, or this ONNX tensor, of the extractor if
            there is one, and else of `model`.
        model, labels: Estimate the faults among the inputs that the model mispredicts.
        other: Estimate the faults among the inputs to which it and `model` give different
            classes, or with `epsilon`, outputs that far apart.
        ncd: Also compute NCD, whose cost is cubic in the size of the set.
        raw_features: Take the inputs themselves for the features, although there is a model.
        seed: Of the clustering.
    """
    model, other, extractor = (
        None if x is None else exported_for(x, pool) for x in (model, other, extractor)
    )
    if hasattr(pool, "columns") and (first := model or extractor):
        pool = by_columns(pool, Model.of(first))
    rows = data.as_rows(pool, "the pool's inputs").reshape(np.shape(pool))
    _check_choices(count, subset, model, other, epsilon)
    data.seeded(seed)
    indices = np.arange(len(rows)) if subset is None else _as_subset(subset, len(rows))
    failing = {} if model is None else _failing(rows, model, labels, other, epsilon, progress)
    if raw_features and (extractor is not None or layer is not None):
        raise InputError("raw features come from no layer and no extractor")
    source = model if extractor is None else extractor
    if source is None and layer is not None:
        raise InputError("features from a layer need a model or an extractor")
    if source is not None and not raw_features:
        rows, layer = _features(rows, source, layer, extractor is not None, progress)
    features, notes = diversity.min_max_scaled(rows), []
    if count is not None:
        indices, rank = diversity.select_diverse(features, count, partial(progress, "selecting"))
        notes += [_PAST_THE_RANK.format(rank)] * (rank < count)
    chosen = features[indices]
    return Selection(
        indices,
        len(features),
        features.shape[1],
        diversity.geometric_diversity(chosen),
        diversity.deviation_norm(chosen),
        diversity.compression_distance(chosen, partial(progress, "compressing")) if ncd else None,
        {
            kind: Failures(at, *cluster_failures(features[at], wanted[at], got[at], progress, seed))
            for kind, (at, wanted, got) in failing.items()
        },
        layer,
        tuple(notes),
    )


def _features(
    rows: Floats, source: Source, layer: int | str | None, is_extractor: bool, progress: OnProgress
) -> tuple[Floats, int | str | None]:
    """Return the features, and the layer that gave them."""
    # A layer's number is the one that `info` gives it, which takes the Network.
    needs_graph = isinstance(layer, str) or (is_extractor and layer is None)
    with running(source, prefer_runtime=needs_graph) as run:
        if layer is None and not is_extractor:
            if run.layer_count < 2:
                return rows, None
            layer = run.layer_count - 2
        return outputs_of(run, rows, "extracting features", progress, layer), layer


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
