import itertools

import numpy as np
import pytest

from reludiff.network import Dense, Network, Stencil
from tests.formats.onnx.graphs import Graph, assert_close, inputs_for


@pytest.mark.parametrize(("trans_a", "trans_b", "left"), list(itertools.product((0, 1), repeat=3)))
@pytest.mark.parametrize("bias", [None, (), (4,), (2, 1), (2, 4)])
def test_gemm(trans_a, trans_b, left, bias):
    a, b = (3, 2) if trans_a else (2, 3), (4, 3) if trans_b else (3, 4)
    g = Graph(b if left else a)
    factors = (g.random(*a), g.x) if left else (g.x, g.random(*b))
    addend = [] if bias is None else [g.random(*bias)]
    g.Gemm(*factors, *addend, transA=trans_a, transB=trans_b, alpha=0.3, beta=-1.7)
    assert len(g.check().stages) == 1


def test_gemm_adds_a_tensor_that_varies():
    g = Graph([1, 3])
    g.Gemm(g.Relu(g.x), g.random(3, 3), g.x, beta=0.4)
    g.check()


def test_gemm_flattens_in_opset_6_only():
    weights = np.arange(12, dtype=np.float32).reshape(2, 6)
    old, new = Graph([1, 1, 2, 3], opset=6), Graph([1, 1, 2, 3], opset=13)
    for g in (old, new):
        g.Gemm(g.x, weights, [1.0, 2.0], transB=1)
    assert old.network()(np.ones(6)).tolist() == [16, 53]
    assert "needs matrices" in new.refusal()


@pytest.mark.parametrize(("shape", "trans_a"), [([3], 0), ([3], 1), ([2, 5, 3], 0), ([2, 3, 5], 1)])
def test_gemm_takes_any_rank_from_opset_29(shape, trans_a):
    g = Graph(shape, opset=29)
    weights, bias = g.random(3, 4), g.random(4)
    g.Gemm(g.x, weights, bias, transA=trans_a)
    x = g.random(*shape)
    expected = (x.swapaxes(-1, -2) if trans_a and x.ndim > 1 else x) @ weights + bias
    assert_close(g.network()(x.ravel()), expected.ravel())


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((3,), (3, 4)),
        ((2, 3), (3,)),
        ((2, 3), (3, 4)),
        ((5, 2, 3), (3, 4)),
        ((2, 3), (5, 3, 4)),
        ((3,), (5, 3, 4)),
        ((2, 1, 2, 3), (5, 3, 4)),
    ],
)
def test_matmul(a, b, left):
    g = Graph(b if left else a)
    product = g.MatMul(*((g.random(*a), g.x) if left else (g.x, g.random(*b))))
    g.Mul(product, g.random(*(np.zeros(a) @ np.zeros(b)).shape))  # the shape must be right too
    g.check()


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3]},
        {"pads": [0, 1, 2, 3]},
        {"dilations": [2, 1], "pads": [1, 1, 1, 1], "strides": [1, 2]},
        {"group": 2},
        {"group": 4, "kernel_shape": [3, 2]},
        {"auto_pad": "VALID", "strides": [2, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
        {"auto_pad": "SAME_UPPER", "strides": [3, 2]},
    ],
    ids=str,
)
@pytest.mark.parametrize(("batch", "has_bias"), [(1, True), (2, False)])
def test_conv(attributes, batch, has_bias):
    g = Graph([batch, 4, 6, 7])
    weights = g.random(8, 4 // attributes.get("group", 1), 3, 2)
    g.Conv(g.x, weights, *[g.random(8)] * has_bias, **attributes)
    (stage,) = g.check().stages
    assert isinstance(stage.terms[0].map, Stencil)
    assert stage.terms[0].map.weights.size == weights.size


@pytest.mark.parametrize(("image", "kernel"), [((9,), (3,)), ((4, 3, 5), (2, 2, 3))])
def test_conv_in_one_and_three_dimensions(image, kernel):
    g = Graph([1, 2, *image])
    g.Conv(g.x, g.random(3, 2, *kernel), strides=[2] * len(image), pads=[1, 0] * len(image))
    g.check()


def test_a_strided_shortcut_with_same_padding():
    g = Graph([1, 2, 6, 6])
    g.Conv(g.x, g.random(3, 2, 1, 1), strides=[2, 2], auto_pad="SAME_UPPER")
    g.check()


def test_conv_with_dilations_pads_to_the_same_size():
    same, explicit = Graph([1, 1, 7]), Graph([1, 1, 7])
    same.Conv(same.x, same.random(2, 1, 2), dilations=[3], auto_pad="SAME_LOWER")
    explicit.Conv(explicit.x, explicit.random(2, 1, 2), dilations=[3], pads=[2, 1])
    assert same.network().digest() == explicit.check().digest()


def test_every_spelling_of_a_layer_gives_the_same_stages():
    g = Graph([1, 3])
    w, b, v, c = g.random(4, 3), g.random(4), g.random(2, 4), g.random(2)
    spellings = [
        lambda x, w, b: g.Gemm(x, w, b, transB=1),
        lambda x, w, b: g.Add(b, g.MatMul(x, g.Transpose(w))),
        lambda x, w, b: g.Add(g.Transpose(g.MatMul(w, g.Transpose(x))), b),
        lambda x, w, b: g.Flatten(g.Conv(g.Unsqueeze(x, [2, 3]), w[:, :, None, None], b)),
        lambda x, w, b: g.Flatten(g.Conv(g.Unsqueeze(x, [1]), w[:, None], b)),
    ]
    start = g.Div(g.Sub(g.x, [0.0, 0.0, 0.0]), 1.0)
    for layer in spellings:
        network = g.check(layer(g.Relu(layer(start, w, b)), v, c))
        assert network.digest() == Network.dense([w, v], [b, c]).digest()


def test_matrices_are_never_multiplied_together():
    g = Graph([1, 3])
    first, second = g.random(3, 4), g.random(4, 2)
    g.MatMul(g.MatMul(g.x, first), second)
    stages = g.check().stages
    assert [s.terms[0].map.weights.T.tolist() for s in stages] == [first.tolist(), second.tolist()]


def test_channel_order_through_transpose_conv_and_flatten():
    g = Graph([1, 2, 2, 3])
    picks_channels = np.eye(3, dtype=np.float32)[[2, 0], :, None, None]
    image = g.Relu(g.Conv(g.Transpose(g.x, perm=[0, 3, 1, 2]), picks_channels))
    g.MatMul(g.Flatten(g.Transpose(image, perm=[0, 2, 3, 1])), np.eye(8, dtype=np.float32))
    network = g.check()
    assert network(np.arange(12)).tolist() == [2, 0, 5, 3, 8, 6, 11, 9]
    assert [type(stage.terms[0].map) for stage in network.stages] == [Stencil, Dense]


def test_an_input_that_is_read_twice_keeps_both_weights():
    g = Graph([1, 2])
    g.MatMul(g.Gather(g.x, [0, 0, 1], axis=1), [[2.0**30], [1.0], [3.0]])
    network = g.network()
    x = inputs_for(network)
    assert network.stages[0].terms[0].map.weights.tolist() == [[2.0**30, 1, 3]]
    assert_close(network(x), x @ [[2.0**30 + 1], [3]], 1e-12)
