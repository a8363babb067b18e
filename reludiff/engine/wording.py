"""A query's claim, and hints about its result, in words."""

from __future__ import annotations

import numpy as np

from reludiff.arrays import Floats
from reludiff.engine.cases import epsilon_of
from reludiff.engine.query import Query
from reludiff.network import Network, Quantize, Softmax
from reludiff.question import Avoids, HowFar, SameClass
from reludiff.result import Counterexample, Result
from reludiff.text import counted, rounded_down, rounded_up
from reludiff.transforms.units import headers_differ, in_raw_units, to_network_units, to_raw_units

# A pair is this many times closer in the other units before those are suggested.
_MUCH_CLOSER = 1000

_SAMPLES = 256


def claim_of(query: Query) -> str:
    question = query.question
    where = "" if query.layer is None else f" at layer {query.layer}"
    epsilon = epsilon_of(question)
    if isinstance(question, HowFar):
        return f"how large |B - A| gets{where}"
    if isinstance(question, SameClass):
        return question.in_words()
    if epsilon is not None:
        return f"|B - A| < {epsilon:.15g}{where}"
    assert isinstance(question, Avoids)
    return f"no input meets the spec's {counted(len(question.cases), 'forbidden case')}"


def notes_on(query: Query, result: Result) -> tuple[str, ...]:
    notes = (
        _on_sameness(query, result),
        _on_softmax(query),
        _on_headers(query),
        _on_units(query, result),
        _on_counterexample(query, result),
        _on_confidence(query, result),
        _on_precision(result),
        _on_quantisers(query, result),
    )
    return tuple(note for note in notes if note)


def _on_sameness(query: Query, result: Result) -> str:
    """The commonest empty proof compares a file with itself."""
    may_be_same = result.nodes and result.lower_bound == 0 and query.arithmetic == "real"
    if not may_be_same or query.a.digest() != query.b.digest():
        return ""
    return "A and B are the same function here, with the same weights."


def _on_softmax(query: Query) -> str:
    ends = [network.logits() is not network for network in query.given]
    if not any(ends) or query.layer is not None:
        return ""
    if query.logits:
        return "The final Softmax or LogSoftmax is left off: the claim is about the logits."
    if all(ends):
        return "The final Softmax or LogSoftmax is part of the claim; --logits leaves it off."
    return (
        f"Only {'A' if ends[0] else 'B'} ends in Softmax or LogSoftmax, and it is compared as it "
        "stands; --logits leaves it off."
    )


def _on_headers(query: Query) -> str:
    a, b = query.given
    if query.units == "raw" or not headers_differ(a, b):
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
    if x is None or result.verdict == "verified" or query.layer is not None:
        return ""
    if not headers_differ(a, b) or a.output_size != b.output_size:
        return ""
    stated = a if a.header else b
    raw, normal = (x, to_network_units(stated, x))
    if query.units == "network":
        raw, normal = to_raw_units(stated, x), x
    gaps = {"network": _gap(a, b, normal), "raw": _gap(in_raw_units(a), in_raw_units(b), raw)}
    other = "raw" if query.units == "network" else "network"
    if not gaps[other] * _MUCH_CLOSER < gaps[query.units]:
        return ""
    return (
        f"At the worst input the networks differ by {gaps[query.units]:.3g} in {query.units} units "
        f"but by only {gaps[other]:.3g} in {other} units: try --units {other}."
    )


def _gap(a: Network, b: Network, x: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(np.abs(b(x) - a(x)).max())


def _on_counterexample(query: Query, result: Result) -> str:
    if result.counterexample is None:
        return ""
    if isinstance(query.question, SameClass):
        return _on_class_change(query.question, query.outputs, result.counterexample)
    if result.epsilon is None:
        return ""
    return (
        f"The networks differ by at least {rounded_down(result.lower_bound)}. `reludiff bound` on "
        "the same region gives an epsilon that can be proved."
    )


def _on_class_change(question: SameClass, classes: tuple[int, ...], found: Counterexample) -> str:
    sign = -1 if question.argmin else 1
    of_a, of_b = (sign * scores[list(classes)] for scores in (found.output_a, found.output_b))
    pick = int(of_a.argmax())
    rival = int(np.where(np.arange(len(classes)) == pick, -np.inf, of_b).argmax())
    note = f"There A picks class {classes[pick]}, and B scores class {classes[rival]} no worse."
    if question.confidence is not None:
        return note
    return (
        f"{note} Where a region crosses one of A's decision boundaries, almost any change moves "
        "that boundary a little. --confidence C asks only where A is at least that sure."
    )


def _on_confidence(query: Query, result: Result) -> str:
    """A claim about where A is sure says nothing if A is never that sure."""
    question = query.question
    if (
        result.verdict != "verified"
        or not isinstance(question, SameClass)
        or not question.confidence
    ):
        return ""
    scores = query.a(query.region.sample(_SAMPLES, np.random.default_rng(0)))[:, query.outputs]
    softmax = Softmax([range(len(query.outputs))])
    best = float(softmax(-scores if question.argmin else scores).max())
    if not best < question.confidence:
        return ""
    return (
        f"At {_SAMPLES} random inputs A's confidence is at most {rounded_up(best)}, so the claim "
        "may concern little or none of the region."
    )


def _on_precision(result: Result) -> str:
    if result.reason != "precision":
        return ""
    if result.upper_bound is None:
        return "No finite bound holds: a value may overflow."
    if result.error_floor is None:
        return "Rounding alone keeps the bounds from deciding this."
    return (
        f"Rounding alone allows a difference of {rounded_down(result.error_floor)} at some input, "
        f"so no smaller epsilon can be proved. Any above {rounded_up(result.upper_bound)} holds."
    )


def _on_quantisers(query: Query, result: Result) -> str:
    """A claim in float32 is taken to be about a runtime, whose defaults may break it."""
    if query.arithmetic != "float32" or result.verdict not in ("verified", "bounded"):
        return ""
    if not any(isinstance(s.activation, Quantize) for s in (*query.a.stages, *query.b.stages)):
        return ""
    return (
        "This assumes exact integer kernels. By default onnxruntime's saturate on x86 without "
        "VNNI: docs/arithmetic.md lists what is not covered, with remedies."
    )
