"""Output paths are tried before the work, and one run at a time holds a file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import reludiff
from reludiff.support.files import check_writable, locked, write_bytes
from tests.limits import HANG


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/out", "folder is missing"),
        ("dangling", "folder is missing.*nowhere"),
        ("loop", "symbolic links"),
        ("x" * 300, "too long"),
        ("a.nnet/out", "Not a directory"),
        (".", "a folder"),
        ("new/", "a folder"),
        ("pipe", "not a regular file"),
        ("/proc/out", ""),  # which not even root can write
    ],
)
def test_a_path_that_cannot_be_written_is_refused_beforehand(toys, path, cause):
    os.symlink("nowhere/out", "dangling")
    os.symlink("loop", "loop")
    os.mkfifo("pipe")
    before = sorted(os.listdir())
    for attempt in (check_writable, lambda path: write_bytes(path, b"")):
        with pytest.raises(reludiff.InputError, match=f"^{path}: cannot write it: .*{cause}"):
            attempt(path)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("path", ["a.nnet", "x" * 255, "link"], ids=["old", "long", "link"])
def test_the_trial_changes_nothing_and_what_passes_it_can_be_written(toys, path):
    os.symlink("new", "link")
    before = sorted(os.listdir()), Path("a.nnet").read_bytes()
    with locked(path):
        check_writable(path)
    assert (sorted(os.listdir()), Path("a.nnet").read_bytes()) == before
    write_bytes(path, b"new")
    assert Path(path).read_bytes() == b"new"


def test_a_lock_outlasts_replacement_and_holds_under_another_name(toys):
    os.symlink("saved", "link")
    with locked("saved"), locked("other"):
        write_bytes("saved", b"")
        with pytest.raises(reludiff.InputError, match="link: another run"), locked("link"):
            pass


def test_a_checkpoint_is_refused_while_its_run_lives_and_free_once_that_is_killed(toys, cli):
    hold = "from reludiff.support.files import locked\nwith locked('saved'): input('held\\n')"
    command = ("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, "--checkpoint", "saved")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        run = cli(*command)
        holder.kill()
        holder.wait(HANG)
    assert (run.code, run.stdout) == (2, "")
    assert "saved: another run is writing to it" in run.stderr
    assert cli(*command).code == 0
