"""Hints and warnings about a result."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from reludiff.claim.query import Query
from reludiff.claim.question import SameClass
from reludiff.claim.result import Result
from reludiff.claim.units import headers_differ, in_raw_units, to_network_units, to_raw_units
from reludiff.claim.untied import Untied
from reludiff.engine.history import advice_if_hopeless
from reludiff.engine.verdict import Outcome
from reludiff.exact import doubtful_stages
from reludiff.exact.points import note_on_ties
from reludiff.formats.file_notes import notes_on_files
from reludiff.network import DynamicQuantize, Network, Quantize
from reludiff.support.arrays import Floats
from reludiff.support.text import rounded_down, rounded_up

# A pair is this many times closer in the other units before those are suggested.
_MUCH_CLOSER = 1000

_NO_MARGIN = 1e-9

_MOST_NODES = 4  # that a note names


def notes_on(
    query: Query, result: Result, outcome: Outcome | None, estimate: float, may_be_empty: bool
) -> Iterator[str]:
    """Yield the notes that take no time to make."""
    notes = (
        _on_softmax(query),
        _on_arithmetic(query),
        *query.claim.region.notes,
        *notes_on_files(query),
        _on_headers(query),
        _on_counterexample(result),
        _on_boundaries(query, result),
        _on_confidence(query, result) if may_be_empty else "",
        _on_precision(result, outcome) if outcome and result.reason == "precision" else "",
        _on_meeting_inputs(query, result),
        advice_if_hopeless(result.history)
        if result.reason == "timeout" and not result.withdrawn
        else "",
        _on_estimate(result, estimate),
        _on_quantisers(query, result),
        note_on_ties(query) if result.verdict in ("verified", "bounded") else "",
        "The cluster had no workers." if outcome and not outcome.threads else "",
    )
    return filter(None, notes)


def notes_on_distance(
    query: Query, outcome: Outcome | None, distance: Outcome | None
) -> Iterator[str]:
    """Say so if the pass about abs(B - A), which was not the question, was cut short."""
    if outcome is None or distance is outcome or query.claim.alone:
        return
    if distance is None or distance.state.nodes < len(distance.problem.lower):
        yield (
            "|B - A| was not the question, and got too little time for a close bound. "
            "`reludiff bound` gives one."
        )


def costly_notes_on(query: Query, result: Result) -> Iterator[str]:
    """Yield the notes that run or hash the networks, and so may be cut short."""
    return filter(None, (note(query, result) for note in (_on_domains, _on_sameness, _on_units)))


def _on_domains(query: Query, result: Result) -> str:
    """Name the nodes that may be why no bound is finite."""
    if result.upper_bound is not None or result.withdrawn or result.overflow or not result.nodes:
        return ""
    region, arithmetic = query.claim.region, query.claim.arithmetic
    nodes = [
        f"{type(stage.activation).__name__}{f' {stage.name!r}' * bool(stage.name)} of {side}"
        for side, network in zip(query.sides, (query.a, query.b), strict=False)
        for stage in doubtful_stages(network, region.lower, region.upper, arithmetic)
    ]
    if not nodes:
        return ""
    more = f", and {len(nodes) - _MOST_NODES} more" * (len(nodes) > _MOST_NODES)
    return (
        "Nothing is proved while an argument may leave its domain. That is in doubt at "
        f"{', '.join(nodes[:_MOST_NODES])}{more}."
    )


def _on_sameness(query: Query, result: Result) -> str:
    """The commonest empty proof compares a file with itself."""
    may_be_same = result.nodes and result.lower_bound == 0 and query.claim.arithmetic == "real"
    if not may_be_same or query.claim.alone or query.a.digest() != query.b.digest():
        return ""
    return "A and B are the same function here, with the same weights."


def _on_softmax(query: Query) -> str:
    ends = [network.logits() is not network for network in query.given]
    if not any(ends) or query.claim.layer is not None:
        return ""
    if query.claim.logits:
        return "The final Softmax or LogSoftmax is left off: the claim is about the logits."
    if isinstance(query.claim.question, SameClass):
        return (
            "The classes are those of the outputs as they come, where rounding can make a tie; "
            "--logits asks about the logits."
        )
    if all(ends):
        return "The final Softmax or LogSoftmax is part of the claim; --logits leaves it off."
    return (
        f"Only {'A' if ends[0] else 'B'} ends in Softmax or LogSoftmax, and it is compared as it "
        "stands; --logits leaves it off."
    )


def _on_arithmetic(query: Query) -> str:
    demanded, chosen = query.claim.region.arithmetic, query.claim.arithmetic
    if demanded != "float32" or chosen == demanded:
        return ""
    return f"The spec's types call for float32, but this answer is for {chosen}, as was asked."


def _on_headers(query: Query) -> str:
    a, b = query.given
    if query.claim.units == "raw" or not headers_differ(a, b):
        return ""
    if a.header and b.header:
        fact = "The two .nnet headers state different normalisations"
    else:
        fact = f"Only {'A' if a.header else 'B'} has a .nnet header that normalises"
    return f"{fact}. Network units apply no header; --units raw applies each network's own."


def _on_units(query: Query, result: Result) -> str:
    """A converted copy may have the normalisation folded in, or may lack it."""
    a, b = query.given
    x = result.worst_input
    if x is None or result.verdict == "verified" or query.claim.layer is not None:
        return ""
    if not headers_differ(a, b) or a.output_size != b.output_size:
        return ""
    stated = a if a.header else b
    raw, normal = (x, to_network_units(stated, x))
    if query.claim.units == "network":
        raw, normal = to_raw_units(stated, x), x
    gaps = {"network": _gap(a, b, normal), "raw": _gap(in_raw_units(a), in_raw_units(b), raw)}
    units = query.claim.units
    other = "raw" if units == "network" else "network"
    if not gaps[other] * _MUCH_CLOSER < gaps[units]:
        return ""
    return (
        f"At the worst input the networks differ by {gaps[units]:.3g} in {units} units "
        f"but by only {gaps[other]:.3g} in {other} units: try --units {other}."
    )


def _gap(a: Network, b: Network, x: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(np.abs(b(x) - a(x)).max())


def _on_counterexample(result: Result) -> str:
    if result.counterexample is None or result.epsilon is None:
        return ""
    return (
        f"The networks differ by at least {rounded_down(result.lower_bound)}. `reludiff bound` on "
        "the same region gives an epsilon that can be proved."
    )


def _on_boundaries(query: Query, result: Result) -> str:
    question = query.claim.question
    if not isinstance(question, SameClass) or result.verdict == "verified":
        return ""
    fact = {
        True: "A itself changes class in the region, or ties its best two.",
        False: "A itself keeps its class, so only B is in question.",
        None: "Whether A itself changes class in the region was not settled.",
    }[result.a_changes_class]
    if question.confidence is not None:
        return fact
    if result.a_changes_class is not False:
        fact += " On a decision boundary of A the claim is false, whatever B is."
    return f"{fact} --confidence C asks only where A is at least that sure."


def _on_confidence(query: Query, result: Result) -> str:
    """A claim about where A is sure says nothing if A is never that sure."""
    question = query.claim.question
    if result.verdict != "verified" or not isinstance(question, SameClass):
        return ""
    if result.empty or not question.confidence:
        return ""
    return (
        f"No input was found at which A's confidence reaches {question.confidence}, so the claim "
        "may concern little or none of the region."
    )


def _on_precision(result: Result, outcome: Outcome) -> str:
    if result.overflow and result.overflow.undefined:
        return "That node's argument is outside its domain there. Narrow the region, or clip it."
    if result.overflow:
        return "No finite bound can hold where a value overflows."
    if outcome.state.floor == math.inf:
        return "No finite bound holds: a value may overflow, or be undefined."
    if result.error_floor is None:
        return "Rounding alone keeps the bounds from deciding this."
    holds = result.upper_bound and f" Any epsilon above {rounded_up(result.upper_bound)} holds."
    return (
        "The bound makes room for every rounding at its worst, which comes to "
        f"{rounded_down(result.error_floor)} here, so no smaller epsilon can be proved. That is a "
        f"limit of the proof, and no difference that was seen.{holds or ''}"
    )


def _on_meeting_inputs(query: Query, result: Result) -> str:
    is_tight = result.margin is not None and abs(result.margin) < _NO_MARGIN
    if result.verdict != "unknown" or not (is_tight and isinstance(query.claim.region, Untied)):
        return ""
    return (
        "The claim has no room to spare at some input, as monotonicity has none where the two "
        "inputs meet. Only slopes can prove that: for one network of ReLUs, sigmoids or the like, "
        "on the real numbers and with no certificate. Otherwise allow the outputs a small slack."
    )


def _on_estimate(result: Result, estimate: float) -> str:
    if not result.lower_bound * 2 < estimate < math.inf:
        return ""
    return (
        f"Plain evaluation gives a difference of about {estimate:.3g} at one input, but its own "
        "rounding error could not be bounded, so that does not count as found."
    )


def _on_quantisers(query: Query, result: Result) -> str:
    """A claim in float32 is taken to be about a runtime, whose defaults may break it."""
    if query.claim.arithmetic != "float32" or result.verdict not in ("verified", "bounded"):
        return ""
    stages = *query.a.stages, *query.b.stages
    if not any(isinstance(stage.activation, Quantize | DynamicQuantize) for stage in stages):
        return ""
    return (
        "This assumes exact integer kernels. By default onnxruntime's saturate on x86 without "
        "VNNI: docs/arithmetic.md lists what is not covered, with remedies."
    )
