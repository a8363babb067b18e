"""Advice that follows the search's own choices, so that its leaves close here too."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from reludiff.certificate.births import Births, bends
from reludiff.certificate.contents import TUNING_FIELDS, Hint
from reludiff.certificate.multipliers import best_multipliers
from reludiff.certificate.trusted.advice import Tuner
from reludiff.certificate.trusted.cases import Cases
from reludiff.certificate.trusted.layers import DELTA, A, B, Layer, Pair
from reludiff.certificate.trusted.lines import Choices, Relaxation
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.lowering.noise import FLOOR
from reludiff.support.arrays import Floats, Indices

# Each style is a lean and a preference, and the first is the search's own. The line under a ReLU is
# the flat one unless its sum reaches `lean` times as far above zero as below. The lines of b - a
# are used if they gain more than minus the preference.
STYLES = np.array([(2, 0), (64, 0), (2, np.inf), (1, 0), (4, 0), (1 / 64, 0), (2, -np.inf)])

_OWN_ROWS_SHARE = 0.1  # B's sum gets rows of its own where delta is this share as wide as A's
_QUIET = 1e-10  # noise below this comes of float64's own rounding


class Passes(NamedTuple):
    """What narrows the ranges after intervals: forms with these `births`, and then rows."""

    births: Births | None
    has_rows: bool


BY_ROWS, BY_INTERVALS = Passes(None, True), Passes(None, False)


def is_noisy(pair: Pair) -> bool:
    noises = [noise for layer in pair.layers for noise in layer.noise if noise]
    return any(max(n.of_terms, n.of_sum, n.absolute.max()) > _QUIET for n in noises)


class Heuristics:
    """The `Advice` for a batch, in which each box has one of the `STYLES` and hints by case.

    Attributes:
        votes: (boxes, inputs) guesses at how much halving an input would help.
    """

    multipliers = staticmethod(best_multipliers)

    def __init__(
        self,
        pair: Pair,
        cases: Cases,
        styles: Floats,
        hints: list[dict[int, Hint]],
        passes: Passes = BY_ROWS,
    ) -> None:
        self._pair, self._cases, self._hints, self._passes = pair, cases, hints, passes
        self.has_forms = passes.births is not None
        self._lean, self._preference = styles.T[..., None]
        self._is_noisy = is_noisy(pair)
        # In its own style the search bounds each network by itself where it can, but on windows.
        is_usual = (styles == STYLES[0]).all(axis=1, keepdims=True)
        self._apart = is_usual & (not (self.has_forms or _compares(pair, cases)))
        self.votes = np.zeros((len(hints), pair.inputs))
        self.has_hint = np.zeros((len(hints), len(cases.members)), bool)
        for box, by_case in enumerate(hints):
            self.has_hint[box, list(by_case)] = True

    def births(self, k: int, sums: Ranges, errors: Floats, swings: Floats) -> Iterable[Indices]:
        return self._passes.births(k, sums, errors, swings) if self._passes.births else ()

    def wanted(self, layer: Layer, sums: Ranges, quantity: int) -> Indices:
        """The neurons that bend. Noise grows with any loose range, so then all that live."""
        if not self._passes.has_rows:
            return np.zeros(sums.low.shape[1:], bool)
        matters = layer.is_relu & (sums.low[:DELTA] < 0) & (sums.high[:DELTA] > 0)
        if layer.curve:
            matters = np.ones_like(matters)
        elif self.has_forms:  # they have made all other ranges tight
            matters = bends(layer, sums)
        elif self._is_noisy:
            matters = ~(layer.is_relu & (sums.high[:DELTA] < 0))
        if quantity != B:
            by_itself = matters[A] & (quantity == A)
            return np.where(self._apart, by_itself, matters.any(axis=0))
        widths = sums.high - sums.low
        is_close = widths[DELTA] < _OWN_ROWS_SHARE * widths[A]
        return np.asarray(matters[B] & (self._apart | ~is_close))

    def choices(self, relaxation: Relaxation, sums: Ranges) -> Choices:
        """Take d's own lines where they beat b's less a's, at the centre of the ranges."""
        slopes = (sums.high[:DELTA] > -self._lean * sums.low[:DELTA]).astype(np.float64)
        z, _, delta = (sums.low + sums.high) / 2
        y = z + delta
        a, b, d = relaxation.with_choices(Choices(slopes, np.zeros(2))).lines
        above = b.upper_slope * y + b.upper_offset - a.lower_slope * z - a.lower_offset
        below = b.lower_slope * y + b.lower_offset - a.upper_slope * z - a.upper_offset
        lean = 0.0 if relaxation.tilt is None else relaxation.tilt * z
        gains = (
            above - (lean + d.upper_slope * delta + d.upper_offset),
            lean + d.lower_slope * delta + d.lower_offset - below,
        )
        preference = np.where(self._apart, -np.inf, self._preference)
        shares = np.where(_is_linear(relaxation), 0.0, np.add(gains, preference) > 0)
        return Choices(slopes, shares)

    def hints(self, cases: Indices) -> tuple[Floats, Tuner]:
        multipliers = self._cases.multipliers[cases]
        tuning = np.full((TUNING_FIELDS, *cases.shape, self._pair.neurons), np.nan)
        for (row, box), case in np.ndenumerate(cases):
            if hint := self._hints[box].get(int(case)):
                multipliers[row, box] = hint.multipliers
                tuning[:, row, box, hint.neurons] = hint.tuning.T
        return multipliers, partial(tuned, tuning)

    def observe(self, on_inputs: Floats, radii: Floats) -> None:
        """Each row votes for each input by that input's share of its spread."""
        spreads = np.abs(on_inputs) * radii
        self.votes += np.einsum("rbi,rb->bi", spreads, 1 / (spreads.sum(axis=2) + FLOOR))


def _compares(pair: Pair, cases: Cases) -> bool:
    """Whether some case reads both networks. Otherwise each is best bounded by itself."""
    is_read, is_of_a = cases.factors != 0, cases.places < pair.layers[-1].width
    reads_a, reads_b = ((is_read & side).any(axis=1)[cases.members] for side in (is_of_a, ~is_of_a))
    return bool((reads_a.any(axis=1) & reads_b.any(axis=1)).any())


def tuned(tuning: Floats, neurons: Indices, usual: Relaxation) -> Choices:
    """Choose by (6, rows, boxes, all neurons) fields of `Hint.tuning`, where they are not NaN."""
    slopes, shares, multipliers = np.split(tuning.take(neurons, -1), 3)
    given = ~np.isnan(slopes[A])
    usual_slopes = np.array([usual.lines[side].lower_slope for side in (A, B)])
    return Choices(
        np.where(given & (usual.signs[:, None] == 0), slopes, usual_slopes[:, None]),
        np.where(given & ~_is_linear(usual), shares, usual.shares[:, None]),
        np.where(given, multipliers, 0.0),
    )


def _is_linear(relaxation: Relaxation) -> Indices:
    """Whether a neuron is a ReLU that is on in both networks, or off in both."""
    return np.asarray((relaxation.signs[A] * relaxation.signs[B] == 1) & (relaxation.tilt is None))
