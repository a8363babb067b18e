"""The bounds that large networks get before any pass, on small ones that an oracle can evaluate."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar
from reludiff.claim.region import Box
from reludiff.engine import first_bounds
from reludiff.engine.problem import Settings, make_problem
from reludiff.exact import rational
from reludiff.exact.compensated import enclose_closely
from reludiff.exact.enclosure import enclose
from reludiff.formats.onnx.affine import Affine
from reludiff.lowering.magnitudes import largest_difference
from reludiff.network import Dense, Network, Round, Stage, Term
from tests.engine.containment import truth_at
from tests.engine.problems import assert_falsified, bound, cube, differences, problem_of, verify
from tests.oracles import exact, generators, images


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_one_magnitude_for_each_stage_bounds_the_difference(arithmetic):
    rng = np.random.default_rng(0)
    for _ in range(40):
        a, b = (generators.random_network(rng, inputs=2, outputs=2, depth=2) for _ in "ab")
        problem = problem_of(a, b, cube(2, 3.0), arithmetic=arithmetic)
        largest = largest_difference(problem.joint, 3.0)
        assert truth_at(problem, rng.choice([-3.0, 3.0], 2), rng).rows.max() <= largest < np.inf


def test_that_bound_is_reached_where_all_signs_agree():
    a, b = (Network.dense([[[1.0, 2.0]], [[w]]], [[1.0], [w]]) for w in (-2.0, 3.0))
    assert largest_difference(problem_of(a, b, cube(2)).joint, 1.0) == pytest.approx(25, 1e-12)


@pytest.fixture(scope="module")
def deep():
    """Plain float64 loses all its digits to a running bound on the error here."""
    rng = np.random.default_rng(0)
    a = generators.random_mlp(rng, [24] * 36)
    return a, generators.in_float16(a), generators.normal(rng, 24)


def test_pairs_of_floats_enclose_a_deep_network_closely(deep):
    a, _, x = deep
    lower, upper = enclose_closely(a, x)
    assert all(map(lambda *each: each[0] <= each[1] <= each[2], lower, exact.evaluate(a, x), upper))
    assert (upper - lower).max() < 1e-9 < 1e-3 < np.ptp(enclose(a, x), axis=0).max()


def test_pairs_of_floats_enclose_convolutions_and_their_doubt():
    rng = np.random.default_rng(0)
    for scale in (1e-320, 1e-100, 1.0, 1e100):
        network = images.random_cnn(rng, generators.PIECEWISE, scale)
        x = rng.normal(size=network.input_size)
        lower, upper = enclose_closely(network, x, 1e-9)
        for low, true, high in zip(lower, exact.evaluate(network, x + 9e-10), upper, strict=True):
            assert low <= true <= high


@pytest.mark.parametrize(("bias", "ends"), [(0.0, [2048, 2048]), (1e-30, [2048, 2050])])
def test_pairs_of_floats_decide_a_tie_only_if_it_is_one(bias, ends):
    network = Network(2, (Stage((Term(0, Dense([[3.0, 0.5]])),), [bias], Round("float16")),))
    lower, upper = enclose_closely(network, np.array([682.0, 6.0]))
    assert [lower[0], upper[0]] == pytest.approx(ends, 1e-12)


@pytest.mark.parametrize("small", [2.0**-52, 2.0**-53, 0.1])
def test_a_sum_of_biases_folds_exactly_only_if_nothing_is_lost(small):
    one, other = (Affine((), np.array([bias]), "") for bias in (1.0, small))
    is_exact = Fraction(1 + small) == 1 + Fraction(small)
    for sums in (one.plus(other), other.plus(one), one.plus(other).plus(other.negated())):
        assert sums.stage(None).folds_exactly == is_exact


def test_a_deep_network_is_bounded_and_falsified_at_a_single_point(deep, monkeypatch):
    monkeypatch.setattr(first_bounds, "_LARGE", 0)
    monkeypatch.setattr(rational, "MOST_NEURONS", 0)
    a, b, x = deep
    apart = max(map(abs, differences(a, b, x)))
    result = bound(a, b, Box(x, x))
    assert result.lower_bound <= apart <= result.upper_bound <= 1.001 * result.lower_bound
    assert_falsified(verify(a, b, Box(x, x), 0.999 * float(apart)), a, b, Box(x, x))


def test_a_large_network_has_a_bound_though_no_pass_ends(deep, monkeypatch):
    monkeypatch.setattr(first_bounds, "_LARGE", 0)
    a, b, x = deep
    query = make_query(a, b, Box(x - 1, x + 1), HowFar(), {})
    bounds = first_bounds.first_start(
        query, make_problem(query, "auto"), Settings(), None
    ).box_bounds
    assert np.abs(b(x) - a(x)).max() < bounds.min() <= bounds.max() < np.inf
