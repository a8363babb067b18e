"""Seeded random networks, changed copies of them, boxes and points. `rng` is a NumPy Generator."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from reludiff import network as nn
from reludiff.claim.region import Box
from reludiff.network import Dense, Network, Stage, Stencil, Term

PIECEWISE = ("none", "relu", "leaky", "clip", "maxpool")
SMOOTH = ("sigmoid", "tanh", "softplus", "softmax", "logsoftmax")
ROUNDING = ("round", "quantize")
CURVED = ("gelu", "gelu_tanh", "silu", "mish", "hardswish", "softsign", "erf", "sin", "cos")
COMPOUND = ("elu", "selu", "celu", "square", "cube", "product", "layernorm", "rmsnorm")
ALL = PIECEWISE + SMOOTH + ROUNDING
SCALES = (1e-30, 1e-10, 1e-3, 1.0, 1e3, 1e10, 1e30)


def normal(rng, shape, scale=1.0):
    """Normal numbers with float32's precision, as stored weights have."""
    return _shortened(rng.normal(size=shape) * scale)


def _shortened(values):
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.astype(np.float32).astype(float), exponents)


def random_mlp(rng, sizes, scale=1.0):
    """A dense ReLU chain that takes inputs near 1 to hidden values and outputs near `scale`."""
    weights = [
        normal(rng, (after, before), (2 / before) ** 0.5 * (1.0 if k else scale))
        for k, (before, after) in enumerate(pairwise(sizes))
    ]
    return Network.dense(weights, [normal(rng, size, 0.3 * scale) for size in sizes[1:]])


def random_network(rng, kinds=ALL, scale=1.0, inputs=None, outputs=None, depth=None):
    """A small network of matrices, stencils, copies and residual links, at about this scale."""
    sizes, levels, stages = [inputs or int(rng.integers(1, 5))], [1.0], []
    for k in range(depth or int(rng.integers(1, 5))):
        if rng.random() < 0.3 and levels[k] == scale:
            width, terms = sizes[k], [Term(k, Stencil.identity(sizes[k]))]
            bias = normal(rng, width, 0.3 * scale) * rng.integers(2)
        else:
            width = int(rng.integers(1, 7))
            sources = [k, *rng.integers(k + 1, size=int(rng.random() < 0.3)).tolist()]
            terms = [Term(s, random_map(rng, width, sizes[s], scale / levels[s])) for s in sources]
            bias = normal(rng, width, 0.3 * scale)
        kind = str(rng.choice(kinds))
        stages.append(Stage(tuple(terms), bias, random_activation(rng, kind, width, scale)))
        sizes.append(stages[-1].output_size)
        levels.append(1.0 if kind in ("sigmoid", "tanh", "softmax") else scale)
    if outputs:
        term = Term(len(stages), random_map(rng, outputs, sizes[-1], scale / levels[-1]))
        stages.append(Stage((term,), normal(rng, outputs, 0.3 * scale)))
    return Network(sizes[0], tuple(stages))


def random_map(rng, outputs, inputs, scale=1.0):
    """A matrix with some zeros, or a stencil with padding and repeated taps."""
    if rng.random() < 0.6:
        weights = normal(rng, (outputs, inputs), scale / inputs**0.5)
        return Dense(weights * (rng.random(weights.shape) < 0.9))
    kernels, positions, fan_in = rng.integers(1, 4, size=3)
    return Stencil(
        normal(rng, (kernels, fan_in), scale),
        rng.integers(-1, inputs, size=(positions, fan_in)),
        rng.integers(kernels, size=outputs),
        rng.integers(positions, size=outputs),
        inputs,
    )


