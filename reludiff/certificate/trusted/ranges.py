"""Ranges of the neurons' sums on many boxes at once, and interval arithmetic on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.layers import DELTA, A, B, Layer, Pair
from reludiff.certificate.trusted.maps import Maps
from reludiff.lowering import Noise
from reludiff.lowering.noise import FLOOR, SLACK, padded
from reludiff.support.arrays import Floats, Indices


class Ranges(NamedTuple):
    """What holds for each input of a box, and each noise, that meets the splits and `known`.

    Attributes:
        low: (3, boxes, neurons) lower ends of A's sums, of B's, and of B's less A's. Likewise
            `high`. One box alone has no middle axis.
        noise: (2, boxes, neurons) bounds on each side's noise; infinite if a sum may overflow.
    """

    low: Floats
    high: Floats
    noise: Floats

    @classmethod
    def of_box(cls, pair: Pair, lower: Floats, upper: Floats) -> Ranges:
        low, high = np.full((3, pair.neurons), -np.inf), np.full((3, pair.neurons), np.inf)
        noise = np.zeros((2, pair.neurons))
        low[:DELTA, : pair.inputs], high[:DELTA, : pair.inputs] = lower, upper
        for layer in pair.layers:
            noise[:, layer.neurons] = [[np.inf if each else 0.0] for each in layer.noise]
            for side, known in enumerate(layer.known):
                if known is not None:
                    low[side, layer.neurons], high[side, layer.neurons] = known.T
            if layer.is_shared:
                low[DELTA, layer.neurons] = high[DELTA, layer.neurons] = 0.0
        return cls(low, high, noise)

    @classmethod
    def stacked(cls, boxes: list[Ranges]) -> Ranges:
        """Copy the ranges of single boxes into a batch."""
        return cls(*(np.stack(arrays, axis=1) for arrays in zip(*boxes, strict=True)))

    def at(self, neurons: slice) -> Ranges:
        """Return a view, so that narrowing it narrows the whole."""
        return Ranges(*(array[..., neurons] for array in self))

    def of(self, box: int) -> Ranges:
        """Return a view of one box of a batch."""
        return Ranges(*(array[:, box] for array in self))

    @property
    def magnitudes(self) -> Floats:
        return np.asarray(np.maximum(-self.low, self.high))

    def is_off(self, layer: Layer) -> Indices:
        """Mark the neurons of a layer whose outputs are zero in both networks."""
        return np.asarray(layer.is_relu & ((self.high[:DELTA] < 0) & (self.noise < np.inf)).all(0))

    def learn(self, layer: Layer, quantity: int, low: Floats, high: Floats, mass: Floats) -> None:
        """Narrow one of a layer's three ranges, given the ends of that sum before its noise."""
        if quantity != DELTA and (noise := layer.noise[quantity]):
            terms = padded(mass[quantity] + noise.bias_magnitude)
            size = padded(np.maximum(-low, high))
            bound = padded(noise.of_terms * terms + noise.of_sum * size + noise.absolute)
            if noise.binades.roundings:
                bound = np.fmin(bound, _by_binades(noise, terms, size))
            is_safe = (terms < noise.terms_limit) & (size < noise.sum_limit)
            np.fmin(self.noise[quantity], bound, out=self.noise[quantity], where=is_safe)
        if any(layer.noise):
            if layer.is_shared:
                self.noise[B] = self.noise[A]
            spread = padded(self.noise.sum(axis=0)) if quantity == DELTA else self.noise[quantity]
            low, high = _below(low) - spread, _above(high) + spread
        self._narrow(quantity, low, high)

    def learn_all(self, layer: Layer, centre: Floats, radius: Floats, mass: Floats) -> None:
        """Narrow all three, given an enclosure of each before its noise."""
        for quantity in sorted(layer.quantities):  # delta needs both sides' noise
            middle, reach = centre[quantity], radius[quantity]
            self.learn(layer, quantity, middle - reach, middle + reach, mass)
        self.reconcile(layer)

    def reconcile(self, layer: Layer) -> None:
        """Narrow each of a layer's three ranges by the other two."""
        low, high, _ = self
        if layer.is_shared:
            low[:DELTA], high[:DELTA] = low[:DELTA].max(axis=0), high[:DELTA].min(axis=0)
            return
        self._narrow(B, low[A] + low[DELTA], high[A] + high[DELTA])
        self._narrow(DELTA, low[B] - high[A], high[B] - low[A])
        self._narrow(A, low[B] - high[DELTA], high[B] - low[DELTA])

    def _narrow(self, quantity: int, low: Floats, high: Floats) -> None:
        """The new ends may be one rounding off. One that overflowed becomes NaN, and is ignored."""
        np.fmax(self.low[quantity], _below(low), out=self.low[quantity])
        np.fmin(self.high[quantity], _above(high), out=self.high[quantity])


