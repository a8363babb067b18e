"""Verdicts and bounds on tiny networks, against mixed-integer programming."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from reludiff.claim.region import Box
from reludiff.network import Network, Softmax
from reludiff.question import Avoids, Case, Constraint
from tests.engine.problems import (
    METHODS,
    STRATEGIES,
    assert_falsified,
    bound,
    close_pair,
    cube,
    is_inside,
    linear,
    name_of,
    verify,
)
from tests.oracles import exact, generators, milp
from tests.toy_files import relu

SOLVER_ERROR = 1e-5

each_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=name_of)


@cache
def tiny(seed):
    """A pair, a box, and each output's largest difference. B is changed in one of four ways."""
    rng = np.random.default_rng(seed)
    a, b = close_pair(seed, [2 + seed % 2, 4, 3, 2], 0.1)
    b = (
        b,
        generators.shuffled(rng, b),
        generators.with_neurons(b, lambda _, width: np.arange(1, width)),
        generators.random_mlp(rng, [a.input_size, 3, 2]),
    )[seed % 4]
    box = cube(a.input_size)
    return a, b, box, [milp.largest_difference(a, b, box, [output])[0] for output in range(2)]


@each_strategy
@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_turns_at_the_true_maximum(seed, strategy):
    a, b, box, largest = tiny(seed)
    above = verify(a, b, box, 1.01 * max(largest), **strategy)
    assert (above.verdict, above.reason, above.proved) == ("verified", None, 1)
    assert above.lower_bound - SOLVER_ERROR <= max(largest) <= above.upper_bound + SOLVER_ERROR
    assert above.upper_bound < above.epsilon
    for attack in (True, False):
        below = verify(a, b, box, 0.99 * max(largest), attack=attack, **strategy)
        assert_falsified(below, a, b, box)
        assert below.upper_bound >= max(largest) - SOLVER_ERROR


@pytest.mark.parametrize("seed", range(2))
def test_the_verdict_turns_at_the_true_maximum_with_many_inputs(seed):
    (a, b), box = close_pair(seed, [12, 4, 3, 1], 0.1), cube(12)
    largest, _ = milp.largest_difference(a, b, box)
    for branching in ("auto", "neurons"):
        assert verify(a, b, box, 1.02 * largest, branching=branching).verdict == "verified"
        assert_falsified(verify(a, b, box, 0.98 * largest, branching=branching), a, b, box)


@each_strategy
@pytest.mark.parametrize("seed", range(4))
def test_bound_brackets_each_outputs_maximum_within_the_gap(seed, strategy):
    a, b, box, largest = tiny(seed)
    result = bound(a, b, box, 0.01, **strategy)
    assert (result.verdict, result.reason) == ("bounded", None)
    for (_, least, most, found), true in zip(result.per_output, largest, strict=True):
        assert found - SOLVER_ERROR <= true <= max(-least, most) + SOLVER_ERROR
        assert max(-least, most) <= 1.01 * found
    assert is_inside(result.worst_input, box)
    reached = np.abs(b(result.worst_input) - a(result.worst_input)).max()
    assert reached == pytest.approx(result.lower_bound)


def test_a_gap_of_zero_ends_at_the_limit_of_precision():
    a, b, box, largest = tiny(0)
    result = bound(a, b, box, 0)
    assert (result.verdict, result.reason) == ("bounded", "precision")
    assert result.upper_bound == pytest.approx(max(largest), abs=SOLVER_ERROR)


def test_bound_ends_on_networks_that_never_differ():
    result = bound(relu(), relu(), cube(1))
    assert (result.verdict, result.lower_bound) == ("bounded", 0)
    assert result.upper_bound < 1e-12


@cache
def classifiers(confidence, argmin):
    """Pairs of three classes, on boxes of several sizes, and whether the class can change."""
    cases = []
    for seed in range(8):
        a, b = close_pair(seed, [2, 4, 3], 0.3)
        box = generators.random_box(np.random.default_rng(seed), 2, 3.0 if confidence else 0.7)
        margin = milp.class_change_margin(a, b, box, confidence, argmin)
        assert abs(margin) > 100 * SOLVER_ERROR
        cases.append((a, b, box, margin > 0))
    assert {changes for *_, changes in cases} == {False, True}
    return cases


@each_strategy
@pytest.mark.parametrize(
    ("confidence", "argmin"), [(None, False), (None, True), (0.4, False), (0.55, True)]
)
def test_top1_agrees_with_the_exact_answer(confidence, argmin, strategy):
    for a, b, box, changes in classifiers(confidence, argmin):
        result = verify(a, b, box, top1=True, confidence=confidence, argmin=argmin, **strategy)
        assert result.verdict == ("falsified" if changes else "verified")
        assert result.lower_bound <= result.upper_bound
        if changes:
            x = result.counterexample.input
            scores_a, scores_b = (-a(x), -b(x)) if argmin else (a(x), b(x))
            assert is_inside(x, box)
            assert scores_a.argmax() != scores_b.argmax()
            assert np.exp(scores_a.max()) / np.exp(scores_a).sum() >= (confidence or 0)
            assert any("--confidence" in note for note in result.notes) == (confidence is None)


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_top1_turns_at_the_confidence_of_the_shifted_boundary(method, softmax):
    a, b = (linear([[1.0], [0.0]], [shift, 0.0]) for shift in (0.0, -1.0))
    if softmax:
        a, b = (Network(1, (replace(n.stages[0], activation=Softmax([[0, 1]])),)) for n in (a, b))
    turn = 1 / (1 + np.exp(-1))
    for confidence, verdict in ((turn + 1e-4, "verified"), (turn - 1e-4, "falsified")):
        result = verify(a, b, cube(1, 3.0), top1=True, confidence=confidence, method=method)
        assert result.verdict == verdict


