"""The comparison of matched layers, and the rule that says which of them stand out."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

import numpy as np

from reludiff.support.arrays import Floats
from reludiff.testing.findings import LayerRow
from reludiff.testing.layer_outputs import Match, NetworkSubject, Subject
from reludiff.testing.metrics import change_rate, differences, magnitudes

STANDS_OUT = 4  # times the other layers' typical relative error
ALWAYS_ROUNDING = 1e-5  # a relative error that float32 arithmetic explains
ALWAYS_ROUNDING_IN_16_BITS = 5e-3  # the same, between runtimes that compute in float16
NEVER_ROUNDING = 1e-2  # a relative error that not even bfloat16 weights explain

_JITTER = 2.0**-6  # small enough for a linear response, large enough to survive in float16
_JITTER_DRAWS = 4
_RANDOM_PROBES = 16


def compare_layers(
    a: Subject, b: Subject, matches: Sequence[Match], x: Floats, floor: float
) -> tuple[list[LayerRow], list[Floats]]:
    """Measure and flag each pair, and return its (n, size) local errors too.

    The change rate is taken at `x[0]`, the most inconsistent.
    """
    pairs = [(match.a, match.b) for match in matches]
    in_a, in_b = zip(*pairs, strict=True)
    expected = a.values(x, in_a)
    local = b.values(x, in_b, expected)
    errors = list(map(differences, expected, local))
    accumulated = list(map(differences, expected, b.values(x, in_b)))
    distance = {i: float(gaps[0].mean()) for i, gaps in zip(in_a, accumulated, strict=True)}
    relative = _relative_errors(b, in_b, x, expected, expected, local)
    if isinstance(a, NetworkSubject) and isinstance(b, NetworkSubject):
        relative = list(map(max, relative, _latent_errors(a, b, pairs, x, expected)))
    rows = []
    for k, (i, j, name) in enumerate(matches):
        before = max((distance[p] for p in a.predecessors(i, in_a)), default=0.0)
        rows.append(
            LayerRow(
                index=i,
                index_b=j,
                name=name,
                local_error=float(errors[k].max()),
                relative_error=relative[k],
                threshold=threshold(relative[:k] + relative[k + 1 :], floor),
                accumulated_error=float(accumulated[k].max()),
                change_rate=change_rate(distance[i], before),
            )
        )
    return rows, errors


def threshold(others: Sequence[float], floor: float = ALWAYS_ROUNDING) -> float:
    """Return the relative error above which a layer is flagged, given those of the other layers.

    The lower median stays at the rounding level while up to half of the others are faulty too.
    """
    typical = statistics.median_low(others) if others else np.inf
    return float(np.clip(STANDS_OUT * typical, floor, NEVER_ROUNDING))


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
    both = {i: j for i, j in pairs if a.ends_in_relu(i) and b.ends_in_relu(j)}
    expected = a.without_activations(both.keys()).values(x, in_a, forced)
    sums = b.without_activations(both.values())
    return _relative_errors(sums, in_b, x, forced, expected, sums.values(x, in_b, forced))


def _relative_errors(
    b: Subject,
    chosen: Sequence[int],
    x: Floats,
    forced: list[Floats],
    expected: list[Floats],
    local: list[Floats],
) -> list[float]:
    """Measure each layer's error against its answer to random relative changes of its weights.

    Rounding error grows with a sum's terms and not with its value, so measured against the values,
    any layer whose terms cancel would stand out.
    """
    rng = np.random.default_rng(0)
    moves: list[list[Floats]] = [[] for _ in chosen]
    for _ in range(_JITTER_DRAWS):
        jittered = b.reweighted(lambda w: w * (1 + _JITTER * rng.choice((-1, 1), w.shape)))
        for move, old, new in zip(moves, local, jittered.values(x, chosen, forced), strict=True):
            move.append(_rms(magnitudes(differences(old, new))) / _JITTER)
    return list(map(_relative_error, expected, local, moves))


def _relative_error(expected: Floats, local: Floats, moves: list[Floats]) -> float:
    """Return the relative change in the weights that the worst neuron's error amounts to."""
    errors = differences(expected, local)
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
