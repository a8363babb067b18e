"""Wherever a stop falls in the core's work, what is left holds and claims no overflow."""

import numpy as np
import pytest

from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from tests.engine.problems import PASSES, close_pair, cube, problem_of


@pytest.mark.threads
@pytest.mark.parametrize("passes", PASSES)
def test_a_stop_leaves_sound_bounds_and_no_infinite_floor(passes):
    """The wide layer takes several batches, and its noise is infinite until a pass bounds it."""
    (a, b), box = close_pair(0, [10, 2500, 8, 2]), cube(10, 0.1)
    problem = problem_of(a, b, box, arithmetic="float32")
    problem = problem._replace(table=problem.table._replace(threshold=1e-9))
    x = np.random.default_rng(0).uniform(box.lower, box.upper, (100, 10))
    apart = b(x) - a(x)
    reached = np.stack([apart, -apart], axis=2).max(axis=0).ravel()
    start = Start.at_roots(np.full((1, problem.table.size), np.inf))
    for seconds in np.geomspace(1e-5, 0.05, 20):
        with local_search(problem, Settings(passes), start) as search:
            search.wait(seconds)
            search.stop()
            state = search.state()
        assert state.floor < np.inf
        assert (state.bounds >= reached).all()
        assert (state.reached <= state.bounds).all()
