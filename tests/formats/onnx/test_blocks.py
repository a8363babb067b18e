"""Functions, products, norms and attention, against onnxruntime."""

import numpy as np
import pytest

from reludiff.formats.onnx import bilinear
from tests.formats.onnx.graphs import Graph, activations


def other(g, x):
    return g.Tanh(g.MatMul(x, g.random(4, 4)))


def positive(g, x):
    return g.Add(g.Abs(x), 0.5)


ENTRYWISE = {
    **{
        kind: lambda g, x, kind=kind: getattr(g, kind)(x)
        for kind in ("Gelu", "Mish", "HardSwish", "HardSigmoid", "Elu", "Selu", "Celu", "Softsign")
    },
    "tanh Gelu": lambda g, x: g.Gelu(x, approximate="tanh"),
    "falling HardSigmoid": lambda g, x: g.HardSigmoid(x, alpha=-0.7, beta=0.2),
    "Elu with an alpha": lambda g, x: g.Elu(x, alpha=-0.3),
    "Selu with constants": lambda g, x: g.Selu(x, alpha=2.0, gamma=0.5),
    "Celu with an alpha": lambda g, x: g.Celu(x, alpha=0.4),
    "Abs": lambda g, x: g.Abs(x),
}
BLOCKS = {
    "functions": lambda g, x: g.Sum(g.Exp(x), g.Erf(x), g.Sin(x), g.Cos(x)),
    "functions with a domain": lambda g, x: g.Reciprocal(g.Sqrt(g.Log(g.Exp(positive(g, x))))),
    **{
        f"power {p}": lambda g, x, p=p: g.Pow(x if p in (1, 2, 3) else positive(g, x), p)
        for p in (1, 2, 3.0, -1.0, 0.5, -0.5, 1.7, -2.0)
    },
    "product": lambda g, x: g.Mul(x, other(g, x)),
    "outer product": lambda g, x: g.Mul(g.Unsqueeze(x, [0]), g.Unsqueeze(other(g, x), [1])),
    "product with padding": lambda g, x: g.Mul(x, g.Pad(x, [0, 0, 1, 0, 0, -1])),
    "product, transposed": lambda g, x: g.Transpose(g.Mul(x, other(g, x))),
    "quotient": lambda g, x: g.Div(x, g.ReduceSum(positive(g, x), [1])),
    "constant over a tensor": lambda g, x: g.Div(g.random(4), positive(g, x)),
    "maximum": lambda g, x: g.Max(x, other(g, x), g.ReduceMean(x, [0])),
    "minimum with constants": lambda g, x: g.Min(0.3, x, g.random(4), other(g, x)),
    "matrices": lambda g, x: g.MatMul(x, g.Transpose(other(g, x), perm=[0, 2, 1])),
    "matrix and vector": lambda g, x: g.MatMul(x, g.ReduceSum(x, [0, 1], keepdims=0)),
    "vector and matrix": lambda g, x: g.MatMul(g.ReduceSum(x, [0, 2], keepdims=0), x),
    "Gemm": lambda g, x: g.Gemm(y := g.Flatten(x), g.Relu(y), g.random(2), transB=1, alpha=0.3),
    "Einsum": lambda g, x: g.Einsum(x, other(g, x), equation="bik,bjk->bij"),
    "unit length": lambda g, x: g.Div(x, g.Clip(g.ReduceL2(x, [-1]), 1e-12)),
    "squeeze and excite": lambda g, x: g.Mul(x, g.HardSigmoid(g.GlobalAveragePool(x))),
    "layer norm": lambda g, x: g.LayerNormalization(x, g.random(4), g.random(4)),
    "layer norm of two axes": lambda g, x: g.LayerNormalization(
        x, g.random(3, 4), axis=1, epsilon=0.3
    ),
    "layer norm, transposed": lambda g, x: g.Transpose(g.LayerNormalization(x, [1.0] * 4)),
    "RMS norm": lambda g, x: g.RMSNormalization(x, g.random(4)),
    "instance norm": lambda g, x: g.InstanceNormalization(x, g.random(3), g.random(3)),
    "group norm": lambda g, x: g.GroupNormalization(
        g.Reshape(x, [1, 6, 4]), g.random(6), g.random(6), num_groups=2
    ),
    **{
        f"attention {settings}": lambda g, x, settings=settings: g.Attention(
            x, other(g, x), other(g, x), q_num_heads=2, kv_num_heads=2, **settings
        )
        for settings in ({}, {"is_causal": 1}, {"scale": 0.2, "softcap": 0.5})
    },
    "attention with learned queries and shared keys": lambda g, x: g.Attention(
        g.random(2, 2, 5, 4), y := g.Unsqueeze(x, [1]), y, np.tril(np.ones((5, 3), bool))
    ),
}
REFUSED = {
    "exponent must be the same": lambda g, x: g.Pow(x, [1.0, 2.0, 2.0, 2.0]),
    "exponent must be between": lambda g, x: g.Pow(x, 1e9),
    "approximate 'fast'": lambda g, x: g.Gelu(x, approximate="fast"),
    "alpha positive": lambda g, x: g.Celu(x, alpha=-1.0),
    "stash_type 10": lambda g, x: g.LayerNormalization(x, g.random(4), stash_type=10),
    "epsilon must be": lambda g, x: g.LayerNormalization(x, g.random(4), epsilon=-1.0),
    "does not fit": lambda g, x: g.LayerNormalization(x, g.random(5, 1, 1, 4)),
    "further output": lambda g, x: g.Neg(g.LayerNormalization(x, g.random(4), outputs=2)[1]),
    "cannot form 2 groups": lambda g, x: g.GroupNormalization(x, [1.0], [1.0], num_groups=2),
    "past_key": lambda g, x: g.Attention(x, x, x, "", x, x, q_num_heads=1, kv_num_heads=1),
    "q_num_heads": lambda g, x: g.Attention(x, x, x),
    "round its steps": lambda g, x: g.Attention(*[g.Cast(g.Unsqueeze(x, [0]), to=10)] * 3),
}


def built(build):
    g = Graph([2, 3, 4], opset=23)
    build(g, g.MatMul(g.x, g.random(4, 4) / 2))
    return g


@pytest.mark.parametrize("name", ENTRYWISE)
def test_an_activation_joins_its_layer(name):
    (activation,) = activations(built(ENTRYWISE[name]).check())
    assert activation


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_equals_onnxruntime(name):
    built(BLOCKS[name]).check()


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    assert cause in built(REFUSED[cause]).refusal()


@pytest.mark.parametrize(
    "build", [lambda g, x: g.Log(x), lambda g, x: g.Div(1.0, x), lambda g, x: g.Pow(g.Neg(x), 1.5)]
)
def test_a_stage_with_a_domain_has_its_nodes_name_and_the_layer_keeps_its_own(build):
    g = built(build)
    first, second, *_ = g.network().stages
    assert (first.name, second.name) == ("matmul0", g.nodes[-1].name)
    assert second.activation.domain != "any"


def test_too_many_products_are_refused_before_they_are_made():
    g = Graph([1024, 1024])
    g.MatMul(g.x, g.x)
    assert f"limit of {bilinear.MAX_PRODUCTS:,} products" in g.refusal()
