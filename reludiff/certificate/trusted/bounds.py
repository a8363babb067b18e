"""Bounds on a batch of boxes, by substituting rows back to the input.

A row is an inequality: target <= constant + the sum of coefficient * value over some neurons. It is
taken back through a layer's activations (lines.py), then its weights, and so on to the input,
where each coefficient takes its end of the box. Multiples of the region's constraints may join it
there (halfspaces.py). Arrays of rows are (rows, boxes, neurons).

A sum's mass bounds the total of abs(weight * source) over its terms. A neuron is live unless it is
a ReLU that is off in both networks on every box of the batch.

Rounding. With the coefficient c on a sum, the step through its weights, bias and noise errs by less
than abs(c) * gamma * (mass + abs(bias) + noise), which joins the constant. A product that
underflows, or is flushed to zero, errs by under 2**-1022 times the value that it goes on to
multiply. No value may pass `LARGEST`, so `FLOOR` covers all of these. An overflow leaves the
constant infinite or NaN for good, and such a row bounds nothing.

Domains. A sum that may leave its curve's domain has outputs of NaN, which count as too large. From
that layer on, no row bounds anything on the box, and it is not found empty. So a layer's ranges
hold wherever the layers before it are defined, and a case is closed only where all of them are.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.advice import Advice, Tuner
from reludiff.certificate.trusted.bands import enclose
from reludiff.certificate.trusted.forms import Forms
from reludiff.certificate.trusted.halfspaces import Halfspaces
from reludiff.certificate.trusted.layers import DELTA, LARGEST, A, B, Layer, Pair, Term
from reludiff.certificate.trusted.lines import Lines, Relaxation
from reludiff.certificate.trusted.ranges import Outputs, Ranges, add_products
from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats, Indices

# Rows are substituted in blocks: of a size that suits the cache, or else the products, or memory.
_BLOCK_ENTRIES, _BLOCK_ROWS, _MOST_BLOCK_ENTRIES = 1 << 15, 256, 1 << 19

# The coefficients of a layer's neurons, by side. A side that is missing has zeros.
Rows = dict[int, Floats]


class _Step(NamedTuple):
    """The way back through a layer's weights, for its `live` neurons and those of its sources."""

    live: Indices
    terms: tuple[Term, ...]
    bias: Floats
    error: Floats  # (2, boxes, live), for each unit of a coefficient


