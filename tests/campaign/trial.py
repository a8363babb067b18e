"""Put a case in memory to the verifier, and hold the answer against the exact oracle."""

import contextlib
import math
import sys
from dataclasses import replace
from fractions import Fraction
from unittest import mock

import numpy as np

from reludiff.engine import solve, stopping
from reludiff.engine._native import kernels
from reludiff.engine.problem import Settings, make_settings
from reludiff.question import HowFar, Within
from reludiff.support.arrays import round_down
from reludiff.workflows import api
from tests.campaign.case import Truth, violates
from tests.campaign.families import pick
from tests.campaign.runner import WrongAnswer, require
from tests.engine.containment import assert_encloses, path_to, truth_at
from tests.engine.modes import floating_point_mode
from tests.engine.problems import CAPACITIES, METHODS, PASSES, problem_of
from tests.oracles import exact

# A search is stopped by its count of boxes, so that a busy machine tests as much as an idle one.
_BOXES, _FIRST_LOOK, _LAST_RESORT_SECONDS = 100, 0.001, 10
_SHARE_WITH_PASSES = 0.2


def try_case(rng, make, show):
    """Return the verdict, and whether the claim was known to be false."""
    with np.errstate(all="ignore"):
        case = _with_strategy(rng, make(rng))
    truth = Truth(rng, case)
    outcomes = truth.at(*case.points)
    case = replace(case, question=case.question or _question(rng, case, outcomes))
    show(case)
    if (rng.random() < _SHARE_WITH_PASSES or case.settings["windows"]) and not case.oracle:
        _check_passes(rng, case)
    result = _answer(case)
    show(result)
    if result is not None:
        _check_result(case, truth, result)
    return "unknown" if result is None else result.verdict, _is_false(case, outcomes)


# ---- Asking ----


def _with_strategy(rng, case):
    size = case.a.output_size
    some = case.question is None and rng.random() < 0.3
    options = {
        "method": pick(rng, ("auto", "auto", *METHODS)),
        "branching": pick(rng, ("auto", "inputs", "neurons")),
        "depth": pick(rng, (None, None, None, 0, 0, 2, 4)),
        "attack": bool(rng.random() < 0.3),
        "threads": pick(rng, (1, 1, 1, 3)),
        "outputs": [int(rng.integers(size))] if some else None,
    }
    settings = _arithmetic_of_core(rng) | {"frontier_bytes": pick(rng, (0, 1 << 12, 1 << 27))}
    return replace(case, options=options | case.options, settings=settings | case.settings)


def _arithmetic_of_core(rng):
    windows = {"windows": bool(rng.random() < 0.3), "capacity": pick(rng, CAPACITIES)}
    return {"kernel": pick(rng, kernels()), "precise": bool(rng.random() < 0.4)} | windows


def _outputs(case):
    return case.options["outputs"] or range(case.a.output_size)


def _question(rng, case, outcomes):
    """Half of the time, the largest float64 epsilon that the points refute."""
    kind = rng.random()
    if kind < 0.2:
        return HowFar(pick(rng, (0.0, 1e-6, 0.05, 1.0)))
    if outcomes is None:
        return Within(sys.float_info.max)
    apart = max(abs(yb[j] - ya[j]) for ya, yb in outcomes for j in _outputs(case)) - case.doubt
    if kind < 0.5:
        apart *= 1 + Fraction(pick(rng, (1e-9, 1e-3, 0.1, 1.0, 10.0, 1e4)))
    return Within(max(round_down(min(apart, Fraction(sys.float_info.max))), math.ulp(0)))


def _stop_after_enough_boxes(progress):
    if progress.nodes >= _BOXES:
        raise KeyboardInterrupt


def _in_mode(case):
    return floating_point_mode(case.mode) if case.mode else contextlib.nullcontext()


