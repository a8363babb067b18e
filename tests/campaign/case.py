"""What a case is, and what is true of it. Nothing here relies on the verifier."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, cached_property
from itertools import product

import numpy as np

from reludiff.claim.region import Box
from reludiff.network import Network, Softmax
from reludiff.question import Question, SameClass, Within
from tests.campaign.families import pick
from tests.oracles import exact, float32_runs, generators

# Far above what the 120 digits of the oracle's smooth activations can lose at the scales in use.
_SMOOTH_ERROR = Fraction(1, 10**75)
_RATIONAL = {"NoneType", "Relu", "LeakyRelu", "Clip", "MaxPool", "Round", "Quantize", "Product"}


@dataclass(frozen=True)
class Case:
    """Two networks and a region, with the points where a wrong answer is most likely to show.

    Attributes:
        question: None leaves it to the runner, which aims an epsilon at the points.
        options: For `verify`. The runner draws those that are left out; likewise `settings`,
            which replace fields of the core's `Settings`.
        mode: A floating-point mode that the caller has switched on.
        oracle: Gives pairs of outputs that A and B can have at an input, if those are not simply
            the evaluations of `a` and `b`.
        runs: How many float32 runtimes each network is executed on.
    """

    a: Network
    b: Network
    boxes: list[Box]
    points: list[np.ndarray]
    arithmetic: str = "real"
    question: Question | None = None
    options: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    mode: str | None = None
    oracle: Callable | None = None
    runs: int = 1

    def outcomes(self, rng, x):
        """Pairs of A's and B's outputs that the claim covers. May raise OverflowError."""
        if self.oracle:
            return self.oracle(x)
        if self.arithmetic == "real":
            return [(exact.evaluate(self.a, x), exact.evaluate(self.b, x))]
        runs = [
            [
                float32_runs.execute(network, x, pick(rng, float32_runs.RUNTIMES))
                for _ in range(self.runs)
            ]
            for network in (self.a, self.b)
        ]
        return list(product(*runs))

    @cached_property
    def doubt(self):
        """How far `outcomes` may be from the truth."""
        names = {type(s.activation).__name__ for s in (*self.a.stages, *self.b.stages)}
        return 0 if names <= _RATIONAL else _SMOOTH_ERROR

    def contains(self, x):
        return any(((box.lower <= x) & (x <= box.upper)).all() for box in self.boxes)


class Truth:
    """A case's outcomes, each worked out once."""

    def __init__(self, rng, case):
        self._at = cache(lambda x: case.outcomes(rng, np.array(x)))

    def at(self, *points):
        """None if a network overflows, or is undefined, at one of the points."""
        try:
            with np.errstate(over="ignore"):
                return [pair for x in points for pair in self._at(tuple(x.tolist()))]
        except OverflowError:
            return None


def violates(question, outputs, ya, yb, margin=0):
    """Whether these outputs break the claim by at least the margin, which may be negative."""
    if isinstance(question, Within):
        limits = zip(outputs, np.broadcast_to(question.epsilon, len(outputs)).tolist(), strict=True)
        rtol = Fraction(question.rtol)
        return any(abs(yb[j] - ya[j]) - rtol * abs(ya[j]) - margin >= limit for j, limit in limits)
    if isinstance(question, SameClass):
        return _changes_class(question, ya, yb, margin)
    return any(all(_meets(c, ya, yb, margin) for c in each.constraints) for each in question.cases)


def confidences(scores):
    return exact.activate(Softmax(np.arange(len(scores))[None]), scores)


def _changes_class(question, ya, yb, margin):
    if question.argmin:
        ya, yb = [-y for y in ya], [-y for y in yb]
    for i in range(len(ya)):
        rivals = [j for j in range(len(ya)) if j != i]
        leads = all(ya[i] - ya[j] >= margin for j in rivals)
        loses = any(yb[j] - yb[i] >= margin for j in rivals)
        if leads and loses and confidences(ya)[i] - margin >= (question.confidence or -1):
            return True
    return False


def _meets(constraint, ya, yb, margin):
    value = sum(c * ya[j] for j, c in constraint.a) + sum(c * yb[j] for j, c in constraint.b)
    excess = value - margin - constraint.threshold
    return excess > 0 if constraint.strict else excess >= 0


def climb(rng, box, score, rounds=3):
    """A point of the box where `score`, a float64 function of rows of inputs, is high."""
    points, ends = generators.points_in(rng, box, 64), (box.lower, box.upper)
    for step in range(1, rounds + 1):
        best = points[np.nan_to_num(score(points), nan=np.inf).argmax()]
        steps = rng.uniform(-1, 1, points.shape) * (rng.random(points.shape) < 0.7)
        points = np.clip(best + (box.upper / 4**step - box.lower / 4**step) * steps, *ends)
        points[0] = best
    return best


def farthest(rng, a, b, box, rounds=3):
    """A point where the networks are about as far apart as they get."""
    return climb(rng, box, lambda x: np.abs(b(x) - a(x)).max(axis=1), rounds)
