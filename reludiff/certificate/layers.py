"""The pair of networks as the checker sees it: layers of matrices, neuron against neuron."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from reludiff.arrays import Floats
from reludiff.errors import InputError
from reludiff.lowering import Joint, Noise
from reludiff.network import LinearMap

# The two sides of a layer. Ranges have a third, for B's sum less A's.
A, B, DELTA = 0, 1, 2

MAX_WEIGHTS = 1 << 25  # in each network, once every convolution is written out as a matrix

_QUIET = 1e-10


class Weights(NamedTuple):
    """The (2, width, source's width) matrices with which A and B read an earlier layer.

    Where a stencil reads one neuron twice its weights add up, and `sizes` sums their magnitudes.
    """

    source: int
    matrices: Floats
    sizes: Floats


class Layer(NamedTuple):
    """Each side computes weights * sources + bias + noise, then a ReLU if `is_relu`.

    Layer 0 is the input. In a layer that `is_shared` the two sides are always equal.
    """

    neurons: slice
    terms: tuple[Weights, ...]
    bias: Floats
    noise: tuple[Noise | None, Noise | None]
    is_relu: bool
    is_shared: bool


class Pair(NamedTuple):
    """`gamma` bounds the relative error of any chain of roundings in the checker, with room over.

    The longest chain is a sum with one product per neuron and side, or per tap of a stencil, and a
    few more additions for each layer and term. With n such steps the error is below
    n * 2**-53 / (1 - n * 2**-53), and no bound here is charged for more than three such chains.

    A pair `is_noisy` if it has more noise than float64's own rounding would make.
    """

    layers: tuple[Layer, ...]
    gamma: float
    is_noisy: bool


def refuse_unsupported(joint: Joint) -> None:
    """Raise InputError for networks that the checker does not cover."""
    for stage in joint.stages:
        if stage.kind not in ("linear", "relu"):
            raise InputError(
                "certificates cover piecewise-linear networks only, and not Sigmoid, Tanh, "
                "Softplus or Softmax (--logits leaves off a final Softmax)"
            )
    widths = _widths(joint)
    weights = sum(len(s.bias_a) * widths[term.source] for s in joint.stages for term in s.terms)
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"the networks are too large for a certificate: as matrices they have {weights:,} "
            f"weights each, and the limit is {MAX_WEIGHTS:,}"
        )


def pair_of(joint: Joint) -> Pair:
    refuse_unsupported(joint)
    widths = _widths(joint)
    layers = [Layer(slice(0, widths[0]), (), np.zeros((2, widths[0])), (None, None), False, True)]
    steps = 2 * sum(widths) + 32
    for stage in joint.stages:
        start, width = layers[-1].neurons.stop, len(stage.bias_a)
        terms = tuple(_weights(s, (a, b), (width, widths[s])) for s, a, b in stage.terms)
        bias, noise = np.stack([stage.bias_a, stage.bias_b]), (stage.noise_a, stage.noise_b)
        neurons = slice(start, start + width)
        layers.append(Layer(neurons, terms, bias, noise, stage.kind == "relu", stage.shared))
        steps += 16 + sum(m.fan_in + 4 for _, *maps in stage.terms for m in maps if m)
    noises = [noise for layer in layers for noise in layer.noise if noise]
    is_noisy = any(max(n.of_terms, n.of_sum, n.absolute.max()) > _QUIET for n in noises)
    return Pair(tuple(layers), math.ldexp(steps, -51), is_noisy)


def _widths(joint: Joint) -> list[int]:
    return [joint.input_size, *(len(stage.bias_a) for stage in joint.stages)]


def _weights(source: int, maps: tuple[LinearMap | None, ...], shape: tuple[int, int]) -> Weights:
    matrices, sizes = np.zeros((2, *shape)), np.zeros((2, *shape))
    for side, linear in enumerate(maps):
        if linear is not None:
            matrices[side] = linear.matrix()
            sizes[side] = linear.with_weights(np.abs(linear.weights)).matrix()
    return Weights(source, matrices, sizes)
