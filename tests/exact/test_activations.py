"""Enclosures of single activations, against values of a hundred digits."""

import numpy as np
import pytest

from reludiff.exact.activations import activate
from reludiff.exact.compensated import enclose_closely
from reludiff.exact.enclosure import enclose
from reludiff.exact.rational import enclose_exactly
from reludiff.lowering.intervals import Enclosure
from reludiff.network import CURVES, Elu, Log, Normalise, Power, Reciprocal, Relu, Rsqrt, Sqrt
from tests.lowering.containment import chain
from tests.oracles import exact, generators

FUNCTIONS = [
    *(curve() for curve in CURVES.values()),
    *map(Power, (2, 3, -1, -2, 0.5, -1.7)),
    Elu(1.6, 1.05),
    Elu(-0.5, 1, 0.3),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: str(f.definition()))
def test_a_range_holds_every_value_on_it(function):
    rng = np.random.default_rng(0)
    centres = np.concatenate([rng.normal(size=20) * 3, np.linspace(-24, 24, 13) + 0.1])
    radii = np.concatenate([10 ** rng.uniform(-2, 0.5, 20), np.zeros(13)])
    z = centres + radii * np.linspace(-1, 1, 2001)[:, None]
    with np.errstate(all="ignore"):
        lower, upper = activate(function, Enclosure(z[0], z[-1]))
        values = function(z)
    (defined,) = np.nonzero(~np.isnan(lower))
    assert len(defined) >= 10
    for i in defined:
        extremes = z[[values[:, i].argmin(), values[:, i].argmax()], i]
        least, most = exact.activate(function, exact.fractions(extremes))
        assert lower[i] <= least <= most <= upper[i]
        assert np.allclose([lower[i], upper[i]], [float(least), float(most)], 1e-4, 1e-2)


@pytest.mark.parametrize("curve", [curve for curve in CURVES.values() if curve.turns])
def test_a_turn_is_where_it_is_said_to_be(curve):
    for turn in curve.turns:
        left, at, right = exact.activate(curve(), exact.fractions(turn + 1e-13 * np.arange(-1, 2)))
        assert (left - at) * (right - at) > 0


@pytest.mark.parametrize("evaluate", [enclose, enclose_closely, enclose_exactly])
def test_random_networks(evaluate):
    rng = np.random.default_rng(0)
    for _ in range(40):
        network = generators.random_network(rng, generators.CURVED + generators.COMPOUND)
        x = rng.normal(size=network.input_size)
        lower, upper = evaluate(network, x)
        for least, value, most in zip(lower, exact.evaluate(network, x), upper, strict=True):
            assert least <= value <= most <= least + 1e-6 * (1 + abs(value))


@pytest.mark.parametrize("evaluate", [enclose, enclose_closely, enclose_exactly])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        *((each, -1.0) for each in (Log(), Sqrt(), Rsqrt(), Power(0.3))),
        *((each, 0.0) for each in (Log(), Reciprocal(), Power(-2), Normalise([[0]], 0.0))),
    ],
)
def test_a_later_relu_does_not_hide_what_is_undefined(evaluate, function, x):
    with np.errstate(all="ignore"):
        ends = evaluate(chain(function, Relu(), Relu()), np.array([x]))
    assert ends is None or np.isnan(ends).all()
