"""What differential testing found, and the verdict that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from reludiff.claim.result import SCHEMA, Result, Units, plain
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges

if TYPE_CHECKING:
    import onnx

    from reludiff.runtimes.feeds import Tensors

Kind = Literal["fault", "disagreement", "nan", "shape", "crash", "hang", "error"]
Outcome = Literal["same", "different", "undecided"]

NO_ANSWER = ("crash", "hang", "error")
_WHAT = {
    "fault": "gives values that rounding cannot explain",
    "disagreement": "disagrees with the other runtimes",
    "nan": "gives NaN or infinity",
    "shape": "gives the wrong number of values",
    "crash": "crashed",
    "hang": "hung",
    "error": "refused the model",
}


class Node(NamedTuple):
    operator: str
    name: str


class Reproducer(NamedTuple):
    """A small model, and the one sample, as a stack of one, on which it shows a finding."""

    model: onnx.ModelProto
    feeds: Tensors


@dataclass(frozen=True)
class Finding:
    """Something that a runtime did wrong.

    Attributes:
        kind: "fault" is a value outside the envelope, which rounding cannot explain. A
            "disagreement" is a gap beyond the tolerance that no envelope could judge. "error" means
            that the runtime refused the model.
        runtime: The one to blame; None where runtimes disagree and none is outvoted.
        sample: The index of an input that shows it.
        nodes: The fewest nodes that were found to show it.
        attribute: The node's attribute that the runtime ignores, if that is the cause.
    """

    kind: Kind
    runtime: str | None
    detail: str
    sample: int | None = None
    nodes: tuple[Node, ...] = ()
    attribute: str | None = None
    reproducer: Reproducer | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items() if name != "reproducer"}


@dataclass(frozen=True)
class LayerRow:
    """One matched layer. Errors are the largest over the samples and the layer's outputs.

    Attributes:
        index: Which of A's affine layers it is, counted from 0; `index_b` is the same for B.
        local_error: The difference when both layers get A's input to the layer.
        relative_error: The local error, as the relative change in the weights that it amounts to.
        threshold: The relative error above which this layer is flagged.
        accumulated_error: The difference when each model runs by itself.
        change_rate: LEMON's measure of how much the layer raises the accumulated error.
        verification: For a flagged layer, the bounds on the difference at its output.
    """

    index: int
    index_b: int
    name: str
    local_error: float
    relative_error: float
    threshold: float
    accumulated_error: float
    change_rate: float
    verification: Result | None = None

    @property
    def flagged(self) -> bool:
        return not self.relative_error <= self.threshold

    def to_json(self) -> dict[str, Any]:
        row = {name: _json(value) for name, value in vars(self).items()} | {"flagged": self.flagged}
        if not self.flagged:
            del row["verification"]
        return row


class RuntimeRow(NamedTuple):
    """How a runtime did on the untouched graph: "inside the envelope", say, or "crashed"."""

    name: str
    status: str


@dataclass(frozen=True)
class Comparison:
    """The answer of `difftest`.

    Attributes:
        verdict: "same" if no difference was found and no flag is left open; it is a proof only
            where `verification` says so.
        a, b: The two sides. Of several runtimes, these are the two that differ most.
        largest_difference: Between the untouched models' outputs; `worst_input` reaches it.
        d_mad, d_class: The largest over the samples, where there are labels.
        verification: The verifier's decision on epsilon at the outputs.
        restored: The same, for B with the flagged layers taken from A.
        runtimes: How each did, where runtimes are compared; `enveloped` says if by an envelope.
        at_points: Whether the verifier's boxes had no width, so that it only tested them.
        doubt: What neither a proof nor an envelope settles, and so keeps the verdict from "same".
    """

    verdict: Outcome
    summary: str
    a: str
    b: str
    samples: int
    epsilon: float | None = None
    outputs: tuple[int, ...] = ()
    units: Units = "network"
    largest_difference: float | None = None
    worst_sample: int | None = None
    worst_input: Floats | None = None
    d_mad: float | None = None
    d_class: float | None = None
    layers: tuple[LayerRow, ...] = ()
    verification: Result | None = None
    restored: Result | None = None
    runtimes: tuple[RuntimeRow, ...] = ()
    enveloped: bool = False
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    at_points: bool = False
    doubt: str = ""

    @property
    def blamed(self) -> list[int]:
        """The flagged layers' indices, worst first."""
        worst_first = sorted(self.layers, key=lambda row: -row.relative_error)
        return [row.index for row in worst_first if row.flagged]

    @property
    def interrupted(self) -> bool:
        results = (self.verification, self.restored, *(row.verification for row in self.layers))
        return any(result.reason == "interrupted" for result in results if result)

    def noting(self, *notes: str) -> Comparison:
        return replace(self, notes=(*self.notes, *notes))

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints. A number that is not finite becomes null."""
        values = {field.name: _json(getattr(self, field.name)) for field in fields(self)}
        return {"schema": SCHEMA, **values, "blamed": self.blamed}


def _json(value: Any) -> Any:
    if hasattr(value, "to_json"):
        return value.to_json()
    return [_json(item) for item in value] if type(value) is tuple else plain(value)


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
