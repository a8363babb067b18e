"""The verdict that follows from what differential testing found, and its one line of summary."""

from __future__ import annotations

from dataclasses import replace

from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges
from reludiff.testing.findings import Comparison, Outcome, headline

_A_TEST = "This is a test and not a proof."


def decided(found: Comparison, two_models: bool, needs_proof: bool = False) -> Comparison:
    refusals = {f.runtime: f.detail for f in found.findings if f.kind == "error"}
    if found.runtimes and len(refusals) == len(found.runtimes):
        causes = "; ".join(f"{name} {detail}" for name, detail in refusals.items())
        raise InputError(f"no runtime can run the model: {causes}")
    verdict, summary = _of_findings(found, two_models) or (
        _of_models(found, needs_proof) if two_models else _of_runtimes(found)
    )
    return replace(found, verdict=verdict, summary=f"{verdict.capitalize()}: {summary}")


def _of_findings(found: Comparison, two_models: bool) -> tuple[Outcome, str] | None:
    """A refusal decides nothing, and nor does a disagreement that leaves a given claim unbroken."""
    tolerated = found.share is not None and not found.broken
    open_kinds = ("error", "disagreement") if tolerated else ("error",)
    for finding in found.findings:
        if finding.kind not in open_kinds:
            what = finding.detail if two_models and finding.kind == "nan" else headline(finding)
            return "different", f"{what}."
    if found.findings and not found.broken:
        first = found.findings[0]
        cause = first.detail.partition("refused the model")[2] if first.kind == "error" else ""
        return "undecided", f"{headline(first)}{cause.rstrip('.')}."
    return None


def _of_runtimes(found: Comparison) -> tuple[Outcome, str]:
    if found.broken:
        how = f"differ by {found.largest_difference:.4g}, which is beyond epsilon"
        how = "do not pick the same class" if found.top1 else how
        excuse = "" if found.timed_out else ", although rounding can explain it"
        return "different", f"the runtimes {how}{excuse}."
    if found.doubt:
        return "undecided", f"{found.doubt}; {_flagged(found)}."
    if found.blamed:
        return "undecided", f"{_flagged(found)}, and there is no envelope to judge by."
    inputs = counted(found.samples, "input")
    return "same", f"the runtimes agree on {inputs}, but for rounding. {_A_TEST}"


def _of_models(found: Comparison, needs_proof: bool) -> tuple[Outcome, str]:
    proof = found.verification
    if found.broken or (proof is not None and proof.verdict == "falsified"):
        return "different", f"{_breach(found)}; {_flagged(found)}."
    if found.share is None:
        return "undecided", f"{found.doubt}."
    within = "" if found.top1 else f"within epsilon = {found.epsilon:g}"
    inputs = counted(found.samples, "input")
    if found.drawn:
        inputs += f" and {found.drawn.samples:,} drawn from the region"
    tested = f"B is {within} on {inputs}" if within else f"B picks A's class on {inputs}"
    if found.doubt:
        return "undecided", f"{tested}, but {found.doubt}."
    if proof is not None and proof.verdict == "verified" and found.at_points:
        return "undecided", (
            f"{tested}; {_flagged(found)}. The verifier's boxes have no width, which makes it a "
            "test: give a region or a radius."
        )
    if proof is not None and proof.verdict == "verified":
        claim, where = within or "to pick A's class", f"Region of the proof: {proof.region}"
        return "same", f"B is proved {claim}; {_flagged(found)}. {where}."
    if needs_proof or proof is not None or found.blamed or not found.layers:
        return "undecided", f"{tested}, but that is not proved; {_flagged(found)}."
    return "same", f"{tested}, and no layer stands out. {_A_TEST}"


def _breach(found: Comparison) -> str:
    proof, share = found.verification, found.share
    if found.top1 and share and share.broken:
        return f"B does not pick A's class on {share.broken:,} of {counted(share.inputs, 'input')}"
    if found.top1:
        return "B does not pick A's class at an input of the region"
    largest = max(
        found.largest_difference or 0,
        found.drawn.largest_difference if found.drawn else 0,
        0 if proof is None else proof.lower_bound,
    )
    return f"B is {largest:.4g} from A, beyond epsilon = {found.epsilon:g}"


def _flagged(found: Comparison) -> str:
    rows = [row for row in found.layers if row.flagged]
    if not found.layers:
        return "no layers were compared"
    if len(rows) == len(found.layers) > 1:
        return "every layer differs by more than rounding"
    layers = [row.index for row in rows if not row.nodes]
    names = [str(node) for row in rows for node in row.nodes]
    count = len(layers) + len(names)
    if layers:
        names.append(f"layer{'s' * (len(layers) > 1)} {index_ranges(layers)}")
    return f"{' and '.join(names) or 'no layer'} stand{'s' * (count < 2)} out"
