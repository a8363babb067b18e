"""Small ONNX graphs for tests, and onnxruntime as their oracle."""

import os

import numpy as np
import pytest

from reludiff.formats.onnx import from_model
from reludiff.support.errors import InputError
from tests.oracles.onnx_graphs import Builder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Graph(Builder):
    """A graph, and what the reader makes of it."""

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
