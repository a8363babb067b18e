import json
import sys

import numpy as np
import pytest

from reludiff.cli import printing
from reludiff.cli.printing import ProgressBar, print_json, print_table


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
