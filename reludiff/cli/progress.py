"""The verifier's progress on a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sized

from reludiff.claim.result import Progress
from reludiff.cli.printing import ProgressBar
from reludiff.engine.history import advice_if_hopeless
from reludiff.support.text import counted, rounded_down, rounded_up

_HISTORY_STEP = 1.05  # a day's search keeps a few hundred records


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
