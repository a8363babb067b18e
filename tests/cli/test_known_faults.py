"""Kinds of fault reported against other verifiers, as the command line would show them."""

from fractions import Fraction

import numpy as np
import pytest

from tests.limits import HANG
from tests.shared_data import shared
from tests.toy_files import write_box, write_network, write_relu

pytestmark = pytest.mark.usefixtures("toys")


@pytest.fixture
def verify(cli):
    def run(a, b, epsilon, *options):
        always = "--box", "box.json", "--timeout", HANG, "--json"
        return cli("verify", *always, a, b, epsilon, *options)

    return run


def test_a_witness_in_a_narrow_box_is_a_float32_inside_it(verify, toys):
    write_box(toys / "box.json", [0.3], [0.3000001])
    (x,) = verify("a.nnet", "b.nnet", 0.25).json()["counterexample"]["input"]
    assert Fraction("0.3") <= Fraction(x) <= Fraction("0.3000001")
    assert float(np.float32(x)) == x


def test_a_witness_stays_inside_a_box_that_holds_no_float32(verify, toys):
    write_box(toys / "box.json", [0.300000001], [0.300000002])
    (x,) = verify("a.nnet", "b.nnet", 0.25).json()["counterexample"]["input"]
    assert Fraction("0.300000001") <= Fraction(x) <= Fraction("0.300000002")


@pytest.mark.parametrize("options", [(), ("--no-attack",)])
def test_one_part_in_a_million_in_one_corner_is_a_violation(verify, options):
    assert verify("a.nnet", "steep.nnet", 0.999999, *options).code in (1, 3)


def test_a_difference_that_equals_epsilon_is_not_below_it(verify):
    assert verify("a.nnet", "b.nnet", 0.5).code in (1, 3)


@pytest.mark.parametrize("options", [(), ("--no-attack",)])
def test_large_weights_that_cancel_do_not_swallow_a_small_term(verify, toys, options):
    for name, small in (("a.nnet", 0.0), ("b.nnet", 1.0)):
        weights = [[[1.0]] * 3, [[2.0**30, small, -(2.0**30)]]]
        write_network(toys / name, weights, [[0.0] * 3, [0.0]])
    assert verify("a.nnet", "b.nnet", 0.5, *options).code in (1, 3)


def test_bounds_that_overflow_are_no_proof(verify, toys):
    for name, last in (("a.nnet", 1.0), ("b.nnet", 2.0)):
        write_network(toys / name, [[[2.0**127]]] * 9 + [[[last]]], [[0.0]] * 10)
    run = verify("a.nnet", "b.nnet", 1)
    assert run.code in (1, 3)
    assert run.json()["upper_bound"] is None


def test_a_network_is_the_same_function_in_either_format(cli, verify, toys):
    write_relu(toys / "a.onnx")
    assert verify("a.nnet", "a.onnx", 1e-4).code == 0


def test_raw_and_normalised_units_are_not_confused(cli, toys):
    nnet, onnx = shared("models/nnet/TestNetwork2.nnet"), shared("models/nnet/TestNetwork2.onnx")
    write_box(toys / "raw.json", [15299, 0, -3.1, 600, 500], [15300, 0.01, -3.09, 601, 501])
    assert cli("verify", "--box", "raw.json", nnet, onnx, 0.01, "--units", "raw").code == 0
    write_box(toys / "box.json", [0] * 5, [0.01] * 5)
    run = cli("verify", "--box", "box.json", nnet, onnx, 0.01)
    assert run.code == 1
    assert "--units raw" in run.stdout


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_result_names_the_arithmetic_that_it_covers(cli, verify, arithmetic):
    options = ("--arithmetic", arithmetic)
    assert verify("a.nnet", "b.nnet", 1, *options).json()["arithmetic"] == arithmetic
    text = cli("verify", "--box", "box.json", "a.nnet", "b.nnet", 1, *options).stdout
    assert f"Arithmetic:     {arithmetic}" in text


def test_a_failure_at_an_arbitrary_tolerance_says_how_to_get_a_provable_one(cli):
    network = shared("paper/nnet/ACASXU_run2a_1_1_batch_2000.nnet")
    assert cli("truncate", network, "fp16.nnet").code == 0
    run = cli("verify", "--prop", 1, network, "fp16.nnet", 1e-5)
    assert run.code == 1
    assert "Largest found:" in run.stdout
    assert "reludiff bound" in run.stdout
