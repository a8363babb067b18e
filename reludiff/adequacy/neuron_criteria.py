"""The coverage criteria of feed-forward networks: NC, KMNC, NBC, SNAC, TKNC, LSC and DSC.

A neuron is one output of an affine layer, taken after its activation. The last layer counts too.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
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
from reludiff.adequacy.surprise import DistanceSurprise, LikelihoodSurprise
from reludiff.network import Network, Stencil
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError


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
        self._channels = _channels(network, layer)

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

    def surprise(self, names: Collection[str], tests: Floats) -> dict[str, Floats]:
        """Return each test's LSA and DSA, as far as LSC and DSC are among the named criteria."""
        measures: dict[str, Callable[[Floats, Indices], Floats]] = {}
        if "lsc" in names:
            measures["lsa"] = self._likelihood
        if "dsc" in names:
            measures["dsa"] = self._distance
        patterns = self._patterns(tests, "measuring surprise") if measures else ()
        return {name: measure(*patterns) for name, measure in measures.items()}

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
        values = self.surprise(["lsc"], tests)["lsa"]
        if not values.min() < upper:
            return Criterion.undefined(
                surprise.singularity
                or f"the least LSA, {values.min():.4g}, is past its upper end {upper:g}: raise that"
            )
        return replace(self._buckets(surprise, values.min(), upper), note=surprise.singularity)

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
        return self._patterns(self._training, "profiling activations")

    @cached_property
    def _likelihood(self) -> LikelihoodSurprise:
        return LikelihoodSurprise(*self._training_patterns)

    @cached_property
    def _distance(self) -> DistanceSurprise:
        return DistanceSurprise(*self._training_patterns)

    def _patterns(self, rows: Floats, task: str) -> tuple[Floats, Indices]:
        activations, classes = zip(*map(self._pattern, self._observe_all(rows, task)), strict=True)
        return np.concatenate(activations), np.concatenate(classes)

    def _pattern(self, seen: Activity) -> tuple[Floats, Indices]:
        means = seen.neurons[:, self._surprising][:, self._channels].mean(axis=2)
        return means, seen.outputs.argmax(axis=1)

    def _range_on(self, rows: Floats, task: str) -> tuple[Floats, Floats]:
        low, high = np.full(len(self._numbers), np.inf), np.full(len(self._numbers), -np.inf)
        for seen in self._observe_all(rows, task):
            low = np.minimum(low, seen.neurons.min(axis=0))
            high = np.maximum(high, seen.neurons.max(axis=0))
        return low, high

    def _observe_all(self, rows: Floats, task: str) -> Iterator[Activity]:
        return map(self.observe, batches(rows, task, self._progress))


def _channels(network: Network, layer: int) -> Indices:
    """Return a layer's neurons as (channels, positions). A channel has one kernel."""
    size = network.stages[network.layer_output(layer) - 1].output_size
    for _, linear in network.stages[network.layers[layer]].terms:
        if isinstance(linear, Stencil) and linear.fan_in > 1 and linear.output_size == size:
            counts = np.unique(linear.kernel_of, return_counts=True)[1]
            if len(counts) > 1 and counts.min() == counts.max():
                return np.argsort(linear.kernel_of, kind="stable").reshape(len(counts), -1)
    return np.arange(size)[:, None]
