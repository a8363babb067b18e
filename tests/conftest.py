"""Fixtures for the whole suite."""

import json
from typing import NamedTuple

import pytest

from reludiff.cli import main


class Run(NamedTuple):
    code: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("info", path)` gives `code`, `stdout` and `stderr`."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Run(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True, scope="session")
def _no_real_data_folder(tmp_path_factory):
    """Hide the user's data folder and cache from every test, and from the processes they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELUDIFF_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RELUDIFF_TRACEBACK", raising=False)
        yield
