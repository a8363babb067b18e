"""One result: its verdict, what was checked and what was found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from reludiff.claim.result import (
    Classes,
    Counterexample,
    FloorPart,
    Named,
    Overflow,
    Parameters,
    Result,
)
from reludiff.report.blocks import Block, Fields, Notes
from reludiff.support.arrays import Floats
from reludiff.support.text import (
    Table,
    counted,
    duration,
    index_ranges,
    rounded_down,
    rounded_up,
    vector,
)

_MOST_OUTPUTS = 12
_MOST_TENSORS = 32

_REASONS = {
    "timeout": "the time ran out",
    "precision": "rounding error is too large to settle it",
    "memory": "the memory ran out",
    "depth": "the depth limit was reached",
    "interrupted": "the run was interrupted",
    "runtime": "a runtime does not compute what the bound covers",
}
_UNITS = {
    "network": "network units (what the first layer takes and the last gives)",
    "raw": "raw units (each .nnet header applied to inputs and outputs)",
}
_ARITHMETIC = {
    "real": "real numbers (the stored weights, with no rounding at run time)",
    "float32": "float32 (as executed, in any order of summation)",
}


def summary(result: Result, about: Sequence[tuple[str, str]] = ()) -> list[Block]:
    """Return the verdict, what was checked and what was found. `about` holds leading fields."""
    blocks: list[Block] = [
        headline(result),
        "",
        Fields([*about, *scope(result), *findings(result)]),
    ]
    if result.counterexample is not None:
        through = "the network" if result.alone else "both networks"
        blocks += ["", f"Counterexample, replayed through {through}:", Fields(witness(result))]
    if result.verdict == "bounded" and len(result.per_output) > 1:
        blocks += ["", output_table(result, _MOST_OUTPUTS)]
    if result.depth_bounds:
        blocks += ["", depth_table(result)]
    return [*blocks, Notes(result.notes)]


def counterexample_summary(found: Counterexample) -> list[Block]:
    return ["Counterexample:", Fields(_values(found))]


def headline(result: Result) -> str:
    """Return the verdict as a sentence."""
    reason = _REASONS[result.reason] if result.reason else ""
    if result.empty:
        return f"{result.verdict.capitalize()}, but empty: {result.empty}."
    if result.overflow and result.verdict == "unknown":
        return f"Unknown: {_overflow(result.overflow)}, so no bound holds."
    match result.verdict:
        case "verified" if result.alone:
            by = f", by a margin of at least {rounded_down(result.proved_margin)}"
            return f"Verified: every input keeps to the spec{by * _has_proved_margin(result)}."
        case "falsified" if result.alone:
            margin = f", with a margin of {rounded_up(result.margin)}" * (result.margin is not None)
            return f"Falsified: an input in the region violates the spec{margin}."
        case "verified":
            return "Verified: the claim holds for every input in the region."
        case "falsified":
            return "Falsified: an input in the region breaks the claim."
        case "unknown":
            return f"Unknown: {reason}, so the claim is neither proved nor refuted."
    ends = [f"at least {rounded_down(result.lower_bound)}"] * (result.worst_input is not None)
    ends += [f"at most {rounded_up(result.upper_bound)}"] * (result.upper_bound is not None)
    stopped = f" The gap is still open: {reason}." if reason else ""
    return f"Bounded: the largest difference is {' and '.join(ends)}.{stopped}"


def scope(result: Result) -> list[tuple[str, str]]:
    """Return what was checked, as labels and values."""
    layer = "" if result.layer is None else f" of layer {result.layer}"
    tensors = ", ".join(dict.fromkeys(name.rsplit("[", 1)[0] for name in result.output_names))
    return [
        ("Question" if result.verdict == "bounded" else "Claim", result.claim),
        ("Region", result.region),
        ("Outputs", index_ranges(result.outputs) + layer + f" ({tensors})" * bool(tensors)),
        ("Units", _UNITS[result.units]),
        ("Arithmetic", _ARITHMETIC[result.arithmetic] + ", as written" * result.as_written),
    ]


def findings(result: Result) -> list[tuple[str, str]]:
    """Return what was found, as labels and values. All bounds are rounded outwards."""
    fields = _margins(result) if result.alone else [*_margins(result), *_differences(result)]
    if result.overflow:
        found = f"{_overflow(result.overflow)}, for the input {vector(result.overflow.input)}"
        fields.append(("Found" if result.alone else "Largest found", found))
    elif result.worst_parameters and not result.counterexample:
        fields.append(("Found at", parameters_in_words(result.worst_parameters)))
    if runs := result.runtime:
        largest = f"reaches |B - A| = {rounded_down(runs.largest_difference)}"
        did = "was run" if result.alone else largest
        fields.append(("Runtime", f"{runs.name} {did} on {counted(runs.inputs, 'input')}"))
    if result.verdict == "unknown" and not result.withdrawn:
        fields.append(("Proved on", f"{_percent(result.proved)} of the region"))
    if result.error_floor is not None:
        fields.append(
            ("Error floor", f"no bound below {rounded_down(result.error_floor)} is provable")
        )
    if result.floor_parts:
        fields.append(("Made up of", "about " + ", ".join(map(_floor_part, result.floor_parts))))
    if result.weights_bound is not None:
        words = f"|B - A| <= {rounded_up(result.weights_bound)} if nothing were rounded"
        fields.append(("Weights alone", words))
    boxes = counted(result.nodes, "box", "boxes")
    return [*fields, ("Time", f"{duration(result.seconds)}, {boxes} bounded")]


def _percent(share: float) -> str:
    """The few boxes that close on the way down to a point are no share worth digits."""
    return "under 0.01%" if 0 < share < 1e-4 else f"{rounded_down(100 * share)}%"


def _has_proved_margin(result: Result) -> bool:
    return result.proved_margin is not None and result.proved_margin > 0


def _margins(result: Result) -> list[tuple[str, str]]:
    fields = []
    if result.proved_margin is not None:
        fields.append(
            ("Proved margin", f"at least {rounded_down(result.proved_margin)} everywhere")
        )
    if result.margin is not None:
        fields.append(("Least margin", f"{rounded_up(result.margin)} at an actual input"))
    return fields


def _differences(result: Result) -> list[tuple[str, str]]:
    proved = "none that is finite" if result.reason == "precision" else "none was reached"
    if result.withdrawn:
        proved = "none that holds for the runtime"
    if result.upper_bound is not None:
        proved = f"|B - A| <= {rounded_up(result.upper_bound)} on the whole region"
    found = "none, since no input was measured"
    if result.worst_input is not None:
        found = f"|B - A| = {rounded_down(result.lower_bound)} at an actual input"
    return [("Proved bound", proved)] + [("Largest found", found)] * (not result.overflow)


def witness(result: Result) -> list[tuple[str, str]]:
    """Return a result's counterexample as labels and values, with the classes for top-1."""
    assert result.counterexample is not None
    return [*picks(result), *_values(result.counterexample)]


