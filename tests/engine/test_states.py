"""Adding up states, and the driver's frontier, which does so for a cluster's tasks."""

import numpy as np
import pytest

from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.search.frontier import Frontier
from reludiff.engine.search.local import local_search
from reludiff.engine.search.states import added, empty_state, open_part, settled_part, unlisted
from reludiff.question import Within
from tests.engine.long_runs import REGION, TRUE, A, B, leaves, paths, tile
from tests.engine.problems import problem_of

PROBLEM = problem_of(A, B, [REGION, REGION], Within(2 * TRUE))
SETTINGS = Settings(branching="inputs", record_proof=True, most_nodes=50)
ROOTS = Start.at_roots(np.full((2, PROBLEM.table.size), np.inf))
EMPTY = empty_state(PROBLEM, SETTINGS)


def searched(start):
    with local_search(PROBLEM, SETTINGS, start) as search:
        while search.wait(1e-3) != "finished" and search.pulse().nodes < SETTINGS.most_nodes:
            pass
        search.stop()
        return search.state(take_boxes=True)


def test_searches_that_follow_each_other_cover_the_roots_at_every_step():
    whole, start, steps = EMPTY, ROOTS, 0
    while len(start.box_bounds):
        whole = added(settled_part(whole), searched(start))
        start, steps = open_part(whole), steps + 1
        assert tile(leaves(whole.proof) + paths(whole.boxes), roots=2)
        assert (whole.bounds >= whole.reached).all()
    assert steps > 1
    assert (whole.bounds < 2 * TRUE).all()
    assert whole.proved == pytest.approx(2)
    assert whole.closed_at_depth.sum() == len(leaves(whole.proof))


def test_a_state_that_does_not_list_its_open_boxes_cannot_be_gone_on_with():
    state = EMPTY._replace(open=np.full_like(EMPTY.open, 1.0))
    with pytest.raises(ValueError, match="not those that are open"):
        open_part(state)


@pytest.mark.parametrize("field", ["settled", "open"])
def test_a_nan_bound_survives_a_sum_in_either_order(field):
    broken = EMPTY._replace(**{field: np.full_like(EMPTY.open, np.nan)})
    assert np.isnan(added(broken, EMPTY).bounds).all()
    assert np.isnan(added(EMPTY, broken).bounds).all()


def test_each_slot_keeps_the_point_of_the_larger_value():
    def having(point, values, slots):
        roots = np.where(np.isin(np.arange(len(EMPTY.witness_roots)), slots), 0, -1)
        reached = np.array([*values, *EMPTY.reached[len(values) :]])
        points = np.full_like(EMPTY.witnesses, point)
        return EMPTY._replace(reached=reached, witnesses=points, witness_roots=roots)

    whole = added(having(1, [5, 5, 5], [0, 1, 2]), having(2, [4, 6, 5, 1], [0, 1, 3]))
    assert whole.witnesses[:4, 0].tolist() == [1, 2, 1, 2]
    assert whole.witness_roots[:5].tolist() == [0, 0, 0, 0, -1]


@pytest.mark.parametrize("most_bytes", [0, 2000, 1 << 20])
def test_a_frontier_loses_no_box_whatever_becomes_of_its_loans(most_bytes):
    rng, frontier = np.random.default_rng(most_bytes), Frontier(EMPTY, ROOTS, most_bytes)
    loans, settled = [], []
    while not frontier.is_finished:
        if frontier.waiting and (not loans or rng.random() < 0.5):
            loans.append(frontier.lend(min(frontier.waiting, rng.integers(1, 9))))
        elif (loan := loans.pop(rng.integers(len(loans)))) and rng.random() < 0.3:
            frontier.call_in(loan[0])
        else:
            frontier.settle(loan[0], searched(loan[1]))
        state = frontier.state(take_boxes=True)
        settled += leaves(state.proof)
        assert tile(settled + paths(state.boxes), roots=2)
        assert frontier.pulse().bound == state.bounds.max() == frontier.state().bounds.max()
    assert (state.bounds < 2 * TRUE).all()


def test_a_frontier_lends_the_worst_box_and_takes_nan_for_the_worst():
    start = Start.at_roots(np.outer([1, np.nan, 3, 2], np.ones(PROBLEM.table.size)))
    frontier = Frontier(EMPTY, start, 1 << 20)
    assert paths(frontier.lend(3)[1].boxes) == [(1,), (2,), (3,)]
    assert np.isnan(frontier.state().bounds).all()


def test_a_loan_stays_open_if_its_task_returns_no_list_of_boxes():
    frontier = Frontier(EMPTY, ROOTS, 1 << 20)
    loan, start = frontier.lend(2)
    with pytest.raises(ValueError, match="not those that are open"):
        frontier.settle(loan, unlisted(searched(start)))
    assert not frontier.is_finished
    assert (frontier.state().bounds == np.inf).all()


def test_a_loan_that_cannot_be_called_in_stays_open(monkeypatch):
    def fail(boxes):
        raise MemoryError

    frontier = Frontier(EMPTY, ROOTS, 1 << 20)
    loan, _ = frontier.lend(2)
    monkeypatch.setattr(frontier, "_put", fail)
    with pytest.raises(MemoryError):
        frontier.call_in(loan)
    assert not frontier.is_finished
    assert (frontier.state().bounds == np.inf).all()
