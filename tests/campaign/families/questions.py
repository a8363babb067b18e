"""Cases that ask something other than epsilon: claims that fail by a hair, or hold with room."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from reludiff import question as ask
from reludiff.network import Network
from reludiff.support.arrays import round_down
from tests.campaign.case import Case, climb, confidences
from tests.campaign.families import pick
from tests.oracles import exact, generators

_ROOM = (0, 0, 0, 1e-3, 0.1, 1.0)


def _pair(rng, outputs):
    inputs = pick(rng, (1, 2, 2, 3, 9))
    a = generators.random_mlp(rng, [inputs, *rng.integers(2, 5, rng.integers(2)), outputs])
    b = generators.perturbed(rng, a, pick(rng, (1e-3, 0.1, 0.5)))
    return a, b, generators.random_box(rng, inputs, pick(rng, (0, 1e-6, 0.1, 0.1, 1.0)))


def top1(rng):
    """A rival's score in B is raised until it just ties, at the point where that takes least."""
    classes, sign = int(rng.integers(2, 5)), pick(rng, (1, -1))
    a, b, box = _pair(rng, classes)
    scores = sign * a(0.5 * (box.lower + box.upper))
    rival, best = np.argsort(scores)[-2:]
    least_confidence = _softmax(scores[None])[0, best] * (rng.random() < 0.6)

    def closeness(x):
        ya, yb = sign * a(x), sign * b(x)
        allowed = (ya.argmax(axis=1) == best) & (_softmax(ya)[:, best] >= least_confidence)
        return np.where(allowed, yb[:, rival] - yb[:, best], -1e9)

    x = climb(rng, box, closeness)
    ya, yb = ([sign * y for y in exact.evaluate(network, x)] for network in (a, b))
    bias = b.stages[-1].bias.copy()
    tie = sign * Fraction(bias[rival]) + yb[best] - yb[rival]
    bias[rival] = -sign * round_down(Fraction(pick(rng, _ROOM)) - tie)
    b = Network(b.input_size, (*b.stages[:-1], replace(b.stages[-1], bias=bias)))
    confidence = min(round_down(confidences(ya)[best]), 1 - 1e-9) if least_confidence else None
    return Case(a, b, [box], [x], question=ask.SameClass(confidence, sign < 0, "logits"))


def _softmax(scores):
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def constraints(rng):
    """Linear constraints on both networks' outputs, which one point meets with equality."""
    outputs = int(rng.integers(1, 4))
    a, b, box = _pair(rng, outputs)
    factors = rng.integers(1, 4, (int(rng.integers(1, 4)), 2, outputs))
    factors *= rng.choice([-1, 1], factors.shape)
    on_a, on_b = factors.sum(axis=0)
    x = climb(rng, box, lambda x: a(x) @ on_a + b(x) @ on_b)
    values, room = exact.evaluate(a, x) + exact.evaluate(b, x), Fraction(pick(rng, _ROOM))

    def constraint(row):
        terms = [tuple((j, Fraction(c, 3)) for j, c in enumerate(side)) for side in row.tolist()]
        value = sum(c * y for (_, c), y in zip(terms[0] + terms[1], values, strict=True))
        return ask.Constraint(*terms, value + room)

    question = ask.Avoids((ask.Case(tuple(map(constraint, factors))),))
    return Case(a, b, [box], [x], question=question)
