"""A time limit or Ctrl-C may strike at any step, and what was proved by then is kept."""

import itertools

import numpy as np
import onnx
import pytest

import reludiff
from reludiff import Box
from reludiff.engine import evidence, solve
from reludiff.report.one_result import findings, headline
from reludiff.support import clock
from tests.engine.problems import bound, close_pair, cube, linear, verify
from tests.formats.onnx.graphs import Graph


@pytest.fixture
def strike(monkeypatch):
    """Make the clock raise, from its look with this number on. Returns the looks that it had."""

    def arm(error, look):
        looks = itertools.count()

        def seconds_left():
            if next(looks) >= look:
                raise error
            return 1.0

        monkeypatch.setattr(clock, "seconds_left", seconds_left)
        return looks

    return arm


@pytest.mark.parametrize(
    ("error", "reason"), [(clock.OutOfTime, "timeout"), (KeyboardInterrupt, "interrupted")]
)
@pytest.mark.parametrize("ask", [lambda *x, **o: verify(*x, 1.0, **o), bound])
def test_every_step_gives_a_result_when_it_is_cut(strike, error, reason, ask):
    query = *close_pair(0, [2, 3, 2]), cube(2, 0.01)
    looks = strike(error, 10**9)
    whole = ask(*query, arithmetic="float32", depth=0)
    results = []
    for look in range(next(looks)):
        strike(error, look)
        results.append(ask(*query, arithmetic="float32", depth=0))
    early = [result for result in results if result.verdict == "unknown"]
    late = results[len(early) :]
    assert {(r.reason, r.upper_bound, r.worst_input) for r in early} == {(reason, None, None)}
    assert {(r.verdict, r.upper_bound) for r in late} == {(whole.verdict, whole.upper_bound)}
    for result in early[0], late[0]:
        text = " ".join([headline(result), *dict(findings(result)).values(), *result.notes])
        assert ("no input was measured" in text, "overflow" in text) == (True, False)
        assert "at least 0 " not in text


def test_a_limit_holds_inside_a_longer_one():
    with clock.time_limit(-1), clock.time_limit(1000), pytest.raises(clock.OutOfTime):
        clock.check_time()
    assert clock.seconds_left() == np.inf


def test_a_proof_about_many_outputs_runs_only_the_best_points(monkeypatch):
    runs, differences = [], evidence.differences_reached
    monkeypatch.setattr(
        evidence, "differences_reached", lambda *x: runs.append(1) or differences(*x)
    )
    a, b = close_pair(0, [12, 16, 1000])
    result, count = verify(a, b, cube(12, 0.01), 1.0), len(runs)
    assert (result.verdict, count < 70) == ("verified", True)
    assert result.lower_bound > 0.9 * result.upper_bound


def test_a_difference_that_cannot_be_certified_is_not_called_zero(monkeypatch):
    monkeypatch.setattr("reludiff.exact.rational.MOST_NEURONS", 0)
    monkeypatch.setattr("reludiff.exact.compensated._MOST_SLICES", 0)
    a, b = linear([[2.0**60, -(2.0**60)]], [0.0]), linear([[0.0, 0.0]], [1.0])
    result = bound(a, b, Box([1, 1], [1, 1]))
    assert result.worst_input is None
    assert any("a difference of about 1 at one input" in note for note in result.notes)


@pytest.mark.usefixtures("no_wait_at_the_floor")
@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_an_overflow_is_shown_with_its_input_and_layer(arithmetic):
    def network(rounds):
        g = Graph([1, 1])
        z = g.Gemm(g.x, [[1e5]])
        if rounds:
            z = g.Cast(g.Cast(z, to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT)
        return g.network(g.Gemm(z, [[0.0]]))

    result = verify(network(False), network(True), Box([0], [2]), 0.1, arithmetic=arithmetic)
    assert (result.verdict, result.overflow[:2]) == ("unknown", ("B", 0))
    assert result.overflow.input[0] * 1e5 > 65520
    assert headline(result).startswith("Unknown: B is infinite at layer 0")
    assert "for the input [" in dict(findings(result))["Largest found"]


def test_the_result_is_printed_before_a_certificate_fails(cli, toys, monkeypatch):
    def full(path, *_):
        raise reludiff.InputError(f"{path}: cannot write it: No space left on device")

    monkeypatch.setattr("reludiff.engine.certify.write_certificate", full)
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, "--certificate", "proof")
    assert (run.code, run.stdout[:8], "proof: cannot write" in run.stderr) == (2, "Verified", True)


def test_ctrl_c_after_a_proof_keeps_it_and_runs_no_other_sample(cli, toys, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(solve._Run, "measure", interrupt)
    run = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1)
    assert (run.code, run.stdout[:8]) == (0, "Verified")
    (toys / "x.csv").write_text("0.5\n0.25\n")
    run = cli("verify", "--center", "x.csv", "--radius", 0.1, "a.nnet", "b.nnet", 1, "--json")
    assert (run.code, run.json()["verdict"], len(run.json()["samples"])) == (130, "unknown", 1)
