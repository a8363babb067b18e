"""What a run found, as plain data."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from reludiff.network import Arithmetic
from reludiff.support.arrays import Floats
from reludiff.support.presenting import presentable
from reludiff.support.text import rounded_down, rounded_up

SCHEMA = 1

_MOST_IN_REPR = 4

Verdict = Literal["verified", "falsified", "unknown", "bounded"]
Reason = Literal["timeout", "precision", "memory", "depth", "interrupted", "runtime"]
Units = Literal["network", "raw"]
Method = Literal["auto", "reludiff", "reluval", "deeppoly"]


Parameters: TypeAlias = dict[str, Any]
"""What makes an input of a sample: `brightness`, `contrast`, `directions` and `offsets`, as far as
they are in use, and in a union the `sample`. The input is within `rounding` of what these give.
Where the networks' inputs are not all tied, `input_b` is B's."""

Named: TypeAlias = dict[str, Any]
"""Values by name: a number or a word for a single entry, and a flat list for a tensor."""


class _Replayed(NamedTuple):
    input: Floats
    output_a: Floats
    output_b: Floats
    raw_input: Floats | None = None


@presentable("one_result", "counterexample_summary")
class Counterexample(_Replayed):
    """An input inside the region, with the outputs that replaying it gave.

    It is a tuple of the first four attributes. Its arrays are flat.

    Attributes:
        input: What A takes, in network units. So does B, unless the parameters have `input_b`.
        output_a: What A gives there.
        output_b: What B gives there. In a claim about one network, this is A's output again.
        raw_input: The input in raw units, where a `.nnet` header applies.
        parameters: What makes the input of its sample, such as `brightness`, in the region's units.
        named: The input, in the region's units, by the names of its tensors or columns if any.
        named_b: The same for B's input, where that is its own.
        named_output_a: A's output by the names of its tensors, if there are several.
        named_output_b: The same for B's output.
    """

    parameters: Parameters | None = None
    named: Named | None = None
    named_b: Named | None = None
    named_output_a: Named | None = None
    named_output_b: Named | None = None
    alone: bool = False

    def with_parameters(self, parameters: Parameters | None) -> Counterexample:
        return self.noting(parameters=parameters)

    def noting(self, **attributes: object) -> Counterexample:
        """Return a copy with other values for attributes that are no part of the tuple."""
        witness = copy.copy(self)
        vars(witness).update(attributes)
        return witness

    def to_json(self) -> dict[str, Any]:
        """Return the object in `--json`."""
        fields = self._asdict() | vars(self) | {"alone": None}
        if self.alone:
            fields["output_b"] = fields["named_output_b"] = None
        return {name: plain(values) for name, values in fields.items() if values is not None}

    def __repr__(self) -> str:
        first = ", ".join(f"{value:.6g}" for value in self.input[:_MOST_IN_REPR])
        return f"<Counterexample at [{first}{', ...' * (len(self.input) > _MOST_IN_REPR)}]>"


class Classes(NamedTuple):
    """For top-1: A's class at the centre of a sample's region, and both at the counterexample.

    With `is_tie`, B scores `b` just as it scores `a`. Where A changes class in the region but has
    no tie at the centre, `centre_b` is B's class there.
    """

    centre: int | None = None
    a: int | None = None
    b: int | None = None
    is_tie: bool = False
    centre_b: int | None = None

    @property
    def differ_at_centre(self) -> bool:
        return self.centre_b not in (None, self.centre)


class Overflow(NamedTuple):
    """An input, in the region's units, at which network "A" or "B" gives no number.

    It first does so at `node`, which belongs to `layer` or follows it. Either a value
    overflows there, or the node is `undefined`: its argument is outside its domain.
    """

    network: str
    layer: int | None
    node: str
    input: Floats
    undefined: bool = False


class RuntimeRuns(NamedTuple):
    """What a runtime gave on so many inputs. The worst one is in the region's units."""

    name: str
    inputs: int
    largest_difference: float
    worst_input: Floats


class OutputBound(NamedTuple):
    """For one output: `least <= B - A <= most` is proved, and abs(B - A) = `found` was reached."""

    output: int
    least: float
    most: float
    found: float


class FloorPart(NamedTuple):
    """An estimate of what one source adds to an error floor.

    The sources are the changed "weights", the rounding of the "inputs" and of each "layer", and the
    "rest": float32's own errors, and what the bounds lose on neurons that rounding makes unstable.
    """

    source: Literal["weights", "inputs", "layer", "rest"]
    layer: int | None
    amount: float


class DepthBound(NamedTuple):
    """What splitting `depth` times proves of B - A, with one entry per chosen output."""

    depth: int
    least: tuple[float, ...]
    most: tuple[float, ...]


class Progress(NamedTuple):
    """The state of a running search. `proved` is the share of the region that is closed."""

    seconds: float
    nodes: int
    proved: float
    lower_bound: float
    upper_bound: float | None


