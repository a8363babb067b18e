import pytest

from reludiff.engine import watch


@pytest.fixture
def no_wait_at_the_floor(monkeypatch):
    """Give up soon once rounding alone rules out a proof."""
    monkeypatch.setattr(watch, "_SECONDS_PAST_FLOOR", 0.05)
