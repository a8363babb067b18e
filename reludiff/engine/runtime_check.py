"""Holding a result to what a real runtime computes at some inputs."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reludiff.claim.query import Query, claimed_pair
from reludiff.claim.result import Counterexample, Reason, Result, RuntimeRuns
from reludiff.engine.evidence import first_centre, points_near
from reludiff.engine.verdict import in_network_units
from reludiff.engine.withdrawal import what_was_proved, withdrawn
from reludiff.exact import outputs_violate
from reludiff.exact.points import points_between
from reludiff.network.stages import LITERT
from reludiff.runtimes import Builtin, Runtime, RuntimeFailure
from reludiff.runtimes.parts import model_for
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime, seconds_left
from reludiff.support.errors import InputError
from reludiff.support.text import rounded_down

_SAMPLES = 256
_MOST_POINTS, _MOST_VALUES = 4096, 1 << 24  # of a finite region, all of which is then run
_LEEWAY = 0.1  # seconds


class _Run(NamedTuple):
    """The input at a point of the region's root `box`, and what the runtime makes of it."""

    x: Floats
    point: Floats
    box: int
    a: Floats
    b: Floats


class RuntimeCheck:
    """Samples run before the search, which shows at once a runtime that cannot take the models.

    Attributes:
        seconds: How long to set aside for the run after the search.
    """

    def __init__(self, query: Query, runtime: Runtime) -> None:
        self._query, self._runtime = query, runtime
        claim = query.claim
        parts = claimed_pair(*query.given, claim.layer, claim.logits, claim.units, claim.region)
        self._models = [*map(model_for, query.sides.values(), parts)]
        taken = [*map(runtime.takes, self._models)]
        self._on = [runtime if takes or not any(taken) else Builtin() for takes in taken]
        self._count = min(network.affordable_rows(_SAMPLES) for network in (query.a, query.b))
        region = query.claim.region
        self._runs_all = region.point_count <= min(_MOST_POINTS, _MOST_VALUES // region.size)
        self._runs: list[_Run] = []
        self.seconds = 0.0

    @property
    def _is_on_integer_kernels(self) -> bool:
        return any(each.runtime == LITERT for net in self._query.given for each in net.hazards)

    def run_samples(self) -> None:
        region = self._query.claim.region
        try:
            self._run([first_centre(region)[0]])
            started = time.perf_counter()
            if self._runs_all:
                self._runs.clear()  # so that a time-out leaves none, and the centre counts once
                self._run(
                    [
                        point
                        for root, box in enumerate(region.roots)
                        for point in points_between(box.lower, box.upper)
                        if region.holds(point, root)
                    ]
                )
            else:
                self._run(list(region.sample_points(self._count, np.random.default_rng(0))))
        except RuntimeFailure as failure:
            raise InputError(f"cannot compare the networks on a runtime: {failure}") from failure
        self.seconds = min(2 * (time.perf_counter() - started) + _LEEWAY, seconds_left() / 2)

    def judged(self, result: Result, worst_points: list[Floats]) -> Result:
        """Run the worst inputs too, and let no pass stand that a run breaks or that lacks one."""
        name, missing = self._runtime.name, self._run_worst(result, worst_points)
        for side, on in zip(self._query.sides, self._on, strict=True):
            if on is not self._runtime:
                note = (
                    f"{name} cannot run {side}, so its outputs are those of the graph as written."
                )
                result = replace(result, notes=(*result.notes, note))
        if self._runs:
            gaps = [self._gap(run) for run in self._runs]
            worst = self._query.claim.region.inputs_of(self._runs[int(np.argmax(gaps))].x)[0]
            result = replace(result, runtime=RuntimeRuns(name, len(gaps), max(gaps), worst))
        broken = max(filter(self._breaks_claim, self._runs), key=self._gap, default=None)
        if broken and result.verdict != "falsified":
            return self._falsified(result, broken)
        passes = result.verdict in ("verified", "bounded")
        is_complete = passes and self._runs_all and not (missing or self._query.hazards_in_words())
        if is_complete and self._runtime.runs_the_file and self._is_on_integer_kernels:
            result = self._covering_the_runs(result)
        if not all(self._is_within(run, result) for run in self._runs):
            note = f"On {name}, B - A leaves the bounds at some input."
            return withdrawn(result, note + self._explanation(result))
        if missing and passes:
            reason, cause = missing
            note = f"The check on {name} is not complete: {cause}."
            return replace(result, verdict="unknown", reason=reason, empty=None, notes=(note,))
        if is_complete:
            note = f"{name} was run at every point of the region, so the answer holds on it too."
            return replace(result, notes=(*result.notes, note))
        return result

    def _covering_the_runs(self, result: Result) -> Result:
        """LiteRT is known to leave the bounds. But all that it gives on the region is at hand."""
        if result.upper_bound is None:
            return result
        differences = np.array([*map(self._difference, self._runs)])
        least = np.nextafter(differences.min(axis=0), -np.inf).tolist()
        most = np.nextafter(differences.max(axis=0), np.inf).tolist()
        per_output = tuple(
            ends._replace(least=min(ends.least, low), most=max(ends.most, high))
            for ends, low, high in zip(result.per_output, least, most, strict=True)
        )
        upper = max(result.upper_bound, -min(least), *most)
        return replace(result, upper_bound=upper, per_output=per_output)

    def _run_worst(self, result: Result, points: list[Floats]) -> tuple[Reason, str] | None:
        """Returns why they were not run, if they were not."""
        try:
            if result.reason == "interrupted":
                raise KeyboardInterrupt
            if not self._runs:
                raise OutOfTime
            self._run([] if self._runs_all else points[: self._count])
        except KeyboardInterrupt:
            return "interrupted", "it was interrupted"
        except OutOfTime:
            return "timeout", "the time ran out"
        except (RuntimeFailure, InputError) as failure:
            return "runtime", str(failure)
        return None

    def _run(self, points: list[Floats]) -> None:
        region = self._query.claim.region
        roots = zip(points, map(region.root_of, points), strict=True)
        inside = [(near, k) for point, k in roots for near in points_near(region, point, k)[:1]]
        if not inside:
            return
        x = np.array([region.input_at(point, root)[0] for point, root in inside])
        runs = zip(self._on, self._models, region.inputs_of(x), strict=False)
        outputs = [on.outputs(model, own) for on, model, own in runs]
        a, b = outputs[0], outputs[-1]
        if not a.shape == b.shape == (len(x), self._query.a.output_size):
            raise RuntimeFailure(self._runtime.name, "error", "gave the wrong number of outputs")
        self._runs += map(_Run, x, *zip(*inside, strict=True), a, b)

    def _difference(self, run: _Run) -> Floats:
        with np.errstate(invalid="ignore"):
            return (run.b - run.a)[list(self._query.claim.outputs)]

    def _gap(self, run: _Run) -> float:
        gap = float(np.abs(self._difference(run)).max())
        return math.inf if math.isnan(gap) else gap

    def _breaks_claim(self, run: _Run) -> bool:
        claim = self._query.claim
        return outputs_violate(claim.question, run.a, run.b, claim.outputs, run.box)

    def _is_within(self, run: _Run, result: Result) -> bool:
        """Bounds on the reals may be tight, so of those only the largest is held to a runtime."""
        if result.upper_bound is None:
            return result.verdict != "verified" or self._gap(run) < math.inf
        if result.arithmetic == "real":
            return self._gap(run) <= result.upper_bound
        pairs = zip(result.per_output, self._difference(run), strict=True)
        return all(ends.least <= difference <= ends.most for ends, difference in pairs)

    def _falsified(self, result: Result, run: _Run) -> Result:
        claim = self._query.claim
        gap = "" if claim.alone else f", where |B - A| = {rounded_down(self._gap(run))}"
        note = (
            f"The counterexample's outputs are those of {self._runtime.name}{gap}. Another runtime "
            "may give others."
        )
        result = withdrawn(result, note + self._explanation(result))
        parameters = claim.region.parameters_at(run.point, run.box, run.x)
        if claim.alone or result.worst_input is None or self._gap(run) > result.lower_bound:
            worst = claim.region.inputs_of(run.x)[0]
            result = replace(
                result, lower_bound=self._gap(run), worst_input=worst, worst_parameters=parameters
            )
        result = replace(result, margin=None if result.margin is None else min(result.margin, 0.0))
        seen = Counterexample(run.x, run.a, run.b).with_parameters(parameters)
        found = in_network_units(self._query, seen)
        reason = result.reason if result.reason == "interrupted" else None
        return replace(result, verdict="falsified", reason=reason, counterexample=found)

    def _explanation(self, result: Result) -> str:
        query, is_real = self._query, result.arithmetic == "real"
        proved = what_was_proved(result, "On the real numbers" if is_real else "As written")
        if query.hazards_in_words():  # these get notes of their own
            return ""
        causes = query.with_claim(arithmetic="float32", as_written=False).hazards_in_words()
        if self._is_on_integer_kernels:
            return proved  # a note says how its kernels differ
        if is_real and not causes:
            causes = ["--arithmetic float32 covers a runtime's rounding."]
        return " ".join([proved, *causes])