@presentable("one_result")
@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The answer of `verify` or `bound`.

    Test `proves`, since any result is true, with a warning unless it is a proof. It prints as the
    command does, can be pickled, and compares by what was found, not by the time or the boxes.

    Attributes:
        verdict: "verified", "falsified" or "unknown". `bound` gives "bounded" or "unknown".
        reason: Why the verdict is `unknown`, or why `bound` stopped short of its gap. Ctrl-C
            gives "interrupted" with any verdict, so that a caller can stop too.
        upper_bound: Proved for max abs(B - A) over the region and the chosen outputs, whatever the
            verdict; None if no finite bound was reached, or if it is `withdrawn`.
        lower_bound: The largest difference seen at a real input, which is `worst_input`. If that
            is None, nothing was measured.
        counterexample: An input that breaks the claim, if the verdict is "falsified".
        outputs: The indices of the outputs that were checked.
        output_names: What each of those is called, if the model has several output tensors.
        classes: For top-1, the classes that the networks pick.
        worst_parameters: Those of `worst_input`, in a region that has any.
        worst_input: Where `lower_bound` was reached. For one network, where `margin` was.
        per_output: The bounds on B - A for each chosen output.
        epsilon: The claim's, if it has one plain epsilon.
        proved: The share of the region on which the claim is proved.
        nodes: How many boxes were bounded.
        seconds: Solving time, with the attack and without reading files.
        claim: The question, in words.
        region: The region, in words.
        error_floor: A bound that rounding alone forces at some input, so that no smaller epsilon
            can be proved. Given when it is what stopped the search.
        floor_parts: Where that floor comes from, if the networks round.
        weights_bound: With them, a bound on abs(B - A) over the reals if neither network rounded.
        closed_at_depth: How many boxes closed after 0, 1, 2, ... splits.
        depth_bounds: The bounds at each depth, when a depth was given.
        history: The bounds over time, thinned to a few hundred points.
        idle_share: The share of the threads' time spent waiting for work or for the lock.
        notes: Hints and warnings for a person to read.
        empty: Why a proof or a bound says nothing of how close the networks are, if it does not.
        a_changes_class: For top-1, whether A by itself leaves the class that it picks at the centre
            of a box, or ties it. None if that was not settled.
        overflow: Where a network was seen to overflow, or to be undefined.
        runtime: What the runtime that was asked for gave.
        withdrawn: The bounds are left out, since a runtime is known or seen to leave them.
        alone: The claim is about one network and its spec, so nothing here is about a difference.
        margin: For any question but one epsilon: the least that a real input was seen to stay clear
            of a violation by, in the units of the outputs. It is not positive at a counterexample.
        proved_margin: Every input stays clear by at least this much, if that is known.
        failed_writes: For each file that was asked for and could not be written, its name and why.
    """

    verdict: Verdict
    reason: Reason | None
    upper_bound: float | None
    lower_bound: float
    counterexample: Counterexample | None
    outputs: tuple[int, ...]
    nodes: int = field(compare=False)
    seconds: float = field(compare=False)
    claim: str
    region: str
    epsilon: float | None = None
    units: Units = "network"
    arithmetic: Arithmetic = "real"
    method: Method = "auto"
    layer: int | None = None
    logits: bool = False
    proved: float = field(default=0.0, compare=False)
    error_floor: float | None = None
    worst_input: Floats | None = None
    per_output: tuple[OutputBound, ...] = ()
    closed_at_depth: tuple[int, ...] = field(default=(), compare=False)
    depth_bounds: tuple[DepthBound, ...] = ()
    history: tuple[Progress, ...] = field(default=(), compare=False)
    idle_share: float = field(default=0.0, compare=False)
    notes: tuple[str, ...] = ()
    empty: str | None = None
    overflow: Overflow | None = None
    as_written: bool = False
    runtime: RuntimeRuns | None = None
    withdrawn: bool = False
    failed_writes: tuple[str, ...] = ()
    worst_parameters: Parameters | None = None
    a_changes_class: bool | None = None
    floor_parts: tuple[FloorPart, ...] = ()
    weights_bound: float | None = None
    alone: bool = False
    margin: float | None = None
    proved_margin: float | None = None
    classes: Classes | None = None
    output_names: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints. A number that is not finite becomes null."""
        left_out = ("history", "failed_writes")
        fields = {name: value for name, value in vars(self).items() if name not in left_out}
        if self.alone:
            first = {name: fields[name] for name in ("verdict", "margin", "proved_margin")}
            fields = first | fields | {"upper_bound": None, "lower_bound": None, "per_output": ()}
        return {"schema": SCHEMA} | {name: plain(value) for name, value in fields.items()}

    @property
    def proves(self) -> bool:
        """Whether the verdict is "verified" or "bounded", and the proof is not `empty`."""
        return self.verdict in ("verified", "bounded") and not self.empty

    def __bool__(self) -> bool:
        """Programs test whether they have a result at all, so even a refutation is true."""
        if not self.proves:
            warnings.warn(
                "a Result is true even if it proves nothing, as this one: test its `proves`, or "
                "whether it `is not None`",
                stacklevel=2,
            )
        return True

    def __repr__(self) -> str:
        remark = "empty" if self.empty else self.reason
        verdict = f"{self.verdict} ({remark})" if remark else self.verdict
        bound = f", bound {rounded_up(self.upper_bound)}" * (self.upper_bound is not None)
        if self.proved_margin is not None:
            bound = f", proved margin {rounded_down(self.proved_margin)}"
        elif self.alone:
            bound = ""
        return f"<Result {verdict}: {self.claim}{bound}>"


def largest_found(run: Mapping[str, Any]) -> str:
    """Return the largest difference in a result's JSON object. Where none is known, it is not 0."""
    if run.get("overflow"):
        return "undefined" if run["overflow"].get("undefined") else "overflow"
    return "none" if run.get("worst_input", []) is None else rounded_down(run["lower_bound"])


def plain(value: Any) -> Any:
    """Return results, arrays and containers as data that JSON can hold."""
    if isinstance(value, Counterexample | Result):
        return value.to_json()
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not abs(value) < float("inf"):
        return None
    return value
