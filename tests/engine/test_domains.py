"""An argument that may leave its function's domain allows no proof, and its node is named."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box
from reludiff.network import (
    Dense,
    Log,
    Network,
    Normalise,
    Power,
    Reciprocal,
    Relu,
    Rsqrt,
    Sqrt,
    Square,
    Stage,
    Tanh,
    Term,
)
from reludiff.report.one_result import headline
from tests.engine.problems import METHODS, bound, cube, verify
from tests.formats.onnx.graphs import Graph

PARTIAL = [Log(), Sqrt(), Rsqrt(), Reciprocal(), Power(-2), Power(0.3), Power(1.5)]
ZERO = Network.dense([[[0.0]]], [[0.0]])


def step(source, activation, weight=1.0, bias=0.0, name=""):
    return Stage((Term(source, Dense([[weight]])),), [bias], activation, name)


def squashed(function, weight=1.0):
    return Network(1, (step(0, function, name="inner"), step(1, Tanh(), weight)))


def names_the_node(result):
    return "'inner'" in " ".join([headline(result), *result.notes])


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("function", PARTIAL, ids=lambda f: str(f.definition()))
def test_nothing_after_the_node_hides_it(function, arithmetic):
    network, unread = squashed(function), squashed(function, weight=0.0)
    for a, b in ((network, network), (ZERO, unread)):
        result = verify(a, b, Box([-1e-9], [3.0]), 10.0, arithmetic=arithmetic, depth=1)
        assert (result.verdict, result.upper_bound) == ("unknown", None)
        assert names_the_node(result)
        assert verify(a, b, Box([0.5], [3.0]), 10.0, arithmetic=arithmetic).verdict == "verified"


@pytest.mark.parametrize("method", METHODS)
def test_an_input_outside_the_domain_is_shown(method):
    result = bound(ZERO, squashed(Log()), Box([-3.0], [1.0]), method=method, depth=2)
    assert (result.verdict, result.upper_bound) == ("unknown", None)
    assert (result.overflow.network, result.overflow.undefined) == ("B", True)
    assert result.overflow.input[0] <= 0
    assert "B is undefined at layer 0, node 'inner'" in headline(result)


@pytest.mark.parametrize(
    "hiding",
    [
        lambda g, y: g.Mul(y, 0.0),
        lambda g, y: g.Sub(y, y),
        lambda g, y: g.Clip(y, 0.0, 0.0),
        lambda g, y: g.Softmax(y),
        lambda g, y: g.MatMul(y, np.zeros((1, 1), np.float32)),
    ],
)
def test_reading_a_graph_folds_no_such_node_away(hiding):
    g = Graph((1, 1), 21)
    hiding(g, g.Log(g.x))
    assert verify(g.network(), ZERO, cube(1), 10.0, depth=1).verdict == "unknown"


def test_a_counterexample_comes_from_where_the_networks_are_defined():
    result = verify(ZERO, squashed(Log()), Box([-1.0], [30.0]), 0.5)
    assert result.verdict == "falsified"
    assert abs(np.tanh(np.log(result.counterexample.input[0]))) >= 0.5


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_root_may_reach_zero(arithmetic):
    for network, box in (
        (Network(1, (step(0, Sqrt()),)), Box([0.0], [1.0])),
        (Network(1, (step(0, Relu()), step(1, Sqrt()))), cube(1)),
        (Network(1, (step(0, Square()), step(1, Power(1.5)))), cube(1)),
    ):
        assert verify(ZERO, network, box, 1.1, arithmetic=arithmetic).verdict == "verified"
        assert verify(ZERO, network, box, 0.9, arithmetic=arithmetic).verdict == "falsified"


def test_a_norm_with_no_epsilon_is_undefined_on_equal_values():
    stage = Stage((Term(0, Dense([[1.0], [-1.0]])),), [0, 0], Normalise([[0, 1]], 0.0), "inner")
    a = Network(1, (stage,))
    result = verify(a, a, cube(1), 10.0, depth=2)
    assert result.verdict == "unknown"
    assert names_the_node(result)
    a = Network(1, (replace(stage, activation=Normalise([[0, 1]], 1e-5)),))
    assert verify(a, a, cube(1), 10.0).verdict == "verified"


def test_a_variance_that_may_cancel_in_float32_allows_no_proof():
    norm = Normalise([[0, 1]], 1e-5)
    a = Network(1, (Stage((Term(0, Dense([[1.0], [-1.0]])),), [1e4, 1e4], norm, "inner"),))
    assert verify(a, a, Box([0.5], [1.0]), 10.0).verdict == "verified"
    result = verify(a, a, Box([0.5], [1.0]), 10.0, arithmetic="float32", depth=2)
    assert result.verdict == "unknown"
    assert names_the_node(result)
