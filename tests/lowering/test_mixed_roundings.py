"""Bounds hold the networks' own exact values where quantisers, pools and regions are mixed."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff import Box, Network, around, bound
from reludiff.claim.region import Region
from reludiff.network import Dense, MaxPool, Quantize, Relu, Round, Stage, Term
from tests.campaign.families import pick
from tests.lowering.rounded_pairs import copying
from tests.oracles import exact

SIZE = 3


def rounding(rng):
    """Scales for each channel, and grids that saturate, leave out zero or end between two steps."""
    scale = pick(rng, (0.125, np.float32(0.1), 0.1, np.float32(rng.uniform(0.03, 0.3, SIZE))))
    ends = pick(rng, ((-128, 127), (0, 255), (-3, 4), (2, 9), (-9, -1), (-2.5, 3.5)))
    return Round("bfloat16") if rng.random() < 0.15 else Quantize(scale, *ends)


def pair(rng):
    """B rounds after nearly every stage, and A after a few."""
    a, b = [], []
    for activation in None, pick(rng, (Relu(), None)), MaxPool(rng.integers(SIZE, size=(SIZE, 2))):
        weights, bias = rng.integers(-8, 9, (SIZE, SIZE)) / 8, rng.integers(-8, 9, SIZE) / 16
        for stages, share in (a, 0.2), (b, 0.9):
            if not stages or isinstance(activation, MaxPool):
                stages.append(copying(len(stages), SIZE, activation))
            else:
                stages.append(Stage((Term(len(stages), Dense(weights)),), bias, activation))
            if rng.random() < share:
                stages.append(copying(len(stages), SIZE, rounding(rng)))
    return Network(SIZE, tuple(a)), Network(SIZE, tuple(b))


def box(rng):
    centre = rng.integers(-16, 17, SIZE) / 16
    below, above = rng.choice([0, 2.0**-30, 2.0**-7, 0.05, 0.3], (2, SIZE))
    return Box(centre - below, centre + above)


def grid(rng):
    step = pick(rng, (0.1, 0.125, 0.0625))
    return around(rng.integers(-9, 9, SIZE) * step, radius=step, brightness=step, step=step)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_the_exact_differences(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        a, b = pair(rng)
        region = pick(rng, (Region([box(rng)]), Region([box(rng), box(rng)]), grid(rng)))
        result = bound(a, b, region, depth=pick(rng, (0, 3)), attack=False, threads=1, timeout=20)
        corners = [end for root in region.roots for end in (root.lower, root.upper)]
        for x in region.inputs_at(np.concatenate([corners, region.sample_points(8, rng)])):
            of_a, of_b = (exact.evaluate(network, x) for network in (a, b))
            for output, y_a, y_b in zip(result.per_output, of_a, of_b, strict=True):
                assert Fraction(output.least) <= y_b - y_a <= Fraction(output.most)
