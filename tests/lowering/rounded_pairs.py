"""Small dense networks, and their copies that round every value."""

from itertools import pairwise

import numpy as np

from reludiff.network import Dense, Network, Relu, Stage, Stencil, Term


def copying(source, size, activation):
    copy = Term(source, Stencil.identity(size))
    return Stage((copy,), np.zeros(size), activation, is_layer=False)


def rounded_pair(rng, rounding, sizes):
    """Each layer rounds before its ReLU or after it, and may add its bias between two roundings."""
    weights = [rng.integers(-8, 9, (n, m)) / 8 for m, n in pairwise(sizes)]
    biases = [rng.integers(-8, 9, n) / 16 for n in sizes[1:]]
    stages = [copying(0, sizes[0], rounding)]
    for w, bias in zip(weights, biases, strict=True):
        style, n = rng.integers(3), len(bias)
        first = Relu() if style == 0 else rounding
        stages.append(Stage((Term(len(stages), Dense(w)),), bias * (style < 2), first))
        if style == 2:
            stages.append(
                Stage((Term(len(stages), Stencil.identity(n)),), bias, rounding, "", False)
            )
        stages.append(copying(len(stages), n, rounding if style == 0 else Relu()))
    a = Network.dense([*weights, np.eye(sizes[-1])], [*biases, np.zeros(sizes[-1])])
    return a, Network(sizes[0], tuple(stages))
