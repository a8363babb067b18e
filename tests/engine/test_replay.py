"""A counterexample is reported if, and only if, the violation is certain."""

import math
from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.engine.evidence import witness_candidates
from reludiff.exact import differences_reached, violating_outputs
from reludiff.network import Network
from reludiff.question import Avoids, Case, Constraint, HowFar, SameClass, Within
from tests.oracles import exact, generators


def constant(*outputs, inputs=1):
    return Network.dense([np.zeros((len(outputs), inputs))], [outputs])


def difference_reached(*arguments):
    return [[0.0], *(reached.gaps for reached in differences_reached(*arguments))][-1]


def violates(a, b, question, x=(0.0,), outputs=None, arithmetic="real", box=0):
    outputs = range(a.output_size) if outputs is None else outputs
    return violating_outputs(a, b, np.array(x), question, outputs, arithmetic, box) is not None


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_difference_of_exactly_epsilon_is_a_violation(arithmetic):
    a, b = constant(1, 2), constant(1, 1.5)
    found = violating_outputs(a, b, np.zeros(1), Within(0.5), [0, 1], arithmetic)
    assert np.allclose(found, [[1, 2], [1, 1.5]])
    assert not violates(a, b, Within(math.nextafter(0.5, 1)), arithmetic=arithmetic)
    assert not violates(a, b, Within(0.5), outputs=[0], arithmetic=arithmetic)
    assert not violates(a, b, HowFar(), arithmetic=arithmetic)


def test_a_difference_that_only_rounds_to_epsilon_is_none():
    assert not violates(constant(2.0**-100), constant(1), Within(1.0), arithmetic="float32")


def test_weights_that_cancel():
    a, x = Network.dense([[[2.0**60, 1, -(2.0**60)]]], [[0]]), np.ones(3)
    one, zero = (Network.dense([np.zeros((1, 3))], [[value]]) for value in (1, 0))
    assert not violates(a, one, Within(1e-9), x)
    assert violates(a, zero, Within(1.0), x)
    assert difference_reached(a, one, x, [0], "real")[0] == 0
    assert difference_reached(a, zero, x, [0], "real")[0] == pytest.approx(1)


def test_a_network_too_deep_for_float64_bounds():
    a = generators.random_mlp(np.random.default_rng(0), [3, *[30] * 35, 1])
    x = np.ones(3)
    b = constant(float(a(x)[0]) + 0.01, inputs=3)
    assert violates(a, b, Within(0.0099), x)
    assert not violates(a, b, Within(0.0101), x)


def test_float32_sees_what_the_reals_do_not():
    a = Network.dense([[[1.0]], [[1.0]]], [[2.0**30], [-(2.0**30)]])
    b = Network.dense([[[1.0]]], [[0.0]])
    assert violates(a, b, Within(0.5), [1.0], arithmetic="float32")
    assert not violates(a, b, Within(0.5), [1.0])


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("x", [np.nan, np.inf])
def test_a_point_that_is_not_finite_shows_nothing(x, arithmetic):
    assert not violates(constant(0), constant(1), Within(0.5), [x], arithmetic=arithmetic)
    assert difference_reached(constant(0), constant(1), [x], [0], arithmetic)[0] == 0


@pytest.mark.parametrize(
    ("a", "b", "question", "expected"),
    [
        ((2, 1, 0), (2, 1.5, 0), SameClass(), False),
        ((2, 1, 0), (2, 2, 0), SameClass(), True),
        ((2, 2, 0), (3, 2, 0), SameClass(), True),
        ((2, 1, 0), (2, 0, 1), SameClass(), False),
        ((2, 1, 0), (2, 0, 1), SameClass(argmin=True), True),
        ((1, 0), (0, 1), SameClass(0.731), True),
        ((1, 0), (0, 1), SameClass(0.7311), False),
        ((0, 1), (1, 0), SameClass(0.731, argmin=True), True),
        ((1, 1), (0, 1), SameClass(0.5), True),
        ((1, 1, -900), (0, 1, 0), SameClass(0.5), False),
    ],
)
def test_classes(a, b, question, expected):
    assert violates(constant(*a), constant(*b), question) == expected


def test_cases_of_constraints():
    def question(threshold, strict=False, boxes=None):
        apart = Constraint(((0, Fraction(-1, 3)),), ((1, Fraction(1)),), threshold, strict)
        always = Constraint(((1, Fraction(1)),), (), Fraction(0))
        never = always._replace(threshold=Fraction(9))
        return Avoids((Case((always, never)), Case((always, apart), boxes)))

    a, b, reached = constant(1, 0), constant(0, 1), Fraction(2, 3)
    assert violates(a, b, question(reached))
    assert not violates(a, b, question(reached, strict=True))
    assert violates(a, b, question(reached - Fraction(1, 10**40), strict=True))
    assert not violates(a, b, question(reached, boxes=(1,)))
    assert violates(a, b, question(reached, boxes=(1,)), box=1)


@pytest.mark.parametrize("scale", generators.SCALES)
def test_random_pairs_agree_with_the_oracle(scale):
    rng = np.random.default_rng(0)
    for _ in range(10):
        a = generators.random_network(rng, generators.PIECEWISE + generators.ROUNDING, scale, 3, 1)
        b, x = generators.perturbed(rng, a), rng.normal(size=3)
        true = abs(exact.evaluate(a, x)[0] - exact.evaluate(b, x)[0])
        assert true * (1 - 1e-6) <= difference_reached(a, b, x, [0], "real")[0] <= true
        for epsilon in (math.nextafter(true, 0), float(true), math.nextafter(true, math.inf)):
            assert violates(a, b, Within(epsilon), x) == (true >= epsilon)


def test_a_witness_is_a_float32_inside_the_box():
    box = Box([0.1, -0.7], [0.1 + 1e-7, -0.1])
    for x in (box.lower, box.upper, box.upper + 1):
        short, own = witness_candidates(x, box)
        assert (short.astype(np.float32) == short).all()
        assert ((box.lower <= short) & (short <= box.upper)).all()
        assert (own == np.minimum(x, box.upper)).all()


def test_boxes_that_hold_no_float32_or_no_float64():
    (only,) = witness_candidates(np.zeros(2), Box([0.1, 1e300], [0.1 + 1e-12, 1e301]))
    assert only.tolist() == [0.1, 1e300]
    (beside,) = witness_candidates(np.zeros(1), Box.exact([Fraction(1, 3)], [Fraction(1, 3)]))
    assert beside.tolist() == [1 / 3]
