"""The search under strain: threads, little memory, stops, and odd floating-point modes."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from reludiff import assert_equivalent
from reludiff.claim.region import Box
from reludiff.engine.problem import Settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import bound_once, local_search
from reludiff.network import Network
from reludiff.question import Within
from tests.engine.modes import MODES, floating_point_mode
from tests.engine.problems import (
    PASSES,
    STRATEGIES,
    assert_falsified,
    bound,
    close_pair,
    cube,
    differences,
    name_of,
    problem_of,
    verify,
)
from tests.limits import HANG
from tests.oracles import generators

A, B = close_pair(1, [3, 6, 5, 2], 0.1)
BOX = cube(3)

# Separate bounds on a pair this close and this large would take years of splitting.
ENDLESS = (*close_pair(0, [8, 30, 30, 30, 2], 1e-6), cube(8), 1e-3)


@cache
def largest():
    """A difference that A and B reach, with none more than a thousandth above it."""
    return bound(A, B, BOX, 1e-3).lower_bound


def assert_verdicts(**options):
    above = verify(A, B, BOX, 1.05 * largest(), **options)
    assert above.verdict == "verified"
    assert largest() <= above.upper_bound
    assert sum(count / 2**depth for depth, count in enumerate(above.closed_at_depth)) == 1
    assert_falsified(verify(A, B, BOX, 0.99 * largest(), attack=False, **options), A, B, BOX)


@pytest.mark.threads
@pytest.mark.parametrize("strategy", STRATEGIES, ids=name_of)
@pytest.mark.parametrize("threads", [2, 7])
def test_the_verdict_does_not_depend_on_the_thread_count(threads, strategy):
    assert_verdicts(threads=threads, **strategy)


@pytest.mark.threads
def test_threads_lose_no_box_and_bound_none_twice():
    one, many = (bound(A, B, [BOX, cube(3, 0.5)], depth=9, threads=n) for n in (1, 5))
    assert one.nodes == many.nodes == 2 * (2**10 - 1)
    assert many.upper_bound == pytest.approx(one.upper_bound, 1e-3)


@pytest.mark.threads
def test_threads_narrow_a_bound_to_its_gap():
    result = bound(A, B, BOX, 0.002, threads=4)
    assert result.reason is None
    assert largest() <= result.upper_bound <= 1.002 * result.lower_bound


@pytest.mark.threads
def test_calls_from_several_threads_do_not_disturb_each_other(override):
    override(blas=True)
    epsilons = [share * largest() for share in (0.9, 1.1) * 6]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda epsilon: verify(A, B, BOX, epsilon, threads=2), epsilons)
    assert [result.verdict for result in results] == ["falsified", "verified"] * 6


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
@pytest.mark.parametrize("frontier_bytes", [0, 2000, 50_000])
def test_a_tiny_frontier_changes_no_verdict(override, frontier_bytes, threads):
    override(frontier_bytes=frontier_bytes)
    for options in ({}, {"method": "reludiff"}, {"branching": "neurons"}):
        assert_verdicts(threads=threads, **options)
    result = bound(A, B, BOX, threads=threads)
    assert largest() <= result.upper_bound <= 1.05 * result.lower_bound


def least_memory(succeeds):
    low, high = 0, 1 << 24
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if succeeds(middle) else (middle, high)
    return high


@pytest.mark.parametrize("passes", PASSES)
def test_a_pass_short_of_memory_fails_or_gives_the_same_bounds(passes):
    problem, settings = problem_of(A, B, BOX), Settings(passes, branching="neurons")
    _, expected = bound_once(problem, settings)

    def succeeds(limit):
        with contextlib.suppress(MemoryError):
            _, bounds = bound_once(problem, settings._replace(memory_limit=limit))
            assert np.array_equal(bounds, expected)
            return True

    enough = least_memory(succeeds)
    assert [succeeds(limit) for limit in range(0, enough, 64)].count(True) == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "reludiff"},
        {"branching": "neurons"},
        pytest.param({"threads": 3}, marks=pytest.mark.threads),
    ],
    ids=name_of,
)
def test_a_search_short_of_memory_is_unknown_with_a_bound_that_holds(override, options):
    reached, outcomes = largest(), set()

    def succeeds(limit):
        override(memory_limit=limit)
        try:
            result = verify(A, B, BOX, 1.2 * reached, **options)
        except MemoryError:  # before the search could start
            return False
        outcomes.add((result.verdict, result.reason))
        assert result.upper_bound is None or result.upper_bound >= reached
        return result.verdict == "verified"

    enough = least_memory(succeeds)
    for limit in (enough * (1 - np.linspace(0, 1, 60) ** 2)).astype(int):
        succeeds(limit)
    assert outcomes == {("verified", None), ("unknown", "memory")}


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
@pytest.mark.parametrize("branching", ["inputs", "neurons"])
@pytest.mark.parametrize("stop", [False, True], ids=["running", "stopped"])
def test_open_boxes_resume_to_the_same_answer(stop, branching, threads):
    """Each round copies the state once a box is bounded, and the next starts from that copy."""
    problem = problem_of(A, B, BOX, Within(1.002 * largest()))
    settings = Settings(branching=branching, threads=threads)
    start, settled, proved = Start.at_roots(np.full((1, 4), np.inf)), np.full(4, -np.inf), 0
    for _ in range(8):
        with local_search(problem, settings, start) as search:
            while search.wait(1e-4) != "finished" and not search.pulse().nodes:
                pass
            if stop:
                search.stop()
            state = search.state(take_boxes=True)
        settled, proved = np.maximum(settled, state.settled), proved + state.proved
        assert np.maximum(settled, state.open).max() >= largest()
        assert np.array_equal(state.open, state.box_bounds.max(axis=0, initial=-np.inf))
        start = Start(state.boxes, state.box_bounds, state.reached)
    with local_search(problem, settings, start) as search:
        assert search.wait(HANG) == "finished"
        state = search.state()
    assert largest() <= np.maximum(settled, state.bounds).max() < problem.table.threshold
    assert proved + state.proved == pytest.approx(1)


def test_a_search_that_is_out_of_time_proves_nothing():
    result = verify(*ENDLESS, method="deeppoly", timeout=1e-9)
    assert (result.verdict, result.reason) == ("unknown", "timeout")
    assert result.upper_bound is None or result.upper_bound >= result.epsilon


def test_the_centre_is_tried_while_the_first_pass_lasts(override, monkeypatch):
    override(most_nodes=0)
    monkeypatch.setattr("reludiff.engine.stopping._SECONDS_TO_FIRST_BOX", 0)
    at_centre = float(max(map(abs, differences(A, B, np.zeros(3)))))
    result = verify(A, B, BOX, at_centre / 2)
    assert_falsified(result, A, B, BOX)
    assert (result.nodes, result.lower_bound) == (0, pytest.approx(at_centre))


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
def test_a_timeout_reports_the_bounds_reached(threads):
    for doublings in range(10):
        seen = []
        options = {"timeout": 0.05 * 2**doublings, "threads": threads, "progress": seen.append}
        result = verify(*ENDLESS, method="deeppoly", **options)
        assert (result.verdict, result.reason) == ("unknown", "timeout")
        if sum(progress.nodes > 0 for progress in seen) > 1:
            break
    assert 0 < result.lower_bound < result.epsilon < result.upper_bound
    assert result.proved < 1
    uppers = [progress.upper_bound or np.inf for progress in result.history]
    assert uppers == sorted(uppers, reverse=True)
    assert uppers[-1] == result.upper_bound


def press_ctrl_c(progress):
    if progress.nodes:
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def interrupted():
    """Options that interrupt a search once it has a bound, even in a job that ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield {"method": "deeppoly", "progress": press_ctrl_c}
    signal.signal(signal.SIGINT, before)


