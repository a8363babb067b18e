"""A rounding that a runtime skips for one reader and not for another."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from reludiff.engine.envelope import envelope
from reludiff.formats.networks import load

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


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(BRANCHES, 2)))
def test_either_reader_may_get_the_unrounded_value(first, second, ending, rectified):
    network = load(difference_of_branches(first, second, ending, rectified))
    assert network(X[0]) == 0
    lower, upper = envelope(network, X)
    assert -3 * ROUNDING_ERROR < lower.item() <= -ROUNDING_ERROR
    assert ROUNDING_ERROR <= upper.item() < 3 * ROUNDING_ERROR


@pytest.mark.parametrize("ending", ENDINGS)
def test_onnxruntime_stays_in_the_envelope(ending):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = difference_of_branches("relu", "gather", ending, rectified=False)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    lower, upper = envelope(load(model), X)
    assert lower <= y <= upper
