"""LSTM, GRU and RNN, against onnxruntime."""

import numpy as np
import pytest

from reludiff.formats.onnx.layers import tensor_names
from reludiff.formats.onnx.operators.recurrent import MAX_STEPS
from reludiff.formats.onnx.parameters import layers_of
from tests.formats.onnx.graphs import Graph

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN, BATCH, WIDTH = 3, 2, 4


def recurrent(g, kind, x, *optional, width=WIDTH, **attributes):
    """Add a node. A shape among the optional inputs stands for random values."""
    sides = 1 + (attributes.get("direction") == "bidirectional")
    rows = GATES[kind] * HIDDEN
    weights = g.random(sides, rows, width), g.random(sides, rows, HIDDEN), g.random(sides, 2 * rows)
    given = [g.random(sides, *each) if isinstance(each, tuple) else each for each in optional]
    outputs = 2 + (kind == "LSTM")
    return getattr(g, kind)(x, *weights, *given, outputs=outputs, hidden_size=HIDDEN, **attributes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("first_state", [[], [np.int32([3, 3]), (BATCH, HIDDEN)]])
@pytest.mark.parametrize("kind", GATES)
def test_every_output_in_each_direction(kind, first_state, direction):
    g = Graph([3, BATCH, WIDTH])
    recurrent(g, kind, g.x, *first_state, direction=direction)
    g.check()


@pytest.mark.parametrize(
    ("kind", "optional", "attributes"),
    [
        ("GRU", [], {"linear_before_reset": 1}),
        ("GRU", ["", (BATCH, HIDDEN)], {"linear_before_reset": 1}),
        ("RNN", [], {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}),
        ("LSTM", ["", "", "", (3 * HIDDEN,)], {}),
        ("LSTM", ["", (BATCH, HIDDEN), (BATCH, HIDDEN), (3 * HIDDEN,)], {"direction": "reverse"}),
        ("LSTM", [], {"activations": ["Sigmoid", "Softsign", "Relu"]}),
        (
            "GRU",
            [],
            {
                "activations": ["HardSigmoid", "Tanh", "Sigmoid", "HardSigmoid"],
                "activation_alpha": [0.2, 0.4],
                "activation_beta": [0.5, 0.1],
                "direction": "bidirectional",
            },
        ),
    ],
)
def test_settings(kind, optional, attributes):
    g = Graph([3, BATCH, WIDTH])
    recurrent(g, kind, g.x, *optional, **attributes)
    g.check()


def test_a_first_state_may_be_computed():
    g = Graph([3, BATCH, WIDTH])
    _, *states = recurrent(g, "LSTM", g.x)
    recurrent(g, "LSTM", g.x, "", *states)
    g.check()


def test_the_batch_may_come_first():
    g, plain = Graph([BATCH, 3, WIDTH]), Graph([BATCH, 3, WIDTH])
    state = np.arange(12, dtype=np.float32).reshape(BATCH, 2, HIDDEN) / 9
    recurrent(g, "GRU", g.x, "", state, layout=1, direction="bidirectional")
    x = plain.Transpose(plain.x, perm=[1, 0, 2])
    y, h = recurrent(plain, "GRU", x, "", state.swapaxes(0, 1), direction="bidirectional")
    outputs = plain.Transpose(y, perm=[2, 0, 1, 3]), plain.Transpose(h, perm=[1, 0, 2])
    rows = g.rng.normal(size=(2, BATCH * 3 * WIDTH))
    np.testing.assert_allclose(g.network()(rows), plain.check(*outputs)(rows), atol=1e-12)


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", GATES)
def test_each_node_of_a_stack_is_one_layer_that_ends_at_its_output(kind, steps):
    g = Graph([steps, 1, WIDTH])
    embedded = g.MatMul(g.x, g.random(WIDTH, HIDDEN))
    first, *_ = recurrent(g, kind, embedded, width=HIDDEN)
    second, *_ = recurrent(g, kind, g.Squeeze(first, [1]), width=HIDDEN)
    last = g.MatMul(second, g.random(HIDDEN, 1))
    network, names = g.check(), tensor_names(g.model())
    ends = [names.get(network.layer_output(k)) for k in range(len(network.layers))]
    assert ends == [embedded, first, second, last]
    counts = [(len(layer.weights), len(layer.biases)) for layer in layers_of(g.model())]
    assert counts == [(1, 0), (2, 1), (2, 1), (1, 0)]


@pytest.mark.parametrize(
    ("cause", "optional", "attributes"),
    [
        ("'clip'", [], {"clip": 1.0}),
        ("'input_forget'", [], {"input_forget": 1}),
        ("'scaledtanh'", [], {"activations": ["Sigmoid", "ScaledTanh", "Tanh"]}),
        ("3 activations", [], {"activations": ["Sigmoid"]}),
        ("activation_alpha", [], {"activations": ["HardSigmoid", "Tanh", "Tanh"]}),
        ("direction 'up'", [], {"direction": "up"}),
        ("sequence_lens", [np.int32([3, 2])], {}),
        ("initial state", ["", (1, HIDDEN)], {}),
        ("input P", ["", "", "", (HIDDEN,)], {}),
    ],
)
def test_a_refusal_names_its_cause(cause, optional, attributes):
    g = Graph([3, BATCH, WIDTH])
    recurrent(g, "LSTM", g.x, *optional, **attributes)
    assert cause in g.refusal()


def test_too_many_steps_are_refused_before_they_are_made():
    g = Graph([MAX_STEPS // 2 + 1, 1, WIDTH])
    recurrent(g, "LSTM", g.x, direction="bidirectional")
    assert f"limit of {MAX_STEPS:,} recurrent steps" in g.refusal()
