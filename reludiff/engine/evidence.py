"""What real inputs show: the search's points are run on the networks themselves."""

from __future__ import annotations

import numpy as np

from reludiff.arrays import Floats
from reludiff.engine.problem import Problem
from reludiff.engine.query import Query
from reludiff.engine.replay import difference_reached, doubt_in, replay, witness_candidates
from reludiff.engine.search import State
from reludiff.network import Quantize, Round
from reludiff.result import Counterexample

# The core's points are blind to rounding, so where networks round, a random search follows: this
# many rounds, of about this many multiplications each.
_ROUNDS = 6
_ROUND_WORK = 1 << 25


class Evidence:
    """The largest difference on each chosen output, and a counterexample once one replays."""

    def __init__(self, query: Query, problem: Problem, attack: bool) -> None:
        self._query, self._problem = query, problem
        stages = (*query.a.stages, *query.b.stages)
        rounds = any(isinstance(stage.activation, Round | Quantize) for stage in stages)
        self._samples = attack and (rounds or query.arithmetic == "float32")
        self._sampled_from: Floats | None = None
        self._tried: set[bytes] = set()
        self._worst_root = 0
        self.found: Floats = np.zeros(len(query.outputs))
        self.worst_input: Floats | None = None
        self.counterexample: Counterexample | None = None

    def look_for_counterexample(self, state: State) -> bool:
        """Replay the points that may violate the question."""
        table = self._problem.table
        if table.narrowing:
            return False
        slots = len(state.witness_roots) - 1
        suspects = np.flatnonzero(state.reached >= table.threshold)
        worst_first = suspects[np.argsort(-state.reached[suspects])] % slots
        for slot in dict.fromkeys([*worst_first.tolist(), slots]):
            if self.counterexample is None and state.witness_roots[slot] >= 0:
                self.try_point(*self._point(state, slot))
        if self.counterexample is None and state.witness_roots[slots] >= 0 and self._samples:
            self._measure_slot(state, slots)
            self.sample_rounding()  # rounding may reach the threshold, so look for where it does
        return self.counterexample is not None

    def measure(self, state: State) -> None:
        """Raise `found` by the best point of each output, from a search about distance."""
        slots = len(state.witness_roots) - 1
        best_of_output = state.reached.reshape(-1, 2).argmax(axis=1)
        cases = 2 * np.arange(len(best_of_output)) + best_of_output
        for slot in {*(cases % slots).tolist(), slots}:
            if state.witness_roots[slot] >= 0:
                self._measure_slot(state, slot)

    def try_the_centre(self) -> bool:
        """Run the centre of the first box, unless some input has been run already."""
        if self.worst_input is None:
            box = self._query.region.boxes[0]
            x = witness_candidates(box.lower / 2 + box.upper / 2, box)[0]
            if not self._problem.table.narrowing:
                self.try_point(x, 0)
            if self.counterexample is None:
                self._measure(x, 0)
        return self.counterexample is not None

    def sample_rounding(self) -> None:
        """Climb by random steps on the networks as they execute, if they round at all."""
        query = self._query
        if not self._samples or self.worst_input is None or self.worst_input is self._sampled_from:
            return
        count = min(256, _ROUND_WORK // (query.a.multiplications + query.b.multiplications) + 1)
        root, rng = self._worst_root, np.random.default_rng(0)
        box = query.region.boxes[root]
        for step in range(_ROUNDS):
            reach = (box.upper - box.lower) / 4**step
            points = self.worst_input + reach * rng.uniform(-1, 1, (count, box.size))
            points = np.clip(points, box.lower, box.upper)
            with np.errstate(all="ignore"):
                gaps = np.abs(query.b(points, query.arithmetic) - query.a(points, query.arithmetic))
            best = points[np.nan_to_num(gaps[:, query.outputs]).max(axis=1).argmax()]
            self._measure(witness_candidates(best, box)[0], root)
        self._sampled_from = self.worst_input
        if self.counterexample is None:
            self.try_point(self.worst_input, root)

    def _point(self, state: State, slot: int) -> tuple[Floats, int]:
        root = int(state.witness_roots[slot])
        x = self._query.region.boxes[root].lower.copy()
        x[self._problem.free] = state.witnesses[slot]
        return x, root

    def _measure_slot(self, state: State, slot: int) -> None:
        x, root = self._point(state, slot)
        self._measure(witness_candidates(x, self._query.region.boxes[root])[-1], root)

    def try_point(self, x: Floats, root: int) -> None:
        """Replay a point in or next to one of the region's boxes."""
        query = self._query
        box = query.region.boxes[root]
        for candidate in witness_candidates(x, box):
            key = candidate.tobytes() + root.to_bytes(4)
            if self.counterexample is None and key not in self._tried:
                self._tried.add(key)
                self.counterexample = replay(
                    query.a,
                    query.b,
                    candidate,
                    query.question,
                    query.outputs,
                    query.arithmetic,
                    root,
                    doubt_in(box),
                )
                if self.counterexample is not None:
                    self._measure(candidate, root)

    def _measure(self, x: Floats, root: int) -> None:
        query = self._query
        doubt = doubt_in(query.region.boxes[root])
        gaps = difference_reached(query.a, query.b, x, query.outputs, query.arithmetic, doubt)
        if self.worst_input is None or gaps.max() > self.found.max():
            self.worst_input, self._worst_root = x, root
        self.found = np.maximum(self.found, gaps)
