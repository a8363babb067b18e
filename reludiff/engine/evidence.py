"""What real inputs show: the search's points are run on the networks themselves."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import HowFar, SameClass
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Counterexample, Overflow, Parameters
from reludiff.engine.boundaries import where_they_part
from reludiff.engine.margins import has_margin, margins_at
from reludiff.engine.problem import Problem
from reludiff.engine.search import State
from reludiff.exact import differences_reached, first_overflow, violating_outputs
from reludiff.exact.points import rounds
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time

# The budgets. A claim's verdict needs no point for each output, so only the best ones are run, up
# to about this many multiplications. Exact arithmetic costs by the neuron, and gets this many for
# all of the measuring, and as many for each round of suspects.
_OUTPUTS_WORK, _POINT_OVERHEAD = 1 << 26, 1 << 20
_EXACT_NEURONS = 100_000
_MARGIN_POINTS = 4


class Evidence:
    """The largest difference on each chosen output, and a counterexample once one replays.

    Attributes:
        worst_input: Where the largest was found; None until a difference is known at some input.
            For one network alone, it is where the margin was least.
        margin: The least that was seen, if the question has one.
        witness: The point of the region that the counterexample came of.
        estimate: The largest difference that plain evaluation gave where none could be certified.
    """

    def __init__(self, query: Query, attack: bool) -> None:
        self._query, self._claim, self._region = query, query.claim, query.claim.region
        stages = (*query.a.stages, *query.b.stages)
        self._samples = attack and (rounds(query) or query.claim.arithmetic == "float32")
        self._has_margin = has_margin(query.claim.question)
        self._sampled_from: Floats | None = None
        self._tried: set[bytes] = set()
        self._measured: set[bytes] = set()
        self._exact_runs = _EXACT_NEURONS // sum(stage.width for stage in stages) + 1
        self._exact_runs_left = self._exact_runs
        self._worst: Floats | None = None  # the point of `worst_input`
        self._worst_root = 0
        self.found: Floats = np.zeros(len(query.claim.outputs))
        self.worst_input: Floats | None = None
        self.estimate = 0.0
        self.margin = math.inf
        self.counterexample: Counterexample | None = None
        self.witness: Floats | None = None
        self.overflow: Overflow | None = None

    @property
    def worst_parameters(self) -> Parameters | None:
        if self._worst is None or self.worst_input is None:
            return None
        return self._region.parameters_at(self._worst, self._worst_root, self.worst_input)

    def look_for_counterexample(self, problem: Problem, state: State) -> bool:
        """Replay the points that may violate the question, the likeliest first."""
        if problem.table.narrowing:
            return False
        floor = len(state.witness_roots) - 1
        suspects = np.flatnonzero(state.reached >= problem.table.threshold)
        for slot in [*_best_slots(state, suspects)[: self._exact_runs], floor]:
            if self.counterexample is None and state.witness_roots[slot] >= 0:
                self.try_point(*self._point(problem, state, slot))
        for slot in _best_slots(state, suspects)[:1]:
            if self.counterexample is None and state.witness_roots[slot] >= 0:
                self._try_on_the_way_to(*self._point(problem, state, slot))
        if self.counterexample is None and state.witness_roots[floor] >= 0 and self._samples:
            self._measure_slot(problem, state, floor)
            self.sample_rounding()  # rounding may reach the threshold, so look for where it does
        return self.counterexample is not None

    def measure(self, problem: Problem, state: State) -> None:
        """Raise `found` by the best point of each output, from a search about distance."""
        best_of_output = state.reached.reshape(-1, 2).argmax(axis=1)
        slots = _best_slots(state, 2 * np.arange(len(best_of_output)) + best_of_output)
        if not isinstance(self._claim.question, HowFar):
            work = self._query.a.multiplications + self._query.b.multiplications
            del slots[_OUTPUTS_WORK // (work + _POINT_OVERHEAD) + 1 :]
        for slot in [*slots[:1], len(state.witness_roots) - 1, *slots[1:]]:
            if state.witness_roots[slot] >= 0:
                self._measure_slot(problem, state, slot)

    def measure_margin(self, problem: Problem, state: State) -> None:
        """Run the points that came nearest to a violation."""
        if not self._has_margin:
            return
        for slot in _best_slots(state, np.arange(len(state.reached)))[:_MARGIN_POINTS]:
            if state.witness_roots[slot] >= 0:
                self._measure_slot(problem, state, slot)

    def points_measured(self) -> list[Floats]:
        """Return the points that were run, the worst first."""
        first = [] if self._worst is None else [self._worst.tobytes()]
        return [np.frombuffer(key) for key in dict.fromkeys([*first, *sorted(self._measured)])]

    def try_the_centre(self) -> None:
        """Run the centre of the first root, unless some input has been run already."""
        if not self._measured:
            point, root = first_centre(self._region)
            self._measure(point, root)
            self.try_point(point, root)

    def sample_rounding(self) -> None:
        """Climb from the worst point on the networks as they execute, if they round at all."""
        if not self._samples or self._worst is None or self._worst is self._sampled_from:
            return
        from reludiff.engine.lining_up import lined_up

        root = self._worst_root
        climbed = points_near(self._region, lined_up(self._query, self._worst, root), root)
        point = next(iter(climbed), self._worst)
        self._measure(point, root)
        self._sampled_from = self._worst
        self.try_point(point, root)
        self.try_point(self._worst, root)

    def try_point(self, point: Floats, root: int) -> None:
        """Replay a point in or next to one of the region's roots."""
        if isinstance(self._claim.question, HowFar):
            return
        candidates = points_near(self._region, point, root)
        if self._region.has_parameters:
            candidates.insert(0, _coarse(candidates[0], self._region.roots[root]))
        for candidate in candidates:
            key = candidate.tobytes() + root.to_bytes(4)
            if self.counterexample is None and key not in self._tried:
                self.counterexample = self._replayed(candidate, root)
                self._tried.add(key)
                if self.counterexample:
                    self.witness = candidate
                    self._measure(candidate, root, may_be_exact=True)

    def _replayed(self, point: Floats, root: int) -> Counterexample | None:
        """The region's own input must violate the claim, and so must the one that is given.

        Parameters seldom give a float32 input, so there the nearest one stands in if it serves.
        """
        (_, _, a, b), claim = self._query, self._claim
        asked = claim.question, claim.outputs, claim.arithmetic, root
        x, doubt = self._region.input_at(point, root)
        if (outputs := violating_outputs(a, b, x, *asked, doubt)) is None:
            return None
        if self._region.has_parameters and not self._region.is_finite:
            with np.errstate(over="ignore"):
                single = x.astype(np.float32).astype(np.float64)
            if (single != x).any() and (there := violating_outputs(a, b, single, *asked)):
                x, outputs = single, there
        parameters = self._region.parameters_at(point, root, x)
        return Counterexample(x, *outputs).with_parameters(parameters)

    def _try_on_the_way_to(self, x: Floats, root: int) -> None:
        question, key = self._claim.question, b"way" + x.tobytes()
        if isinstance(question, SameClass) and key not in self._tried:
            self._tried.add(key)
            if (point := where_they_part(self._query, question, x, root)) is not None:
                self.try_point(point, root)

    def _point(self, problem: Problem, state: State, slot: int) -> tuple[Floats, int]:
        root = int(state.witness_roots[slot])
        point = self._region.roots[root].lower.copy()
        point[problem.free] = state.witnesses[slot]
        return point, root

    def _measure_slot(self, problem: Problem, state: State, slot: int) -> None:
        point, root = self._point(problem, state, slot)
        for nearest in points_near(self._region, point, root)[-1:]:
            self._measure(nearest, root)

    def _measure(self, point: Floats, root: int, may_be_exact: bool = False) -> None:
        (_, _, a, b), claim = self._query, self._claim
        if point.tobytes() in self._measured and not may_be_exact:
            return
        check_time()
        (x, doubt), reached = self._region.input_at(point, root), None
        margin = margins_at(self._query, x[None], root)[0] if self._has_margin else math.inf
        if margin < self.margin:
            self.margin = float(margin)
            if claim.alone:
                self.worst_input, self._worst, self._worst_root = x, point, root
        asked = claim.outputs, claim.arithmetic, doubt
        for reached in () if claim.alone else differences_reached(a, b, x, *asked):
            if self._note(*reached):
                self.worst_input, self._worst, self._worst_root = x, point, root
            if not (reached.is_vague and (may_be_exact or self._exact_runs_left > 0)):
                break
            self._exact_runs_left -= 1
        if reached is None or reached.is_vague:
            self.overflow = self.overflow or first_overflow(a, b, x, claim.arithmetic)
        self._measured.add(point.tobytes())

    def _note(self, gaps: Floats, estimate: float, is_vague: bool) -> bool:
        """Take in what was reached at one input, and return whether it is the worst yet."""
        if is_vague and not gaps.any():  # nothing is known, which is not a difference of 0
            self.estimate = max(self.estimate, estimate)
            return False
        is_worst = self._worst is None or gaps.max() > self.found.max()
        self.found = np.maximum(self.found, gaps)
        return bool(is_worst)


