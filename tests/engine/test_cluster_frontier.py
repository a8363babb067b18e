"""An exception in the driver's bookkeeping must leave its boxes open."""

import numpy as np
import pytest

from reludiff.engine.cluster.frontier import Frontier
from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.states import empty_state
from reludiff.question import Within
from tests.engine.problems import close_pair, cube, problem_of


def test_a_loan_that_cannot_be_called_in_stays_open(monkeypatch):
    problem = problem_of(*close_pair(0, [2, 4, 1]), cube(2), Within(0.1))
    start = Start.at_roots(np.full((1, problem.table.size), np.inf))
    frontier = Frontier(empty_state(problem, Settings()), start, 1 << 20)
    loan, _ = frontier.lend(1)

    def fail(boxes):
        raise MemoryError

    monkeypatch.setattr(frontier, "_put", fail)
    with pytest.raises(MemoryError):
        frontier.call_in(loan)
    assert not frontier.is_finished
    assert (frontier.state().bounds == np.inf).all()
