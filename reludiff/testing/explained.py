"""How much of each layer's error its own number formats explain.

Dithering a model shows how large its rounding errors are, channel by channel. Two tests hold the
real errors against that: one on the samples, and for networks a sharper one of the weights alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reludiff.support.arrays import Floats, Indices
from reludiff.testing.dither import VARIANCE
from reludiff.testing.layer_outputs import NetworkSubject, Subject
from reludiff.testing.metrics import decibels, differences, magnitudes

# The errors that pass, as multiples of the expected one. Samples are correlated, so on them a
# channel's error is much like one normal draw. On white noise it is the norm of the weights'
# errors, which is at most sqrt(3) times the expected one, even if each is half a step.
# An offset there is a bias's error, plus that of the weights on whatever mean a pool gives.
ON_SAMPLES, ON_NOISE, IN_OFFSETS = 5.0, 2.5, 10.0

_DRAWS_ON_SAMPLES, _DRAWS_ON_NOISE = 4, 2
_NOISE_PROBES = 32
_CLIPPED = 0.05  # the share of a channel's values that may lie beyond a calibrated range
_FLOAT32 = 2.0**-19  # the relative error of folding a BatchNormalization, say
_LAST_STEP = 1 / 250  # of the largest value


class Side(NamedTuple):
    """A model, and those of its layers that are compared."""

    subject: Subject
    layers: Sequence[int]

    def values(self, x: Floats, forced: Sequence[Floats] = ()) -> list[Floats]:
        return self.subject.values(x, self.layers, forced)

    @property
    def twin(self) -> Side:
        return Side(self.subject.twin, self.layers)

    def rounding_variances(
        self,
        x: Floats,
        forced: list[Floats],
        draws: int,
        own: Sequence[Floats] = (),
        centred: bool = False,
    ) -> list[Floats]:
        """Return for each neuron the variance that the formats give it, on these inputs.

        `own` are the layers' values there, if they are known.
        """
        rng = np.random.default_rng(0)
        totals = [np.zeros(values.shape[1]) for values in forced]
        if not self.subject.rounds:
            return totals
        own = own or self.values(x, forced)
        for _ in range(draws):
            moved = self.subject.dithered(rng).values(x, self.layers, forced)
            for total, old, new in zip(totals, own, moved, strict=True):
                with np.errstate(all="ignore"):
                    moves = _centred(new - old) if centred else new - old
                    total += np.mean(magnitudes(moves) ** 2, axis=0) / (VARIANCE * draws)
        return totals


class Noise(NamedTuple):
    """One layer's error.

    Attributes:
        snr: The signal-to-noise ratio in dB, when both layers get the same input.
        expected_snr: The one that its formats lead to expect; None if it shows no formats.
        excess: The worst channel's error, over the most that passes for rounding.
    """

    snr: float
    expected_snr: float | None = None
    excess: float | None = None


def measure_noise(a: Side, b: Side, x: Floats) -> list[Noise]:
    """Measure each layer's error on some typical samples, and hold it against its formats.

    Both layers get the inputs of the model that quantises, for which its ranges were calibrated.
    A fault upstream thus clips nothing here. Formats that both models share explain nothing.
    """
    if a.subject.quantises and not b.subject.quantises:
        a, b = b, a
    seen = b.values(x)
    expected = a.values(x, seen)
    a, b = a.twin, b.twin
    variances = _unshared(*(side.rounding_variances(x, seen, _DRAWS_ON_SAMPLES) for side in (a, b)))
    channels = [b.subject.channels(k, v.shape[1]) for k, v in zip(b.layers, seen, strict=True)]
    of_weights = [0.0] * len(seen)
    if any(variance.any() for variance in variances):
        of_weights = _excess_of_weights(a, b, x, seen, channels, variances) or of_weights
    found = []
    for k, variance in enumerate(variances):
        errors = differences(expected[k], seen[k])
        noise = Noise(decibels(expected[k], errors))
        if variance.any():
            # A softmax's 1 lies one step beyond its quantiser's range.
            errors[(seen[k] == seen[k].max()) & (errors <= _LAST_STEP * seen[k].max())] = 0
            ratio = _worst_ratio(
                errors, variance, channels[k], _CLIPPED * b.subject.quantises, floor=1
            )
            excess = max(ratio / ON_SAMPLES, of_weights[k])
            noise = Noise(noise.snr, decibels(expected[k], np.sqrt(variance)), excess)
        found.append(noise)
    return found


def _excess_of_weights(
    a: Side,
    b: Side,
    x: Floats,
    seen: list[Floats],
    channels: list[Indices],
    on_samples: list[Floats],
) -> list[float] | None:
    """Feed white noise to the layers without their quantisers and ReLUs, if they are networks."""
    if not (isinstance(a.subject, NetworkSubject) and isinstance(b.subject, NetworkSubject)):
        return None
    rng = np.random.default_rng(0)
    x, *forced = (
        rng.normal(0, np.sqrt(np.mean(magnitudes(v) ** 2)) or 1, (_NOISE_PROBES, v[0].size))
        for v in (x, *seen)
    )
    sides = Side(a.subject.unclipped(), a.layers), Side(b.subject.unclipped(), b.layers)
    sums = [side.values(x, forced) for side in sides]
    variances = _unshared(
        *(
            side.rounding_variances(x, forced, _DRAWS_ON_NOISE, own, centred=True)
            for side, own in zip(sides, sums, strict=True)
        )
    )
    found = []
    for k, (expected, own) in enumerate(zip(*sums, strict=True)):
        errors = np.nan_to_num(own, posinf=0, neginf=0) - np.nan_to_num(
            expected, posinf=0, neginf=0
        )
        variance = variances[k] + _FLOAT32**2 * np.mean(magnitudes(expected) ** 2)
        weights = _worst_ratio(np.abs(_centred(errors)), variance, channels[k], 0, floor=0.25)
        offsets = np.abs(errors.mean(axis=0, keepdims=True))
        biases = _worst_ratio(offsets, variance + on_samples[k], channels[k], 0, floor=1)
        found.append(max(weights / ON_NOISE, biases / IN_OFFSETS))
    return found


def _unshared(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [np.abs(q - p) for p, q in zip(first, second, strict=True)]


def _centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=0))


def _worst_ratio(
    errors: Floats, variances: Floats, channels: Indices, trimmed: float, floor: float
) -> float:
    """Return the largest ratio, over the channels, of the (n, size) errors to the expected ones.

    Args:
        trimmed: The share of each channel's largest errors that is left out.
        floor: No channel is expected to err by less than this, times the layer's typical error.
    """
    order = np.argsort(channels, kind="stable")
    worst, least = 0.0, floor**2 * variances.mean()
    for neurons in np.split(order, np.flatnonzero(np.diff(channels[order])) + 1):
        own = np.sort(errors[:, neurons], axis=None)
        with np.errstate(all="ignore"):
            square = np.mean(own[: max(1, math.floor((1 - trimmed) * own.size))] ** 2)
            worst = max(worst, square and square / max(variances[neurons].mean(), least))
    return math.sqrt(worst) if np.isfinite(errors).all() else math.inf
