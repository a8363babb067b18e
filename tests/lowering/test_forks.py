"""A rounding that a runtime skips for one reader and not for another."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from reludiff.engine.envelope import envelope
from reludiff.formats.networks import load
from reludiff.network import Dense, Network, Relu, Round, Stage, Stencil, Term

X = np.float32([[128.06]])
ROUNDING_ERROR = abs(X.item() - X.astype(np.float16).item())

BRANCHES = {
    "same": lambda to: [helper.make_node("Identity", ["half"], [to])],
    "relu": lambda to: [helper.make_node("Relu", ["half"], [to])],
    "gather": lambda to: [helper.make_node("Gather", ["half", "first"], [to], axis=1)],
}
ENDINGS = {
    "sub": [helper.make_node("Sub", ["u32", "v32"], ["y"])],
    "concat": [
        helper.make_node("Concat", ["u32", "v32"], ["both"], axis=1),
        helper.make_node("MatMul", ["both", "signs"], ["y"]),
    ],
}


def difference_of_branches(first, second, ending, rectified):
    """A model that gives zero if both branches get the same value."""
    nodes = [
        helper.make_node("Cast", ["x"], ["cast"], to=TensorProto.FLOAT16),
        helper.make_node("Relu" if rectified else "Identity", ["cast"], ["half"]),
        *BRANCHES[first]("u"),
        *BRANCHES[second]("v"),
        *(helper.make_node("Cast", [name], [f"{name}32"], to=TensorProto.FLOAT) for name in "uv"),
        *ENDINGS[ending],
    ]
    constants = {"first": np.array([0]), "signs": np.float32([[1], [-1]])}
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1])] for name in "xy")
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "fork", *ends, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8)


def assert_allows_for_one_rounding(network):
    assert network(X[0]) == 0
    lower, upper = envelope(network, X)
    assert -3 * ROUNDING_ERROR < lower.item() <= -ROUNDING_ERROR
    assert ROUNDING_ERROR <= upper.item() < 3 * ROUNDING_ERROR


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(BRANCHES, 2)))
def test_either_reader_may_get_the_unrounded_value(first, second, ending, rectified):
    network = load(difference_of_branches(first, second, ending, rectified))
    assert_allows_for_one_rounding(network)


def picking(*picks, bias=None, activation=None):
    """A stage with a term for each (source, its size, indices), where index -1 reads zero."""
    terms = tuple(Term(source, Stencil.selection(chosen, size)) for source, size, chosen in picks)
    return Stage(terms, np.zeros(len(picks[0][2])) if bias is None else bias, activation)


def rounding(to):
    return picking((0, 1, [0]), activation=Round(to))


# Each ends in two entries, of which the first is the input in float16.
JOINED = {
    "padded": [rounding("float16"), picking((1, 1, [0, -1]), bias=[0.0, 5.0])],
    "beside an exact value": [rounding("float16"), picking((0, 1, [-1, 0]), (1, 1, [0, -1]))],
    "beside a finer format": [
        rounding("float32"),
        rounding("float16"),
        picking((1, 1, [-1, 0]), (2, 1, [0, -1])),
    ],
}


@pytest.mark.parametrize("stages", JOINED.values(), ids=JOINED)
def test_a_fork_after_a_rounded_value_is_joined_with_others(stages):
    k = len(stages)
    readers = [picking((k, 2, [0]), activation=Relu()), picking((k, 2, [0]))]
    difference = Stage((Term(k + 1, Dense([[1.0]])), Term(k + 2, Dense([[-1.0]]))), np.zeros(1))
    network = Network(1, (*stages, *readers, difference))
    assert_allows_for_one_rounding(network)


@pytest.mark.parametrize("ending", ENDINGS)
def test_onnxruntime_stays_in_the_envelope(ending):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = difference_of_branches("relu", "gather", ending, rectified=False)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    lower, upper = envelope(load(model), X)
    assert lower <= y <= upper
