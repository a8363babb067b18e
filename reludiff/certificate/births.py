"""Advice for the forward pass: which errors become generators, and which of those travel together."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from reludiff.certificate.trusted.layers import DELTA, Pair
from reludiff.certificate.trusted.maps import Stencils
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.support.arrays import Floats, Indices

_BUNDLE = 32  # generators. More make better products, and fewer make smaller windows.
_MOST_BIRTHS = 1 << 16  # in one layer

# An error that a neuron merely passes on waits until it is this share of the generators beside it,
# and this share of the sum. One that a ReLU adds would soon get there in a whole window.
_RIPE, _LEAST_PASSED_ON, _LEAST_NEW = 1 / 64, 2.0**-24, 2.0**-40


class Births:
    def __init__(self, pair: Pair) -> None:
        self._layers, self._places = pair.layers, _places(pair)

    def __call__(
        self, k: int, sums: Ranges, errors: Floats, swings: Floats
    ) -> Iterator[tuple[Indices, Indices]]:
        sizes = sums.magnitudes[:DELTA].max(axis=0)
        bends = self._layers[k].is_relu & (sums.low[:DELTA] < 0) & (sums.high[:DELTA] > 0)
        least = np.maximum(_RIPE * swings, _LEAST_PASSED_ON * sizes)
        least = np.where(bends.any(axis=0) | (k == 0), _LEAST_NEW * sizes, least)
        sides, neurons = np.nonzero((errors > least) & (errors > 2.0**-300))
        largest = np.argsort(-errors[sides, neurons])[:_MOST_BIRTHS]
        order = largest[np.argsort(self._places[k][neurons[largest]])]
        for first in range(0, len(order), _BUNDLE):
            chosen = order[first : first + _BUNDLE]
            yield sides[chosen], neurons[chosen]


def _places(pair: Pair) -> list[Indices]:
    """Number each layer's neurons by where the next convolution first reads them.

    Neurons with close numbers then lie close in the image, whatever its layout.
    """
    places = [np.full(len(layer.bias.T), pair.neurons) for layer in pair.layers]
    for own, layer in zip(reversed(places), reversed(pair.layers), strict=True):
        if (own == pair.neurons).all():  # no stencil reads it
            own[:] = np.arange(len(own))
        for source, maps in layer.terms:
            if isinstance(maps, Stencils):
                of_lists = np.arange(len(maps.taps)) if maps.is_full else own
                lists, taps = np.nonzero(maps.taps < maps.inputs)
                np.minimum.at(places[source], maps.taps[lists, taps], of_lists[lists])
    return places
