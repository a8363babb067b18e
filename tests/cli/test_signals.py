"""A real process on a real terminal: the progress bar, Ctrl-C and SIGTERM."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import numpy as np
import pytest

from tests.toy_files import write_box, write_network


def write_unrelated_networks(folder):
    """No search closes a gap of zero on these in any time that a test would wait."""
    rng, sizes = np.random.default_rng(0), [30, 48, 48, 48, 2]
    for name in ("a.nnet", "b.nnet"):
        shapes = list(zip(sizes[1:], sizes, strict=False))
        weights = [rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes]
        write_network(folder / name, weights, [np.zeros(size) for size in sizes[1:]])
    write_box(folder / "box.json", [-1] * sizes[0], [1] * sizes[0])


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode(errors="replace")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_long_run_which_still_reports_its_bounds(tmp_path, number):
    write_unrelated_networks(tmp_path)
    command = "bound --box box.json a.nnet b.nnet --gap 0 --threads 1 --timeout 120 --json"
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    with subprocess.Popen(
        [sys.executable, "-m", "reludiff", *command.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=terminal,
        # A job in a shell's background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        try:
            bar = read_until(screen, b" box")
        finally:
            process.send_signal(number)
        answer = json.loads(process.communicate()[0])
    os.close(screen)
    assert all(word in bar for word in ("proved", "%|", "found", "bound"))
    assert (process.returncode, answer["reason"]) == (130, "interrupted")
    assert 0 < answer["lower_bound"] < answer["upper_bound"]
