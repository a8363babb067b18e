import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks.planted import convolutional_model, dense_model, lstm_model, parsed
from reludiff.errors import InputError
from reludiff.graphs import Graph, feeds_for, weighted_layers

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


@pytest.mark.parametrize(
    ("declared", "sample", "fed"),
    [
        ("N, 1, 2, 3", (6,), (1, 1, 2, 3)),
        ("6", (2, 3), (6,)),
        ("3, 2", (6,), (3, 2)),
        ("T, batch, 3", (4, 3), (4, 1, 3)),
        ("T, batch, 3", (12,), (4, 1, 3)),
        ("N, T, 3", (4, 3), (1, 4, 3)),
        ("T, 1, 3", (12,), (4, 1, 3)),
        ("N, 1, H, W", (1, 4, 5), (1, 1, 4, 5)),
    ],
)
def test_samples_take_the_shape_of_the_input(declared, sample, fed):
    model = parsed(f"g (float[{declared}] x) => (float[{declared}] y) {{ y = Relu(x) }}")
    x = np.arange(2 * np.prod(sample)).reshape(2, *sample)
    feeds = feeds_for(model, x)["x"]
    assert (feeds.shape, feeds.dtype) == ((2, *fed), np.float32)
    assert feeds.ravel().tolist() == x.ravel().tolist()


def test_several_inputs_share_a_row_and_misfits_are_refused():
    model = parsed("g (float[N, 2] x, int64[1] k) => (float[N, 1] y) { y = Gather<axis=1>(x, k) }")
    feeds = feeds_for(model, [[0.5, 1.5, 1]])
    assert (feeds["x"].tolist(), feeds["k"].tolist()) == ([[[0.5, 1.5]]], [[1]])
    for row, cause in (([1, 2], "takes"), ([1, 2, 0.5], "int64"), ([1e300, 2, 0], "float32")):
        with pytest.raises(InputError, match=cause):
            feeds_for(model, [row])
