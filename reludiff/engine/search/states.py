"""Adding up searches that share out the boxes: runs that follow each other, or a cluster's tasks.

A verdict reads `State.bounds` and nothing else. So a sum must at every moment count each box in
`settled` or in `open`, and `settled_part` may be taken only where the open boxes are counted in
another term of the same sum.
"""

from __future__ import annotations

import numpy as np

from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Pulse, Start, State
from reludiff.engine.search.local import local_search
from reludiff.support.arrays import Floats, Indices


def empty_state(problem: Problem, settings: Settings) -> State:
    """Return the zero of the sum: the state of a search of no boxes."""
    start = Start.at_roots(np.empty((0, problem.table.size)))
    with local_search(problem, settings, start) as search:
        return search.state()


def added(earlier: State, later: State) -> State:
    """Return the state of one search of both searches' boxes. A NaN bound stays NaN."""
    depths = max(len(earlier.closed_at_depth), len(later.closed_at_depth))
    closed_at_depth = np.zeros(depths, np.int64)
    for counts in (earlier.closed_at_depth, later.closed_at_depth):
        closed_at_depth[: len(counts)] += counts
    # A search that only recalls a value has no point for it, and so a tie goes to the earlier one.
    better = (later.witness_roots >= 0) & (
        (earlier.witness_roots < 0) | (_witness_values(later) > _witness_values(earlier))
    )
    return State(
        nodes=earlier.nodes + later.nodes,
        proved=earlier.proved + later.proved,
        floor=max(earlier.floor, later.floor),
        busy_seconds=earlier.busy_seconds + later.busy_seconds,
        settled=np.maximum(earlier.settled, later.settled),
        open=np.maximum(earlier.open, later.open),
        reached=np.maximum(earlier.reached, later.reached),
        closed_at_depth=closed_at_depth,
        depth_bounds=np.maximum(earlier.depth_bounds, later.depth_bounds),
        witnesses=np.where(better[:, None], later.witnesses, earlier.witnesses),
        witness_roots=np.where(better, later.witness_roots, earlier.witness_roots),
        boxes=_joined(earlier.boxes, later.boxes),
        box_bounds=_joined(earlier.box_bounds, later.box_bounds),
        proof=_joined(earlier.proof, later.proof),
    )


def added_pulse(earlier: State, later: Pulse) -> Pulse:
    """Return the pulse of the sum of two searches."""
    return Pulse(
        nodes=earlier.nodes + later.nodes,
        proved=earlier.proved + later.proved,
        reached=max(float(earlier.reached.max()), later.reached),
        bound=float(np.maximum(earlier.bounds.max(), later.bound)),
        floor=max(earlier.floor, later.floor),
        busy_seconds=earlier.busy_seconds + later.busy_seconds,
    )


def open_part(state: State) -> Start:
    """Return the boxes to go on with, from a state that lists them."""
    if not np.array_equal(largest_bounds(state.box_bounds), state.open, equal_nan=True):
        raise ValueError("the boxes that are listed are not those that are open")
    return Start(state.boxes, state.box_bounds, state.reached)


def settled_part(state: State) -> State:
    """Return what is left of a state once another search has taken over its open boxes."""
    return unlisted(state)._replace(open=np.full_like(state.open, -np.inf), proof=state.proof)


def unlisted(state: State) -> State:
    """Return a state with the same bounds, and without its lists of boxes and of proof records."""
    no_words, no_bounds = np.empty(0, np.uint32), np.empty((0, len(state.open)))
    return state._replace(boxes=no_words, box_bounds=no_bounds, proof=no_words)


def largest_bounds(box_bounds: Floats) -> Floats:
    """Return each case's bound on all of some boxes."""
    return np.asarray(box_bounds.max(axis=0, initial=-np.inf))


def _witness_values(state: State) -> Floats:
    """The cases share all slots but the last in turn, and that one holds the floor's point."""
    values = np.full(len(state.witness_roots), -np.inf)
    np.maximum.at(values, np.arange(len(state.reached)) % (len(values) - 1), state.reached)
    values[-1] = state.floor
    return values


def _joined(first: Indices, second: Indices) -> Indices:
    """These lists can take hundreds of megabytes, so neither is copied for nothing."""
    if len(first) and len(second):
        return np.concatenate([first, second])
    return first if len(first) else second
