"""A task: search some boxes for a while, on one thread of a worker."""

from __future__ import annotations

import time
from typing import NamedTuple

from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Start, State
from reludiff.engine.search.dask_connection import is_abandoned
from reludiff.engine.search.local import local_search
from reludiff.support.floating import in_standard_mode
from reludiff.support.machine import memory_allowance

# A box that leaves its task loses its cached ranges, and its next pass costs about five ordinary
# ones. With this much room a task leaves dozens of boxes of like size: few enough to be cheap, and
# enough to share out. Pure depth-first search would leave half of the work in one.
_FRONTIER_BYTES = 32 << 20

_LOOK_SECONDS, _OVERTIME_LOOK_SECONDS = 0.1, 0.01


class Budget(NamedTuple):
    """A task uses up both, so that it gains something however long one pass takes."""

    seconds: float
    nodes: int


@in_standard_mode
def search_boxes(settings: Settings, start: Start, budget: Budget, problem: Problem) -> State:
    """Return the state, with its open boxes, at the end of the budget or at a likely violation."""
    settings = settings._replace(
        threads=1, frontier_bytes=_FRONTIER_BYTES, memory_limit=memory_allowance()
    )
    table, end = problem.table, time.monotonic() + budget.seconds
    with local_search(problem, settings, start) as search:
        while not is_abandoned():
            left = end - time.monotonic()
            status = search.wait(min(left, _LOOK_SECONDS) if left > 0 else _OVERTIME_LOOK_SECONDS)
            if status == "out of memory":
                raise MemoryError
            pulse = search.pulse()
            violated = status == "news" and not table.narrowing and pulse.reached >= table.threshold
            is_spent = time.monotonic() >= end and pulse.nodes >= budget.nodes
            if status == "finished" or violated or is_spent:
                break
        search.stop()
        return search.state(take_boxes=True)
