"""Claims about networks as float32 executes them, against runs of one IEEE operation at a time."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.engine.envelope import envelope
from reludiff.network import Network, Quantize, Round
from tests.engine.problems import METHODS, bound, close_pair, cube, linear, verify
from tests.oracles import generators
from tests.oracles.float32_runs import RUNTIMES, Runtime, execute
from tests.toy_files import relu

pytestmark = pytest.mark.usefixtures("no_wait_at_the_floor")


def runs(rng, network, x):
    return [execute(network, x, RUNTIMES[k]) for k in rng.choice(len(RUNTIMES), 4)]


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_equal_over_the_reals_may_be_far_apart_in_float32(method):
    a = Network.dense([[[1.0]], [[1.0]]], [[2.0**30], [-(2.0**30)]])
    b, box = relu(), Box([1], [2])
    assert (execute(a, [2], Runtime()), execute(b, [2], Runtime())) == ([0], [2])
    real, deployed = (
        verify(a, b, box, 0.5, method=method, arithmetic=each) for each in ("real", "float32")
    )
    assert (real.verdict, real.arithmetic) == ("verified", "real")
    assert (deployed.verdict, deployed.arithmetic) == ("falsified", "float32")
    assert deployed.upper_bound >= 2


def test_two_runtimes_may_run_one_network_differently():
    a, ones = linear([[1.0, 2.0**30, -(2.0**30)]], [0.0]), Box([1] * 3, [1] * 3)
    assert execute(a, ones.lower, Runtime("forward")) != execute(a, ones.lower, Runtime("backward"))
    assert verify(a, a, ones, 0.5, arithmetic="float32").verdict != "verified"


@pytest.mark.parametrize("method", METHODS)
def test_an_epsilon_under_the_error_floor_is_unknown_and_a_provable_one_is_named(method):
    a, _ = close_pair(0, [1, 4, 4, 1])
    options = {"method": method, "arithmetic": "float32"}
    result = verify(a, a, cube(1), 1e-9, **options)
    assert (result.verdict, result.reason) == ("unknown", "precision")
    assert result.epsilon <= result.error_floor <= result.upper_bound
    assert any("no smaller epsilon can be proved" in note for note in result.notes)
    assert verify(a, a, cube(1), 1.01 * result.upper_bound, **options).verdict == "verified"
    assert verify(a, a, cube(1), 0.9 * result.error_floor, **options).verdict == "unknown"


@pytest.mark.parametrize("activation", [Round("float16"), Quantize(2.0**-10, -4096, 4095)])
def test_rounded_activations_are_bounded_by_half_a_step_and_replayed_exactly(activation):
    a, box = linear([[1.0]], [0.0]), Box([1], [1.9])
    b = Network(1, (replace(a.stages[0], activation=activation),))
    half_step = 2.0**-11
    assert verify(a, b, box, 2.1 * half_step).verdict == "verified"
    assert verify(a, b, box, 0.5 * half_step).verdict == "falsified"
    result = bound(a, b, box)
    assert result.reason != "timeout"
    assert 0.9 * half_step <= result.lower_bound <= half_step <= result.upper_bound


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("read", [1e-36, 0.0])
def test_a_value_that_may_overflow_rules_out_a_proof_even_if_nothing_reads_it(read, method):
    a, box = Network.dense([[[1e36], [1.0]], [[read, 1.0]]], [[0.0, 0.0], [0.0]]), Box([0], [400])
    assert verify(a, a, box, 1, method=method).verdict == "verified"
    assert verify(a, a, cube(1), 1, method=method, arithmetic="float32").verdict == "verified"
    result = verify(a, a, box, 1e30, method=method, arithmetic="float32")
    assert (result.verdict, result.reason, result.upper_bound) == ("unknown", "precision", None)
    assert any("overflow" in note for note in result.notes)


@pytest.mark.parametrize("scale", [1e-40, 1e-30, 1.0, 1e30])
def test_a_float32_bound_holds_between_any_two_runtimes(scale):
    rng = np.random.default_rng(0)
    for _ in range(4):
        a = generators.random_network(rng, ("relu", *generators.SMOOTH[:3]), scale)
        b = generators.perturbed(rng, a, 1e-7)
        box = generators.random_box(rng, a.input_size, 1e-3, fixed=0.3)
        result = bound(a, b, box, arithmetic="float32", depth=3, attack=False)
        for x in generators.points_in(rng, box, 2):
            apart = np.array(runs(rng, b, x)) - np.array(runs(rng, a, x))
            for output, least, most, _ in result.per_output:
                assert -np.inf < least <= min(apart[:, output])
                assert max(apart[:, output]) <= most < np.inf


@pytest.mark.parametrize("scale", [1e-40, *generators.SCALES])
def test_the_envelope_holds_every_float32_run(scale):
    rng = np.random.default_rng(1)
    for _ in range(10):
        network = generators.random_network(rng, scale=scale)
        points = rng.normal(size=(2, network.input_size))
        for x, lower, upper in zip(points, *envelope(network, points), strict=True):
            assert np.isfinite([lower, upper]).all() or scale == 1e-40  # a step may be read as 0
            for outputs in runs(rng, network, x):
                assert ((lower <= outputs) & (outputs <= upper)).all()


def test_the_envelope_is_narrow_and_is_infinite_where_nothing_is_known():
    network, _ = close_pair(0, [2, 8, 8, 3])
    lower, upper = envelope(network, [[0.5, -0.5], [np.nan, 0], [np.inf, 0], [3e38, -3e38]])
    assert (upper[0] - lower[0] < 1e-4).all()
    assert (lower[1:] == -np.inf).all()
    assert (upper[1:] == np.inf).all()
