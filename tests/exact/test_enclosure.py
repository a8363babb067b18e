"""Both evaluators enclose the oracle's value, the rational one exactly where it can."""

from fractions import Fraction

import numpy as np
import pytest

from reludiff.exact import rational
from reludiff.exact.compensated import enclose_closely
from reludiff.exact.enclosure import enclose
from reludiff.exact.rational import enclose_exactly
from reludiff.network import Dense, Network, Quantize, Round, Stage, Term
from tests.lowering.containment import chain
from tests.oracles import exact, generators


@pytest.mark.parametrize("scale", generators.SCALES)
@pytest.mark.parametrize("evaluator", [enclose, enclose_closely, enclose_exactly])
def test_random_networks_are_enclosed(evaluator, scale):
    rng = np.random.default_rng(0)
    slack = Fraction(scale + 1) / 10**80
    for _ in range(50):
        network = generators.random_network(rng, scale=scale)
        x = rng.normal(size=network.input_size)
        with np.errstate(all="ignore"):
            lower, upper = evaluator(network, x)
        for low, true, high in zip(lower, exact.evaluate(network, x), upper, strict=True):
            assert low <= true + slack
            assert true - slack <= high
            assert scale != 1 or high - low < 1e-9


@pytest.mark.parametrize("scale", generators.SCALES)
def test_without_smooth_activations_fractions_are_exact(scale):
    rng = np.random.default_rng(1)
    for _ in range(30):
        network = generators.random_network(rng, generators.PIECEWISE + generators.ROUNDING, scale)
        x = rng.normal(size=network.input_size)
        lower, upper = enclose_exactly(network, x)
        assert lower.tolist() == upper.tolist() == exact.evaluate(network, x)


@pytest.mark.parametrize(
    ("activation", "x", "bias", "expected"),
    [
        (Round("float16"), 2049.0, 0.0, 2048),
        (Round("float16"), 2049.0, 1e-30, 2050),
        (Quantize(0.5, -9, 9), 1.25, 0.0, 1),
        (Quantize(0.5, -9, 9), 1.25, 1e-30, 1.5),
    ],
)
def test_ties_and_near_ties(activation, x, bias, expected):
    network = chain(activation, bias=bias)
    lower, upper = enclose(network, np.array([x]))
    assert lower[0] <= expected <= upper[0]
    assert enclose_exactly(network, np.array([x])).lower[0] == expected


@pytest.mark.parametrize("evaluator", [enclose, enclose_exactly])
def test_inexact_weights_widen_the_enclosure(evaluator):
    term = Term(0, Dense([[1.0, -1.0]]))
    stage = Stage((term,), np.zeros(1), tolerance=2.0**-20, bias_magnitude=np.array([4.0]))
    assert evaluator(Network(2, (stage,)), np.ones(2)).upper[0] >= 6 * 2.0**-20


def test_an_overflow_is_not_hidden_by_a_relu():
    network = Network.dense([[[-1e308] * 8 + [1.1e308] * 8], [[1.0]]], [[0.0], [0.0]])
    with np.errstate(all="ignore"):
        assert not np.isfinite(enclose(network, np.ones(16)).upper[0])


def test_a_network_past_the_limit_is_declined(monkeypatch):
    monkeypatch.setattr(rational, "MOST_PRODUCTS", 5)
    assert enclose_exactly(Network.dense([np.ones((2, 3))], [np.ones(2)]), np.ones(3)) is None


@pytest.mark.parametrize("evaluator", [enclose, enclose_exactly])
def test_every_input_within_the_doubt_is_enclosed(evaluator):
    rng = np.random.default_rng(0)
    for _ in range(30):
        network = generators.random_network(rng, generators.PIECEWISE + generators.ROUNDING)
        x = rng.integers(-64, 64, network.input_size) / 32
        doubt = rng.integers(2, size=len(x)) / 64
        with np.errstate(all="ignore"):
            lower, upper = evaluator(network, x, doubt)
        nearby = exact.evaluate(network, x + doubt * rng.choice([-1, 1], len(x)))
        for low, true, high in zip(lower, nearby, upper, strict=True):
            assert low <= true <= high
