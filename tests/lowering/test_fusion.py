"""onnxruntime's fused integer kernels stay within the noise."""

import os

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from reludiff.engine.envelope import envelope
from reludiff.formats.networks import load

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")


class Graph:
    """Nodes on the input "x". The last one gives the output."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def node(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.array(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def quantised(self, x, scale, zero):
        grid = np.float32(scale), np.uint8(zero)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def assert_run_contained(self, x):
        """Return the widest range of the envelope."""
        x = x.astype(np.float32)
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", *x.shape[1:]])
        result = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "fused", [source], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8)
        (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
        y = y.reshape(len(x), -1)
        lower, upper = envelope(load(model), x)
        assert (lower <= y).all()
        assert (y <= upper).all()
        return (upper - lower).max()


@pytest.mark.parametrize("step", [1 / 255, 1 / 256, 1 / 200.9])
def test_a_softmax_whose_scale_is_cut_to_a_whole_reciprocal(step):
    """1 / 255 is the static quantiser's own choice. In float32 its reciprocal is below 255."""
    graph = Graph()
    graph.quantised(graph.node("Softmax", graph.quantised("x", 0.05, 128)), step, 0)
    scores = np.column_stack([np.linspace(-6.4, -0.4, 100), np.full(100, -9.0)])
    assert graph.assert_run_contained(scores) < 8 * step


@pytest.mark.parametrize(
    ("kind", "operands", "attributes"),
    [
        ("Relu", (), {}),
        ("Clip", np.float32([1e-7, 1 - 1e-7]), {}),
        ("MaxPool", (), {"kernel_shape": [2]}),
    ],
)
def test_a_softmax_that_the_runtime_moves_next_to_its_quantiser(kind, operands, attributes):
    graph, step = Graph(), 1 / 255
    shares = graph.node("Softmax", graph.quantised("x", 0.05, 128))
    graph.quantised(graph.node(kind, shares, *operands, **attributes), step, 0)
    scores = np.column_stack([np.linspace(-6.4, -0.4, 100), np.full(100, -9.0)])
    assert graph.assert_run_contained(scores[:, None]) < 8 * step


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("coarse", [0.6123, 0.7771, 0.9317])
def test_a_sum_whose_operand_has_a_far_coarser_grid(coarse, pooled):
    """The operand is clipped to exactly zero, so it has no error of its own to hide behind."""
    graph, step = Graph(), coarse / 10_000
    zeros = graph.quantised("x", coarse, 255)
    if pooled:
        zeros = graph.quantised(graph.node("MaxPool", zeros, kernel_shape=[1]), coarse, 255)
    integers = np.arange(100, 164, dtype=np.uint8)
    constants = graph.node("DequantizeLinear", integers, np.float32(0.77 * step), np.uint8(100))
    graph.quantised(graph.node("Add", zeros, constants), step, 128)
    assert graph.assert_run_contained(np.full((1, 1, 64), 9.0)) < 8 * step
