from dataclasses import replace

import numpy as np
import onnx
import pytest

from reludiff import network as net
from reludiff.formats.onnx import from_model, to_model
from reludiff.network import Dense, Network, Stage, Stencil, Term
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import Graph, assert_close, inputs_for, run

RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def written(network):
    """Write a network from its stages, and check the model with onnxruntime and by reading it."""
    model = to_model(replace(network, model=None))
    onnx.checker.check_model(model, full_check=True)
    x = inputs_for(network)
    assert_close(run(model, x), network(x))
    assert_close(from_model(model)(x), network(x), 1e-13)
    return model


def kinds(model):
    return [node.op_type for node in model.graph.node]


def is_float32(model):
    return model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def test_a_dense_network_comes_back_as_it_was():
    network = Network.dense([random(4, 3), random(2, 4)], [random(4), random(2)])
    model = written(network)
    assert kinds(model) == ["Gemm", "Relu", "Gemm"]
    assert is_float32(model)
    assert from_model(model).digest() == network.digest()


def test_weights_are_rounded_only_on_request():
    network = Network.dense([[[0.1, 1 / 3]]], [[0.7]])
    assert not is_float32(written(network))
    assert from_model(to_model(network)).digest() == network.digest()
    rounded = from_model(to_model(network, round_weights=True))
    assert rounded.stages[0].terms[0].map.weights.tolist() == [np.float32([0.1, 1 / 3]).tolist()]
    with pytest.raises(InputError, match="too large for float32"):
        to_model(Network.dense([[[1e300]]], [[0]]), round_weights=True)


def test_the_users_graph_is_kept_while_it_matches_the_stages():
    g = Graph([1, 3])
    g.Identity(g.MatMul(g.x, g.random(3, 2)))
    network = g.network()
    assert to_model(network) == g.model()
    changed = replace(network, stages=(replace(network.stages[0], bias=np.ones(2)),))
    assert from_model(to_model(changed)).digest() == changed.digest()


@pytest.mark.parametrize(
    "activation",
    [
        net.Sigmoid(),
        net.Tanh(),
        net.Softplus(),
        net.LeakyRelu(0.25),
        net.LeakyRelu(random(6)),
        net.Clip(-np.inf, 0.5),
        net.Clip([-1, 0, -np.inf, 0, 1, -2], 1),
        net.Softmax([range(6)]),
        net.LogSoftmax([[0, 5, 2], [4, 1, 3]]),
        net.MaxPool([[0, 5, 5], [1, 2, 0]]),
        net.Round("bfloat16"),
        net.Quantize(0.125, -3, 252),
        net.Quantize(2.0 ** -np.arange(6), -128, 127),
        net.Quantize(2.0**-7, -100, 65435),
    ],
    ids=lambda activation: type(activation).__name__,
)
def test_activations(activation):
    stage = Stage((Term(0, Dense(random(6, 3))),), random(6), activation)
    assert is_float32(written(Network(3, (stage,))))


def test_rounding_to_float32_needs_a_float64_graph():
    stage = Stage((Term(0, Dense(random(2, 3))),), random(2), net.Round("float32"))
    assert not is_float32(written(Network(3, (stage,))))


def test_a_quantiser_that_onnx_lacks_is_refused():
    stage = Stage((Term(0, Stencil.identity(2)),), np.zeros(2), net.Quantize(0.5, -3, 3))
    with pytest.raises(InputError, match=r"odd: cannot write it.*8-bit"):
        to_model(Network(2, (stage,), "odd"))


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_are_written_as_conv(seed):
    rng = np.random.default_rng(seed)
    rank, groups, depth = rng.integers(1, [3, 4, 3]).tolist()
    image, kernel = rng.integers(6, 10, rank).tolist(), rng.integers(1, 4, rank).tolist()
    channels_last = seed % 3 == 0
    g = Graph([1, *image, groups * depth] if channels_last else [1, groups * depth, *image])
    x = g.Transpose(g.x, perm=[0, rank + 1, *range(1, rank + 1)]) if channels_last else g.x
    strides, dilations = rng.integers(1, 3, (2, rank)).tolist()
    pads = rng.integers(0, 3, 2 * rank).tolist()
    weights, bias = g.random(2 * groups, depth, *kernel), g.random(2 * groups)
    y = g.Conv(x, weights, bias, group=groups, strides=strides, dilations=dilations, pads=pads)
    network = g.network(g.Transpose(y) if seed % 4 == 0 else y)
    model = written(network)
    assert kinds(model).count("Conv") == 1
    assert from_model(model).digest() == network.digest()


def test_pools_and_residual_biases_stay_in_float32():
    g = Graph([1, 2, 6, 6])
    left, right = (
        g.Conv(g.x, g.random(2, 2, n, n), g.random(2), pads=[n // 2] * 4) for n in (1, 3)
    )
    pooled = g.AveragePool(g.Relu(g.Add(left, right)), kernel_shape=[3, 3], pads=[1] * 4)
    g.MaxPool(g.Div(g.Relu(pooled), 255.0), kernel_shape=[2, 2])
    assert is_float32(written(g.network()))


@pytest.mark.parametrize("is_layer", [False, True])
@pytest.mark.parametrize(("kernels", "rows"), [(2, 3), (7, 7)])
def test_any_stencil(is_layer, kernels, rows):
    taps = RNG.integers(-1, 5, (rows, 3))
    choice = RNG.integers(kernels, size=7), RNG.integers(rows, size=7)
    stencil = Stencil(random(kernels, 3), taps, *choice, 5)
    written(Network(5, (Stage((Term(0, stencil),), random(7), is_layer=is_layer),)))


def test_stages_without_terms_and_with_awkward_names():
    constant = Stage((), random(2), name="output")
    terms = Term(1, Stencil.identity(2)), Term(0, Dense(random(2, 3)))
    written(Network(3, (constant, Stage(terms, np.zeros(2), name="output"))))
    written(Network(3, (Stage((Term(0, Stencil.identity(3)),), np.zeros(3), is_layer=False),)))
