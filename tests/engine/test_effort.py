"""How many boxes a claim takes: each kind should be decided as readily as one plain epsilon."""

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.claim.untied import Untied
from reludiff.engine.cases import first_bounds
from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from reludiff.question import HowFar, Within
from tests.engine.problems import close_pair, cube, problem_of, searched
from tests.engine.test_polytopes import table_region
from tests.oracles import generators


def searched_up_to(problem, most, **settings):
    """The state at the end of the search, or after about so many boxes."""
    start = Start.at_roots(first_bounds(problem.table, len(problem.lower)))
    with local_search(problem, Settings(most_nodes=most, **settings), start) as search:
        while search.wait(1e-2) != "finished" and search.pulse().nodes < most:
            pass
        return search.state()


def boxes_to_prove(problem, most):
    state = searched_up_to(problem, most)
    assert state.bounds.max() < problem.table.threshold
    return state.nodes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("more", "rtol"), [(1e-9, 0.0), (0.0, 1e-9)])
def test_a_limit_that_is_almost_one_epsilon_takes_as_many_boxes(seed, more, rtol):
    a, b = close_pair(seed, [3, 20, 20, 20, 2])
    epsilon = searched(problem_of(a, b, cube(3), HowFar(0.5))).bounds.max()
    plain, other = (
        boxes_to_prove(problem_of(a, b, cube(3), question), 20_000)
        for question in (Within(epsilon), Within((epsilon, epsilon * (1 + more)), rtol))
    )
    assert plain > 20
    assert other == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rtol", [0.0, 1e-9])
def test_a_linear_program_ends_a_tight_claim_on_more_inputs_than_are_halved(seed, rtol):
    a, b = close_pair(seed, [9, 4, 2, 3], 1e-3)
    state = searched_up_to(problem_of(a, b, cube(9), HowFar(1e-3)), 5000)
    question = Within(state.reached.max() * 1.002, rtol)
    boxes_to_prove(problem_of(a, b, cube(9), question), 5000)


@pytest.mark.parametrize("seed", range(6))
def test_an_input_that_only_b_reads_is_halved_too(seed):
    a = generators.random_mlp(np.random.default_rng(seed), [3, 6, 4, 1])
    region = Untied([Box(-np.ones(4), np.ones(4))], [0, 3, 2])
    state = searched_up_to(problem_of(a, a, region, HowFar(0.01)), 3000, branching="inputs")
    assert state.bounds.max() <= 1.01 * state.reached.max()


def test_one_hot_groups_are_split_before_neurons():
    region, _ = table_region([6, 6, 6, 6], 3)
    problem = problem_of(*close_pair(1, [region.size, 32, 16, 1]), region, HowFar(0.1))
    state = searched_up_to(problem, 5000)
    assert state.bounds.max() <= 1.1 * state.reached.max()
