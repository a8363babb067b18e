"""Ranges on one box from a forward pass, which costs what the box's uncertainty costs.

A form describes each neuron of a layer, in A and in B, as

    centre + the sum of generator * e over the generators, to within `rest`.

For each input of the box that meets its splits, and each noise, there is one e in [-1, 1] per
generator with which this holds throughout both networks. An error of at most E is E * e for some
such e, so any rest may become a new generator, and any generator may join the rests by its
magnitudes. A rest is free, but grows with the magnitudes of all later weights. A generator costs
products, and grows only as the networks' values do.

Generators travel in bundles. A bundle holds only the neurons that it has reached, which in a
convolutional network are a window, and leaves out those that are off in both networks.

Rounding. `swing` bounds the summed magnitudes of a neuron's generators. The centre and the
generators go through the same operations, so their errors add up to a small share of abs(centre) +
swing, which joins the rest. While that is below `LARGEST`, `FLOOR` covers every underflow. Beyond
it the rest is infinite. An infinity or a NaN stays in the rest, and narrows no range.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.advice import Advice
from reludiff.certificate.trusted.bands import Bands, enclose
from reludiff.certificate.trusted.layers import DELTA, LARGEST, A, B, Layer, Pair
from reludiff.certificate.trusted.lines import chord
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.lowering.noise import FLOOR, dot_error, padded
from reludiff.support.arrays import Floats, Indices

MOST_ENTRIES = 1 << 25  # in one layer's bundles. Any more generators join the rests.

_SIXTEEN_ROUNDINGS = 2.0**-49


class _Bundle(NamedTuple):
    neurons: Indices
    generators: Floats  # (2, neurons, generators)


class _Form(NamedTuple):
    """Each array is (2, neurons). A bundle's key is the same in all layers."""

    centre: Floats
    swing: Floats
    rest: Floats
    bundles: dict[tuple[int, int], _Bundle]


class _Band(NamedTuple):
    """Two parallel planes around each of the outputs a and b, in the sums z and y.

    a is within `error[A]` of slope * z + shift[A], and b is within `error[B]` of
    on_z * z + on_y * y + shift[B]. Where `is_tied`, b has a's very error besides its own.
    """

    slope: Floats
    on_z: Floats
    on_y: Floats
    shift: Floats
    error: Floats
    is_tied: Indices

    def apply(self, sums: Floats, neurons: Indices | slice = slice(None)) -> Floats:
        """Multiply (2, neurons, count) values of z and y by the slopes."""
        (z, y), outputs = sums, np.empty_like(sums)
        np.multiply(self.on_y[neurons, None], y, out=outputs[B])
        outputs[B] += np.multiply(self.on_z[neurons, None], z, out=outputs[A])
        np.multiply(self.slope[neurons, None], z, out=outputs[A])
        return outputs

    def magnified(self, sizes: Floats) -> Floats:
        """Multiply (2, neurons) magnitudes of z and y by those of the slopes."""
        slope, on_z, on_y = np.abs(self[:3])
        return np.stack([slope * sizes[A], on_z * sizes[A] + on_y * sizes[B]])


class Forms:
    """For each layer in turn: `narrow` its ranges, unless it is the input, and then `relax` it."""

    def __init__(self, pair: Pair, advice: Advice) -> None:
        self._pair, self._advice = pair, advice
        self._last_reader = {s: k for k, layer in enumerate(pair.layers) for s, _ in layer.terms}
        self._outputs: dict[int, _Form] = {}

    def narrow(self, k: int, sums: Ranges, mass: Floats) -> None:
        """Take the forms through a layer's weights, and learn the ranges that they give."""
        layer, room = self._pair.layers[k], MOST_ENTRIES
        is_live = ~sums.is_off(layer)
        centre, rest = self._centre_and_rest(layer)
        swing, merged = np.zeros((3, len(is_live))), np.zeros_like(rest)
        bundles = {}
        for key, bundle in self._bundles(layer, is_live):
            swings = _swings(bundle.generators)
            swing[:, bundle.neurons] += swings
            room -= bundle.generators.size
            if room >= 0:
                bundles[key] = bundle
            else:
                merged[:, bundle.neurons] += swings[:DELTA]
        swing *= 1 + self._pair.gamma
        merged *= 1 + self._pair.gamma
        self._sums = _Form(centre, swing[:DELTA], rest + merged, bundles)
        self._outputs = {s: f for s, f in self._outputs.items() if self._last_reader.get(s, 0) > k}

        middle = np.stack([*centre, centre[B] - centre[A]])
        reach = swing + np.stack([*rest, rest[A] + rest[B]]) + _SIXTEEN_ROUNDINGS * np.abs(middle)
        reach = np.where(is_live, padded(reach), np.inf)  # the others have no generators
        sums.learn_all(layer, middle, reach, mass)

    def relax(self, k: int, sums: Ranges) -> None:
        """Take the forms through a layer's noise and activations, given its final ranges."""
        layer = self._pair.layers[k]
        is_live = ~sums.is_off(layer)
        form = self._sums if k else _form_of_box(sums)
        band = _band(layer, sums, form)
        centre = np.where(is_live, band.apply(form.centre[..., None])[..., 0] + band.shift, 0.0)
        error = np.where(is_live, band.error, 0.0)
        swing = band.magnified(form.swing)

        bundles, rest = {}, error.copy()
        for key in list(form.bundles):
            neurons, generators = form.bundles.pop(key)
            kept = np.flatnonzero(is_live[neurons])
            if len(kept):
                generators = band.apply(generators.take(kept, 1), neurons[kept])
                bundles[key] = _Bundle(neurons[kept], generators)
        for number, chosen in enumerate(self._advice.births(k, sums, error, swing)):
            sides, neurons = np.unravel_index(chosen, error.shape)
            bundles[k, number] = _born(sides, neurons, error[sides, neurons], band.is_tied[neurons])
            rest[sides, neurons] = 0.0
        rest[B] += band.is_tied * rest[A]

        swing = np.where(is_live, padded(swing + error.sum(axis=0)), 0.0)
        rest = np.where(np.abs(centre) + swing < LARGEST, padded(rest), np.inf)
        self._outputs[k] = _Form(centre, swing, rest, bundles)

    def _centre_and_rest(self, layer: Layer) -> tuple[Floats, Floats]:
        """A rest is multiplied again by every later layer, so it gets its own, smaller gamma."""
        gamma = dot_error(sum(maps.fan_in + 1 for _, maps in layer.terms))
        centre, rest = layer.bias.copy(), gamma * np.abs(layer.bias)
        for source, maps in layer.terms:
            form = self._outputs[source]
            error = form.rest + gamma * (np.abs(form.centre) + form.swing)
            for side, weights in enumerate(maps.weights):
                centre[side] += maps.forward(weights, form.centre[side, None])[0]
                rest[side] += maps.forward(np.abs(weights), error[side, None])[0]
        return centre, padded(rest * (1 + gamma))

    def _bundles(self, layer: Layer, is_live: Indices) -> Iterator[tuple[tuple[int, int], _Bundle]]:
        """Take each bundle through the weights, to the live neurons that read it. Oldest first."""
        terms = [(maps, self._outputs[source].bundles) for source, maps in layer.terms]
        for key in sorted({key for _, bundles in terms for key in bundles}):
            parts = [(maps, bundles[key]) for maps, bundles in terms if key in bundles]
            is_reached = np.any([maps.reached_from(part.neurons) for maps, part in parts], axis=0)
            neurons = np.flatnonzero(is_reached & is_live)
            generators = np.zeros((2, len(neurons), parts[0][1].generators.shape[2]))
            for maps, part in parts:
                window = maps.writing(neurons).reading(part.neurons)
                for side, weights in enumerate(window.weights):
                    generators[side] += window.forward(weights, part.generators[side].T).T
            yield key, _Bundle(neurons, generators)