def random_activation(rng, kind, width, scale=1.0):
    shape = (width,) if rng.random() < 0.5 else ()
    match kind:
        case "leaky":
            return nn.LeakyRelu(normal(rng, shape))
        case "clip":
            lower = normal(rng, shape, scale) * rng.integers(2)
            upper = _shortened(lower + np.abs(normal(rng, shape, scale)))
            is_open = rng.random((2, *shape)) < 0.25
            return nn.Clip(
                np.where(is_open[0], -np.inf, lower), np.where(is_open[1], np.inf, upper)
            )
        case "maxpool":
            return nn.MaxPool(rng.integers(width, size=rng.integers(1, 6, size=2)))
        case "softmax" | "logsoftmax":
            groups = rng.permutation(width).reshape(2 if width % 2 == 0 and shape else 1, -1)
            return (nn.Softmax if kind == "softmax" else nn.LogSoftmax)(groups)
        case "round":
            return nn.Round(str(rng.choice(["float16", "bfloat16"])) if scale < 1e3 else "bfloat16")
        case "quantize":
            lowest = -rng.integers(256, size=shape) * rng.integers(2)
            return nn.Quantize(np.abs(normal(rng, shape, 0.02 * scale)), lowest, lowest + 255)
        case "integer":
            return nn.ToInteger(str(rng.choice(["Floor", "Ceil", "Round"])))
        case "dynamic":
            return nn.DynamicQuantize()
        case "selu":
            return nn.Elu(*normal(rng, 2))
        case "celu":
            alpha = abs(normal(rng, ())) + 0.25
            return nn.Elu(_shortened(alpha), 1, _shortened(alpha))
        case "cube":
            return nn.Power(3)
        case "product":
            return nn.Product(rng.integers(width, size=(rng.integers(1, 6), 2)))
        case "layernorm" | "rmsnorm":
            groups = rng.permutation(width).reshape(2 if width % 2 == 0 and shape else 1, -1)
            return nn.Normalise(groups, 2.0 ** -int(rng.integers(2, 11)), kind == "layernorm")
        case "none":
            return None
    return nn.CURVES[kind]()


def convolution(weights, side):
    """The stencil of (out, in, k, k) kernels on a channels-first square image, without padding."""
    outputs, inputs, k, _ = weights.shape
    image = np.arange(inputs * side * side).reshape(inputs, side, side)
    starts = range(side - k + 1)
    taps = [image[:, i : i + k, j : j + k].ravel() for i in starts for j in starts]
    kernel_of, taps_of = np.divmod(np.arange(outputs * len(taps)), len(taps))
    return Stencil(weights.reshape(outputs, -1), taps, kernel_of, taps_of, image.size)


def with_numbers(network, change):
    """The network with `change` applied to each array of weights or biases, but not to copies."""

    def changed(linear):
        return (
            linear if (linear.weights == 1).all() else linear.with_weights(change(linear.weights))
        )

    stages = [
        replace(s, terms=tuple(Term(k, changed(m)) for k, m in s.terms), bias=change(s.bias))
        for s in network.stages
    ]
    return Network(network.input_size, tuple(stages))


def perturbed(rng, network, amount=1e-2):
    """A copy with each weight and bias moved by about this share of itself."""
    return with_numbers(network, lambda values: values * (1 + normal(rng, values.shape, amount)))


def in_float16(network):
    return with_numbers(network, lambda values: values.astype(np.float16))


def with_neurons(network, choose):
    """A dense chain with only the hidden neurons `choose(layer, width)`, in that order."""
    kept = [choose(k, stage.width) for k, stage in enumerate(network.stages[:-1])]
    kept = [np.arange(network.input_size), *kept, np.arange(network.output_size)]
    stages = [
        replace(
            stage,
            terms=(Term(k, Dense(stage.terms[0].map.weights[np.ix_(kept[k + 1], kept[k])])),),
            bias=stage.bias[kept[k + 1]],
            bias_magnitude=None,
        )
        for k, stage in enumerate(network.stages)
    ]
    return Network(network.input_size, tuple(stages))


def shuffled(rng, network):
    """The same function as a dense chain, with each hidden layer in another order."""
    return with_neurons(network, lambda _, width: rng.permutation(width))


def random_box(rng, size, radius=0.5, fixed=0.0):
    """A box near the origin, with about this share of its inputs fixed."""
    centre = rng.uniform(-1, 1, size)
    reach = radius * rng.random(size) * (rng.random(size) >= fixed)
    return Box(centre - reach, centre + reach)


def points_in(rng, box, count):
    """(count, inputs) points of a box, every other one a corner."""
    share = rng.random((count, box.size))
    share[::2] = np.round(share[::2])
    return np.clip(box.lower * (1 - share) + box.upper * share, box.lower, box.upper)
