"""Put a claim just beside the optimum that a solver finds, and hold the verdict to its side."""

import math
from fractions import Fraction

import numpy as np

import reludiff
from reludiff.question import Avoids, Case, Constraint, HowFar, SameClass, Within
from tests.campaign.case import violates
from tests.campaign.families import pick
from tests.campaign.runner import require
from tests.oracles import exact, milp

_SOLVER_ERROR = 2e-5
_ROUNDED = 1e-12  # how far a point may miss an equality, which floats seldom meet
_BOXES, _LAST_RESORT_SECONDS = 20_000, 10


def try_case(rng, make, show):
    """Return the verdict, and whether the claim was known to be false."""
    case = make(rng)
    room = pick(rng, (-0.01, -2e-4, 2e-4, 0.01))
    question, margin = QUESTIONS[case.kind](rng, case, room)
    options = {
        "branching": pick(rng, ("auto", "auto", "inputs", "neurons")),
        "attack": bool(rng.random() < 0.7),
        "threads": pick(rng, (1, 1, 3)),
    }
    show((case, question, margin, options))
    b = None if case.kind == "alone" else case.b
    limits = {"timeout": _LAST_RESORT_SECONDS, "progress": _stop_after_enough_boxes}
    result = reludiff.verify(case.a, b, case.region(), question=question, **options, **limits)
    show(result)
    require(result.verdict != "verified" or margin > -_SOLVER_ERROR, "verified a false claim")
    if result.counterexample:
        _check_counterexample(case, question, result.counterexample)
    if b is not None:
        _check_bounds(case, result)
    if case.kind != "top-1":
        _check_margins(margin, result)
    return result.verdict, bool(margin < 0)


def _stop_after_enough_boxes(progress):
    if progress.nodes >= _BOXES:
        raise KeyboardInterrupt


# ---- Questions, each with the least margin by which it holds ----


def _apart(case, output, rtol=0.0):
    """The most of abs(B - A) - rtol * abs(A) on one output."""
    own = np.eye(case.a.output_size)[output]
    cases = [
        [(-way * own + side * rtol * own, way * own, 0.0) for side in (1, -1)] for way in (1, -1)
    ]
    return milp.nearest_violation(case.a, case.b, case.domain, cases)


def _limits(case, room, rtol, is_each, rng):
    worst = np.array([_apart(case, j, rtol) for j in range(case.a.output_size)])
    epsilons = np.full(len(worst), worst.max() + room)
    if is_each:
        epsilons = worst + np.where(np.arange(len(worst)) == rng.integers(len(worst)), room, 0.01)
    epsilons = np.maximum(epsilons, 0.0 if rtol else 1e-4)
    question = Within(tuple(epsilons) if is_each else epsilons[0], rtol)
    return question, (epsilons - worst).min()


def _spec(rng, case, room):
    size, of_b = case.a.output_size, case.kind != "alone"
    cases = [
        [
            (rng.integers(-3, 4, size), rng.integers(-3, 4, size) * of_b, rng.integers(-2, 3) / 4)
            for _ in range(rng.integers(1, 4))
        ]
        for _ in range(rng.integers(1, 3))
    ]
    shift = Fraction(milp.nearest_violation(case.a, case.b, case.domain, cases) + room)

    def constraint(on_a, on_b, constant):
        sides = (
            tuple((j, Fraction(c)) for j, c in enumerate(x.tolist()) if c) for x in (on_a, on_b)
        )
        return Constraint(*sides, shift - Fraction(constant), bool(rng.random() < 0.3))

    return Avoids(tuple(Case(tuple(constraint(*row) for row in rows)) for rows in cases)), room


QUESTIONS = {
    "epsilon": lambda rng, case, room: _limits(case, room, 0.0, False, rng),
    "each": lambda rng, case, room: _limits(case, room, pick(rng, (0.0, 0.0, 0.05)), True, rng),
    "relative": lambda rng, case, room: _limits(case, room, pick(rng, (1e-3, 0.1, 2)), False, rng),
    "bound": lambda rng, case, room: (HowFar(0.01), math.inf),
    "top-1": lambda rng, case, room: (
        SameClass(),
        -milp.class_change_margin(case.a, case.b, case.domain),
    ),
    "spec": _spec,
    "alone": _spec,
}


# ---- Judging ----


def _check_counterexample(case, question, found):
    box, whole, of_b, halfspaces = case.domain
    x = x_b = found.input
    if of_b is not None:
        x, x_b = np.zeros(box.size), found.parameters["input_b"]
        x[of_b], x[: len(of_b)] = x_b, found.input
        require((x[of_b] == x_b).all(), "the counterexample's tied inputs differ")
    is_inside = ((box.lower <= x) & (x <= box.upper)).all()
    is_inside &= whole is None or (x == np.rint(x))[whole].all()
    for each in halfspaces:
        excess = sum(c * Fraction(x[i]) for i, c in each.terms) - each.threshold
        least = -_ROUNDED if not each.strict and each.opposite() in halfspaces else 0
        is_inside &= excess > least if each.strict else excess >= least
    require(is_inside, "the counterexample lies outside the region")
    ya, yb = exact.evaluate(case.a, found.input), exact.evaluate(case.b, x_b)
    require(violates(question, range(len(ya)), ya, yb), "the counterexample is none")


def _check_bounds(case, result):
    for output, least, most, found in result.per_output:
        worst = _apart(case, output)
        require(worst <= max(most, -least) + _SOLVER_ERROR, f"output {output} leaves its bounds")
        require(found <= worst + _SOLVER_ERROR, "the lower bound is not reached")


def _check_margins(margin, result):
    if result.proved_margin is not None:
        require(result.proved_margin <= margin + _SOLVER_ERROR, "the proved margin is not kept")
    if result.margin is not None:
        require(result.margin >= margin - _SOLVER_ERROR, "the margin is not reached")
