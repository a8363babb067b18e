"""One result: its verdict, what was checked and what was found."""

from __future__ import annotations

from reludiff.result import Result
from reludiff.text import Table, counted, duration, index_ranges, rounded_down, rounded_up

_REASONS = {
    "timeout": "the time ran out",
    "precision": "rounding error is too large to settle it",
    "memory": "the memory ran out",
    "depth": "the depth limit was reached",
    "interrupted": "the run was interrupted",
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
    match result.verdict:
        case "verified":
            return "Verified: the claim holds for every input in the region."
        case "falsified":
            return "Falsified: an input in the region breaks the claim."
        case "unknown":
            return f"Unknown: {reason}, so the claim is neither proved nor refuted."
    ends = f"at least {rounded_down(result.lower_bound)}"
    if result.upper_bound is not None:
        ends += f" and at most {rounded_up(result.upper_bound)}"
    stopped = f" The gap is still open: {reason}." if reason else ""
    return f"Bounded: the largest difference is {ends}.{stopped}"


def scope(result: Result) -> list[tuple[str, str]]:
    """Return what was checked, as labels and values."""
    layer = "" if result.layer is None else f" of layer {result.layer}"
    return [
        ("Question" if result.verdict == "bounded" else "Claim", result.claim),
        ("Region", result.region),
        ("Outputs", index_ranges(result.outputs) + layer),
        ("Units", _UNITS[result.units]),
        ("Arithmetic", _ARITHMETIC[result.arithmetic]),
    ]


def findings(result: Result) -> list[tuple[str, str]]:
    """Return what was found, as labels and values. Both bounds are rounded outwards."""
    proved = "none that is finite"
    if result.upper_bound is not None:
        proved = f"|B - A| <= {rounded_up(result.upper_bound)} on the whole region"
    found = "none, since no input was tried"
    if result.worst_input is not None:
        found = f"|B - A| = {rounded_down(result.lower_bound)} at an actual input"
    fields = [("Proved bound", proved), ("Largest found", found)]
    if result.verdict == "unknown":
        fields.append(("Proved on", f"{rounded_down(100 * result.proved)}% of the region"))
    if result.error_floor is not None:
        fields.append(("Error floor", f"{rounded_up(result.error_floor)}, from rounding alone"))
    boxes = counted(result.nodes, "box", "boxes")
    return [*fields, ("Time", f"{duration(result.seconds)}, {boxes} bounded")]


def output_table(result: Result, most_rows: int) -> Table:
    """Return the bounds of each output, or of the widest ones where there are too many."""
    widest = sorted(result.per_output, key=lambda output: min(output.least, -output.most))
    title = "output" if len(widest) <= most_rows else f"{most_rows} widest outputs"
    return Table(
        (title, "B - A at least", "B - A at most", "largest found"),
        [
            (output, rounded_down(least), rounded_up(most), rounded_down(found))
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
