import numpy as np
import pytest

from tests.formats.onnx.graphs import Graph, activations, assert_close

CASES = {
    "relu": (7, "Relu", lambda g, x: g.Relu(x)),
    "sigmoid": (19, "Sigmoid", lambda g, x: g.Sigmoid(x)),
    "tanh": (19, "Tanh", lambda g, x: g.Tanh(x)),
    "softplus": (19, "Softplus", lambda g, x: g.Softplus(x)),
    "leaky": (19, "LeakyRelu", lambda g, x: g.LeakyRelu(x)),
    "leaky steep": (19, "LeakyRelu", lambda g, x: g.LeakyRelu(x, alpha=-2.5)),
    "prelu one": (19, "LeakyRelu", lambda g, x: g.PRelu(x, [0.3])),
    "prelu channel": (19, "LeakyRelu", lambda g, x: g.PRelu(x, g.random(3, 1))),
    "prelu last axis": (9, "LeakyRelu", lambda g, x: g.PRelu(x, g.random(3))),
    "clip 10": (10, "Clip", lambda g, x: g.Clip(x, min=-0.5, max=1.0)),
    "clip": (19, "Clip", lambda g, x: g.Clip(x, -0.5, 1.0)),
    "clip above": (19, "Clip", lambda g, x: g.Clip(x, "", 0.2)),
    "clip crossed": (19, "Clip", lambda g, x: g.Clip(x, 1.0, -1.0)),
    "clip as relu": (19, "Relu", lambda g, x: g.Clip(x, 0.0)),
    "clip nothing": (19, None, lambda g, x: g.Clip(x)),
    "max": (19, "Clip", lambda g, x: g.Max(g.random(3), x)),
    "min": (19, "Clip", lambda g, x: g.Min(x, 0.5)),
}


@pytest.mark.parametrize("name", CASES)
def test_activation_joins_its_layer(name):
    opset, kind, activate = CASES[name]
    g = Graph([2, 3, 4], opset)
    activate(g, g.MatMul(g.x, g.random(4, 3)))
    assert activations(g.check()) == [kind]


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_softmax(kind, opset, axis):
    g = Graph([2, 3, 4], opset)
    getattr(g, kind)(g.x, axis=axis)
    network = g.check()
    assert activations(network) == [kind]
    assert activations(network.logits()) == [None]


def test_prelu_is_per_channel_in_opset_6():
    g = Graph([1, 2, 2], opset=6)
    g.PRelu(g.x, [0.5, 0.25])
    assert_close(g.network()(-np.ones(4)), np.array([-0.5, -0.5, -0.25, -0.25]))