@pytest.mark.parametrize(
    ("scores_a", "scores_b", "options", "verdict"),
    [
        ([1, 1, 0], [1, 1, 0], {}, "falsified"),
        ([1, 1, 0], [2, 1, 0], {}, "falsified"),
        ([2, 1, 0], [1, 1, 0], {}, "falsified"),
        ([2, 1, 1], [2, 1, 1], {}, "verified"),
        ([2, 1, 1], [2, 1, 1], {"argmin": True}, "falsified"),
        ([1, 1, 0], [1, 1, 0], {"argmin": True}, "verified"),
        ([1, 1, 0], [0, 0, 1], {"confidence": 0.45}, "verified"),
        ([1, 1, 0], [1, 1, 0], {"confidence": 0.4}, "falsified"),
        ([2, 1, 0], [2, 1, 3], {"outputs": [0, 1]}, "verified"),
    ],
)
def test_a_tie_for_the_best_score_counts_against_top1(scores_a, scores_b, options, verdict):
    a, b = (linear(np.zeros((3, 1)), scores) for scores in (scores_a, scores_b))
    assert verify(a, b, cube(1), top1=True, **options).verdict == verdict


def at_least(threshold, a=(), b=(), strict=False):
    a, b = (tuple((j, Fraction(factor)) for j, factor in enumerate(side)) for side in (a, b))
    return Constraint(a, b, Fraction(threshold), strict)


@each_strategy
@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        ([[at_least("1.51", b=[1])]], "verified"),
        ([[at_least("1.49", b=[1])]], "falsified"),
        ([[at_least("1.5", b=[1])]], "falsified"),
        (
            [[at_least("0.51", a=["-1/3"], b=["1/3"])], [at_least("0.51", a=[1], b=[-1])]],
            "verified",
        ),
        ([[at_least(9, a=[1])], [at_least("0.49", a=[1], b=[-1])]], "falsified"),
        ([[at_least("0.5", a=[1]), at_least("-0.49", b=[-1])]], "verified"),
        ([[at_least("0.5", a=[1]), at_least("-0.51", b=[-1])]], "falsified"),
    ],
)
def test_a_spec_is_verified_where_no_input_meets_a_case(cases, verdict, strategy):
    a, b = relu(), relu(slope=2.0, shift=-0.5)
    question = Avoids(tuple(Case(tuple(case)) for case in cases))
    result = verify(a, b, cube(1), question=question, **strategy)
    assert result.verdict == verdict
    if result.counterexample:
        (p,), (q,) = (exact.evaluate(network, result.counterexample.input) for network in (a, b))
        assert any(
            all(dict(c.a).get(0, 0) * p + dict(c.b).get(0, 0) * q >= c.threshold for c in case)
            for case in cases
        )


def test_a_strict_constraint_is_not_met_by_equality():
    question = Avoids((Case((at_least(1, a=[1], strict=True),)),))
    assert verify(relu(), relu(), cube(1), question=question).verdict != "falsified"


@pytest.mark.parametrize(("boxes", "verdict"), [((0,), "verified"), ((1,), "falsified")])
def test_a_case_counts_in_its_own_boxes_only(boxes, verdict):
    question = Avoids((Case((at_least(2, a=[1]),), boxes), Case((at_least(9, b=[1]),))))
    assert verify(relu(), relu(), [cube(1), Box([2], [3])], question=question).verdict == verdict


@pytest.mark.parametrize(("epsilon", "verdict"), [("0.51", "verified"), ("0.49", "falsified")])
def test_a_spec_about_distance_is_read_as_an_epsilon(epsilon, verdict):
    question = Avoids(tuple(Case((at_least(epsilon, [-s], [s]),)) for s in (1, -1)))
    result = verify(relu(), relu(shift=-0.5), cube(1), question=question)
    assert (result.verdict, result.epsilon) == (verdict, pytest.approx(float(epsilon)))


@each_strategy
def test_a_union_covers_each_box_and_nothing_between(strategy):
    peak = Network.dense([[[1.0, 1.0]] * 3, [[1.0, -2.0, 1.0]]], [[1.0, 0.0, -1.0], [0.0]])
    zero = linear([[0.0, 0.0]], [0.0])
    left, right = Box([-2, 0], [-0.75, 0]), Box([0, 0.5], [0, 2])
    assert verify(zero, peak, [left, right], 0.51, **strategy).verdict == "verified"
    for boxes in ([left, right], [right, left]):
        assert_falsified(verify(zero, peak, boxes, 0.49, **strategy), zero, peak, right)
    assert 0.5 <= bound(zero, peak, [left, right], **strategy).upper_bound <= 0.525
