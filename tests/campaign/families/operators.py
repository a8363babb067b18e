"""ONNX files with smooth operators, products, norms, attention and recurrent layers."""

import math

import numpy as np

from tests.campaign.families import pick
from tests.campaign.files import models
from tests.campaign.files.case import (
    Box,
    Case,
    Model,
    play_of,
    with_epsilon,
    with_some_outputs,
    with_strategy,
)

_PLAIN = ("Gelu", "Mish", "HardSwish", "HardSigmoid", "Elu", "Selu", "Softsign", "Softplus", "Abs")


def _dense(rng, g, x, size, width, scale=1.0):
    return models.affine(rng, g, x, g.random(size, width) * scale / size**0.5, g.random(width))


def _against_a_copy(rng, g, output, size):
    """Against itself, the bound is float32's allowance alone."""
    graph, kind = models.finished(g, output), rng.random()
    box = Box.around(rng.uniform(-1, 1, size), pick(rng, (0, 1e-3, 0.01, 0.1)))
    a = Model(graph)
    if kind < 0.15 and all(node.op_type != "Celu" for node in g.nodes):  # it has no float16
        b = Model(models.in_fp16(rng, graph))
        case = Case(a, b, [box], play=play_of(a, b, box.points()))
    else:
        case = Case(a, Model(models.retrained(rng, graph, pick(rng, (0, 1e-3, 0.1)))), [box])
    return with_epsilon(rng, with_some_outputs(rng, with_strategy(rng, case)))


def _activations(rng, g):
    def cubic(x):
        return g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))

    return (
        *(getattr(g, name) for name in _PLAIN),
        lambda x: g.Gelu(x, approximate="tanh"),
        lambda x: g.Elu(x, alpha=rng.uniform(0.1, 2)),
        lambda x: g.Celu(x, alpha=rng.uniform(0.5, 2)),
        lambda x: g.Mul(x, g.Sigmoid(x)),
        lambda x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))),
        lambda x: g.Mul(x, g.HardSigmoid(x, alpha=pick(rng, (1 / 6, 0.2)))),
        lambda x: g.Mul(x, g.Tanh(g.Softplus(x))),
        lambda x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, pick(rng, (2**0.5, 1.414)))), 1.0)), 0.5),
        lambda x: g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(cubic(x)), 1.0)),
    )


def _functions(rng, g, y):
    def positive(x):
        return g.Add(g.Mul(x, x), 0.25)

    return (
        *(g.Erf, g.Sin, g.Cos),
        lambda x: g.Exp(g.Tanh(x)),
        lambda x: pick(rng, (g.Mul, g.Min, g.Max))(x, y()),
        lambda x: g.Div(x, positive(y())),
        lambda x: g.Pow(x, pick(rng, (2.0, 3.0))),
        lambda x: g.Pow(positive(x), pick(rng, (-2.0, -0.5, 0.3, 1.5))),
        lambda x: pick(rng, (g.Sqrt, g.Log, g.Reciprocal))(positive(x)),
    )


def smooth_operators(rng):
    """One operator, or one way of spelling it out, on sums that may lie far out in its tails."""
    size, width = int(rng.integers(1, 4)), int(rng.integers(2, 5))
    g = models.builder(rng, size)

    def sums():
        return _dense(rng, g, g.x, size, width, pick(rng, (1.0, 1.0, 4.0)))

    x = pick(rng, (*_activations(rng, g), *_functions(rng, g, sums)))(sums())
    return _against_a_copy(rng, g, x if rng.random() < 0.5 else _dense(rng, g, x, width, 2), size)


def _norm(rng, g):
    x, epsilon = _dense(rng, g, g.Flatten(g.x), 6, 8), pick(rng, (1e-5, 1e-3))
    x = g.Reshape(g.Add(x, pick(rng, (0.0, 0.0, 8.0))), [-1, 2, 4])
    match rng.integers(5):
        case 0 | 1:
            axis = pick(rng, (-1, 1))
            scale, bias = g.random(2, *(2, 4)[axis % 3 - 1 :])
            return g.LayerNormalization(x, scale, bias, axis=axis, epsilon=epsilon), 8
        case 2:
            return g.InstanceNormalization(x, *g.random(2, 2), epsilon=epsilon), 8
        case 3:
            groups = pick(rng, (1, 2))
            return g.GroupNormalization(x, *g.random(2, 2), num_groups=groups, epsilon=epsilon), 8
    if rng.random() < 0.5:  # else it is an RMSNormalization
        x = g.Sub(x, g.ReduceMean(x, [-1]))
    return g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), epsilon))), 8


def _attention(rng, g):
    q, k, v = (g.MatMul(g.x, g.random(2, 2)) for _ in range(3))
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), 0.5**0.5)
    if rng.random() < 0.3:
        scores = g.Add(scores, np.triu(np.full((3, 3), -1e4, np.float32), 1))
    return g.MatMul(g.Softmax(scores, axis=-1), v), 6


def _recurrent(rng, g):
    kind, gates = pick(rng, (("LSTM", 4), ("GRU", 3), ("RNN", 1)))
    direction = pick(rng, ("forward", "forward", "reverse", "bidirectional"))
    ways, more = 1 + (direction == "bidirectional"), {}
    if kind == "GRU":
        more["linear_before_reset"] = int(rng.integers(2))
    weights = (*g.random(2, ways, 2 * gates, 2), g.random(ways, 4 * gates))
    steps = g.Transpose(g.x, perm=[1, 0, 2])
    every, last = getattr(g, kind)(
        steps, *weights, outputs=2, hidden_size=2, direction=direction, **more
    )
    if rng.random() < 0.5:
        return g.Transpose(last, perm=[1, 0, 2]), 2 * ways
    return g.Transpose(every, perm=[2, 0, 1, 3]), 6 * ways


def _squeezed(rng, g):
    gates = pick(rng, (g.Sigmoid, g.HardSigmoid))(
        g.Conv(g.GlobalAveragePool(g.x), g.random(3, 3, 1))
    )
    return g.Mul(g.x, gates), 6


def blocks(rng):
    """One block on a sequence of three pairs."""
    g = models.builder(rng, 3, 2)
    x, width = pick(rng, (_norm, _norm, _attention, _recurrent, _recurrent, _squeezed))(rng, g)
    x = g.Flatten(x)
    return _against_a_copy(rng, g, x if rng.random() < 0.5 else _dense(rng, g, x, width, 2), 6)
