"""Any operator on constants alone."""

import numpy as np
import pytest
from onnx import helper

import reludiff
from tests.formats.onnx.graphs import Graph, run

CONSTANTS = {
    "Trilu": lambda g: g.Trilu(g.random(4, 4), upper=0),
    "CumSum": lambda g: g.CumSum(g.random(4, 4), 1),
    "Tan": lambda g: g.Tan(g.random(4)),
    "TopK": lambda g: g.TopK(g.random(9), [4], outputs=2)[0],
    "OneHot": lambda g: g.OneHot([1, 3], 4, [0.5, 2.0]),
    "NonZero": lambda g: g.Cast(g.NonZero([1, 0, 2, 3, 0, 4]), to=1),
    "ArgMax": lambda g: g.Cast(g.ArgMax(g.random(4, 4)), to=1),
    "ReduceSum of integers": lambda g: g.Cast(g.ReduceSum([[1, 2], [3, 4]]), to=1),
    "Conv": lambda g: g.Conv(g.random(1, 2, 5), g.random(3, 2, 2)),
    "Resize": lambda g: g.Resize(g.random(2, 2), "", [2.0, 2.0], mode="linear"),
    "Einsum": lambda g: g.Einsum(g.random(2), g.random(2, 3), g.random(3, 4), equation="i,ij,jk"),
    "ScatterND": lambda g: g.ScatterND(g.random(4), [[1], [1]], g.random(2), reduction="mul"),
    "Softmax": lambda g: g.Softmax(g.Trilu(np.full((4, 4), -np.inf, np.float32), 1)),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_constants_are_computed(name):
    g = Graph([4])
    g.Add(g.x, CONSTANTS[name](g))
    assert len(g.check().stages) == 1


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_constants_are_right_where_the_reference_evaluator_is_wrong(opset):
    g = Graph([4], opset)
    g.Add(g.x, g.Softmax(g.normalised(g.random(2, 3, 4), 3)))
    g.check()


def test_an_older_meaning_that_the_evaluator_lacks_is_refused():
    g = Graph([4], 11)
    g.Add(g.x, g.Hardmax(g.random(2, 3, 4)))
    assert "not supported in opset 11" in g.refusal()


@pytest.mark.parametrize(
    "add",
    [
        lambda g: g.RandomNormal(shape=[4], seed=1.0),
        lambda g: g.RandomUniformLike(g.random(4)),
        lambda g: g.RandomNormalLike(g.x),
        lambda g: g.Bernoulli(np.full(4, 0.5, np.float32)),
        lambda g: g.Multinomial(g.random(4, 2)),
    ],
)
def test_nothing_random_is_computed(add):
    g = Graph([4])
    g.Add(g.x, add(g))
    assert "it is random" in g.refusal()


def test_a_sub_graph_is_never_run():
    g = Graph([4])
    random = helper.make_node("RandomNormal", [], ["r"], shape=[4])
    body = helper.make_graph([random], "body", [], [helper.make_empty_tensor_value_info("r")])
    g.Add(g.x, g.If(True, then_branch=body, else_branch=body))
    assert "If 'if0': this operator is not supported" in g.refusal()


@pytest.mark.parametrize(
    "add",
    [
        lambda g: g.OneHot([1, 3], 1 << 40, [0.0, 1.0]),
        lambda g: g.HannWindow(1 << 30),
        lambda g: g.Tan(g.Expand(1.0, [1 << 23])),
    ],
)
def test_a_large_constant_is_refused_before_it_is_made(add):
    g = Graph([1])
    g.Add(g.x, add(g))
    assert "limit" in g.refusal()


def test_a_failure_names_the_node():
    g = Graph([4])
    g.Add(g.x, g.CumSum(g.random(4), 7))
    assert "CumSum 'cumsum0': it cannot be computed" in g.refusal()
    g.Add(g.x, g.Tan(g.random(4), degrees=1))
    assert "attribute 'degrees'" in g.refusal()


@pytest.mark.parametrize("kind", ["Sqrt", "Tan", "Exp", "Softmax", "Neg", "Transpose"])
def test_a_half_precision_constant_that_onnxruntime_does_not_round_is_a_hazard(kind):
    g = Graph([4], dtype=np.float16)
    g.Cast(g.Add(g.x, getattr(g, kind)(np.float16([2, 3, 5, 7]))), to=1)
    network, x = g.network(), np.zeros((1, 4))
    assert bool(network.hazards) == (kind not in ("Neg", "Transpose"))
    assert network.hazards or np.array_equal(run(g.model(), x), network(x))


@pytest.mark.parametrize(
    "factor",
    [
        lambda g: g.Mul(g.Sigmoid([-17.0]), 1e7),  # 0.41, and 0.89 in onnxruntime 1.32
        lambda g: g.MatMul([[1e8, 1.0, -1e8]], [[1.0], [1.0], [1.0]]),
    ],
)
def test_a_constant_that_a_runtime_approximates_allows_no_float32_proof(factor):
    g = Graph([1, 1])
    g.Mul(g.x, factor(g))
    claim = g.network(), g.network(), reludiff.Box([1.0], [1.0]), 1e-3
    assert reludiff.verify(*claim).verdict == "verified"
    assert reludiff.verify(*claim, arithmetic="float32").reason == "runtime"


@pytest.mark.parametrize(
    "factor",
    [
        lambda g: g.Resize(g.random(1, 1, 5, 5), "", "", [1, 1, 8, 8], mode="linear"),
        lambda g: g.GridSample(g.random(1, 1, 5, 5), g.random(1, 8, 8, 2) / 2),
        lambda g: g.BlackmanWindow(8),
        lambda g: g.Softsign(g.random(8, 8)),
        lambda g: g.Mean(*(g.random(8, 8) for _ in range(3))),
        lambda g: g.Pow(g.random(8, 8), 3.0),
    ],
)
def test_any_constant_whose_last_bits_are_not_fixed_is_a_hazard(factor):
    g = Graph([1, 1, 8, 8])
    g.Mul(g.x, factor(g))
    (hazard,) = g.network().hazards
    assert "errors of its own" in hazard.effect


def test_constants_that_every_runtime_computes_alike_are_no_hazard():
    g = Graph([1, 1])
    scale = g.Mul(g.Sqrt([3.0]), g.Resize(g.Pow([64.0], -0.5), "", "", [1]))
    g.Sigmoid(g.Mul(g.x, g.Div(scale, g.Cast(g.ReduceSum([3, 4]), to=1))))
    assert not g.network().hazards
