"""Exact answers for tiny ReLU networks of ordinary scale, by mixed-integer programming.

They are good to the solver's tolerance, about 1e-6: do not assert on a smaller margin.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from tests.oracles.exact import rows


class Domain(NamedTuple):
    """A box may stand wherever one of these does.

    Attributes:
        whole: Which entries are whole numbers.
        of_b: The entry that each of B's inputs is. A takes the first ones.
        halfspaces: Each is (terms, threshold, strict), and is taken as closed unless its
            entries are all whole or fixed.
    """

    box: Any
    whole: Any = None
    of_b: Any = None
    halfspaces: Sequence = ()


def nearest_violation(a, b, domain, cases):
    """The most that the least row of a case reaches. A row is (on A, on B, constant)."""
    program = _Program(a, b, domain)
    least, one = program.unit[-1], program.unit[0]
    program.lower[-1], program.upper[-1] = -1e3, 1e3
    values = [[x @ program.a + y @ program.b + c * one for x, y, c in rows] for rows in cases]
    return max(program.maximise(least, [least - row for row in rows])[0] for rows in values)


def largest_difference(a, b, box, outputs=None):
    """The maximum of abs(B - A) over the box and the outputs, and an input that reaches it."""
    program = _Program(a, b, box)
    apart = (program.b - program.a)[slice(None) if outputs is None else list(outputs)]
    value, point = max((program.maximise(row) for row in [*apart, *-apart]), key=lambda r: r[0])
    return value, point[1 : 1 + box.size]


def class_change_margin(a, b, box, confidence=None, argmin=False):
    """The most by which B prefers another class to one that A picks with this confidence.

    The top-1 claim holds if and only if this is negative; it is -inf if A is never so confident.
    """
    program = _Program(a, b, box)
    scores_a, scores_b = (-program.a, -program.b) if argmin else (program.a, program.b)
    margins = [-np.inf]
    for best in range(len(scores_a)):
        gaps = np.delete(scores_a, best, axis=0) - scores_a[best]
        for lead in np.delete(scores_b, best, axis=0) - scores_b[best]:
            margins.append(_confident_maximum(program, lead, gaps, confidence))
    return max(margins)


def _confident_maximum(program, objective, gaps, confidence):
    """Maximise where the gaps are at most 0 and the convex sum of exp(gap) is small enough.

    That sum is approached from outside, by a tangent plane to its logarithm at each answer.
    """
    cuts = list(gaps)
    for _ in range(200):
        value, point = program.maximise(objective, cuts)
        if point is None or confidence is None:
            return value
        at = gaps @ point
        log_odds = np.logaddexp.reduce(at)
        excess = log_odds - np.log(1 / confidence - 1)
        if excess < 2e-6:
            return value
        cut = np.exp(at - log_odds) @ gaps
        cut[0] += excess - cut @ point
        cuts.append(cut)
    raise AssertionError("the cutting planes did not converge")


class _Program:
    """Values are rows of coefficients of the variables: 1, the inputs, two per ReLU, one spare."""

    def __init__(self, a, b, domain):
        box, whole, of_b, halfspaces = domain if isinstance(domain, Domain) else Domain(domain)
        relus = sum(s.width for network in (a, b) for s in network.stages if s.activation)
        self.unit = np.eye(2 + box.size + 2 * relus)
        self.lower, self.upper, self.integer = np.zeros((3, len(self.unit)))
        self.used = 1 + box.size
        self.lower[: self.used], self.upper[: self.used] = [1, *box.lower], [1, *box.upper]
        self.not_positive = [-self.unit[0]]
        self.integer[1 : self.used] = 0 if whole is None else whole
        x = self.unit[1 : self.used]
        for terms, threshold, strict in halfspaces:
            fixed = [(i, c) for i, c in terms if box.lower[i] == box.upper[i]]
            threshold -= sum(c * Fraction(box.lower[i]) for i, c in fixed)
            terms = [term for term in terms if term not in fixed]
            if strict and terms and all(self.integer[1 + i] for i, _ in terms):
                steps = math.lcm(*(c.denominator for _, c in terms))
                threshold = (math.floor(threshold * steps) + 1) / steps
            total = sum(float(c) * x[i] for i, c in terms)
            self.not_positive.append(float(threshold) * self.unit[0] - total)
        self.a = self._outputs(a, x[: a.input_size])
        self.b = self._outputs(b, x if of_b is None else x[of_b])

    def maximise(self, objective, not_positive=()):
        result = milp(
            -objective,
            constraints=LinearConstraint(np.array([*self.not_positive, *not_positive]), ub=0),
            integrality=self.integer,
            bounds=Bounds(self.lower, self.upper),
            options={"mip_rel_gap": 0},
        )
        assert result.status in (0, 2), result.message
        return (-result.fun, result.x) if result.status == 0 else (-np.inf, None)

    def _outputs(self, network, inputs):
        values = [inputs]
        for stage in network.stages:
            sums = np.outer(stage.bias, self.unit[0])
            for source, linear in stage.terms:
                for total, row in zip(sums, rows(linear), strict=True):
                    total += sum(weight * values[source][j] for weight, j in row)
            assert type(stage.activation).__name__ in ("Relu", "NoneType")
            values.append(np.array([self._relu(z) for z in sums]) if stage.activation else sums)
        return values[-1]

    def _relu(self, z):
        ends = np.sort([z * self.lower, z * self.upper], axis=0).sum(axis=1)
        least, most = min(ends[0], 0), max(ends[1], 0)
        result, is_on = self.unit[self.used : self.used + 2]
        self.upper[self.used : self.used + 2] = most, 1
        self.integer[self.used + 1] = 1
        self.used += 2
        is_off = self.unit[0] - is_on
        self.not_positive += [z - result, result - z + least * is_off, result - most * is_on]
        return result
