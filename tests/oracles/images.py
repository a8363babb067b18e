"""Seeded convolutional networks, with their taps written out from the definition of a window."""

from dataclasses import replace
from itertools import product

import numpy as np

from reludiff.network import Clip, Dense, MaxPool, Network, Stage, Stencil, Term
from tests.oracles.generators import normal, random_activation


def layout(shape, channels_last):
    """The flat index of each (channel, row, column)."""
    channels, *sides = shape
    flat = np.arange(np.prod(shape))
    return (
        flat.reshape(*sides, channels).transpose(2, 0, 1) if channels_last else flat.reshape(shape)
    )


def windows(image, kernel, stride=1, dilation=1, pads=(0, 0)):
    """(channels, rows, columns, entries) of an image's indices, with -1 for padding."""
    padded = np.pad(image, [(0, 0), pads, pads], constant_values=-1)
    reach = (kernel - 1) * dilation + 1
    views = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), axis=(1, 2))
    chosen = views[:, ::stride, ::stride, ::dilation, ::dilation]
    return chosen.reshape(*chosen.shape[:3], -1)


def convolution(rng, image, filters, groups=1, channels_last=False, scale=1.0, **window):
    """A stencil with random weights, and the layout of its result."""
    read = windows(image, **window)
    channels, rows, columns, _ = read.shape
    result = layout((filters, rows, columns), channels_last)
    lists = list(product(range(groups), range(rows), range(columns)))
    taps = [
        read.reshape(groups, channels // groups, rows, columns, -1)[g, :, i, j].ravel()
        for g, i, j in lists
    ]
    kernel_of, taps_of = np.empty((2, result.size), int)
    kernel_of[result] = np.arange(filters)[:, None, None]
    taps_of[result] = np.repeat(
        np.arange(len(lists)).reshape(groups, rows, columns), filters // groups, 0
    )
    weights = normal(rng, (filters, len(taps[0])), scale * (2 / len(taps[0])) ** 0.5)
    return Stencil(weights, taps, kernel_of, taps_of, image.size), result


def random_window(rng, side):
    kernel, dilation = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2]))
    before, after = rng.integers(kernel, size=2).tolist()
    after = max(after, (kernel - 1) * dilation + 1 - side - before)
    stride = int(rng.choice([1, 1, 2]))
    return {"kernel": kernel, "stride": stride, "dilation": dilation, "pads": (before, after)}


def random_cnn(rng, kinds=("relu",), scale=1.0, depth=3, side=4, most_channels=4):
    """Plain, grouped and depthwise convolutions, residual sums and pools, and then a matrix."""
    last = bool(rng.integers(2))
    image = layout((int(rng.integers(1, 3)), side, side), last)
    inputs, stages = image.size, []
    for k in range(depth):
        groups = int(rng.choice([1, 1, len(image), np.gcd(len(image), 2)]))
        filters = groups * int(rng.integers(1, max(most_channels // groups, 1) + 1))
        window, source = random_window(rng, image.shape[1]), len(stages)
        if is_residual := k > 0 and rng.random() < 0.4:
            filters, window = len(image), {"kernel": 3, "pads": (1, 1)}
        stencil, image = convolution(
            rng, image, filters, groups, last, 1.0 if k else scale, **window
        )
        terms = [Term(source, stencil), *[Term(source, Stencil.identity(image.size))] * is_residual]
        kind = str(rng.choice([kind for kind in kinds if "max" not in kind]))
        activation = random_activation(rng, kind, image.size, scale)
        stages.append(Stage(tuple(terms), normal(rng, image.size, 0.3 * scale), activation))
        if "maxpool" in kinds and image.shape[1] > 1 and rng.random() < 0.5:
            pool, image = max_pool(image, len(stages), kernel=2, stride=int(rng.integers(1, 3)))
            stages.append(pool)
    head = Dense(normal(rng, (2, image.size), image.size**-0.5))
    return Network(inputs, (*stages, Stage((Term(len(stages), head),), normal(rng, 2, scale))))


def max_pool(image, source, **window):
    read = windows(image, **window)
    pool = MaxPool(read.reshape(-1, read.shape[-1]))
    stage = Stage((Term(source, Stencil.identity(image.size)),), np.zeros(image.size), pool)
    return stage, layout(read.shape[:3], False)


def behind_parameters(rng, *networks):
    """The networks on a few parameters, which move a clipped image along directions."""
    size = networks[0].input_size
    directions = Dense(normal(rng, (size, int(rng.integers(1, 13))), 0.5))
    first = Stage((Term(0, directions),), normal(rng, size, 0.5), Clip(-1.0, 1.0))
    return [behind(first, network) for network in networks]


def behind(first, network):
    """The network on the outputs of a first stage."""
    stages = [
        replace(stage, terms=tuple(Term(source + 1, linear) for source, linear in stage.terms))
        for stage in network.stages
    ]
    return Network(first.terms[0].map.input_size, (first, *stages))
