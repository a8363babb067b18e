"""The verifier's functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from reludiff.engine.options import Options
from reludiff.engine.query import make_query
from reludiff.engine.solve import solve
from reludiff.errors import InputError
from reludiff.floating import in_standard_mode
from reludiff.network import Network
from reludiff.question import HowFar, Question, SameClass, Within
from reludiff.region import Box, Region
from reludiff.result import Result
from reludiff.text import rounded_down, rounded_up

__all__ = ["assert_equivalent", "bound", "verify"]


@in_standard_mode
def verify(
    a: Network,
    b: Network,
    region: Box | Region | Sequence[Box],
    epsilon: float | None = None,
    *,
    top1: bool = False,
    confidence: float | None = None,
    argmin: bool = False,
    question: Question | None = None,
    **options: Unpack[Options],
) -> Result:
    """Prove a claim about two networks for every input of a region, or refute it.

    Give exactly one of `epsilon`, `top1` and `question`.

    Args:
        epsilon: The claim is that abs(B - A) < epsilon on every chosen output.
        top1: The claim is that B picks A's class. A tie counts against it.
        confidence: With `top1`, claim it only where A's softmax confidence is at least this.
        argmin: With `top1`, the lowest score wins.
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
    if not top1 and (confidence is not None or argmin):
        raise InputError("a confidence and argmin go with top-1 only")
    if question is None:
        question = SameClass(confidence, argmin) if epsilon is None else Within(epsilon)
    return solve(make_query(a, b, region, question, options), options)


@in_standard_mode
def bound(
    a: Network,
    b: Network,
    region: Box | Region | Sequence[Box],
    gap: float = 0.05,
    **options: Unpack[Options],
) -> Result:
    """Narrow the largest abs(B - A) on a region between a value reached and a value proved.

    The search ends once `upper_bound <= (1 + gap) * lower_bound` on each chosen output. If it
    stops sooner, both bounds still hold and `reason` says why. The verdict is "bounded", or
    "unknown" if no finite bound was reached.
    """
    return solve(make_query(a, b, region, HowFar(gap), options), options)


def assert_equivalent(
    a: Network,
    b: Network,
    region: Box | Region | Sequence[Box],
    epsilon: float,
    **options: Unpack[Options],
) -> Result:
    """For test suites: raise AssertionError unless abs(B - A) < epsilon is proved."""
    __tracebackhide__ = True
    result = verify(a, b, region, epsilon, **options)
    if result.verdict == "verified":
        return result
    if result.reason == "interrupted":
        raise KeyboardInterrupt
    found = f"the largest difference found is {rounded_down(result.lower_bound)}"
    if result.counterexample:
        raise AssertionError(
            f"{result.claim} is false on {result.region}: {found}, and a counterexample is "
            f"{result.counterexample.input}"
        )
    raise AssertionError(
        f"{result.claim} is undecided on {result.region} ({result.reason}): {found}, and the "
        f"proved bound is {rounded_up(result.upper_bound)}"
    )
