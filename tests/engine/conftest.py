import pytest

from reludiff.engine import solve, stopping
from reludiff.engine.problem import make_settings
from tests.engine.long_runs import interrupt_after


@pytest.fixture
def no_wait_at_the_floor(monkeypatch):
    """Give up soon once rounding alone rules out a proof."""
    monkeypatch.setattr(stopping, "_SECONDS_PAST_FLOOR", 0.05)


@pytest.fixture
def override(monkeypatch):
    """Change settings of the core that no option reaches."""

    def change(**fields):
        monkeypatch.setattr(solve, "make_settings", lambda o: make_settings(o)._replace(**fields))

    return change


@pytest.fixture
def cut_short(override):
    """Make a call that Ctrl-C ends after about `more` boxes, however the threads are scheduled."""

    def call(run, *arguments, earlier=0, more=200, **options):
        override(most_nodes=more)
        result = run(*arguments, progress=interrupt_after(earlier + more - 1), **options)
        override()
        return result

    return call