def _answer(case):
    """None if the search could not even begin within the case's memory limit."""
    options = case.options | {"timeout": _LAST_RESORT_SECONDS, "progress": _stop_after_enough_boxes}
    options |= {"question": case.question, "arithmetic": case.arithmetic}

    def settings(given):
        return make_settings(given)._replace(**case.settings)

    try:
        with (
            mock.patch.object(solve, "make_settings", settings),
            mock.patch.object(stopping, "_FIRST_LOOK", _FIRST_LOOK),
            _in_mode(case),
        ):
            return api.verify(case.a, case.b, case.boxes, **options)
    except MemoryError:
        if "memory_limit" not in case.settings:
            raise
    return None


# ---- Judging ----


def _is_false(case, outcomes):
    if isinstance(case.question, HowFar):
        return False
    return outcomes is None or any(
        violates(case.question, _outputs(case), ya, yb, case.doubt) for ya, yb in outcomes
    )


def _check_result(case, truth, result):
    _check_proof(case, truth.at(*case.points), result)
    if result.counterexample:
        _check_counterexample(case, truth, result.counterexample)
    elif result.worst_input is not None:
        _check_worst_input(case, truth, result)


def _check_proof(case, outcomes, result):
    require(result.verdict != "verified" or not _is_false(case, outcomes), "verified a false claim")
    if outcomes is None:
        require(result.upper_bound is None, "gave a bound where a network overflows")
        return
    upper = math.inf if result.upper_bound is None else result.upper_bound
    for place, (output, least, most, _) in enumerate(result.per_output):
        ranges = [(least, most), (-upper, upper)]
        ranges += [(each.least[place], each.most[place]) for each in result.depth_bounds]
        low, high = np.max(ranges, axis=0).item(0), np.min(ranges, axis=0).item(1)
        apart = [yb[output] - ya[output] for ya, yb in outcomes]
        holds = low <= min(apart) + case.doubt and max(apart) - case.doubt <= high
        require(holds, f"B - A on output {output} leaves [{low!r}, {high!r}]")


def _check_counterexample(case, truth, found):
    require(case.contains(found.input), "the counterexample lies outside the region")
    if case.arithmetic == "real":
        outcomes = truth.at(found.input)
    else:  # it is about one execution, NumPy's
        runs = [network(found.input, "float32") for network in (case.a, case.b)]
        outcomes = [tuple(map(exact.fractions, runs))] if np.isfinite(runs).all() else None
    require(outcomes, "a network overflows at the counterexample")
    holds = all(violates(case.question, _outputs(case), *pair, -case.doubt) for pair in outcomes)
    require(holds, "the counterexample is none")


def _check_worst_input(case, truth, result):
    """The search's own best point is one more place to try its bounds."""
    require(case.contains(result.worst_input), "the worst input lies outside the region")
    outcomes = truth.at(result.worst_input)
    _check_proof(case, outcomes, result)
    for ya, yb in outcomes if outcomes and case.arithmetic == "real" else ():
        apart = max(abs(yb[j] - ya[j]) for j in result.outputs)
        require(result.lower_bound <= apart + case.doubt, "the lower bound is not reached")


def _check_passes(rng, case):
    """Every neuron's ranges in single passes, with each noise at an end of its own range."""
    x, method = case.points[0], case.options["method"]
    options = {"arithmetic": case.arithmetic, "outputs": case.options["outputs"]}
    problem = problem_of(case.a, case.b, case.boxes[:1], case.question, method, **options)
    try:
        truth = truth_at(problem, x[problem.free], rng)
    except OverflowError:
        return
    for path in ((), path_to(rng, problem, truth, rng.integers(1, 9))):
        for passes in PASSES:
            branching = pick(rng, ("inputs", "neurons"))
            settings = Settings(passes, branching, **_arithmetic_of_core(rng))
            settings = settings._replace(windows=case.settings["windows"])
            try:
                assert_encloses(problem, settings, [truth], path)
            except AssertionError as error:
                raise WrongAnswer(f"a {passes} pass on the path {path} misses a value") from error
