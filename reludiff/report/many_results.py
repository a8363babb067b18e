"""Many results taken together: those of a file of samples, or of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reludiff.claim.result import OutputBound, Result, largest_found
from reludiff.support.text import Table, duration, index_ranges, rounded_up

_MOST_NOTES = 10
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
    ranks = [
        (_WORST_FIRST.index(r.verdict), not r.empty, r.reason is None, -r.lower_bound)
        for r in results
    ]
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def combined(results: Sequence[Result], total: int) -> Result:
    """Return what the results for the first samples say of all `total` boxes.

    A box that was not reached has no bound, so then the union has neither a bound nor a proof.
    """
    worst = results[worst_first(results)[0]]
    at, largest = max(
        enumerate(results), key=lambda each: (each[1].lower_bound, each[1].worst_input is not None)
    )
    uppers = [result.upper_bound for result in results if result.upper_bound is not None]
    whole = replace(
        worst,
        region=f"{total:,} boxes, one for each sample; the worst is {worst.region}",
        upper_bound=max(uppers) if len(uppers) == total else None,
        lower_bound=largest.lower_bound,
        worst_input=largest.worst_input,
        worst_parameters=largest.worst_parameters and {"sample": at, **largest.worst_parameters},
        nodes=sum(result.nodes for result in results),
        seconds=sum(result.seconds for result in results),
        proved=sum(result.proved for result in results) / total,
        per_output=_per_output(results) if len(results) == total else (),
        closed_at_depth=(),
        depth_bounds=(),
        history=(),
        empty=_empty_samples(results, total) if worst.empty else None,
        overflow=next((result.overflow for result in results if result.overflow), None),
        a_changes_class=_in_any([result.a_changes_class for result in results], total),
        notes=(*worst.notes, *_other_notes(results, worst), *_where_a_changes(results)),
    )
    if whole.verdict == "falsified":
        return whole
    if len(results) < total:
        return replace(whole, verdict="unknown", reason="interrupted", empty=None)
    return replace(whole, reason="interrupted") if results[-1].reason == "interrupted" else whole


def _in_any(answers: Sequence[bool | None], total: int) -> bool | None:
    return True if any(answers) else False if answers.count(False) == total else None


def verdict_table(title: str, runs: Iterable[tuple[object, Mapping[str, Any]]]) -> Table:
    """Return a row for each of many runs, given as its label and its result's JSON object."""
    return Table(
        (title, "verdict", "proved bound", "largest found", "boxes", "time"),
        [(label, *_verdict_cells(run)) for label, run in runs],
    )


def caveats(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the notes on a batch's proofs and bounds, each once, with the lines that have it."""
    return _grouped("line", ((record["line"], _caveats_of(record)) for record in records))


def _caveats_of(run: Mapping[str, Any]) -> list[str]:
    empty = [f"The proof is empty: {run['empty']}."] if run.get("empty") else []
    return [*empty, *run["notes"]] if run["verdict"] in ("verified", "bounded") else []


def _other_notes(results: Sequence[Result], worst: Result) -> list[str]:
    """A warning about one sample's proof must not hide behind a worse sample."""
    own = (
        (k, [note for note in _caveats_of(vars(result)) if note not in worst.notes])
        for k, result in enumerate(results)
    )
    return _grouped("sample", own)[:_MOST_NOTES]


def _where_a_changes(results: Sequence[Result]) -> list[str]:
    """The worst sample's own note speaks of that sample alone."""
    note = "A itself changes class, or ties, around some of the samples."
    return _grouped("sample", ((k, [note]) for k, r in enumerate(results) if r.a_changes_class))


def _empty_samples(results: Sequence[Result], total: int) -> str | None:
    empty = [k for k, result in enumerate(results) if result.empty]
    which = f"{len(empty):,} of {total:,} samples ({index_ranges(empty)})"
    return f"for {which}, {results[empty[0]].empty}"


def _grouped(noun: str, notes: Iterable[tuple[int, Iterable[str]]]) -> list[str]:
    places: dict[str, list[int]] = {}
    for place, own in notes:
        for note in own:
            places.setdefault(note, []).append(place)
    return [
        f"{note} ({noun}{'s' * (len(at) > 1)} {index_ranges(at)})" for note, at in places.items()
    ]


def _verdict_cells(run: Mapping[str, Any]) -> tuple[object, ...]:
    if run["verdict"] == "error":
        return "error", None, None, None, None
    remark = "empty" if run.get("empty") else run["reason"]
    verdict = f"{run['verdict']} ({remark})" if remark else run["verdict"]
    bounds = rounded_up(run["upper_bound"]), largest_found(run)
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