class Bounds:
    """Narrows the ranges of a batch in place, layer by layer, and then bounds rows on it.

    Attributes:
        is_empty: For each box, whether no input meets its splits and constraints.
        output_sizes: (2, boxes, outputs) bounds on the magnitudes of both networks' outputs.
    """

    def __init__(
        self, pair: Pair, ranges: Ranges, advice: Advice, halfspaces: Halfspaces | None = None
    ) -> None:
        self._pair, self._advice, self.gamma = pair, advice, pair.gamma
        self._halfspaces = halfspaces
        boxes = ranges.low.shape[1]
        self._floor = np.full(boxes, FLOOR)  # infinite for a box on which nothing can be proved
        self._steps: dict[int, _Step] = {}
        self._relaxations: dict[int, Relaxation] = {}
        self._outputs: list[Outputs] = []
        self._forms = [Forms(pair, advice) for _ in range(boxes) if advice.has_forms]
        self.is_empty = np.zeros(boxes, bool)
        for k, layer in enumerate(pair.layers):
            self._bound_layer(k, layer, ranges.at(layer.neurons))
        self.output_sizes = ranges.at(pair.layers[-1].neurons).magnitudes[:DELTA]

    def upper(self, rows: Rows, constant: Floats, tuner: Tuner | None = None) -> Floats:
        """Bound rows on the last layer's outputs."""
        last = len(self._pair.layers) - 1
        pending: dict[int, Rows] = {}
        for side, coefficients in rows.items():
            self._add(pending, last, side, coefficients.take(self._steps[last].live, -1))
        by_intervals = self._finished(constant + self._outputs[last].upper(pending[last]))
        return np.minimum(by_intervals, self._substitute(last, pending, constant, tuner))

    def each(self, wanted: Indices, bound: Callable[[Indices], Floats]) -> Floats:
        """Bound the entries of a (boxes, items) mask, by giving `bound` (rows, boxes) items.

        Boxes that want fewer items than others get some for free. The rest are infinite.
        """
        boxes = len(wanted)
        order = np.argsort(~wanted, axis=1, kind="stable").T[: wanted.sum(axis=1).max()]
        widest = max(len(step.live) for step in self._steps.values())
        entries = min(max(_BLOCK_ENTRIES, _BLOCK_ROWS * widest), _MOST_BLOCK_ENTRIES)
        block = -(-entries // (widest * boxes))
        bounds = np.full(wanted.shape, np.inf)
        for first in range(0, len(order), block):
            items = order[first : first + block]
            bounds[np.arange(boxes), items] = bound(items)
        return bounds

    def _bound_layer(self, k: int, layer: Layer, sums: Ranges) -> None:
        """Narrow a layer's ranges, then prepare the way back through it for later rows."""
        gamma = self.gamma
        terms = [Term(s, maps.reading(self._steps[s].live)) for s, maps in layer.terms]
        mass = np.zeros_like(sums.noise)
        if k > 0:
            mass = self._by_intervals(layer, sums, terms)
            for box, forms in enumerate(self._forms):
                forms.narrow(k, sums.of(box), mass[:, box])
        else:
            if self._halfspaces:
                self._halfspaces.shrink(sums.low[A], sums.high[A])
            sums.reconcile(layer)
        error = gamma * (mass + np.abs(layer.bias[:, None]))
        # On the input alone intervals are exact, unless it has constraints.
        if any(source > 0 or self._halfspaces for source, _ in terms):
            self._steps[k] = _step(layer, sums, terms, error)
            self._by_rows(k, sums, mass)
        for box, forms in enumerate(self._forms):
            forms.relax(k, sums.of(box))

        self._steps[k] = _step(layer, sums, terms, error + (1 + gamma) * sums.noise)
        self._relax(k, layer, Ranges(*(array.take(self._steps[k].live, -1) for array in sums)))
        if k == 0:  # the box's ends, as flat lines around each input
            margin, flat = gamma * self._outputs[0].magnitude[A], np.zeros(())
            self._box = Lines(flat, sums.high[A] + margin, flat, sums.low[A] - margin)
            self._ends = sums.low[A], sums.high[A]

        for sizes in (
            mass + sums.noise + sums.magnitudes[:DELTA],
            self._outputs[k].magnitude[:DELTA],
        ):
            self._floor[~(sizes < LARGEST).all(axis=(0, 2))] = np.inf
        self.is_empty |= (sums.low > sums.high).any(axis=(0, 2)) & (self._floor < np.inf)
        if k == 0 and self._halfspaces:  # no input makes zero negative
            self.is_empty |= self._finished(self._on_box(np.zeros_like(sums.low[:1])))[0] < 0

    def _relax(self, k: int, layer: Layer, live: Ranges) -> None:
        """Enclose the outputs of a layer's live neurons, by intervals and by lines."""
        (low, high, _), gamma = live, self.gamma
        if layer.curve:
            enclosure = enclose(layer.curve, low, high)
            self._outputs.append(Outputs.between(enclosure.low, enclosure.high, gamma))
            relaxation = Relaxation.of_curves(enclosure, low, high, gamma)
        elif layer.is_relu:
            self._outputs.append(Outputs.of_relus(low, high, gamma))
            relaxation = Relaxation.of_relus(low, high, gamma)
        else:
            self._outputs.append(Outputs.between(low, high, gamma))
            return
        self._relaxations[k] = relaxation.with_choices(self._advice.choices(relaxation, live))

    def _by_intervals(self, layer: Layer, sums: Ranges, terms: list[Term]) -> Floats:
        """Narrow every range of a layer, and return bounds on its two sides' masses."""
        gamma, bias = self.gamma, layer.bias[:, None]
        totals = np.zeros((3, *sums.low.shape))
        for source, maps in terms:
            add_products(totals, maps, self._outputs[source])
        centre, radius, mass = totals[0], totals[1], totals[2, :DELTA] * (1 + gamma) + FLOOR
        error = gamma * (mass + np.abs(bias))
        centre += [bias[A], bias[B], bias[B] - bias[A]]
        radius += np.stack([*error, error[A] + error[B]]) + self._floor[:, None]
        sums.learn_all(layer, centre, radius, mass)
        return np.asarray(mass)

    def _by_rows(self, k: int, sums: Ranges, mass: Floats) -> None:
        """Narrow the ranges that are wanted, with one row for each end."""
        layer, live = self._pair.layers[k], self._steps[k].live
        for quantity in layer.quantities:
            wanted = self._advice.wanted(layer, sums, quantity)[:, live]
            if wanted.any():
                bounds = self.each(np.tile(wanted, 2), partial(self._bound_sums, k, quantity))
                ends = np.full((2, *mass[A].shape), np.inf)
                ends[..., live] = np.split(bounds, 2, axis=1)
                sums.learn(layer, quantity, -ends[1], ends[0], mass)
                sums.reconcile(layer)

    def _bound_sums(self, k: int, quantity: int, items: Indices) -> Floats:
        """Bound live neurons' sums before their noise. Past the last, items are negated sums."""
        count = len(self._steps[k].live)
        seeds = np.zeros((*items.shape, count))
        signs = np.where(items < count, 1.0, -1.0)
        np.put_along_axis(seeds, (items % count)[..., None], signs[..., None], axis=2)
        pending: dict[int, Rows] = {}
        rows = {A: -seeds, B: seeds} if quantity == DELTA else {quantity: seeds}
        constant = self._through_weights(k, rows, pending)
        return self._substitute(k - 1, pending, constant)

    def _substitute(
        self, top: int, pending: dict[int, Rows], constant: Floats, tuner: Tuner | None = None
    ) -> Floats:
        """Bound rows whose coefficients are `pending` on the outputs of layers up to `top`."""
        for k in range(top, 0, -1):
            rows = pending.pop(k, {})
            if rows and k in self._relaxations:
                relaxation = self._relaxations[k]
                if tuner:
                    neurons = self._pair.layers[k].neurons.start + self._steps[k].live
                    relaxation = relaxation.with_choices(tuner(neurons, relaxation))
                rows, cost = relaxation.apply(rows)
                constant = constant + cost
            constant = constant + self._through_weights(k, rows, pending)
        for on_inputs in pending.get(0, {}).values():
            constant = constant + self._on_box(on_inputs)
            self._advice.observe(on_inputs, self._outputs[0].radius[A])
        return self._finished(constant)

    def _on_box(self, on_inputs: Floats) -> Floats:
        """Bound rows on the inputs alone."""
        plain = self._box.apply(on_inputs)[1]
        if not self._halfspaces:
            return plain
        multipliers = self._advice.multipliers(self._halfspaces, on_inputs, *self._ends)
        on_inputs, constant = self._halfspaces.added(multipliers, on_inputs, *self._ends)
        bound = constant + self._box.apply(on_inputs)[1]
        return np.where(np.isfinite(bound) & (bound < plain), bound, plain)

    def _finished(self, constant: Floats) -> Floats:
        bounds = constant + self._floor
        return np.where(np.isfinite(bounds), bounds, np.inf)

    def _through_weights(self, k: int, rows: Rows, pending: dict[int, Rows]) -> Floats:
        """Pass coefficients of a layer's sums on to its sources, and return the constant."""
        step, constant = self._steps[k], np.zeros(())
        for side, coefficients in rows.items():
            *shape, width = coefficients.shape
            flat = coefficients.reshape(-1, width)
            cost = np.vecdot(np.abs(coefficients), step.error[side])
            constant = constant + cost + (flat @ step.bias[side]).reshape(shape)
            for source, maps in step.terms:
                on_source = maps.backward(maps.weights[side], flat)
                self._add(pending, source, side, on_source.reshape(*shape, -1))
        return constant

    def _add(self, pending: dict[int, Rows], k: int, side: int, coefficients: Floats) -> None:
        rows = pending.setdefault(k, {})
        side = A if self._pair.layers[k].is_shared else side
        rows[side] = rows[side] + coefficients if side in rows else coefficients


def _step(layer: Layer, sums: Ranges, terms: list[Term], error: Floats) -> _Step:
    """Keep the live neurons, or one dead one so that no array is empty."""
    is_off = sums.is_off(layer).all(axis=0)
    live = np.zeros(1, int) if is_off.all() else np.flatnonzero(~is_off)
    cut = tuple(Term(source, maps.writing(live)) for source, maps in terms)
    return _Step(live, cut, layer.bias.take(live, -1), error.take(live, -1))
