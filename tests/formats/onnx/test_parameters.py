import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from reludiff.formats.onnx import from_model
from reludiff.formats.onnx.layers import tensor_names
from reludiff.formats.onnx.parameters import layers_of, with_parameters
from tests.formats.onnx.graphs import Graph, assert_close, assert_equals_runtime, inputs_for, run
from tests.formats.onnx.test_folding import residual_block


@pytest.mark.parametrize(
    "product",
    [
        lambda g: g.MatMul(g.x, g.random(3, 5)),
        lambda g: g.MatMul(g.random(5, 3), g.Transpose(g.x)),
        lambda g: g.Gemm(g.x, g.random(3, 5)),
        lambda g: g.Gemm(g.x, g.random(5, 3), transB=1),
        lambda g: g.Gemm(g.random(3, 5), g.x, transA=1, transB=1),
        lambda g: g.Conv(g.Unsqueeze(g.x, [2]), g.random(5, 3, 1)),
    ],
)
def test_the_axis_is_that_of_the_output_channels(product):
    g = Graph([1, 3])
    output = g.Relu(g.Add(g.random(5), g.Reshape(product(g), [5])))
    (layer,) = layers_of(g.model())
    (weights,), (bias,) = layer.weights, layer.biases
    assert weights.values.shape[weights.axis] == 5
    assert (bias.name, tensor_names(g.model())[1]) == (g.nodes[-2].input[0], output)


def test_each_output_tensor_holds_the_layers_value():
    g = Graph([1, 3, 4, 4])
    pooled = g.MaxPool(residual_block(g), kernel_shape=[2, 2])
    g.Transpose(g.Tanh(g.Conv(pooled, g.random(2, 3, 2, 2))))
    network, layers = g.network(), layers_of(g.model())
    x = inputs_for(network)
    assert len(layers) == 3
    names = tensor_names(g.model())
    for index in range(3):
        tensor = names[network.layer_output(index)]
        assert_close(run(g.model(tensor), x), network.up_to_layer(index)(x))


def test_a_bias_is_found_behind_float16_rounding():
    g = Graph([1, 3], dtype=np.float16)
    g.Relu(g.Add(g.MatMul(g.x, g.random(3, 2)), g.random(2)))
    (layer,) = layers_of(g.model())
    assert [p.name for p in (*layer.weights, *layer.biases)] == ["c0", "c1"]


@pytest.mark.parametrize("kind", ["initializer", "constant node", "shared", "computed"])
def test_replacing_changes_one_layer_only(kind):
    g = Graph([1, 3])
    first = {
        "constant node": lambda: g.Constant(value=numpy_helper.from_array(g.random(3, 3))),
        "computed": lambda: g.Transpose(g.DequantizeLinear(np.eye(3, dtype=np.int8), 0.5)),
    }.get(kind, lambda: g.constant(g.random(3, 3)))()
    g.MatMul(g.Relu(g.MatMul(g.x, first)), first if kind == "shared" else g.random(3, 3))
    model = onnx.shape_inference.infer_shapes(g.model())
    before, values = from_model(model), np.arange(9.0).reshape(3, 3)
    changed = with_parameters(model, [(layers_of(model)[0].weights[0], values)])
    after = assert_equals_runtime(changed)
    assert after.stages[0].terms[0].map.weights.tolist() == values.T.tolist()
    assert np.array_equal(*(n.stages[1].terms[0].map.weights for n in (before, after)))
    assert from_model(model).digest() == before.digest()
    assert len(changed.graph.node) == (4 if kind == "constant node" else 3)
    assert len(changed.graph.initializer) == (1 if kind == "constant node" else 2)
