"""The result is printed before any file is written, and a write that fails exits with 2."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

PAIR = "--box box.json a.nnet b.nnet"
REGION = "--box box.json --epsilon"


@pytest.fixture
def files(toys):
    Path("list.csv").write_text("a,b,box,epsilon\na.nnet,b.nnet,box.json,1")
    Path("x.csv").write_text("0.25\n0.5\n-0.5\n0.75\n")


@pytest.mark.parametrize(
    ("command", "good_writes", "printed"),
    [
        (f"verify {PAIR} 1 --report out.html", 0, "Verified"),
        (f"verify {PAIR} 1 --checkpoint out.ckpt", 1, "Verified"),
        ("batch list.csv --out rows.jsonl --report out.html", 1, "1 verified"),
        ("batch list.csv --out out.jsonl", 0, "1 verified"),
        (f"difftest {PAIR} --epsilon 1 --report out.html", 0, "a.nnet"),
        (f"compress a.nnet {REGION} 1 --formats fp16 out.nnet", 0, "bits per parameter"),
        ("select x.csv -k 1 --out out.npz", 0, "Picked 1"),
        ("coverage a.nnet x.csv --generate random --radius 1 --tries 5 --out out.npz", 0, "Tried"),
        ("fuzz a.nnet --mutants 0 --runtime builtin --runtime onnxruntime --out out", 0, "Found 0"),
        ("truncate a.nnet out.nnet", 0, ""),
    ],
)
def test_a_disk_that_fills_up_costs_no_result(
    files, cli, monkeypatch, command, good_writes, printed
):
    room = iter(range(good_writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    run = cli(*command.split())
    assert (run.code, printed in run.stdout, "Wrote" in run.stdout) == (2, True, False)
    assert f"error: {command.split()[-1]}" in run.stderr
    assert "cannot write it: No space left" in run.stderr


def in_shell(command):
    line = f'"$0" -m reludiff {command}'
    return subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
class TestStandardStreams:
    @pytest.mark.parametrize(
        "command",
        [
            "--version >/dev/full",
            "data --help >/dev/full",
            "--help >&-",
            "info a.nnet --json >/dev/full",
        ],
    )
    def test_output_that_cannot_be_written_is_an_error(self, toys, command):
        run = in_shell(command)
        assert run.returncode == 2
        assert run.stderr.startswith("reludiff: error: standard output: cannot write it: ")
        assert run.stderr.count("\n") == 1

    def test_it_costs_no_file_and_a_full_log_changes_no_exit_code(self, toys):
        run = in_shell(f"compress a.nnet out.nnet {REGION} 1 --formats fp16 >/dev/full 2>&1")
        assert (run.returncode, Path("out.nnet").exists()) == (2, True)
