"""One result: its verdict, what was checked and what was found."""

from __future__ import annotations

from reludiff.claim.result import FloorPart, Overflow, Parameters, Result
from reludiff.support.text import (
    Table,
    counted,
    duration,
    index_ranges,
    rounded_down,
    rounded_up,
    vector,
)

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


def headline(result: Result) -> str:
    """Return the verdict as a sentence."""
    reason = _REASONS[result.reason] if result.reason else ""
    if result.empty:
        return f"{result.verdict.capitalize()}, but empty: {result.empty}."
    if result.overflow and result.verdict == "unknown":
        return f"Unknown: {_overflow(result.overflow)}, so no bound holds."
    match result.verdict:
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
    return [
        ("Question" if result.verdict == "bounded" else "Claim", result.claim),
        ("Region", result.region),
        ("Outputs", index_ranges(result.outputs) + layer),
        ("Units", _UNITS[result.units]),
        ("Arithmetic", _ARITHMETIC[result.arithmetic] + ", as written" * result.as_written),
    ]


def findings(result: Result) -> list[tuple[str, str]]:
    """Return what was found, as labels and values. Both bounds are rounded outwards."""
    proved = "none that is finite" if result.reason == "precision" else "none was reached"
    if result.withdrawn:
        proved = "none that holds for the runtime"
    if result.upper_bound is not None:
        proved = f"|B - A| <= {rounded_up(result.upper_bound)} on the whole region"
    found = "none, since no input was measured"
    if result.worst_input is not None:
        found = f"|B - A| = {rounded_down(result.lower_bound)} at an actual input"
    if result.overflow:
        found = f"{_overflow(result.overflow)}, for the input {vector(result.overflow.input)}"
    fields = [("Proved bound", proved), ("Largest found", found)]
    if result.worst_parameters and not (result.counterexample or result.overflow):
        fields.append(("Found at", parameters_in_words(result.worst_parameters)))
    if runs := result.runtime:
        largest = f"|B - A| = {rounded_down(runs.largest_difference)}"
        fields.append(
            ("Runtime", f"{runs.name} reaches {largest} on {counted(runs.inputs, 'input')}")
        )
    if result.verdict == "unknown" and not result.withdrawn:
        fields.append(("Proved on", f"{rounded_down(100 * result.proved)}% of the region"))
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
    shown = [
        f"{name} {vector(value) if hasattr(value, '__len__') else format(value, '.9g')}"
        for name, value in parameters.items()
        if name != "rounding"
    ]
    rounding = parameters["rounding"]
    return ", ".join(shown) + f" (the input is rounded by up to {rounded_up(rounding)})" * bool(
        rounding
    )


def output_table(result: Result, most_rows: int) -> Table:
    """Return the bounds of each output, or of the widest ones where there are too many."""
    widest = sorted(result.per_output, key=lambda output: min(output.least, -output.most))
    title = "output" if len(widest) <= most_rows else f"{most_rows} widest outputs"
    return Table(
        (title, "B - A at least", "B - A at most", "largest found"),
        [
            (
                output,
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
