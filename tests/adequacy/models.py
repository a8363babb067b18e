"""Small ONNX models for the adequacy tests."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

STEPS, FEATURES, UNITS = 4, 2, 3


def model_of(nodes, shape, constants):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def lstm_model(length=None, shape=(STEPS, 1, FEATURES), outputs=("", "out"), **attributes):
    """An LSTM with biases, peepholes and initial states. Its output is the last hidden state."""
    rng = np.random.default_rng(0)
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    state = (1, directions, UNITS) if attributes.get("layout") else (directions, 1, UNITS)
    shapes = {
        "W": (directions, 4 * UNITS, FEATURES),
        "R": (directions, 4 * UNITS, UNITS),
        "B": (directions, 8 * UNITS),
        "h0": state,
        "c0": state,
        "P": (directions, 3 * UNITS),
    }
    constants = {name: rng.normal(0, 0.7, size).astype(np.float32) for name, size in shapes.items()}
    if length is not None:
        constants["length"] = np.array([length], np.int32)
    inputs = ["x", "W", "R", "B", "" if length is None else "length", "h0", "c0", "P"]
    node = helper.make_node("LSTM", inputs, outputs, "cell", hidden_size=UNITS, **attributes)
    return model_of([node], shape, constants)


def sequences(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, STEPS, FEATURES))
