"""The crudest bound on a joint form: one magnitude for all the values of each stage."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from reludiff.lowering.form import Kind, Noise
from reludiff.lowering.joint import Joint
from reludiff.lowering.noise import dot_error, padded
from reludiff.network import LinearMap
from reludiff.support.arrays import Floats

# abs(f(z)) <= slope * abs(z) + offset. Nothing is known of a kind that is not listed.
_GROWTH: dict[Kind, tuple[float, float]] = {
    "linear": (1, 0),
    "relu": (1, 0),
    "sigmoid": (0, 1),
    "tanh": (0, 1),
    "softplus": (1, 1),
    **dict.fromkeys(["gelu", "gelu_tanh", "silu", "mish", "hardswish", "elu"], (1, 0)),
    **dict.fromkeys(["softsign", "erf", "sin", "cos"], (0, 1)),
}


def largest_difference(joint: Joint, inputs: float) -> float:
    """Bound abs(B - A) where no input is larger in size. It is infinite if a value may overflow."""
    a, b = [inputs], [inputs]
    for stage in joint.stages:
        of_a = _largest_sum(((t.a, a[t.source]) for t in stage.terms), stage.bias_a, stage.noise_a)
        of_b = _largest_sum(((t.b, b[t.source]) for t in stage.terms), stage.bias_b, stage.noise_b)
        if stage.kind not in _GROWTH or not of_a + of_b < math.inf:
            return math.inf
        slope, offset = _GROWTH[stage.kind]
        a.append(slope * of_a + offset)
        b.append(slope * of_b + offset)
    return float(padded(np.array(a[-1] + b[-1])))


def _largest_sum(
    terms: Iterable[tuple[LinearMap | None, float]], bias: Floats, noise: Noise | None
) -> float:
    total = np.maximum(np.abs(bias), noise.bias_magnitude if noise else 0).max()
    for linear, size in terms:
        if linear:
            gain = np.abs(linear.weights).sum(axis=1).max() * (1 + dot_error(linear.fan_in))
            total = padded(total + padded(gain) * size)
    if not noise:
        return float(total)
    if not total < min(noise.terms_limit, noise.sum_limit):
        return math.inf
    return float(padded(total * (1 + noise.of_terms + noise.of_sum) + noise.absolute.max()))
