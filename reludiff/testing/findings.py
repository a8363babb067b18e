"""What differential testing found."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from reludiff.claim.result import SCHEMA, Result, Units, plain
from reludiff.support.arrays import Floats
from reludiff.support.presenting import presentable
from reludiff.support.text import counted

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

    def __str__(self) -> str:
        return f"{self.operator} '{self.name}'"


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
        snr, accumulated_snr: The signal-to-noise ratios of the two errors, in dB.
        expected_snr: The local one that the layer's formats lead to expect, if it shows any.
        excess: Its worst channel's error, over the most that those formats explain.
        nodes: The pools or resizes that are at fault, of those that count towards the layer.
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
    snr: float = math.inf
    expected_snr: float | None = None
    accumulated_snr: float = math.inf
    excess: float | None = None
    nodes: tuple[Node, ...] = ()

    @property
    def flagged(self) -> bool:
        return not self.relative_error <= self.threshold

    def to_json(self) -> dict[str, Any]:
        row = {name: _json(value) for name, value in vars(self).items()} | {"flagged": self.flagged}
        if not self.flagged:
            del row["verification"]
        return row


class Share(NamedTuple):
    """How many of some distinct inputs break the claim, and the index of the first that does.

    If they are independent draws from one source, then with that `confidence` at most the share
    `upper_bound` of its inputs break the claim. This proves nothing about any one of them.
    """

    broken: int
    inputs: int
    first: int | None
    upper_bound: float
    confidence: float


@dataclass(frozen=True)
class Drawn:
    """The test on inputs that were drawn from a region, beside those that were given."""

    region: str
    samples: int
    largest_difference: float
    worst_input: Floats
    share: Share

    def to_json(self) -> dict[str, Any]:
        return {name: _json(value) for name, value in vars(self).items()}


class RuntimeRow(NamedTuple):
    """How a runtime did on the untouched graph: "inside the envelope", say, or "crashed"."""

    name: str
    status: str


@presentable("comparison")
@dataclass(frozen=True, eq=False, repr=False)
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
        top1: Whether the claim is that B picks A's class, in place of an epsilon.
        share: How many of the samples break the claim, if there is one.
        drawn: The test of the region, if there are both samples and a region.
        timed_out: Whether the time limit cut the tests short.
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
    top1: bool = False
    share: Share | None = None
    drawn: Drawn | None = None
    timed_out: bool = False

    @property
    def proved(self) -> bool:
        """Whether the verdict "same" rests on a proof about a region, and not on tests alone."""
        is_verified = self.verification is not None and self.verification.verdict == "verified"
        return self.verdict == "same" and is_verified

    @property
    def broken(self) -> bool:
        """Whether an input that was run breaks the claim."""
        return any(
            share and share.broken for share in (self.share, self.drawn and self.drawn.share)
        )

    @property
    def blamed(self) -> list[int]:
        """The flagged layers' indices, worst first."""
        worst_first = sorted(self.layers, key=lambda row: -row.relative_error)
        return [row.index for row in worst_first if row.flagged]

    @property
    def interrupted(self) -> bool:
        results = (self.verification, self.restored, *(row.verification for row in self.layers))
        return any(result.reason == "interrupted" for result in results if result is not None)

    def noting(self, *notes: str) -> Comparison:
        return replace(self, notes=(*self.notes, *notes))

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints. A number that is not finite becomes null."""
        values = {field.name: _json(getattr(self, field.name)) for field in fields(self)}
        return {"schema": SCHEMA, **values, "blamed": self.blamed, "proved": self.proved}

    def __repr__(self) -> str:
        verdict = (
            f"{self.verdict} ({'proved' if self.proved else 'tested'})"
            if self.verdict == "same"
            else self.verdict
        )
        return (
            f"<Comparison {verdict}: {self.b} against {self.a}, {counted(self.samples, 'sample')}>"
        )


def _json(value: Any) -> Any:
    if hasattr(value, "to_json"):
        return value.to_json()
    return [_json(item) for item in value] if type(value) is tuple else plain(value)


def headline(finding: Finding) -> str:
    """Return who did what, and where."""
    what = (
        f"{finding.runtime} {_WHAT[finding.kind]}" if finding.runtime else "the runtimes disagree"
    )
    nodes = list(map(str, finding.nodes))
    if len(nodes) > 3:
        nodes[1:-1] = [f"{len(nodes) - 2} more nodes"]
    return f"{what} at {' + '.join(nodes)}" if nodes else what
