"""The comparison of matched layers, and the rule that says which of them stand out."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reludiff.runtimes import RuntimeFailure
from reludiff.support.arrays import Floats
from reludiff.support.text import index_ranges
from reludiff.testing.explained import Noise, Side, measure_noise
from reludiff.testing.findings import Comparison, LayerRow
from reludiff.testing.layer_outputs import Match, NetworkSubject, Subject, match_layers
from reludiff.testing.metrics import change_rate, decibels, differences, magnitudes

STANDS_OUT = 4  # times the other layers' typical relative error
ALWAYS_ROUNDING = 1e-5  # a relative error that float32 arithmetic explains
ALWAYS_ROUNDING_IN_16_BITS = 5e-3  # the same, between runtimes that compute in float16
NEVER_ROUNDING = 1e-2  # a relative error that not even bfloat16 weights explain

_JITTER = 2.0**-6  # small enough for a linear response, large enough to survive in float16
_JITTER_DRAWS = 4
_RANDOM_PROBES = 16
_LOW_SNR, _LOST_SNR = 10, 6  # dB. At the second, the error is half the signal.
_MOST_EXPLAINED = 32  # times the expected share of noise, in a model that clips nothing


def with_layers(
    found: Comparison,
    a: Subject,
    b: Subject,
    x: Floats,
    typical: Floats | None = None,
    floor: float = ALWAYS_ROUNDING,
) -> tuple[Comparison, dict[int, Floats]]:
    """Add the table of layers. Also return each layer's (n, size) local errors."""
    try:
        pairs = match_layers(a, b, x)
        if not pairs:
            return found.noting(
                "The models have no layers in common, so only their outputs are compared."
            ), {}
        rows, errors = compare_layers(a, b, pairs, x, typical, floor)
    except RuntimeFailure as failure:
        return found.noting(f"The layers were not compared: with them exposed, {failure}"), {}
    found = replace(found, layers=tuple(rows))
    for side, (letter, subject) in enumerate((("A", a), ("B", b))):
        if rest := sorted(set(range(len(subject.ends))) - {pair[side] for pair in pairs}):
            found = found.noting(
                f"Layers of {letter} with no match: {index_ranges(rest)}. "
                "Each counts as part of the next layer that has one."
            )
    if coarse := [row.index for row in rows if not row.flagged and row.snr < _LOW_SNR]:
        found = found.noting(
            f"Layers that are not flagged, but keep under {_LOW_SNR} dB: {index_ranges(coarse)}. "
            "Their formats or ranges may be too coarse."
        )
    return found, {row.index: column for row, column in zip(rows, errors, strict=True)}


def compare_layers(
    a: Subject,
    b: Subject,
    matches: Sequence[Match],
    x: Floats,
    typical: Floats | None,
    floor: float,
) -> tuple[list[LayerRow], list[Floats]]:
    """Measure and flag each pair, and return its (n, size) local errors too.

    Args:
        x: The samples, of which the first is the most inconsistent. The change rate is taken there.
        typical: Samples that were not chosen for their errors, on which the formats' share is
            measured. None if A and B are one model, whose formats explain nothing.
    """
    pairs = [(match.a, match.b) for match in matches]
    in_a, in_b = zip(*pairs, strict=True)
    expected = a.values(x, in_a)
    local = b.values(x, in_b, expected)
    errors = list(map(differences, expected, local))
    accumulated = list(map(differences, expected, b.values(x, in_b)))
    sides = Side(a, in_a), Side(b, in_b)
    distance = {i: float(gaps[0].mean()) for i, gaps in zip(in_a, accumulated, strict=True)}
    smooth = sides[0] if b.quantises and not a.quantises else sides[1]
    relative = _relative_errors(smooth.twin, x, expected, expected, errors)
    if typical is None:
        noises = [Noise(decibels(*pair)) for pair in zip(expected, errors, strict=True)]
    else:
        noises = measure_noise(*sides, typical)
        if isinstance(a.twin, NetworkSubject) and isinstance(b.twin, NetworkSubject):
            relative = list(map(max, relative, _latent_errors(a.twin, b.twin, pairs, x, expected)))
    rows = []
    for k, (i, j, name) in enumerate(matches):
        before = max((distance[p] for p in a.predecessors(i, in_a)), default=0.0)
        limit = threshold(relative[:k] + relative[k + 1 :], floor)
        snr, expected_snr, excess = noises[k]
        rows.append(
            LayerRow(
                index=i,
                index_b=j,
                name=name,
                local_error=float(errors[k].max()),
                relative_error=relative[k],
                threshold=max(
                    limit, _explained(relative[k], noises[k], a.quantises or b.quantises)
                ),
                accumulated_error=float(accumulated[k].max()),
                change_rate=change_rate(distance[i], before),
                snr=snr,
                expected_snr=expected_snr,
                accumulated_snr=decibels(expected[k], accumulated[k]),
                excess=excess,
            )
        )
    return rows, errors


