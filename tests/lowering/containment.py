"""What the tests of lowering share."""

from fractions import Fraction

import numpy as np

from reludiff.network import Network, Stage, Stencil, Term
from tests.oracles import exact


def chain(*activations, size=1, bias=0.0):
    """A network whose stages each add `bias` to the value before and activate it."""
    stages = [
        Stage((Term(k, Stencil.identity(size)),), np.full(size, bias), activation)
        for k, activation in enumerate(activations)
    ]
    return Network(size, tuple(stages))


def assert_contains(plain, x, outputs, digits=0):
    """With smooth activations, `digits` is the scale of which the oracle knows 80 digits."""
    slack = Fraction(digits) / 10**80
    for (low, high), output in zip(exact.reach(plain, x), outputs, strict=True):
        assert low - slack <= output <= high + slack, (float(low), float(output), float(high))
