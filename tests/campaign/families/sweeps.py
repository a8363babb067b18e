"""Samples under brightness, contrast, directions and a radius for each input."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from tests.campaign.families import pick
from tests.campaign.files import models
from tests.campaign.files.case import Case, Model, with_epsilon, with_some_outputs, with_strategy

_ROUNDING = 1e-6


class Swept(NamedTuple):
    """clip(sample + factors @ moves), with each factor from -1 to 1."""

    sample: np.ndarray
    moves: np.ndarray
    clip: tuple[float, float]

    def holds(self, x):
        low, high = self.clip
        at_most, at_least = x < high - _ROUNDING, x > low + _ROUNDING
        rows = np.vstack([self.moves.T[at_most], -self.moves.T[at_least]])
        limits = np.concatenate([(x - self.sample)[at_most], (self.sample - x)[at_least]])
        found = linprog(np.zeros(len(self.moves)), rows, limits + _ROUNDING, bounds=(-1, 1))
        return found.success and low - _ROUNDING <= x.min() and x.max() <= high + _ROUNDING

    def points(self):
        factors = np.random.default_rng(0).uniform(-1, 1, (64, len(self.moves)))
        factors[0], factors[32:] = 0, np.sign(factors[32:])
        return np.float32(np.clip(self.sample + factors @ self.moves, *self.clip))


def write_flags(arguments, folder):
    flags = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            flags[name] = folder / f"{name}.npy"
            np.save(flags[name], value)
    return flags


def sweeps(rng):
    network = models.perceptron(rng, int(rng.integers(1, 3)))
    copy, size = models.retrained(rng, network.graph, pick(rng, (1e-3, 0.1))), network.size
    given = {
        "center": rng.uniform(-0.7, 0.7, (rng.integers(1, 4), size)),
        "brightness": pick(rng, (0, 0.1, 1.3)),
        "contrast": pick(rng, (0, 0.1, 0.9)),
        "directions": pick(rng, (None, rng.normal(size=(rng.integers(1, 4), size)) / 4)),
        "radius": pick(rng, (0, 0, 0.03, rng.random(size) * (rng.random(size) < 0.5))),
        "clip": pick(rng, (None, (-0.7, 0.7), (-1, 1), (-9, 0.7))),
    }
    given = {name: value for name, value in given.items() if value is not None}
    shared = [
        np.full(size, given["brightness"]),
        *given.get("directions", ()),
        *np.eye(size) * given["radius"],
    ]
    clip = given.get("clip", (-np.inf, np.inf))
    parts = [
        Swept(x, np.array([given["contrast"] * (x - x.mean()), *shared]), clip)
        for x in given["center"]
    ]
    case = Case(Model(network.graph), Model(copy), parts, region=partial(write_flags, given))
    case = with_strategy(rng, case)
    if rng.random() < 0.4:  # there the samples make one region
        case = replace(case, route="batch")
    if rng.random() < 0.25:
        return case.asking(top1=True)
    return with_epsilon(rng, with_some_outputs(rng, case))
