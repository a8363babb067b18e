"""A default onnxruntime session fuses and approximates the blocks, within the float32 bounds."""

import numpy as np
import pytest

import reludiff
from reludiff.engine.envelope import envelope
from tests.formats.onnx.graphs import Graph
from tests.formats.onnx.test_recurrent import recurrent
from tests.formats.onnx.test_spellings import gelu
from tests.oracles.rewritten import quantised, session

SHAPE = (3, 1, 4)


def encoder(g):
    x = g.Transpose(g.x, perm=[1, 0, 2])
    q, k, v = (g.MatMul(x, g.random(4, 4) / 2) for _ in range(3))
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), 0.5)
    y = g.LayerNormalization(g.Add(x, g.MatMul(g.Softmax(scores), v)), g.random(4), g.random(4))
    return gelu(g, g.Add(g.MatMul(y, g.random(4, 2)), g.random(2)))


BLOCKS = {
    "encoder": encoder,
    "LSTM": lambda g: recurrent(g, "LSTM", g.x)[0],
    "GRU": lambda g: recurrent(g, "GRU", g.x, linear_before_reset=1)[0],
}


@pytest.mark.parametrize(
    ("name", "form"),
    [*((name, form) for name in BLOCKS for form in ("float32", "float16")), ("encoder", "int8")],
)
def test_results_stay_within_the_bounds(name, form):
    g = Graph(SHAPE, dtype=np.float16 if form == "float16" else np.float32)
    model = g.model(BLOCKS[name](g))
    x = g.random(8, *SHAPE)
    if form == "int8":
        model.graph.output[0].type.tensor_type.elem_type = 1
        model = quantised(model, x, reduce_range=True)
    network = reludiff.load(model)
    lower, upper = envelope(network, x[:2])
    y = session(model)(x[:2])
    assert not network.hazards
    assert np.isfinite(upper - lower).all()
    assert ((lower <= y) & (y <= upper)).all()


def test_a_product_of_two_quantised_tensors_that_is_given_a_bias_is_a_hazard():
    g = Graph([2, 2])

    def on_grid(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 0.1, np.uint8(128)), 0.1, np.uint8(128))

    factors = on_grid(g.x), on_grid(g.Tanh(g.x))
    assert not g.network(on_grid(g.Gemm(*factors))).hazards
    (hazard,) = g.network(on_grid(g.Gemm(*factors, g.random(2)))).hazards
    assert "bias" in hazard.effect
