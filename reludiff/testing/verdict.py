"""From all that was found to a verdict, and the sentence that gives it."""

from __future__ import annotations

from dataclasses import replace

from reludiff.errors import InputError
from reludiff.testing.findings import Comparison, Finding, Outcome
from reludiff.text import counted, index_ranges

_WHAT = {
    "fault": "gives values that rounding cannot explain",
    "disagreement": "disagrees with the other runtimes",
    "nan": "gives NaN or infinity",
    "shape": "gives the wrong number of values",
    "crash": "crashed",
    "hang": "hung",
    "error": "refused the model",
}


def decided(found: Comparison, needs_proof: bool = False) -> Comparison:
    refusals = {f.runtime: f.detail for f in found.findings if f.kind == "error"}
    if found.runtimes and len(refusals) == len(found.runtimes):
        causes = "; ".join(f"{name} {detail}" for name, detail in refusals.items())
        raise InputError(f"no runtime can run the model: {causes}")
    verdict, summary = _of_findings(found) or (
        _of_runtimes(found) if found.runtimes else _of_models(found, needs_proof)
    )
    return replace(found, verdict=verdict, summary=f"{verdict.capitalize()}: {summary}")


def headline(finding: Finding) -> str:
    """Return who did what, and where."""
    what = (
        f"{finding.runtime} {_WHAT[finding.kind]}" if finding.runtime else "the runtimes disagree"
    )
    nodes = [f"{node.operator} '{node.name}'" for node in finding.nodes]
    if len(nodes) > 3:
        nodes[1:-1] = [f"{len(nodes) - 2} more nodes"]
    return f"{what} at {' + '.join(nodes)}" if nodes else what


def _beyond_epsilon(found: Comparison) -> bool:
    difference, epsilon = found.largest_difference, found.epsilon
    return difference is not None and epsilon is not None and difference >= epsilon


def _of_findings(found: Comparison) -> tuple[Outcome, str] | None:
    """A refusal decides nothing, and nor does a disagreement that stays within a given epsilon."""
    tolerated = found.epsilon is not None and not _beyond_epsilon(found)
    open_kinds = ("error", "disagreement") if tolerated else ("error",)
    for finding in found.findings:
        if finding.kind not in open_kinds:
            what = headline(finding) if found.runtimes or finding.kind != "nan" else finding.detail
            return "different", f"{what}."
    if found.findings and not _beyond_epsilon(found):
        return "undecided", f"{headline(found.findings[0])}."
    return None


def _of_runtimes(found: Comparison) -> tuple[Outcome, str]:
    if _beyond_epsilon(found):
        return "different", (
            f"the runtimes differ by {found.largest_difference:.4g}, "
            "which is beyond epsilon, although rounding can explain it."
        )
    if found.doubt:
        return "undecided", f"{found.doubt}; {_flagged(found)}."
    if found.blamed:
        return "undecided", f"{_flagged(found)}, and there is no envelope to judge by."
    return "same", f"the runtimes agree on {counted(found.samples, 'input')}, but for rounding."


def _of_models(found: Comparison, needs_proof: bool) -> tuple[Outcome, str]:
    proof = found.verification
    epsilon = f"epsilon = {found.epsilon:g}"
    if _beyond_epsilon(found) or (proof and proof.verdict == "falsified"):
        largest = max(found.largest_difference or 0, proof.lower_bound if proof else 0)
        return "different", f"B is {largest:.4g} from A, beyond {epsilon}; {_flagged(found)}."
    tested = f"B is within {epsilon} on {counted(found.samples, 'input')}"
    if found.doubt:
        return "undecided", f"{tested}, but {found.doubt}."
    if proof and proof.verdict == "verified" and found.at_points:
        return "undecided", (
            f"{tested}; {_flagged(found)}. The verifier's boxes have no width, which makes it a "
            "test: give a region or a radius."
        )
    if proof and proof.verdict == "verified":
        where = f"Region of the proof: {proof.region}"
        return "same", f"B is proved within {epsilon}; {_flagged(found)}. {where}."
    if needs_proof or proof or found.blamed or not found.layers:
        return "undecided", f"{tested}, but that is not proved; {_flagged(found)}."
    return "same", f"{tested}, and no layer stands out. This is a test and not a proof."


def _flagged(found: Comparison) -> str:
    blamed = sorted(found.blamed)
    if not found.layers:
        return "no layers were compared"
    if len(blamed) < 2:
        return f"layer {blamed[0]} stands out" if blamed else "no layer stands out"
    if len(blamed) == len(found.layers):
        return "every layer differs by more than rounding"
    return f"layers {index_ranges(blamed)} stand out"
