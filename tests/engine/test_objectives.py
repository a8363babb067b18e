"""Rows on the outputs whose coefficients float32 cannot hold."""

from fractions import Fraction

import pytest

from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Dense, Network, Relu, Stage, Term
from reludiff.question import Avoids, Case, Constraint
from tests.engine.problems import cube, problem_of


def last_relu(weight, bias):
    return Network(1, (Stage((Term(0, Dense([[weight]])),), [bias], Relu()),))


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("power", [20, 25, 30, 40])
def test_coefficients_that_cancel_at_a_last_relu_keep_their_remainder(power, precise):
    """A / 2^power + B is (1 + 2^-power) A + (B - A), and it reaches 1 at x = 1."""
    a, b = last_relu(2.0**power, 0.0), last_relu(0.0, -1.0)
    row = Constraint(((0, Fraction(1, 2**power)),), ((0, Fraction(1)),), Fraction(1, 2))
    problem = problem_of(a, b, cube(1), Avoids((Case((row,)),)))
    _, (bound,) = bound_once(problem, Settings("backward", precise=precise))
    assert 0.5 <= bound / problem.table.on_delta[0] < 3
