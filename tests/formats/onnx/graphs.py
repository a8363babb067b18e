"""Small ONNX graphs for tests, and onnxruntime as their oracle."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from reludiff.errors import InputError
from reludiff.formats.onnx import from_model

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Graph:
    """`g.Relu(g.x)` adds a node and gives its output. Arrays become initializers."""

    def __init__(self, shape, opset=19, dtype=np.float32, seed=0):
        self.x, self.opset, self.dtype = "x", opset, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.inputs = [helper.make_tensor_value_info("x", code, shape)]
        self.nodes, self.initializers = [], []

    def __getattr__(self, kind):
        def add(*operands, outputs=1, **attributes):
            name = f"{kind.lower()}{len(self.nodes)}"
            results = [f"{name}_{k}" for k in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            self.nodes.append(helper.make_node(kind, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def constant(self, values):
        """Python floats take the graph's type, and Python integers are int64."""
        array = np.asarray(values)
        if array.dtype == float and not isinstance(values, np.ndarray):
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def random(self, *shape):
        return np.asarray(self.rng.normal(size=shape), self.dtype)

    def positive(self, *shape):
        return np.asarray(self.rng.uniform(0.5, 2, shape), self.dtype)

    def normalised(self, x, channels, **attributes):
        statistics = (self.random(channels) for _ in range(3))
        return self.BatchNormalization(x, *statistics, self.positive(channels), **attributes)

    def model(self, *outputs):
        names = outputs or self.nodes[-1].output
        values = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, values, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def network(self, *outputs):
        return from_model(self.model(*outputs), "test.onnx")

    def check(self, *outputs):
        return assert_equals_runtime(self.model(*outputs))

    def refusal(self, *outputs):
        with pytest.raises(InputError, match=r"^test\.onnx: ") as caught:
            self.network(*outputs)
        return str(caught.value)


def run(model, rows, outputs=None, optimised=False):
    """Return onnxruntime's flat outputs for each flat input."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    types = {"tensor(float)": np.float32, "tensor(double)": float, "tensor(float16)": np.float16}
    results = []
    for row in rows:
        feed, start = {}, 0
        for given in session.get_inputs():
            shape = [n if isinstance(n, int) and n > 0 else 1 for n in given.shape]
            end = start + int(np.prod(shape))
            feed[given.name] = row[start:end].reshape(shape).astype(types[given.type])
            start = end
        results.append(np.concatenate([np.ravel(y) for y in session.run(outputs, feed)]))
    return np.array(results, float)


def inputs_for(network, count=4):
    return np.random.default_rng(1).normal(size=(count, network.input_size)).astype(np.float32)


def assert_close(actual, expected, tolerance=2e-5):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 0, tolerance * max(1, np.abs(expected).max()))


def assert_equals_runtime(model, outputs=None):
    network = from_model(model, "test.onnx")
    rows = inputs_for(network)
    assert_close(network(rows), run(model, rows, outputs))
    return network


def activations(network):
    return [stage.activation and type(stage.activation).__name__ for stage in network.stages]
