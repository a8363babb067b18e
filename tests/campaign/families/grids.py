"""Regions that move in whole steps. They are small, so the oracle runs all of their points."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from tests.campaign.families import pick
from tests.campaign.families.formats import Lite
from tests.campaign.families.sweeps import write_flags
from tests.campaign.files import lite_models, models
from tests.campaign.files.case import (
    Case,
    Model,
    play_of,
    with_epsilon,
    with_some_outputs,
    with_strategy,
)
from tests.oracles import tflite_files

_STEPS = Fraction(1, 255), Fraction(1, 10), Fraction(1, 8), Fraction(3, 100)
_ROUNDING = 1e-6


class Listed(NamedTuple):
    rows: np.ndarray

    def holds(self, x):
        return (np.abs(self.rows - x).max(axis=1) < _ROUNDING).any()

    def points(self):
        return np.float32(self.rows)


def grids(rng):
    """A float copy, one from onnxruntime's quantiser, or a TFLite file of integers."""
    kind = rng.random()
    if kind < 0.25:
        g = lite_models.network(rng)[0]
        size = int(np.prod(g.graph.tensors[g.x].shape))
    else:
        network = models.perceptron(rng, int(rng.integers(1, 3)))
        size = network.size
    parts, region = pick(rng, (_around_samples, _around_samples, _table))(rng, size)
    data = np.vstack([rng.uniform(0, 1, (32, size)), *(part.points() for part in parts)])
    if kind < 0.25:
        files = (tflite_files.quantised(g, data, simulated=each) for each in (False, True))
        a, b = Lite(g), Lite(*files)
        play = 2 * np.abs(b.run(data) - a.run(data)).max() + 0.01
    elif kind < 0.5:
        a, b = Model(network.graph), Model(models.quantised(rng, network.graph, data))
        play = play_of(a, b, data)
    else:
        a, b, play = Model(network.graph), Model(models.retrained(rng, network.graph, 0.1)), 0
    case = with_strategy(rng, Case(a, b, parts, play=play, region=region))
    case = replace(case, has_ties=bool(play) and _has_ties(b, case.points))
    if rng.random() < 0.4:  # there the samples make one region
        case = replace(case, route="batch")
    if rng.random() < 0.25 and a.run(data[:1]).size > 1:
        return case.asking(top1=True)
    return with_epsilon(rng, with_some_outputs(rng, case))


def _has_ties(model, points):
    """Whether a few float32 roundings of the inputs change any of their steps."""
    runs = [model.run(points * np.float32(1 + side * 2**-21)) for side in (-1, 0, 1)]
    return bool(np.ptp(runs, axis=0).max() > _ROUNDING * (1 + np.abs(runs).max()))


def _counts(rng, size):
    """Up to three inputs take some steps of their own."""
    counts = np.zeros(size, int)
    counts[rng.integers(size, size=3)] = rng.integers(1, 3, size=3)
    return counts


def _around_samples(rng, size):
    step, brightness = pick(rng, _STEPS), pick(rng, (0, 1, 3, 20))
    counts = _counts(rng, size) * (brightness < 2)
    levels = rng.integers(int(1 / step) + 1, size=(rng.integers(1, 3), size))
    samples = levels * step.numerator / step.denominator if rng.random() < 0.7 else levels / 255.5
    given = {
        "center": samples.astype(pick(rng, (np.float32, np.float64))),
        "brightness": brightness * step,
        "radius": counts * float(step),
        "step": pick(rng, (step, float(step))),
    } | pick(rng, ({}, {"clip": (0, 1)}))
    offsets = np.array([*product(*(range(-n, n + 1) for n in counts))])
    moves = np.vstack([offsets + k for k in range(-brightness, brightness + 1)]) * float(step)
    parts = [Listed(np.clip(x + moves, *given.get("clip", (-np.inf, np.inf)))) for x in samples]
    return parts, partial(write_flags, given)


def _table(rng, size):
    """An upper end may lie between two steps."""
    lower, counts = rng.integers(100, size=size), 2 * _counts(rng, size)
    rows, sides = ["lower,upper,step"], []
    for hundredths, count in zip(lower.tolist(), counts.tolist(), strict=True):
        start, step = Fraction(hundredths, 100), pick(rng, _STEPS)
        end = start + (count + pick(rng, (0, Fraction(1, 2))) * bool(count)) * step
        rows.append(f"{float(start)},{float(end)},{step}")
        sides.append([float(start + k * step) for k in range(count + 1)])
    return [Listed(np.array([*product(*sides)]))], partial(_write_table, "\n".join(rows))


def _write_table(text, folder):
    (folder / "box.csv").write_text(text)
    return {"box": folder / "box.csv"}
