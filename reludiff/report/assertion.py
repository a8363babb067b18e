"""A claim as a test: it passes on a proof, and its failure says what stands in the way."""

from __future__ import annotations

from typing import Any

from reludiff.claim.options import Epsilon
from reludiff.claim.result import Result, largest_found
from reludiff.claim.sign_off import SignOff
from reludiff.formats.networks import Source
from reludiff.report import sign_off
from reludiff.report.blocks import Block, Fields, Notes, as_plain_text
from reludiff.report.one_result import witness
from reludiff.support.errors import InputError
from reludiff.support.text import rounded_down, rounded_up, vector
from reludiff.workflows.api import verify
from reludiff.workflows.subjects import Regions


class NotProved(AssertionError):
    """What `assert_equivalent` raises.

    Attributes:
        result: What `verify` gave, with the counterexample. For many samples it is a `SignOff`.
    """

    result: Result


def assert_equivalent(
    a: Source,
    b: Source | None = None,
    region: Regions | None = None,
    epsilon: Epsilon | None = None,
    *,
    max_unstable: int = 0,
    max_empty: int = 0,
    **options: Any,
) -> Result:
    """For test suites: `verify`, and fail unless it proves the claim, for every sample.

    It takes all that `verify` takes. An undecided claim fails, and so does an empty proof.

    Args:
        max_unstable: For top-1 on many samples, how many may go unproved because A by itself
            changes class in their regions. Nothing is then claimed of B on those.
        max_empty: How many samples may have an empty proof, as where A never reaches the
            confidence. Whatever these two allow, at least one sample must be proved.

    Returns:
        What `verify` gave.

    Raises:
        NotProved: An `AssertionError` that names the samples and the counterexample.
        InputError: The networks, the region and the arguments do not fit together.
    """
    __tracebackhide__ = True
    for name, count in ("max_unstable", max_unstable), ("max_empty", max_empty):
        if isinstance(count, bool) or not hasattr(count, "__index__") or count < 0:
            raise InputError(f"{name} must be a number of samples, not {count!r}")
    result = verify(a, b, region, epsilon, **options)
    if result.reason == "interrupted":
        raise KeyboardInterrupt
    if isinstance(result, SignOff):
        faults = _faults_of_many(result, max_unstable, max_empty)
    else:
        faults = [] if result.proves else _faults_of_one(result)
    if faults:
        failure = NotProved(as_plain_text(faults))
        failure.result = result
        raise failure
    return result


def _faults_of_many(signed: SignOff, max_unstable: int, max_empty: int) -> list[Block]:
    proved, broken, unstable, undecided, empty = signed.tally
    hints = [
        f"{name}={count} would let the {kind} samples go, with nothing proved of B there."
        for name, kind, count, most in (
            ("max_unstable", "unstable", unstable, max_unstable),
            ("max_empty", "empty", empty, max_empty),
        )
        if count > most
    ]
    if proved and not (broken or undecided or hints):
        return []
    return [*sign_off.summary(signed), Notes(hints if proved else ())]


def _faults_of_one(result: Result) -> list[Block]:
    claim, region = result.claim, result.region
    if result.empty:
        return [f"{claim} says nothing on {region}: {result.empty}"]
    found = f"the largest difference found is {largest_found(vars(result))}"
    proved = f"the proved bound is {rounded_up(result.upper_bound)}"
    if result.alone or result.margin is not None:
        found = f"the least margin found is {rounded_up(result.margin)}"
        proved = f"the proved margin is {rounded_down(result.proved_margin)}"
    if result.counterexample is None:
        lead = f"{claim} is undecided on {region} ({result.reason}): {found}, and {proved}"
        return [lead, Notes(result.notes)]
    fields = witness(result)
    shown = "as follows" if len(fields) > 3 else vector(result.counterexample.input)
    lead = f"{claim} is false on {region}: {found}, and a counterexample is {shown}"
    return [lead, Fields(fields), Notes(result.notes)]
