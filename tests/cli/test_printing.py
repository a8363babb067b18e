import json
import queue
import re
import sys

import numpy as np
import pytest

from reludiff.claim.result import Progress
from reludiff.cli import printing
from reludiff.cli.printing import ProgressBar, print_json, print_table
from reludiff.cli.progress import shown_on
from tests.limits import HANG


def test_a_table_aligns_numbers_to_the_right_and_disarms_names(capsys):
    print_table(("name", "error", "n"), [("a\x1b", np.float32(0.123456), 1200), ("bb", None, 3)])
    assert capsys.readouterr().out.splitlines() == [
        "name    error      n",
        "a\\x1b  0.1235  1,200",
        "bb          -      3",
    ]


def test_json_is_standard(capsys):
    print_json({"x": np.array([1.5, np.inf]), "y": (np.int64(2), {"z": float("nan")})})
    assert json.loads(capsys.readouterr().out) == {"x": [1.5, None], "y": [2, {"z": None}]}


@pytest.mark.parametrize(
    ("terminal", "wait", "shown"), [(True, 0, True), (False, 0, False), (True, 1e6, False)]
)
def test_a_bar_needs_a_terminal_and_a_run_that_lasts(capsys, monkeypatch, terminal, wait, shown):
    monkeypatch.setattr(printing, "_SECONDS_BEFORE_A_BAR", wait)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with ProgressBar("proved") as bar:
        bar(0.25, 1.0, "found 0.1")
    out, err = capsys.readouterr()
    assert out == ""
    assert ("proved  25.0%" in err and "found 0.1" in err) if shown else err == ""


def line_after(monkeypatch, bar, work):
    """Return a progress line that was begun after the work."""
    lines = queue.Queue()
    monkeypatch.setattr(printing, "_SECONDS_BETWEEN_LINES", 0.001)
    monkeypatch.setattr(printing, "warn", lines.put)
    with bar:
        work(bar)
        return [lines.get(timeout=HANG) for _ in range(lines.qsize() + 2)][-1]


@pytest.mark.parametrize(
    ("bar", "call", "pattern"),
    [
        (("proved",), (0.25, 1.0, "found\x1b"), r"proved 25\.0% after .*s: found."),
        (("samples", 2000, "sample"), (3,), r"samples 3 of 2,000 after .*s"),
        (("compress", None, "mix"), (3,), r"compress 3 after .*s"),
    ],
)
def test_with_no_terminal_lines_keep_coming_while_the_work_is_silent(
    monkeypatch, bar, call, pattern
):
    assert re.fullmatch(pattern, line_after(monkeypatch, ProgressBar(*bar), lambda b: b(*call)))


@pytest.mark.parametrize("starts_again", [False, True])
def test_the_line_says_when_the_present_search_is_hopeless(monkeypatch, starts_again):
    def search(bar):
        show = shown_on(bar)
        for second in [*range(1, 30), *[0.1] * starts_again]:
            show(Progress(second, int(1000 * second), 1e-9 * second, 0.1, 50.0))

    line = line_after(monkeypatch, ProgressBar("proved"), search)
    assert ("more than a day. Try" in line) != starts_again
