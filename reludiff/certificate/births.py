"""Advice for the forward pass: which errors become generators, and which travel together."""

from __future__ import annotations

import numpy as np

from reludiff.certificate.trusted.layers import DELTA, Layer, Pair
from reludiff.certificate.trusted.maps import Stencils
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.support.arrays import Floats, Indices

_BUNDLE = 32  # generators. More make better products, and fewer make smaller windows.
_MOST_BIRTHS = 1 << 16  # in one layer

# An error that a neuron merely passes on waits until it is this share of the generators beside it,
# and this share of the sum's size.
_RIPE, _LEAST_PASSED_ON = 1 / 64, 2.0**-20

# One that an input or a bend adds does not wait, since a whole window would soon need generators
# for it. Below these shares of the sum's size, an error or a bend is taken to be rounding.
_LEAST_NEW, _LEAST_BEND = 2.0**-40, 2.0**-30

_LEAST_SIZE = 2.0**-300  # far above the allowance for underflow


class Births:
    def __init__(self, pair: Pair) -> None:
        self._layers, self._places = pair.layers, _places(pair)

    def __call__(self, k: int, sums: Ranges, errors: Floats, swings: Floats) -> list[Indices]:
        sizes, is_new = _sizes(sums), bends(self._layers[k], sums).any(axis=0) | (k == 0)
        ripe = np.maximum(_RIPE * swings, _LEAST_PASSED_ON * sizes)
        chosen = np.flatnonzero(errors > np.where(is_new, _LEAST_NEW * sizes, ripe))
        chosen = chosen[np.argsort(-errors.flat[chosen])[:_MOST_BIRTHS]]
        chosen = chosen[np.argsort(np.tile(self._places[k], 2)[chosen])]
        return [chosen[first : first + _BUNDLE] for first in range(0, len(chosen), _BUNDLE)]


def bends(layer: Layer, sums: Ranges) -> Indices:
    """Mark on each side the curves, and the ReLUs across zero, that span more than rounding."""
    least = _LEAST_BEND * _sizes(sums)
    if layer.curve:
        return np.asarray(sums.high[:DELTA] - sums.low[:DELTA] > least)
    return np.asarray(layer.is_relu & (sums.low[:DELTA] < -least) & (sums.high[:DELTA] > least))


def _sizes(sums: Ranges) -> Floats:
    """A sum that is all but zero is measured against the rest of its layer."""
    sizes = sums.magnitudes[:DELTA].max(axis=0)
    return np.asarray(np.maximum(sizes, sizes.mean(axis=-1, keepdims=True)) + _LEAST_SIZE)


def _places(pair: Pair) -> list[Indices]:
    """Number each layer's neurons by where the next convolution first reads them.

    Neurons with close numbers then lie close in the image, whatever its layout.
    """
    places = [np.full(layer.width, pair.neurons) for layer in pair.layers]
    for own, layer in zip(reversed(places), reversed(pair.layers), strict=True):
        if (own == pair.neurons).all():  # no stencil reads it
            own[:] = np.arange(len(own))
        for source, maps in layer.terms:
            if isinstance(maps, Stencils):
                of_lists = np.arange(len(maps.taps)) if maps.is_full else own
                lists, taps = np.nonzero(maps.taps < maps.inputs)
                np.minimum.at(places[source], maps.taps[lists, taps], of_lists[lists])
    return places
