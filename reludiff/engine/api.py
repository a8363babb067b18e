"""The verifier's functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from reludiff.claim.options import Options, question_of
from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar, Question, Scores
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Result, largest_found
from reludiff.engine.solve import solve
from reludiff.formats.networks import Source, load_to_fit, matched
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.support.text import rounded_up

__all__ = ["assert_equivalent", "bound", "verify"]


@in_standard_mode
def verify(
    a: Source,
    b: Source,
    region: Box | Region | Sequence[Box],
    epsilon: float | None = None,
    *,
    top1: bool = False,
    confidence: float | None = None,
    argmin: bool = False,
    scores: Scores | None = None,
    question: Question | None = None,
    **options: Unpack[Options],
) -> Result:
    """Prove a claim about two networks for every input of a region, or refute it.

    Give exactly one of `epsilon`, `top1` and `question`.

    Args:
        epsilon: The claim is that abs(B - A) < epsilon on every chosen output.
        top1: The claim is that B's outputs pick A's class. A tie counts against it.
        confidence: With `top1`, claim it only where A gives its class at least this probability.
        argmin: With `top1`, the lowest score wins.
        scores: With a confidence, what A's outputs are, where that cannot be told from the model.
        question: A question as data, such as the one in a two-network VNN-LIB spec.
        options: See `Options`.

    Returns:
        A result whose verdict is "verified", "falsified" or "unknown". Ctrl-C during the search
        gives "unknown" with the reason "interrupted" and the bounds reached.

    Raises:
        InputError: The networks, the region and the arguments do not fit together.
    """
    if (epsilon is not None) + bool(top1) + (question is not None) != 1:
        raise InputError("give one thing to verify: an epsilon, top-1, or a question")
    asked = question_of(
        {
            "epsilon": epsilon,
            "top1": top1,
            "confidence": confidence,
            "argmin": argmin,
            "scores": scores,
        }
    )
    question = question or asked
    assert question is not None
    return _answer(a, b, Region.of(region), question, options)


@in_standard_mode
def bound(
    a: Source,
    b: Source,
    region: Box | Region | Sequence[Box],
    gap: float = 0.05,
    **options: Unpack[Options],
) -> Result:
    """Narrow the largest abs(B - A) on a region between a value reached and a value proved.

    The search ends once `upper_bound <= (1 + gap) * lower_bound` on each chosen output. If it
    stops sooner, both bounds still hold and `reason` says why. The verdict is "bounded", or
    "unknown" if no finite bound was reached.
    """
    return _answer(a, b, Region.of(region), HowFar(gap), options)


def assert_equivalent(
    a: Source,
    b: Source,
    region: Box | Region | Sequence[Box],
    epsilon: float | None = None,
    **options: Any,
) -> Result:
    """For test suites: `verify`, and raise AssertionError unless it proves something."""
    __tracebackhide__ = True
    result = verify(a, b, region, epsilon, **options)
    if result.reason == "interrupted":
        raise KeyboardInterrupt
    if result.empty:
        raise AssertionError(f"{result.claim} says nothing on {result.region}: {result.empty}")
    if result.verdict == "verified":
        return result
    found = f"the largest difference found is {largest_found(result.to_json())}"
    if result.counterexample:
        raise AssertionError(
            f"{result.claim} is false on {result.region}: {found}, and a counterexample is "
            f"{result.counterexample.input}"
        )
    raise AssertionError(
        f"{result.claim} is undecided on {result.region} ({result.reason}): {found}, and the "
        f"proved bound is {rounded_up(result.upper_bound)}"
    )


def _answer(a: Source, b: Source, region: Region, question: Question, options: Options) -> Result:
    a, b = load_to_fit(a, region), load_to_fit(b, region)
    query = make_query(a, matched(a, b, options.get("channels_last")), region, question, options)
    result, certify = solve(query, options)
    certify()
    return result
