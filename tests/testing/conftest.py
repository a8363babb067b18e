"""Runtimes that the tests share, since each takes a moment to start."""

import pytest

from reludiff.runtimes import installed, open_runtime
from tests.testing.faulty import FRAGILE, WRONG


@pytest.fixture(scope="session")
def runtime():
    """`runtime(name)` gives a runtime, or skips the test if it is not installed."""
    started = {}

    def get(name):
        if name not in (*installed(), "builtin", WRONG, FRAGILE):
            pytest.skip(f"needs {name}")
        if name not in started:
            started[name] = open_runtime(name, patience=300)
        return started[name]

    yield get
    for each in started.values():
        each.close()
