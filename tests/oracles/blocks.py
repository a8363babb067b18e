"""Seeded small networks that multiply: gates, norms, attention and recurrent cells."""

from dataclasses import replace
from itertools import product

import numpy as np

from reludiff import network as nn
from reludiff.network import Dense, Network, Stage, Stencil, Term
from tests.oracles import generators, images
from tests.oracles.generators import normal


class _Chain:
    """Each method adds a stage, and returns the number of its value."""

    def __init__(self, rng, inputs, stages=()):
        self.rng, self.inputs, self.stages = rng, inputs, list(stages)

    def size(self, value):
        return self.stages[value - 1].output_size if value else self.inputs

    def add(self, terms, bias, activation=None):
        self.stages.append(
            Stage(tuple(terms), bias + np.zeros(terms[0][1].output_size), activation)
        )
        return len(self.stages)

    def dense(self, sources, width, activation=None, scale=1.0):
        shapes = {k: (width, self.size(k)) for k in sources}
        terms = [
            Term(k, Dense(normal(self.rng, s, scale / s[1] ** 0.5))) for k, s in shapes.items()
        ]
        return self.add(terms, normal(self.rng, width, 0.3), activation)

    def picked(self, value, neurons=None, weight=1.0):
        neurons = np.arange(self.size(value)) if neurons is None else neurons
        return Term(value, Stencil.selection(neurons, self.size(value), weight))

    def product(self, u, v, pairs=None):
        """Neuron pairs[i, 0] of u times pairs[i, 1] of v; by default, like with like."""
        m, n = self.size(u), self.size(v)
        pairs = np.column_stack([np.arange(m)] * 2) if pairs is None else np.array(pairs)
        places = np.eye(m + n)
        terms = Term(u, Dense(places[:, :m])), Term(v, Dense(places[:, m:]))
        return self.add(terms, 0.0, nn.Product(pairs + np.array([0, m])))

    def totals(self, value, count, activation=None):
        """Add up each of `count` runs of neurons."""
        runs = np.repeat(np.eye(count), self.size(value) // count, axis=1)
        return self.add([Term(value, Dense(runs))], 0.0, activation)

    def network(self, outputs):
        self.dense([len(self.stages)], outputs)
        return Network(self.inputs, tuple(self.stages))


def gated(rng, outputs=1):
    """Products and quotients, of factors that may differ in size by far."""
    chain, width = _Chain(rng, int(rng.integers(1, 4))), int(rng.integers(1, 3))
    scales = rng.choice([1e-3, 1.0, 1.0, 1.0, 100.0], 2)
    kind = str(rng.choice(["none", "none", "sigmoid", "silu", "relu", "cube", "quotient"]))
    u = chain.dense([0], width, scale=scales[0])
    if kind == "quotient":
        v = chain.add([chain.picked(chain.dense([0], width, nn.Exp()))], 0.5, nn.Reciprocal())
    else:
        v = chain.dense([0], width, generators.random_activation(rng, kind, width), scales[1])
    chain.product(u, v)
    return chain.network(outputs)


def normalised(rng, outputs=1):
    """A norm of sums that may be nearly equal, or have a large mean."""
    chain, width = _Chain(rng, int(rng.integers(1, 4))), int(rng.integers(2, 5))
    norm = generators.random_activation(rng, rng.choice(["layernorm", "rmsnorm"]), width)
    norm = nn.Normalise(norm.groups, rng.choice([norm.epsilon, 2.0**-17]), norm.centred)
    chain.dense([0], width, norm, rng.choice([0.01, 1.0, 1.0, 30.0]))
    first = chain.stages[0]
    chain.stages[0] = replace(first, bias=first.bias * rng.integers(2) + rng.choice([0, 0, 16]))
    if rng.random() < 0.3:
        chain.dense([1], 2, nn.Gelu())
    return chain.network(outputs)


def attention(rng, outputs=1):
    """One head: for each query, a Softmax of its products with the keys weighs the values."""
    chain = _Chain(rng, int(rng.integers(1, 4)))
    queries, keys, depth = (int(rng.integers(least, least + 2)) for least in (1, 2, 1))
    q, k, v = (chain.dense([0], n) for n in (queries * depth, keys * depth, keys))
    cells = product(range(queries), range(keys), range(depth))
    scores = chain.product(q, k, [(i * depth + c, j * depth + c) for i, j, c in cells])
    softmax = nn.Softmax(np.arange(queries * keys).reshape(queries, keys))
    shares = chain.totals(scores, queries * keys, softmax)
    chain.totals(chain.product(shares, v, [(i, i % keys) for i in range(queries * keys)]), queries)
    return chain.network(outputs)


def recurrent(rng, outputs=1):
    """Two or three steps of an LSTM or of a GRU."""
    chain, width, is_lstm = _Chain(rng, 2), int(rng.integers(1, 3)), rng.random() < 0.5
    state = cell = chain.dense([0], width, nn.Tanh())
    for _ in range(rng.integers(1, 3)):
        first, keep = (chain.dense([0, state], width, nn.Sigmoid()) for _ in range(2))
        if is_lstm:
            new = chain.product(first, chain.dense([0, state], width, nn.Tanh()))
            cell = chain.add([chain.picked(new), chain.picked(chain.product(keep, cell))], 0.0)
            shown = chain.add([chain.picked(cell)], 0.0, nn.Tanh())
            state = chain.product(chain.dense([0, state], width, nn.Sigmoid()), shown)
        else:
            new = chain.dense([0, chain.product(first, state)], width, nn.Tanh())
            step = chain.add([chain.picked(state), chain.picked(new, weight=-1.0)], 0.0)
            state = chain.add([chain.picked(new), chain.picked(chain.product(keep, step))], 0.0)
    return chain.network(outputs)


def excited(rng, outputs=1):
    """Convolutions with smooth activations, and at times a gate that the whole image sets."""
    kinds = (*generators.CURVED, "elu", "selu", "square", "layernorm", "relu")
    body = images.random_cnn(rng, kinds, depth=2, side=3, most_channels=2)
    chain = _Chain(rng, body.input_size, body.stages[:-1])
    if rng.random() < 0.4:
        image = len(chain.stages)
        gates = chain.dense([image], 2, nn.Sigmoid())
        chain.product(image, gates, [(i, i % 2) for i in range(chain.size(image))])
    return chain.network(outputs)
