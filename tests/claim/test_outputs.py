"""Outputs by name, an epsilon for each, and limits relative to A."""

from dataclasses import replace

import pytest

from reludiff import Box, InputError, Network, Within, verify
from reludiff.claim.options import ASKING, OPTIONS, question_of
from reludiff.network import Port
from tests.limits import HANG

BOX = Box([1], [2])
PORTS = Port("mean", (1, 2)), Port("spread", (1, 1))

# A is (x, -x, 10 x), and B is 0.1, 0.2 and 0.03 x above it.
A = replace(Network.dense([[[1], [-1], [10]]], [[0, 0, 0]]), outputs=PORTS)
B = Network.dense([[[1], [-1], [10.03]]], [[0.1, 0.2, 0]])


def answer(*limits, **options):
    return verify(A, B, BOX, question=Within(*limits), timeout=HANG, **options)


@pytest.mark.parametrize(
    ("epsilon", "outputs", "verdict"),
    [
        ((0.11, 0.21, 0.061), None, "verified"),
        ((0.11, 0.21, 0.059), None, "falsified"),
        ((0.21, 0.11, 0.061), None, "falsified"),
        ((0.21, 0.061), None, "verified"),
        ((0.061, 0.21), None, "falsified"),
        ((0.061, 0.21), ["spread", "mean"], "verified"),
        ((0.061, 0.11), [2, 0], "verified"),
        ((0.11, 0.061), [2, 0], "falsified"),
        ({"spread": 0.061, "mean": 0.21}, None, "verified"),
        ({"spread": 0.21, "mean": 0.061}, None, "falsified"),
        ({"spread": 0.061}, "spread", "verified"),
        (0.061, "spread", "verified"),
        (0.061, ["mean"], "falsified"),
    ],
)
def test_each_epsilon_goes_with_its_own_output(epsilon, outputs, verdict):
    assert answer(epsilon, outputs=outputs).verdict == verdict


@pytest.mark.parametrize(
    ("epsilon", "outputs", "cause"),
    [
        ((0.1,) * 4, None, "4 epsilons for 3 outputs in 2 tensors"),
        ((0.1, 0.2), {2, 0}, "a set has no order"),
        ((0.1, 0.2), [0, 0], "chosen twice"),
        ({"spread": 0.1}, None, "other outputs are compared"),
        (0.1, "Mean", "no output 'Mean': the outputs are 'mean', 'spread'"),
        ((0.1, 0.0, 0.1), None, "must be a positive"),
        ((), None, "empty"),
    ],
)
def test_epsilons_that_fit_no_outputs_are_refused(epsilon, outputs, cause):
    with pytest.raises(InputError, match=cause):
        answer(epsilon, outputs=outputs)


@pytest.mark.parametrize(
    ("epsilon", "rtol", "verdict"),
    [
        (0, 0.21, "verified"),
        (0, 0.19, "falsified"),
        (0.1, 0.11, "verified"),
        (0.1, 0.09, "falsified"),
    ],
)
def test_rtol_counts_the_size_of_a_whatever_its_sign(epsilon, rtol, verdict):
    result = answer(epsilon, rtol, outputs=[1])
    assert result.verdict == verdict
    assert result.margin == pytest.approx(epsilon + rtol - 0.2)
    assert result.epsilon is None


def test_the_claim_and_its_margins_are_stated():
    result = answer((0.15, 0.25, 0.07))
    assert result.claim == "|B - A| < (0.15, 0.25, 0.07), output by output"
    assert 0.0099 < result.proved_margin <= result.margin == pytest.approx(0.01)
    assert answer(0.3, 0.5).claim == "|B - A| < 0.3 + 0.5 * |A|"


def test_the_flags_read_lists_and_names():
    assert ASKING["epsilon"].read("0.1,0.02") == (0.1, 0.02)
    assert OPTIONS["outputs"].read("mean, output:0") == ["mean", "output:0"]
    assert question_of({"rtol": 0.1}) == Within(0, 0.1)
    with pytest.raises(InputError, match="rtol goes with epsilon"):
        question_of({"rtol": 0.1, "top1": True})


@pytest.mark.parametrize("text", ["0,05", "1,5", ",5", "1,5e-3"])
def test_a_decimal_comma_is_never_read_as_two_epsilons(text):
    with pytest.raises(InputError, match="decimal point"):
        ASKING["epsilon"].read(text)


def test_a_tensor_that_is_output_twice_is_compared_in_both_places():
    a = replace(Network.dense([[[1], [1]]], [[0, 0]]), outputs=(Port("y", (1,)),) * 2)
    b = Network.dense([[[1], [1]]], [[5, 0]])
    result = verify(a, b, BOX, epsilon=0.1, timeout=HANG)
    assert (result.verdict, result.outputs) == ("falsified", (0, 1))
    with pytest.raises(InputError, match="'y' in different places"):
        verify(a, b, BOX, epsilon=0.1, outputs="y")
