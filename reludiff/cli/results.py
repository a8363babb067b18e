"""Results of the verifier, and its progress, on a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from reludiff.arrays import Floats
from reludiff.cli.printing import ProgressBar, print_fields, print_table, say
from reludiff.result import Counterexample, Progress, Result
from reludiff.summary import Table, depth_table, findings, headline, output_table, scope
from reludiff.text import counted, rounded_down, rounded_up

_MOST_VALUES = 12


def print_result(result: Result, about: Sequence[tuple[str, str]] = ()) -> None:
    """Print the verdict, what was checked and what was found. `about` holds leading fields."""
    say(headline(result))
    say()
    print_fields([*about, *scope(result), *findings(result)])
    if result.counterexample is not None:
        _print_counterexample(result.counterexample)
    if result.verdict == "bounded" and len(result.per_output) > 1:
        _print_outputs(result)
    if result.depth_bounds:
        say()
        print_table(*depth_table(result))
    print_notes(result.notes)


def print_notes(notes: Sequence[str]) -> None:
    """Print hints and warnings below a result."""
    if notes:
        say()
    for note in notes:
        say(f"Note: {note}")


def shown_on(bar: ProgressBar) -> Callable[[Progress], None]:
    """Return a callback that shows the share of the region that is proved, and the bounds."""

    def show(progress: Progress) -> None:
        found, proved = rounded_down(progress.lower_bound), rounded_up(progress.upper_bound)
        boxes = counted(progress.nodes, "box", "boxes")
        bar(progress.proved, 1.0, f"found {found}, bound {proved}, {boxes}")

    return show


def _print_counterexample(witness: Counterexample) -> None:
    vectors = {
        "Input": witness.input,
        "Raw input": witness.raw_input,
        "A gives": witness.output_a,
        "B gives": witness.output_b,
    }
    say()
    say("Counterexample, replayed through both networks:")
    print_fields((label, _vector(v)) for label, v in vectors.items() if v is not None)


def _vector(values: Floats) -> str:
    """Nine digits are enough to give back any float32 value."""
    shown = ", ".join(f"{value:.9g}" for value in values[:_MOST_VALUES])
    rest = f", ... (--json gives all {len(values):,})" if len(values) > _MOST_VALUES else ""
    return f"[{shown}{rest}]"


def _print_outputs(result: Result) -> None:
    table = output_table(result)
    say()
    if len(table.rows) > _MOST_VALUES:
        say(f"The {_MOST_VALUES} widest of {len(table.rows):,} outputs (--json gives all):")
        widths = [max(-output.least, output.most) for output in result.per_output]
        widest = sorted(range(len(widths)), key=widths.__getitem__, reverse=True)
        table = Table(table.header, [table.rows[k] for k in widest[:_MOST_VALUES]])
    print_table(*table)
