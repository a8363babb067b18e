"""The rows of a batch, taken together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from reludiff.claim.result import largest_found
from reludiff.claim.sign_off import WORST_FIRST, caveats_of, grouped
from reludiff.support.text import Table, duration, rounded_down, rounded_up


def tally(verdicts: Iterable[str], total: int) -> str:
    """Return "97 verified, 1 falsified, 2 not run"."""
    counts = Counter(verdicts)
    parts = [(counts[verdict], verdict) for verdict in reversed(WORST_FIRST)]
    parts.append((total - counts.total(), "not run"))
    return ", ".join(f"{count:,} {verdict}" for count, verdict in parts if count)


def worst_verdict(verdicts: Iterable[str]) -> str:
    """Return the verdict that stands for several."""
    return min(verdicts, key=WORST_FIRST.index)


def verdict_table(title: str, runs: Iterable[tuple[object, Mapping[str, Any]]]) -> Table:
    """Return a row for each of many runs, given as its label and its result's JSON object."""
    runs = list(runs)
    has_margins = any(run.get("alone") for _, run in runs)
    measures = ("proved", "worst found") if has_margins else ("proved bound", "largest found")
    return Table(
        (title, "verdict", *measures, "boxes", "time"),
        [(label, *_verdict_cells(run)) for label, run in runs],
    )


def caveats(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the notes on a batch's proofs and bounds, each once, with the lines that have it."""
    return grouped("line", ((record["line"], caveats_of(record)) for record in records))


def _verdict_cells(run: Mapping[str, Any]) -> tuple[object, ...]:
    if run["verdict"] == "error":
        return "error", None, None, None, None
    remark = "empty" if run.get("empty") else run["reason"]
    verdict = f"{run['verdict']} ({remark})" if remark else run["verdict"]
    bounds = rounded_up(run["upper_bound"]), largest_found(run)
    if run.get("alone"):
        proved, found = run["proved_margin"], run["margin"]
        bounds = (
            "none" if proved is None else f"margin {rounded_down(proved)}",
            "none" if found is None else f"margin {rounded_up(found)}",
        )
    return verdict, *bounds, run["nodes"], duration(run["seconds"])