class Outputs(NamedTuple):
    """(3, boxes, neurons) enclosures of a layer's outputs a and b, and of b - a.

    `radius` has room for the rounding of any product of these with a matrix.
    """

    centre: Floats
    radius: Floats
    magnitude: Floats

    @classmethod
    def of_relus(cls, low: Floats, high: Floats, gamma: float) -> Outputs:
        """b - a lies between 0 and delta, and is delta where both neurons are on."""
        is_on = (low[:DELTA] >= 0).all(axis=0)
        least = np.where(is_on, low[DELTA], np.minimum(low[DELTA], 0.0))
        most = np.where(is_on, high[DELTA], np.maximum(high[DELTA], 0.0))
        low, high = np.maximum(low, 0.0), np.maximum(high, 0.0)
        low[DELTA] = np.maximum(least, low[B] - high[A])
        high[DELTA] = np.minimum(most, high[B] - low[A])
        return cls.between(low, high, gamma)

    @classmethod
    def between(cls, low: Floats, high: Floats, gamma: float) -> Outputs:
        magnitude = np.maximum(-low, high) + FLOOR
        return cls((low + high) / 2, (high - low) / 2 + gamma * magnitude, magnitude)

    def upper(self, on: dict[int, Floats]) -> Floats:
        """Bound rows with these coefficients by side, as p a + q b = (p + q) a + q (b - a)."""
        parts = {A: on[A] + on[B], DELTA: on[B]} if len(on) == 2 else on
        costs = (
            np.vecdot(c, self.centre[part]) + np.vecdot(np.abs(c), self.radius[part])
            for part, c in parts.items()
        )
        return np.asarray(sum(costs))


def add_products(totals: Floats, maps: Maps, source: Outputs) -> None:
    """Add one term to a layer's centres, radii and masses, the sums of abs(weight * source).

    The difference is W_B b - W_A a = (W_B - W_A) a + W_B (b - a).
    """
    centre, radius, mass = totals
    weights, sizes, times = maps.weights, np.abs(maps.weights), maps.forward
    for side in A, B:
        centre[side] += times(weights[side], source.centre[side])
        radius[side] += times(sizes[side], source.radius[side])
        mass[side] += times(sizes[side], source.magnitude[side])
    change = weights[B] - weights[A]
    centre[DELTA] += times(change, source.centre[A]) + times(weights[B], source.centre[DELTA])
    radius[DELTA] += times(np.abs(change), source.radius[A]) + times(sizes[B], source.radius[DELTA])


def _by_binades(noise: Noise, terms: Floats, size: Floats) -> Floats:
    """Bound a noise as its `Binades` allow."""
    unit, count, shift = noise.binades
    rest = noise.of_terms * terms + (noise.of_sum - count * unit) * size + noise.absolute
    most = padded(size + shift + rest + (count - 1) * unit * size)
    power = np.where(most < np.inf, np.ldexp(0.5, np.frexp(most)[1]), np.nan)
    return padded(rest + count * np.clip(most - power, unit * power / 2, unit * power))


def _above(x: Floats) -> Floats:
    return np.asarray(x + (np.abs(x) * SLACK + FLOOR))


def _below(x: Floats) -> Floats:
    return np.asarray(x - (np.abs(x) * SLACK + FLOOR))
