"""The tables and the cactus plot of a suite's outcomes."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from benchmarks.model import Case, Outcome, Outcomes
from reludiff.cli.printing import print_table, say
from reludiff.support.errors import require
from reludiff.support.text import rounded_up

Runs: TypeAlias = Sequence[tuple[Case, Outcome]]

# The speed-up is also given over the cases on which the other tool takes this many seconds:
# below, start-up costs dominate, and above, few cases would.
WINDOW = (1, 60)

# The known differences are rounded to four digits.
_FOUND_ROUNDING = 1 - 5e-4


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _against_reference(runs: Runs) -> float | None:
    pairs = [(run.nodes or 0, case.reference_nodes) for case, run in runs if case.reference_nodes]
    return sum(own for own, _ in pairs) / sum(other for _, other in pairs) if pairs else None


def _depths(runs: Runs) -> str | None:
    columns = itertools.zip_longest(*(run.closed_at_depth for _, run in runs), fillvalue=0)
    return " ".join(str(sum(column)) for column in columns) or None


def _bound(run: Outcome) -> float:
    return float("inf") if run.upper_bound is None else run.upper_bound


COLUMNS: dict[str, Callable[[Runs], object]] = {
    "nodes / reference": _against_reference,
    "peak MB": lambda runs: max(run.peak_megabytes or 0 for _, run in runs) or None,
    "idle share": lambda runs: _median(run.idle_share for _, run in runs),
    "median bound": lambda runs: _median(_bound(run) for _, run in runs),
    "median bound / found": lambda runs: _median(
        _bound(run) / run.lower_bound for _, run in runs if run.lower_bound
    ),
    "closed at depth 0, 1, ...": _depths,
}


def print_cases(cases: Sequence[Case], outcomes: Outcomes, columns: Sequence[str]) -> None:
    rows = [
        (
            *(case.title, tool, run.verdict + (f" ({run.reason[:20]})" if run.reason else "")),
            *(run.seconds, run.nodes, run.lower_bound, rounded_up(run.upper_bound)),
            *(COLUMNS[column]([(case, run)]) for column in columns),
        )
        for case in cases
        for tool, run in outcomes[case.title].items()
    ]
    print_table(("case", "tool", "verdict", "seconds", "nodes", "found", "bound", *columns), rows)


def print_totals(cases: Sequence[Case], outcomes: Outcomes, columns: Sequence[str]) -> None:
    rows = [
        (
            *(group, tool, len(runs), sum(run.solved for _, run in runs)),
            sum(run.verdict == "falsified" for _, run in runs),
            sum(run.seconds for _, run in runs),
            sum(run.nodes or 0 for _, run in runs),
            *(COLUMNS[column](runs) for column in columns),
        )
        for group, tool, runs in _grouped(cases, outcomes)
    ]
    header = ("group", "tool", "cases", "solved", "falsified", "seconds", "nodes", *columns)
    print_table(header, rows)


def print_speed_ups(cases: Sequence[Case], outcomes: Outcomes, first: str) -> None:
    rows = [
        (group, tool, *speed_ups([(outcomes[case.title][first], run) for case, run in runs]))
        for group, tool, runs in _grouped(cases, outcomes)
        if tool != first
    ]
    if rows:
        say()
        say(f"Speed-up of '{first}'. A total counts open cases at the time spent on them.")
        say("A geometric mean is over the cases that both solved.")
        window = f"{WINDOW[0]}-{WINDOW[1]} s"
        means = ("both solved", "mean", f"it took {window}", "mean there")
        print_table(("group", "over", "total", *means, "slower on", "only it solved"), rows)


def speed_ups(pairs: Sequence[tuple[Outcome, Outcome]]) -> tuple[float | int | None, ...]:
    """Compare our outcomes with another tool's, in the order of the table's columns."""
    both = [(own, other) for own, other in pairs if own.solved and other.solved]
    ratios = [other.seconds / own.seconds for own, other in both]
    within = [
        other.seconds / own.seconds
        for own, other in both
        if WINDOW[0] <= other.seconds <= WINDOW[1]
    ]
    return (
        sum(other.seconds for _, other in pairs) / sum(own.seconds for own, _ in pairs),
        *(len(ratios), statistics.geometric_mean(ratios) if ratios else None),
        *(len(within), statistics.geometric_mean(within) if within else None),
        sum(ratio < 1 for ratio in ratios),
        sum(other.solved and not own.solved for own, other in pairs),
    )


def faults(cases: Sequence[Case], outcomes: Outcomes) -> Iterator[str]:
    """Name the runs that failed, and those that contradict another run or a known difference."""
    for case in cases:
        runs = outcomes[case.title]
        verdicts = {tool: run.verdict for tool, run in runs.items()}
        if {"verified", "falsified"} <= set(verdicts.values()):
            yield f"{case.title}: the verdicts conflict: {verdicts}"
        for tool, run in runs.items():
            if run.verdict == "failed":
                yield f"{case.title}: {tool} failed: {run.reason}"
            elif _bound(run) < case.found * _FOUND_ROUNDING:
                yield f"{case.title}: {tool} proved {run.upper_bound}, but {case.found} is reached"


def plot_cactus(cases: Sequence[Case], outcomes: Outcomes, title: str, path: Path) -> None:
    """Draw how many cases each tool solves within a given time per case."""
    figure = require("matplotlib.figure", "report").Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for tool, runs in _by_tool(cases, outcomes).items():
        times = sorted(run.seconds for _, run in runs if run.solved)
        axes.plot(range(1, len(times) + 1), times, ".-", label=f"{tool}: {len(times)}/{len(runs)}")
    axes.set(title=title, xlabel="cases solved", ylabel="seconds per case")
    if any(run.solved for runs in outcomes.values() for run in runs.values()):
        axes.set_yscale("log")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)


def _by_tool(cases: Sequence[Case], outcomes: Outcomes) -> dict[str, list[tuple[Case, Outcome]]]:
    runs: dict[str, list[tuple[Case, Outcome]]] = {}
    for case in cases:
        for tool, run in outcomes[case.title].items():
            runs.setdefault(tool, []).append((case, run))
    return runs


def _grouped(cases: Sequence[Case], outcomes: Outcomes) -> Iterator[tuple[str, str, Runs]]:
    names = dict.fromkeys(case.group for case in cases)
    groups = {name: [case for case in cases if case.group == name] for name in names}
    for name, members in (groups | ({"all": list(cases)} if len(groups) > 1 else {})).items():
        for tool, runs in _by_tool(members, outcomes).items():
            yield name, tool, runs
