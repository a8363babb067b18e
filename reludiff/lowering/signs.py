"""Which sums are never negative, whatever rounds: what lets a square root reach down to zero.

Rounding keeps a sign or gives zero, and so does adding and multiplying what is not negative.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.noise import bias_magnitude
from reludiff.network import (
    Activation,
    Clip,
    Curve,
    DynamicQuantize,
    Exp,
    LeakyRelu,
    MaxPool,
    Network,
    Power,
    Product,
    Quantize,
    Reciprocal,
    Relu,
    Round,
    Rsqrt,
    Sqrt,
    Square,
    Stage,
    ToInteger,
)
from reludiff.support.arrays import Floats

_LEAST_BIAS = 2.0**-60  # far above what flushing can take from one


def takes_roots(network: Network) -> bool:
    return any(is_root(stage.activation) for stage in network.stages)


def needs_signs(network: Network) -> bool:
    is_dynamic = any(isinstance(stage.activation, DynamicQuantize) for stage in network.stages)
    return is_dynamic or takes_roots(network)


def is_root(activation: Activation | None) -> bool:
    return isinstance(activation, Curve | Power) and activation.domain == "zero or more"


def unsigned_sums(network: Network, least: Floats | None, in_float32: bool) -> list[Floats]:
    """For each stage, which sums are at least zero for all inputs of at least `least`."""
    values = [np.zeros(network.input_size, bool) if least is None else least >= 0]
    sums = []
    for stage in network.stages:
        sums.append(_of_sums(stage, values))
        values.append(_of_results(stage.activation, sums[-1], in_float32))
    return sums


def _of_sums(stage: Stage, values: list[Floats]) -> Floats:
    """A bias that was folded from parts of both signs must outweigh their rounding."""
    magnitude = bias_magnitude(stage)
    unsigned = (magnitude == 0) | (stage.bias >= np.maximum(magnitude / 2, _LEAST_BIAS))
    for source, linear in stage.terms:
        negative, positive = (linear.with_weights(s * linear.weights > 0) for s in (-1, 1))
        unsigned &= negative(np.ones((1, linear.input_size)))[0] == 0
        unsigned &= positive(1.0 - values[source][None])[0] == 0
    return unsigned


def _of_results(activation: Activation | None, sums: Floats, in_float32: bool) -> Floats:
    """A runtime's polynomial for a Sigmoid or the like may dip below zero."""
    match activation:
        case None | Round() | ToInteger() | Reciprocal():
            return sums
        case Relu() | Square() | Sqrt() | Rsqrt() | Exp():
            return np.ones_like(sums)
        case Curve():
            return np.full_like(sums, activation.values[0] >= 0 and not in_float32)
        case Power():
            return sums | (activation.exponent % 2 != 1)
        case LeakyRelu():
            return sums | (activation.slopes <= 0)
        case Clip():
            return (sums | (activation.lower >= 0)) & (activation.upper >= 0)
        case Quantize():
            return np.broadcast_to(activation.lowest >= 0, sums.shape)
        case MaxPool():
            return np.asarray(sums[activation.windows].any(axis=1))
        case Product():
            u, v = activation.pairs.T
            return np.asarray((sums[u] & sums[v]) | (u == v))
    return np.zeros_like(sums)