def _form_of_box(inputs: Ranges) -> _Form:
    """`_band` pays for the rounding here."""
    low, high = inputs.low[[A, A]], inputs.high[[A, A]]
    return _Form((low + high) / 2, np.zeros_like(low), (high - low) / 2, {})


def _band(layer: Layer, sums: Ranges, form: _Form) -> _Band:
    """Relax a layer. The errors include the rests and the noise, so z and y are their bare forms.

    Where b is tied, it is a + d. In a shared layer d is zero.

    Rounding. The few roundings in each slope and offset, and in their use, are paid for by a share
    of the offsets, and of the slopes times the two sums' sizes.
    """
    bands = enclose(layer.curve, *sums[:2]).bands if layer.curve else _plain_bands(layer, sums)
    slope, shift, error, tilt, is_tied = bands
    if layer.is_shared:
        slope[DELTA] = shift[DELTA] = error[DELTA] = tilt[:] = 0.0
        is_tied[:] = True
    rest = form.rest + sums.noise
    size = (np.abs(form.centre) + form.swing + sums.magnitudes[:DELTA] + rest).sum(axis=0)
    size = (np.abs(slope).sum(axis=0) + np.abs(tilt)) * size + np.abs(shift).sum(axis=0)

    on_z = np.where(is_tied, slope[A] + tilt - slope[DELTA], 0.0)
    on_y = np.where(is_tied, slope[DELTA], slope[B])
    of_d = error[DELTA] + np.abs(tilt - slope[DELTA]) * rest[A] + np.abs(slope[DELTA]) * rest[B]
    error = error[:DELTA] + np.abs(slope[:DELTA]) * rest
    shift[B] = np.where(is_tied, shift[A] + shift[DELTA], shift[B])
    error[B] = np.where(is_tied, of_d, error[B])
    error = padded(error + _SIXTEEN_ROUNDINGS * size + FLOOR)
    return _Band(slope[A], on_z, on_y, shift[:DELTA], error, is_tied)


def _plain_bands(layer: Layer, sums: Ranges) -> Bands:
    """A ReLU lies between its chord and the parallel through the origin.

    With a ReLU or with no activation, d lies between 0 and delta.
    """
    low, high, _ = sums
    slope, offset = chord(low, high) if layer.is_relu else (np.ones_like(low), np.zeros_like(low))
    shift, error = offset / 2, offset / 2
    slope[DELTA], shift[DELTA], error[DELTA] = 0.5, 0.0, sums.magnitudes[DELTA] / 2
    return Bands(slope, shift, error, np.zeros_like(low[A]), error[DELTA] < error[A] + error[B])


def _born(sides: Indices, neurons: Indices, errors: Floats, is_tied: Indices) -> _Bundle:
    """One generator for each of these errors."""
    window, places = np.unique(neurons, return_inverse=True)
    generators, each = np.zeros((2, len(window), len(neurons))), np.arange(len(neurons))
    generators[B, places, each] = np.where(is_tied, errors, 0.0)
    generators[sides, places, each] = errors
    return _Bundle(window, generators)


def _swings(generators: Floats) -> Floats:
    """Sum the magnitudes of each neuron's generators, in A, in B and in B less A."""
    ones = np.ones(generators.shape[2])
    return np.stack([*np.abs(generators) @ ones, np.abs(generators[B] - generators[A]) @ ones])
