import pytest

from reludiff.claim.result import Progress
from reludiff.engine.history import advice_if_hopeless, seconds_left


def history(proved=lambda t: 0.0, bound=lambda t: 100.0, found=1.0, rate=1000):
    """A search whose first box closes after one second, and that goes on for 16 more."""
    return [Progress(1 + t, 1 + int(rate * t), proved(t), found, bound(t)) for t in range(17)]


def test_a_steady_share_is_extrapolated():
    assert seconds_left(history(proved=lambda t: t / 100)) == pytest.approx(84)


def test_a_falling_bound_is_extrapolated():
    """The excess of 8 / t reaches 5% at t = 160."""
    assert seconds_left(history(bound=lambda t: 1 + 8 / max(t, 1))) == pytest.approx(144)


@pytest.mark.parametrize(
    "search",
    [
        history(),
        history(bound=lambda t: None, found=0.0),
        history(proved=lambda t: t * 1e-7),
        history(proved=lambda t: min(t / 4, 0.5)),
        history(bound=lambda t: 100 - t / 1e9),
    ],
    ids=["stuck", "unbounded", "crawling", "stalled", "creeping"],
)
def test_a_hopeless_search_gets_advice(search):
    assert "smaller region" in advice_if_hopeless(search)


@pytest.mark.parametrize(
    "search",
    [
        [],
        history()[:1],
        [Progress(t, 0, 0.0, 0.0, None) for t in range(60)],
        history(rate=0.2),
        history(proved=lambda t: t * 1e-4),
        history(proved=lambda t: 1.0),
        history(bound=lambda t: 1.01),
    ],
    ids=["empty", "young", "first pass", "few boxes", "hours", "all but closed", "all but tight"],
)
def test_any_other_gets_none(search):
    assert advice_if_hopeless(search) == ""
