"""Boxes so small that most quantisers are constants, beside the ties where they jump."""

import numpy as np

from reludiff.claim.region import Box
from reludiff.network import Quantize, Round
from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.lowering.rounded_pairs import rounded_pair

_ROUNDINGS = (
    Quantize(np.float32(0.1), -20, 21),
    Quantize(0.125, 0, 15),
    Quantize(0.0625, -128, 127),
    Round("bfloat16"),
)


def steps(rng):
    """Weights and centres are short binary fractions, so that many sums are exact ties."""
    sizes = rng.integers(1, 4, rng.integers(1, 4))
    a, b = rounded_pair(rng, pick(rng, _ROUNDINGS), sizes)
    centre = rng.integers(-32, 33, sizes[0]) / 32 + pick(rng, (0, 0, 2.0**-9, 2.0**-26))
    below, above = rng.choice([0, 0, 2.0**-30, 2.0**-12, 2.0**-7, 2.0**-4, 0.25], (2, sizes[0]))
    box = Box(centre - below, centre + above)
    points = [farthest(rng, a, b, box), centre, box.lower, box.upper]
    return Case(*pick(rng, ((a, b), (b, a))), [box], points, pick(rng, ("real", "real", "float32")))