def picks(result: Result) -> list[tuple[str, str]]:
    """For top-1, return the classes at the counterexample."""
    if result.classes is None or result.counterexample is None:
        return []
    return [("Classes", f"A picks {result.classes.a}, and {pick_of_b(result.classes)}")]


def pick_of_b(classes: Classes) -> str:
    return f"B {'ties it with' if classes.is_tie else 'picks'} {classes.b}"


def _values(found: Counterexample) -> list[tuple[str, str]]:
    parameters = dict(found.parameters or {})
    own = parameters.pop("input_b", None)
    fields = [("Parameters", parameters_in_words(parameters))] if parameters else []
    fields += _tensors("Input" if own is None else "A takes", found.input, found.named)
    fields += _tensors("Raw input", found.raw_input)
    fields += _tensors("B takes", own, found.named_b)
    if found.alone:
        return fields + _tensors("Output", found.output_a, found.named_output_a)
    fields += _tensors("A gives", found.output_a, found.named_output_a)
    return fields + _tensors("B gives", found.output_b, found.named_output_b)


def _tensors(
    label: str, values: Floats | None, named: Named | None = None
) -> list[tuple[str, str]]:
    """Return a line for a vector, or one for each of its named parts."""
    if named:
        return named_lines(label, named)
    return [] if values is None else [(label, vector(values))]


def named_lines(label: str, named: Named) -> list[tuple[str, str]]:
    """Return "age = 41" and so on, as values under one label."""
    lines = [f"{name} = {_shown(value)}" for name, value in named.items()]
    if len(lines) > _MOST_TENSORS:
        lines[_MOST_TENSORS:] = [f"... ({len(lines):,} in all)"]
    return [(label * (k == 0), line) for k, line in enumerate(lines)]


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return repr(value)
    if not hasattr(value, "__len__"):
        return format(value, "d" if isinstance(value, int) else ".9g")
    return repr(value) if any(isinstance(each, str) for each in value) else vector(value)


def _floor_part(part: FloorPart) -> str:
    names = {
        "weights": "the weights",
        "inputs": "rounding the inputs",
        "layer": f"layer {part.layer}",
        "rest": "the bounds' slack",
    }
    return f"{part.amount:.2g} from {names[part.source]}"


def parameters_in_words(parameters: Parameters) -> str:
    """Return what makes an input of its sample, and whether rounding has moved it."""
    shown = [f"{name} {_shown(value)}" for name, value in parameters.items() if name != "rounding"]
    rounding = parameters.get("rounding", 0.0)
    return ", ".join(shown) + f" (the input is rounded by up to {rounded_up(rounding)})" * bool(
        rounding
    )


def output_table(result: Result, most_rows: int) -> Table:
    """Return the bounds of each output, or of the widest ones where there are too many."""
    widest = sorted(result.per_output, key=lambda output: min(output.least, -output.most))
    title = "output" if len(widest) <= most_rows else f"{most_rows} widest outputs"
    names = dict(zip(result.outputs, result.output_names, strict=False))
    return Table(
        (title, "B - A at least", "B - A at most", "largest found"),
        [
            (
                names.get(output, output),
                rounded_down(least),
                rounded_up(most),
                None if result.worst_input is None else rounded_down(found),
            )
            for output, least, most, found in sorted(widest[:most_rows])
        ],
    )


def depth_table(result: Result) -> Table:
    """Return the bounds over all chosen outputs, and the boxes that closed, at each depth."""
    bounds = {
        depth: (rounded_down(min(least)), rounded_up(max(most)))
        for depth, least, most in result.depth_bounds
    }
    closed = dict(enumerate(result.closed_at_depth))
    return Table(
        ("depth", "B - A at least", "B - A at most", "boxes closed"),
        [
            (depth, *bounds.get(depth, (None, None)), closed.get(depth, 0))
            for depth in sorted(bounds | closed)
        ],
    )


def _overflow(overflow: Overflow) -> str:
    places = [f"layer {overflow.layer}"] * (overflow.layer is not None)
    places += [f"node '{overflow.node}'"] * bool(overflow.node)
    state = "undefined" if overflow.undefined else "infinite"
    return f"{overflow.network} is {state} at {', '.join(places) or 'its input'}"