def threshold(others: Sequence[float], floor: float = ALWAYS_ROUNDING) -> float:
    """Return the relative error above which a layer is flagged, given those of the other layers.

    The lower median stays at the rounding level while up to half of the others are faulty too.
    """
    typical = statistics.median_low(others) if others else np.inf
    return float(np.clip(STANDS_OUT * typical, floor, NEVER_ROUNDING))


def _explained(relative: float, noise: Noise, may_clip: bool) -> float:
    """Return the relative error at which a layer's formats would cease to explain it.

    The excess comes of typical inputs, so it must not excuse a gross error on rare ones.
    With quantisers, though, that is how a calibrated range clips. No format excuses a lost signal,
    such as a range gives that was calibrated in other units.
    """
    if noise.excess is None or noise.expected_snr is None or not np.isfinite(relative):
        return 0.0
    if noise.snr < _LOST_SNR:
        return 0.0
    most = max(NEVER_ROUNDING, _MOST_EXPLAINED * 10 ** (-noise.expected_snr / 20))
    return min(relative / (noise.excess or 1), np.inf if may_clip else most)


def _latent_errors(
    a: NetworkSubject,
    b: NetworkSubject,
    pairs: Sequence[tuple[int, int]],
    x: Floats,
    seen: list[Floats],
) -> list[float]:
    """Return the relative errors that the samples may hide, and that other inputs may show.

    A neuron that the samples hardly activate hides a fault in the weights that lead to it, and in
    those that read it. So sums are compared before their ReLU, and each layer's readers get random
    values from the range that was `seen` there.
    """
    in_a, in_b = zip(*pairs, strict=True)
    rng, x = np.random.default_rng(0), x[:_RANDOM_PROBES]
    finite = [np.nan_to_num(values, posinf=0, neginf=0) for values in seen]
    forced = [v.min() + (np.ptp(v) or 1) * rng.random((len(x), v.shape[1])) for v in finite]
    if a.quantises or b.quantises:  # their ranges were not made for such values
        first, second = a.unclipped(), b.unclipped()
    else:
        both = {i: j for i, j in pairs if a.ends_in_relu(i) and b.ends_in_relu(j)}
        first, second = a.without_activations(both.keys()), b.without_activations(both.values())
    expected = first.values(x, in_a, forced)
    errors = list(map(differences, expected, second.values(x, in_b, forced)))
    return _relative_errors(Side(second, in_b), x, forced, expected, errors)


def _relative_errors(
    side: Side, x: Floats, forced: list[Floats], expected: list[Floats], errors: list[Floats]
) -> list[float]:
    """Measure each layer's error against its answer to random relative changes of its weights.

    Rounding error grows with a sum's terms and not with its value, so measured against the values,
    any layer whose terms cancel would stand out.
    """
    rng = np.random.default_rng(0)
    moves: list[list[Floats]] = [[] for _ in side.layers]
    own = side.values(x, forced)
    for _ in range(_JITTER_DRAWS):
        jittered = side.subject.reweighted(
            lambda w: w * (1 + _JITTER * rng.choice((-1, 1), w.shape))
        )
        for move, old, new in zip(moves, own, jittered.values(x, side.layers, forced), strict=True):
            move.append(_rms(magnitudes(differences(old, new))) / _JITTER)
    return list(map(_relative_error, expected, errors, moves))


def _relative_error(expected: Floats, errors: Floats, moves: list[Floats]) -> float:
    """Return the relative change in the weights that the worst neuron's error amounts to."""
    if not errors.any():
        return 0.0
    # A tenth of the value is added for the rounding of the result itself.
    sensitivity = _rms(np.array(moves)) + 0.1 * _rms(magnitudes(expected))
    with np.errstate(all="ignore"):
        # A neuron that is hardly ever active has too few values to be its own measure.
        return float(np.nanmax(_rms(errors) / np.maximum(sensitivity, _rms(sensitivity))))


def _rms(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.sqrt(np.mean(np.square(values), axis=0)))