@pytest.mark.threads
def test_ctrl_c_reports_the_bounds_reached(interrupted):
    results = verify(*ENDLESS, threads=2, **interrupted), bound(*ENDLESS, **interrupted)
    assert [result.verdict for result in results] == ["unknown", "bounded"]
    for result in results:
        assert result.reason == "interrupted"
        assert 0 < result.lower_bound < result.upper_bound


def test_ctrl_c_goes_on_through_assert_equivalent(interrupted):
    with pytest.raises(KeyboardInterrupt):
        assert_equivalent(*ENDLESS, threads=1, **interrupted)


@pytest.mark.parametrize("scale", [1e-310, 1e-40, 1.0])
@pytest.mark.parametrize("mode", MODES)
def test_the_callers_floating_point_mode_changes_no_pass(mode, scale):
    rng = np.random.default_rng(0)
    a = generators.random_mlp(rng, [3, 6, 6, 2], scale)
    problem = problem_of(a, generators.perturbed(rng, a), BOX)
    for passes in PASSES:
        with floating_point_mode(mode):
            ranges, bounds = bound_once(problem, Settings(passes))
        np.testing.assert_equal((ranges, bounds), bound_once(problem, Settings(passes)))


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_floating_point_mode_changes_no_verdict(mode):
    largest()
    with floating_point_mode(mode):
        assert_verdicts()


@pytest.mark.parametrize("place", ["weight", "bias", "input", "fixed input"])
@pytest.mark.parametrize("mode", MODES)
def test_the_callers_floating_point_mode_hides_no_subnormal(mode, place):
    tiny, huge = 2.0**-1030, 2.0**1000
    weight, bias, box = {
        "weight": (tiny, 0.0, cube(2)),
        "bias": (0.0, tiny, cube(2)),
        "input": (1.0, 0.0, Box([0, 0], [tiny, 1])),
        "fixed input": (1.0, 0.0, Box([tiny, 0], [tiny, 1])),
    }[place]
    a, b = (
        Network.dense([[[w, 0.0]], [[huge]]], [[c], [0.0]]) for w, c in ((0, 0), (weight, bias))
    )
    assert differences(a, b, box.upper) == [2.0**-30]
    with floating_point_mode(mode):
        result = verify(a, b, box, 2.0**-31)
    expected = verify(a, b, box, 2.0**-31)
    assert result.verdict == expected.verdict == "falsified"
    assert result.lower_bound == expected.lower_bound
