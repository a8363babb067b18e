"""Results of the verifier, and its progress, on a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized

from reludiff.claim.result import Counterexample, Progress, Result
from reludiff.cli.printing import ProgressBar, print_fields, print_notes, print_table, say
from reludiff.engine.history import advice_if_hopeless
from reludiff.report.many_results import verdict_table, worst_first
from reludiff.report.one_result import (
    depth_table,
    findings,
    headline,
    output_table,
    parameters_in_words,
    scope,
)
from reludiff.support.text import counted, rounded_down, rounded_up, vector

_MOST_VALUES = 12
_MOST_SAMPLES = 20
_HISTORY_STEP = 1.05  # a day's search keeps a few hundred records


def print_result(result: Result, about: Sequence[tuple[str, str]] = ()) -> None:
    """Print the verdict, what was checked and what was found. `about` holds leading fields."""
    say(headline(result))
    say()
    print_fields([*about, *scope(result), *findings(result)])
    if result.counterexample is not None:
        _print_counterexample(result.counterexample)
    if result.verdict == "bounded" and len(result.per_output) > 1:
        say()
        print_table(*output_table(result, _MOST_VALUES))
    if result.depth_bounds:
        say()
        print_table(*depth_table(result))
    print_notes(result.notes)


def print_samples(results: Sequence[Result]) -> None:
    """Print a row for each sample, or for the worst of many."""
    say()
    shown = sorted(worst_first(results)[:_MOST_SAMPLES])
    if len(shown) < len(results):
        say(f"The {len(shown)} worst of {len(results):,} samples (--json gives all):")
    print_table(*verdict_table("sample", ((k, results[k].to_json()) for k in shown)))


def shown_on(bar: ProgressBar, done: Sized | None = None) -> Callable[[Progress], None]:
    """Return a callback that shows a search's bounds, and the share of the region that is proved.

    Where the search is one of many, the bar counts the runs in `done`.
    """

    history: list[Progress] = []

    def show(progress: Progress) -> None:
        if history and (
            progress.seconds < history[-1].seconds or progress.nodes < history[-1].nodes
        ):
            history.clear()  # another search has begun
        if not history or progress.seconds >= _HISTORY_STEP * history[-1].seconds:
            history.append(progress)
        found, proved = rounded_down(progress.lower_bound), rounded_up(progress.upper_bound)
        note = f"found {found}, bound {proved}, {counted(progress.nodes, 'box', 'boxes')}"
        if advice := advice_if_hopeless(history):
            note += f". {advice}"
        if done is None:
            bar(progress.proved, 1.0, note)
        else:
            bar(len(done), note=note)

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
    fields = [(label, vector(v)) for label, v in vectors.items() if v is not None]
    if witness.parameters:
        fields.insert(0, ("Parameters", parameters_in_words(witness.parameters)))
    print_fields(fields)
