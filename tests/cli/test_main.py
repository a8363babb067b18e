"""The frame around every command: help, usage errors and exit codes."""

import os
import shlex
import subprocess
import sys

import pytest

import reludiff
from reludiff.cli import exits, parser_of
from reludiff.cli.commands import COMMANDS, GROUPS


def test_help_groups_the_commands_and_gives_an_example_of_each(cli):
    run = cli("--help")
    assert (run.code, run.stderr) == (0, "")
    assert all(f"\n{title}:\n" in run.stdout for title in GROUPS)
    assert all(f"$ reludiff {name} " in run.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_and_accepts_its_own_example(cli, name):
    run = cli(name, "--help")
    assert run.code == 0
    assert run.stdout.startswith(f"usage: reludiff {name}")
    assert run.stdout == cli("help", name).stdout
    assert callable(parser_of(COMMANDS[name]).read(shlex.split(COMMANDS[name].example)).run)


def test_version(cli):
    assert cli("--version") == (0, f"reludiff {reludiff.__version__}\n", "")


def test_no_command_is_a_usage_error(cli):
    run = cli()
    assert (run.code, run.stdout) == (2, "")
    assert run.stderr.startswith("usage: reludiff")


def test_a_misspelt_command_gets_a_suggestion(cli):
    run = cli("verfy")
    assert run.code == 2
    assert "did you mean 'verify'?" in run.stderr


def fails_with(error):
    def command():
        raise error

    return command


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (reludiff.InputError("x\n\x1b.nnet: cut"), 2, r"reludiff: error: x\n\x1b.nnet: cut"),
        (KeyboardInterrupt(), 130, "reludiff: interrupted"),
        (KeyError("k"), 4, "reludiff: internal error: KeyError: 'k'"),
        (MemoryError(), 2, "reludiff: error: there is not enough memory"),
    ],
)
def test_what_a_command_raises_becomes_one_line_and_a_code(capsys, error, code, line):
    assert exits.guarded(fails_with(error)) == code
    (printed,) = capsys.readouterr().err.splitlines()
    assert printed.startswith(line)


def test_a_list_in_a_message_keeps_its_lines(capsys):
    exits.guarded(fails_with(reludiff.InputError("these:\n  Erf\x1b\n  Mul")))
    assert capsys.readouterr().err == "reludiff: error: these:\n  Erf\\x1b\n  Mul\n"


def test_the_traceback_is_there_on_request(capsys, monkeypatch):
    monkeypatch.setenv("RELUDIFF_TRACEBACK", "1")
    assert exits.guarded(fails_with(KeyError())) == 4
    assert "Traceback" in capsys.readouterr().err


def test_a_closed_pipe_ends_the_command_quietly_and_is_no_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "reludiff", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_several_runs_pass_only_if_each_does():
    assert [exits.worst(codes) for codes in ([0, 0], [0, 3], [3, 2], [2, 1, 3])] == [0, 3, 2, 1]
