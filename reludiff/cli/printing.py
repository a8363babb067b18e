"""Tables, JSON and progress bars for every command. Users' names are made harmless on the way."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

from reludiff.report.blocks import Block, Fields, Notes, as_plain_text
from reludiff.support.files import writing
from reludiff.support.text import Table, duration, harmless

_SECONDS_BEFORE_A_BAR = 1.0
_SECONDS_BETWEEN_LINES = 30.0


def say(line: str = "") -> None:
    """Print one line of a result."""
    print_text(harmless(line))


def print_text(text: str) -> None:
    """Print and flush, so that the text is out before any file is written, or fail as a file."""
    with writing("standard output"):
        if sys.stdout is None:
            raise OSError("it is closed")
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def print_aside(text: str) -> None:
    """Print on standard error. If that fails there is nowhere to say so, and the work goes on."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(f"{text}\n")


def warn(line: str) -> None:
    """Print one line on standard error."""
    print_aside(f"reludiff: {harmless(line)}")


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print a summary, or a part of one."""
    if text := as_plain_text(blocks):
        print_text(text)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print labels and their values in two columns."""
    print_blocks([Fields(list(fields))])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns."""
    print_blocks([Table(tuple(header), [*map(tuple, rows)])])


def print_notes(notes: Sequence[str]) -> None:
    """Print hints and warnings below a result."""
    print_blocks([Notes(notes)])


def print_json(value: object) -> None:
    """Print one line of standard JSON. NumPy values become plain ones, NaN and infinity null."""
    import json

    from reludiff.claim.result import plain

    print_text(json.dumps(plain(value), allow_nan=False))


class ProgressBar:
    """A bar on standard error, if that is a terminal and the work has lasted a second.

    With no terminal it writes a line every 30 seconds, from a thread, however rarely it is called.
    Call it with how much is done so far; it serves as a `progress(done, total)` callback:

        with ProgressBar("mutants", total=100, unit="mutant") as bar:
            bar(17, note="3 survive")

    With no unit it shows only the percentage; "B" counts bytes.
    """

    def __init__(self, title: str, total: float | None = None, unit: str = "") -> None:
        self._title, self._total, self._unit = harmless(title), total, unit
        self._started = time.monotonic()
        self._done, self._note = 0.0, ""
        self._is_on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._has_ended = threading.Event()
        self._lines = threading.Thread(target=self._write_lines, daemon=True)
        self._bar: Any = None

    def __enter__(self) -> Self:
        if not self._is_on_terminal:
            self._lines.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._has_ended.set()
        if self._lines.is_alive():
            self._lines.join()
        self.clear()

    def __call__(self, done: float, total: float | None = None, note: str = "") -> None:
        self._total = self._total if total is None else total
        self._done, self._note = done, note
        if self._bar is None:
            if not self._is_on_terminal or time.monotonic() < self._started + _SECONDS_BEFORE_A_BAR:
                return
            self._bar = self._open(done, note)
        self._bar.total = self._total
        self._bar.set_postfix_str(harmless(note), refresh=False)
        self._bar.update(done - self._bar.n)

    def clear(self) -> None:
        """Take the bar off the screen, so that a line can be printed. The next call restores it."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _write_lines(self) -> None:
        while not self._has_ended.wait(_SECONDS_BETWEEN_LINES):
            if self._unit:
                amount = f"{self._done:,.0f}" + (f" of {self._total:,.0f}" if self._total else "")
            else:
                amount = f"{self._done / (self._total or 1):.1%}"
            line = f"{self._title} {amount} after {duration(time.monotonic() - self._started)}"
            warn(f"{line}: {self._note}" if self._note else line)

    def _open(self, done: float, note: str) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=self._title,
            total=self._total,
            initial=done,
            postfix=harmless(note),
            unit=self._unit,
            unit_scale=self._unit == "B",
            bar_format=None
            if self._unit
            else "{desc} {percentage:5.1f}%|{bar}| {elapsed}{postfix}",
            miniters=0,
            dynamic_ncols=True,
            leave=False,
        )
