import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks.planted import convolutional_model, dense_model, lstm_model, parsed
from reludiff.formats.onnx.editor import Graph
from reludiff.formats.onnx.layers import weighted_layers
from reludiff.support.errors import InputError

CHAIN = "g (float[2] x) => (float[2] y) { a = Neg(x) b = Add(a, a) y = Mul(b, x) }"


def test_a_given_tensor_is_still_computed_but_its_readers_get_the_input():
    given = {"a": np.float32([[10, 20]])}
    model = Graph(parsed(CHAIN)).extract(["a", "y"], given)
    onnx.checker.check_model(model)
    a, y = ReferenceEvaluator(model).run(None, {"x": np.float32([1, 2]), "a": given["a"][0]})
    assert (a.tolist(), y.tolist()) == ([-1, -2], [20, 80])


def test_an_extract_keeps_only_what_it_needs():
    model = Graph(dense_model()).extract(["q"], {"p": np.zeros((1, 1, 20), np.float32)})
    assert [node.op_type for node in model.graph.node] == ["Gemm", "Relu"]
    assert [tensor.name for tensor in model.graph.initializer] == ["w1", "b1"]
    assert [value.name for value in model.graph.input] == ["p"]
    with pytest.raises(InputError, match="no tensor named 'nope'"):
        Graph(model).extract(["nope"])


def test_nodes_out_of_order_are_sorted():
    model = parsed("g (float[2] x) => (float[2] y) { y = Relu(a) a = Neg(x) }")
    assert [node.op_type for node in Graph(model).steps] == ["Neg", "Relu"]


@pytest.mark.parametrize(
    ("build", "outputs"),
    [
        (dense_model, ["p", "q", "r", "y"]),
        (convolutional_model, ["p", "q", "r", "y"]),
        (lstm_model, ["steps", "last", "r", "y"]),
    ],
)
def test_layers_end_after_their_activation(build, outputs):
    assert [layer.output for layer in weighted_layers(Graph(build()))] == outputs
