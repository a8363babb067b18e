"""The coverage criteria of feed-forward networks: NC, KMNC, NBC, SNAC, TKNC, LSC and DSC.

A neuron is one output of an affine layer, taken after its activation. The last layer counts too.
LSC and DSC measure surprise (Kim, Feldt and Yoo, 2019): how unlike the training set an activation
is. That is infinite for an input whose predicted class gives it nothing to compare with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reludiff.adequacy.criteria import (
    CoverageSettings,
    Criterion,
    interval_of,
    items_where,
    largest,
)
from reludiff.adequacy.data import OnProgress, batches
from reludiff.network import Network
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

_LEAST_VARIANCE = 1e-5  # a neuron that varies less in some class is left out of LSA
_VARIANCE_FLOOR = 1e-10  # along directions in which a class does not vary at all
_PAIRS_AT_ONCE = 1 << 20


class Activity(NamedTuple):
    """What a batch of inputs does in a network. `neurons` has all layers side by side."""

    neurons: Floats
    outputs: Floats


class NeuronProfile:
    """A network, with what its neurons do on the training inputs. Each part is made when needed."""

    names = ("nc", "kmnc", "nbc", "snac", "tknc", "lsc", "dsc")
    untrained = ("nc", "tknc")

    def __init__(
        self, network: Network, training: Floats, settings: CoverageSettings, progress: OnProgress
    ) -> None:
        if not network.layers:
            raise InputError(f"{network.name} has no dense or convolutional layer to cover")
        self._network, self._training = network, training
        self._settings, self._progress = settings, progress
        self._values = [network.layer_output(layer) for layer in range(len(network.layers))]
        ends = np.cumsum([0, *(network.stages[value - 1].output_size for value in self._values)])
        self._layers = [slice(*ends[k : k + 2]) for k in range(len(self._values))]
        self._numbers = np.arange(ends[-1])
        layer = max(0, len(self._layers) - 2) if settings.layer is None else settings.layer
        self._surprising = self._layers[self._values.index(network.layer_output(layer))]

    def observe(self, rows: Floats) -> Activity:
        """Run a batch."""
        values = self._network.trace(rows)
        neurons = np.hstack([values[value] for value in self._values])
        if not np.isfinite(neurons).all():
            raise InputError(f"{self._network.name}: a neuron overflows on one of the inputs")
        return Activity(neurons, values[-1])

    def criterion(self, name: str, tests: Floats) -> Criterion:
        """Build a criterion. NC and LSC take their scales from the tests."""
        builders: dict[str, Callable[[], Criterion]] = {
            "nc": lambda: self._activated(tests),
            "kmnc": self._sections,
            "nbc": lambda: Criterion.joined([self._beyond(-1), self._beyond(1)]),
            "snac": lambda: self._beyond(1),
            "tknc": self._top,
            "lsc": lambda: self._likelihood_buckets(tests),
            "dsc": self._distance_buckets,
        }
        return builders[name]()

    def _activated(self, tests: Floats) -> Criterion:
        low, high = self._range_on(tests, "scaling layers")
        bar = np.empty(len(low))
        for layer in self._layers:
            least, most = low[layer].min(), high[layer].max()
            bar[layer] = least + self._settings.threshold * (most - least)
        return Criterion(len(bar), lambda seen: items_where(seen.neurons > bar, self._numbers))

    def _sections(self) -> Criterion:
        (low, high), count = self._training_range, self._settings.sections

        def hits(seen: Activity) -> Indices:
            section = interval_of(seen.neurons, low, high, count)
            return items_where((section >= 0) & (section < count), self._numbers * count + section)

        return Criterion(len(low) * count, hits)

    def _beyond(self, side: int) -> Criterion:
        low, high = self._training_range

        def hits(seen: Activity) -> Indices:
            sides = np.sign(interval_of(seen.neurons, low, high, 1))
            return items_where(sides == side, self._numbers)

        return Criterion(len(low), hits)

    def _top(self) -> Criterion:
        def hits(seen: Activity) -> Indices:
            top = self._settings.top
            return np.hstack([at.start + largest(seen.neurons[:, at], top) for at in self._layers])

        return Criterion(len(self._numbers), hits)

    def _likelihood_buckets(self, tests: Floats) -> Criterion:
        surprise, upper = self._likelihood, self._settings.lsa_upper
        if not len(surprise.neurons):
            return Criterion.undefined("no neuron of the layer varies within every class")
        observed = self._observe_all(tests, "finding the least surprise")
        least = min(surprise(*self._pattern(seen)).min() for seen in observed)
        if not least < upper:
            return Criterion.undefined(
                f"the least LSA, {least:.4g}, is past its upper end {upper:g}: raise that, "
                "or give each class more training inputs than the layer has neurons"
            )
        return self._buckets(surprise, least, upper)

    def _distance_buckets(self) -> Criterion:
        if not self._distance.is_defined:
            return Criterion.undefined("the model gives all training inputs one class")
        return self._buckets(self._distance, 0.0, self._settings.dsa_upper)

    def _buckets(
        self, surprise: Callable[[Floats, Indices], Floats], low: float, high: float
    ) -> Criterion:
        count = self._settings.buckets

        def hits(seen: Activity) -> Indices:
            bucket = interval_of(surprise(*self._pattern(seen))[:, None], low, high, count)
            return items_where((bucket >= 0) & (bucket < count), bucket)

        return Criterion(count, hits)

    @cached_property
    def _training_range(self) -> tuple[Floats, Floats]:
        return self._range_on(self._training, "profiling ranges")

    @cached_property
    def _training_patterns(self) -> tuple[Floats, Indices]:
        observed = self._observe_all(self._training, "profiling activations")
        activations, classes = zip(*map(self._pattern, observed), strict=True)
        return np.concatenate(activations), np.concatenate(classes)

    @cached_property
    def _likelihood(self) -> LikelihoodSurprise:
        return LikelihoodSurprise(*self._training_patterns)

    @cached_property
    def _distance(self) -> DistanceSurprise:
        return DistanceSurprise(*self._training_patterns)

    def _pattern(self, seen: Activity) -> tuple[Floats, Indices]:
        return seen.neurons[:, self._surprising].copy(), seen.outputs.argmax(axis=1)

    def _range_on(self, rows: Floats, task: str) -> tuple[Floats, Floats]:
        low, high = np.full(len(self._numbers), np.inf), np.full(len(self._numbers), -np.inf)
        for seen in self._observe_all(rows, task):
            low = np.minimum(low, seen.neurons.min(axis=0))
            high = np.maximum(high, seen.neurons.max(axis=0))
        return low, high

    def _observe_all(self, rows: Floats, task: str) -> Iterator[Activity]:
        return map(self.observe, batches(rows, task, self._progress))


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
