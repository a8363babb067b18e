"""Fixtures for the whole suite."""

import json
from typing import NamedTuple

import pytest

from reludiff.cli import main
from tests.shared_data import shared
from tests.toy_files import write_box, write_relu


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


@pytest.fixture
def paper_data(monkeypatch):
    """Use the reference data as the data folder, or skip the test."""
    monkeypatch.setenv("RELUDIFF_DATA", str(shared("paper")))


@pytest.fixture
def toys(tmp_path, monkeypatch):
    """Work in a folder where, on box.json = [-1, 1], a.nnet is relu(x).

    b.nnet is relu(x) + 0.5, and steep.nnet is 2 relu(x).
    """
    monkeypatch.chdir(tmp_path)
    write_relu(tmp_path / "a.nnet")
    write_relu(tmp_path / "b.nnet", shift=0.5)
    write_relu(tmp_path / "steep.nnet", slope=2.0)
    write_box(tmp_path / "box.json", [-1], [1])
    return tmp_path