def _best_slots(state: State, cases: Floats) -> list[int]:
    """Return where the points of these cases are kept, by the values that they reach."""
    slots = cases[np.argsort(-state.reached[cases])] % (len(state.witness_roots) - 1)
    return list(dict.fromkeys(slots.tolist()))


def _coarse(parameters: Floats, box: Box) -> Floats:
    """Cut parameters to ten bits of their range, which keeps whole grey levels exact in float32."""
    exponents = np.frexp(box.upper)[1] - 10
    return np.asarray(np.ldexp(np.trunc(np.ldexp(parameters, -exponents)), exponents) + 0.0)


def first_centre(region: Region) -> tuple[Floats, int]:
    """Return a point in the middle of the first root that has any, and that root."""
    root = next(filter(region.has_points, range(len(region.roots))))
    return points_near(region, region.centre(root), root)[0], root


def points_near(region: Region, point: Floats, root: int) -> list[Floats]:
    """Return the `witness_candidates` of a root, brought inside its constraints if they can be."""
    if not region.constraints:
        return witness_candidates(point, region.roots[root])

    def snap(which: int, x: Floats) -> Floats:
        return witness_candidates(x, region.roots[root])[which]

    found = (region.settled(point, root, partial(snap, which)) for which in (0, -1))
    return list({each.tobytes(): each for each in found if each is not None}.values())


def witness_candidates(x: Floats, box: Box) -> list[Floats]:
    """Return points of the box near x: first one in float32 as far as the box allows, then x's own.

    A runtime can replay a float32 witness as it stands. An input that holds no float64, such as
    one fixed at 0.1, takes one of the two on either side.
    """
    lower, upper = np.where(np.greater(*box.inner), (box.lower, box.upper), box.inner)
    nearest = np.minimum(np.maximum(np.asarray(x, np.float64), lower), upper)
    with np.errstate(over="ignore"):
        single = nearest.astype(np.float32)
        inwards = np.where(single < lower, np.inf, np.where(single > upper, -np.inf, single))
        single = np.nextafter(single, inwards.astype(np.float32))
    short = np.where((lower <= single) & (single <= upper), single, nearest)
    return [nearest] if (short == nearest).all() else [short, nearest]
