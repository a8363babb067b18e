"""The pair of networks as the checker sees it: layers of weights, neuron against neuron."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from reludiff.certificate.trusted.curves import CURVES, Curve
from reludiff.certificate.trusted.maps import Maps, maps_of
from reludiff.lowering import Joint, Noise
from reludiff.support.arrays import Floats

# The two sides of a layer. Ranges have a third, for B's sum less A's.
A, B, DELTA = 0, 1, 2

LARGEST = 2.0**500  # nothing is proved from a larger value, so that underflow stays harmless


class Term(NamedTuple):
    source: int  # an earlier layer
    maps: Maps


class Layer(NamedTuple):
    """Each side computes weights * sources + bias + noise, then a ReLU, a `curve` or neither.

    Layer 0 is the input. In a layer that `is_shared` the two sides are always equal. `known` has,
    for each side, the (neurons, 2) ends that the networks' own sums never pass, or None.
    """

    neurons: slice
    terms: tuple[Term, ...]
    bias: Floats
    noise: tuple[Noise | None, Noise | None]
    is_shared: bool
    is_relu: bool = False
    curve: Curve | None = None
    known: tuple[Floats | None, Floats | None] = (None, None)

    @property
    def width(self) -> int:
        return int(self.bias.shape[1])

    @property
    def quantities(self) -> tuple[int, ...]:
        """Those to bound. B comes last, since the other two often leave it no need of rows."""
        return (A,) if self.is_shared else (A, DELTA, B)


class Pair(NamedTuple):
    """`gamma` bounds the relative error of any chain of roundings in the checker, with room over.

    The longest chain is a sum with one product per neuron and side, or per weight that meets at a
    neuron, and a few more additions for each layer and term. With n such steps the error is below
    n * 2**-53 / (1 - n * 2**-53), and no bound here is charged for more than three such chains.
    """

    layers: tuple[Layer, ...]
    gamma: float

    @property
    def inputs(self) -> int:
        return int(self.layers[0].neurons.stop)

    @property
    def neurons(self) -> int:
        """How many there are in all, numbered through the layers from the inputs on."""
        return int(self.layers[-1].neurons.stop)


def pair_of(joint: Joint) -> Pair:
    widths = joint.widths
    layers = [Layer(slice(0, widths[0]), (), np.zeros((2, widths[0])), (None, None), True)]
    steps = 2 * sum(widths) + 32
    for stage in joint.stages:
        start, width = layers[-1].neurons.stop, len(stage.bias_a)
        terms = tuple(Term(source, maps_of(a, b)) for source, a, b in stage.terms)
        bias, noise = np.stack([stage.bias_a, stage.bias_b]), (stage.noise_a, stage.noise_b)
        neurons = slice(start, start + width)
        curve = None if stage.kind in ("linear", "relu") else CURVES[stage.kind]
        is_relu, known = stage.kind == "relu", (stage.known_a, stage.known_b)
        layers.append(Layer(neurons, terms, bias, noise, stage.shared, is_relu, curve, known))
        steps += 16 + sum(2 * max(maps.fan_in, maps.fan_out) + 8 for _, maps in terms)
    return Pair(tuple(layers), math.ldexp(steps, -51))
