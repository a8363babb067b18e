import numpy as np
import pytest

from reludiff.formats.networks import load
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.transforms.prune import prune
from tests.oracles.generators import random_mlp
from tests.transforms.test_truncate import conv_model, initializers


def widths(network):
    return [stage.width for stage in network.stages]


def test_each_layer_loses_its_smallest_weights_and_keeps_its_biases():
    network = Network.dense([[[1, -4], [-2, 3]], [[-20, 10]]], [[0.5, 0.25], [0.125]])
    pruned = prune(network, 0.5)
    assert [s.terms[0].map.weights.tolist() for s in pruned.stages] == [
        [[0, -4], [0, 3]],
        [[-20, 0]],
    ]
    assert [s.bias.tolist() for s in pruned.stages] == [[0.5, 0.25], [0.125]]


def test_neurons_that_do_nothing_go_first():
    weights = [[[1, 2], [0, 0], [9, 9], [0, 0]], [[1, 5, 0, 2]]]
    network = Network.dense(weights, [[0, 0, 9, 3], [1]])
    pruned = prune(network, 0.5, neurons=True)
    x = np.random.default_rng(0).integers(-5, 5, (20, 2))
    assert widths(pruned) == [2, 1]
    assert np.array_equal(pruned(x), network(x))


@pytest.mark.parametrize(
    ("fraction", "layers", "expected"),
    [
        (0, None, [10, 20, 3]),
        (0.3, None, [7, 14, 3]),
        (0.3, [1], [10, 14, 3]),
        (1, None, [1, 1, 3]),
    ],
)
def test_hidden_layers_narrow(fraction, layers, expected):
    network = random_mlp(np.random.default_rng(0), [4, 10, 20, 3])
    assert widths(prune(network, fraction, neurons=True, layers=layers)) == expected


def test_onnx_keeps_its_graph():
    model = conv_model()
    pruned = prune(load(model), 0.25).model
    assert pruned.graph.node == model.graph.node
    zeros = {name: int((values == 0).sum()) for name, values in initializers(pruned).items()}
    assert {name: count for name, count in zeros.items() if count} == {"K": 2, "W": 6}


def test_outputs_and_convolutions_cannot_be_narrowed():
    with pytest.raises(InputError, match="cannot cut neurons out of layer 1"):
        prune(random_mlp(np.random.default_rng(0), [2, 3, 2]), 0.5, neurons=True, layers=[0, 1])
    with pytest.raises(InputError, match="cannot cut neurons out of layer 0"):
        prune(load(conv_model()), 0.5, neurons=True)


@pytest.mark.parametrize("fraction", [-0.1, 10, float("nan")])
def test_a_fraction_lies_between_zero_and_one(fraction):
    with pytest.raises(InputError, match="between 0 and 1"):
        prune(random_mlp(np.random.default_rng(0), [2, 2]), fraction)
