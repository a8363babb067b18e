"""Many results taken together: those of a file of samples, or of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reludiff.result import OutputBound, Result
from reludiff.text import Table, duration, index_ranges, rounded_down, rounded_up

_WORST_FIRST = ("error", "falsified", "unknown", "bounded", "verified")


def tally(verdicts: Iterable[str], total: int) -> str:
    """Return "97 verified, 1 falsified, 2 not run"."""
    counts = Counter(verdicts)
    parts = [(counts[verdict], verdict) for verdict in reversed(_WORST_FIRST)]
    parts.append((total - counts.total(), "not run"))
    return ", ".join(f"{count:,} {verdict}" for count, verdict in parts if count)


def worst_verdict(verdicts: Iterable[str]) -> str:
    """Return the verdict that stands for several."""
    return min(verdicts, key=_WORST_FIRST.index)


def worst_first(results: Sequence[Result]) -> list[int]:
    """Return the samples' numbers in order of their verdicts, then of the differences found."""
    ranks = [(_WORST_FIRST.index(r.verdict), r.reason is None, -r.lower_bound) for r in results]
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def combined(results: Sequence[Result], total: int) -> Result:
    """Return what the results for the first samples say of all `total` boxes.

    A box that was not reached has no bound, so then the union has neither a bound nor a proof.
    """
    worst = results[worst_first(results)[0]]
    largest = max(results, key=lambda result: result.lower_bound)
    uppers = [result.upper_bound for result in results if result.upper_bound is not None]
    whole = replace(
        worst,
        region=f"{total:,} boxes, one for each sample; the worst is {worst.region}",
        upper_bound=max(uppers) if len(uppers) == total else None,
        lower_bound=largest.lower_bound,
        worst_input=largest.worst_input,
        nodes=sum(result.nodes for result in results),
        seconds=sum(result.seconds for result in results),
        proved=sum(result.proved for result in results) / total,
        per_output=_per_output(results) if len(results) == total else (),
        closed_at_depth=(),
        depth_bounds=(),
        history=(),
    )
    stopped = len(results) < total or results[-1].reason == "interrupted"
    if not stopped or whole.verdict == "falsified":
        return whole
    verdict = "unknown" if whole.verdict == "verified" else whole.verdict
    return replace(whole, verdict=verdict, reason="interrupted")


def verdict_table(title: str, runs: Iterable[tuple[object, Mapping[str, Any]]]) -> Table:
    """Return a row for each of many runs, given as its label and its result's JSON object."""
    return Table(
        (title, "verdict", "proved bound", "largest found", "boxes", "time"),
        [(label, *_verdict_cells(run)) for label, run in runs],
    )


def caveats(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the notes on a batch's proofs and bounds, each once, with the lines that have it."""
    lines: dict[str, list[int]] = {}
    for record in records:
        for note in record["notes"] if record["verdict"] in ("verified", "bounded") else ():
            lines.setdefault(note, []).append(record["line"])
    return [f"{note} (line{'s' * (len(at) > 1)} {index_ranges(at)})" for note, at in lines.items()]


def _verdict_cells(run: Mapping[str, Any]) -> tuple[object, ...]:
    if run["verdict"] == "error":
        return "error", None, None, None, None
    verdict = f"{run['verdict']} ({run['reason']})" if run["reason"] else run["verdict"]
    bounds = rounded_up(run["upper_bound"]), rounded_down(run["lower_bound"])
    return verdict, *bounds, run["nodes"], duration(run["seconds"])


def _per_output(results: Sequence[Result]) -> tuple[OutputBound, ...]:
    if len({len(result.per_output) for result in results}) > 1:
        return ()
    return tuple(
        OutputBound(
            bounds[0].output,
            min(bound.least for bound in bounds),
            max(bound.most for bound in bounds),
            max(bound.found for bound in bounds),
        )
        for bounds in zip(*(result.per_output for result in results), strict=True)
    )
