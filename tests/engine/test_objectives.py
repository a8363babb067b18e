"""Rows on the outputs: those that float32 cannot hold, and those that read few of many."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.engine.cases import distance_table
from reludiff.engine.problem import Settings
from reludiff.engine.search.local import bound_once
from reludiff.network import Dense, Network, Relu, Stage, Term
from reludiff.question import Avoids, Case, Constraint
from tests.engine.containment import assert_encloses, truth_at
from tests.engine.problems import PASSES, close_pair, cube, problem_of, searched
from tests.oracles import milp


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


@pytest.mark.parametrize("passes", PASSES)
def test_a_case_has_the_same_bound_among_many_outputs_as_alone(passes):
    """The outputs are ReLUs that are off, on and unstable, and their cases fill several blocks."""
    rng = np.random.default_rng(0)
    first, last, bias = rng.normal(size=(6, 3)), rng.normal(size=(80, 6)), rng.normal(0, 8, 80)
    a, b = (
        Network(
            3,
            (
                Stage((Term(0, Dense(first * scale)),), np.zeros(6), Relu()),
                Stage((Term(1, Dense(last * scale)),), bias, Relu()),
            ),
        )
        for scale in (1.0, 1.01)
    )
    problem, settings = problem_of(a, b, cube(3)), Settings(passes)
    truths = [truth_at(problem, x) for x in rng.uniform(-1, 1, (8, 3))]
    ranges, together = assert_encloses(problem, settings, truths)
    assert len({tuple(np.sign(ends)) for ends in ranges[-80:, 0]}) == 3
    alone = [
        bound_once(problem._replace(table=distance_table([j])), settings)[1] for j in range(80)
    ]
    assert together == pytest.approx(np.concatenate(alone), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("branching", ["inputs", "neurons"])
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_of_several_hard_members_is_one_on_the_least_of_them(seed, branching):
    a, _ = close_pair(seed, [3, 8, 6, 3])
    rows = [(on_a, np.zeros(3), 0) for on_a in np.eye(3)]
    threshold = milp.nearest_violation(a, a, cube(3), [rows]) + 0.01
    members = tuple(Constraint(((j, Fraction(1)),), (), Fraction(threshold)) for j in range(3))
    state = searched(problem_of(a, None, cube(3), Avoids((Case(members),))), branching=branching)
    assert -0.01 - 1e-6 <= state.bounds[0] < 0
