import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from reludiff.formats.onnx import from_model
from tests.formats.onnx.graphs import Graph, activations, assert_close, inputs_for, run

CALIBRATION = np.random.default_rng(0).normal(size=(20, 72)).astype(np.float32)


def quantised(g, x, scale=0.05, zero=np.int8(3), **attributes):  # noqa: B008
    return g.DequantizeLinear(
        g.QuantizeLinear(x, scale, zero, **attributes), scale, zero, **attributes
    )


def small_cnn():
    g = Graph([1, 2, 6, 6])
    image = g.Relu(g.Conv(g.x, g.random(4, 2, 3, 3) / 4, g.random(4)))
    flat = g.Flatten(g.MaxPool(image, kernel_shape=[2, 2], strides=[2, 2]))
    hidden = g.Relu(g.Add(g.MatMul(flat, g.random(16, 8) / 4), g.random(8)))
    g.Gemm(hidden, g.random(3, 8) / 3, g.random(3), transB=1)
    return onnx.shape_inference.infer_shapes(g.model())


@pytest.mark.parametrize("half", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_a_cast_to_half_precision_rounds(half):
    g = Graph([64])
    g.Cast(g.Cast(g.x, to=half), to=TensorProto.FLOAT)
    network = g.network()
    x = inputs_for(network)
    assert np.array_equal(network(x), x.astype(helper.tensor_dtype_to_np_dtype(half)).astype(float))


def test_only_casts_that_can_change_a_value_round():
    g = Graph([3])
    double = g.Cast(g.Cast(g.x, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)
    assert activations(g.network(double)) == [None]
    assert g.network(g.Cast(double, to=TensorProto.FLOAT)).stages[0].activation.to == "float32"
    half = g.Cast(g.Cast(g.Cast(g.x, to=TensorProto.FLOAT16), to=1), to=TensorProto.FLOAT16)
    assert activations(g.network(half)) == ["Round"]
    assert activations(g.network(g.Cast(half, to=TensorProto.BFLOAT16))) == ["Round", "Round"]


def test_each_float16_node_rounds_its_result():
    g = Graph([1, 4], dtype=np.float16)
    w, b = g.random(4, 30), g.random(30)
    g.Sigmoid(g.Transpose(g.Clip(g.Relu(g.Add(g.MatMul(g.x, w), b)), 0.1, 2.0)))
    network = g.network()
    assert activations(network) == ["Round", "Round", "Round", "Relu", "Clip", "Sigmoid", "Round"]

    def half(values):
        return np.asarray(values).astype(np.float16).astype(float)

    x = inputs_for(network)
    clipped = np.clip(half(half(half(x) @ half(w)) + half(b)), half(0.1), 2)
    assert np.array_equal(network(x), half(1 / (1 + np.exp(-clipped))))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tool", ["onnxruntime.transformers", "onnxconverter_common"])
@pytest.mark.parametrize("keep", [False, True])
def test_models_from_fp16_converters(tool, keep):
    converter = pytest.importorskip(f"{tool}.float16")
    model = converter.convert_float_to_float16(small_cnn(), keep_io_types=keep)
    network = from_model(model)
    rounded = ["Round", "Round", "Relu", "MaxPool", "Round", "Round", "Relu", "Round"]
    assert activations(network) == rounded
    x = inputs_for(network)
    assert_close(network(x), run(model, x), 2e-3)


@pytest.mark.parametrize("zero", [np.int8(-100), np.uint8(7), np.int16(5), np.uint16(40)])
def test_quantise_and_dequantise(zero):
    g = Graph([1, 50], opset=21)
    quantised(g, g.x, 0.01, zero)
    assert activations(g.check()) == ["Quantize"]


def test_the_zero_point_is_uint8_by_default():
    g = Graph([3])
    g.DequantizeLinear(g.QuantizeLinear(g.x, 0.5), 0.5)
    assert g.check()([-1, 1.25, 200]).tolist() == [0, 1, 127.5]


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((3,), {}), ((5,), {"axis": -1}), ((2, 3, 3), {"axis": 2, "block_size": 2})],
)
def test_scales_per_axis_and_per_block(shape, attributes):
    g = Graph([2, 3, 5], opset=21)
    scale, zero = g.positive(*shape) / 50, g.rng.integers(-99, 99, shape).astype(np.int8)
    weights = quantised(g, g.random(2, 3, 5), scale, zero, **attributes)
    g.Mul(quantised(g, g.x, scale, zero, **attributes), weights)
    g.check()


def test_integers_may_be_moved_and_pooled():
    g = Graph([1, 2, 4])
    steps = g.Transpose(g.MaxPool(g.QuantizeLinear(g.x, 0.1), kernel_shape=[2]))
    g.DequantizeLinear(steps, 0.1)
    assert activations(g.check()) == ["Quantize", "MaxPool"]


def test_quantising_again_counts_only_if_it_differs():
    g = Graph([1, 40])
    once = g.Transpose(g.Relu(quantised(g, g.x)))
    assert activations(g.check(quantised(g, once))) == ["Quantize", "Relu"]
    assert activations(g.check(quantised(g, once, 0.07)))[2:] == ["Quantize"]
    assert activations(g.check(quantised(g, once, zero=np.int8(120))))[2:] == ["Quantize"]


def test_rounding_that_is_not_modelled_is_refused():
    g = Graph([2, 2])
    steps, scales = g.QuantizeLinear(g.x, 0.1), [0.1, 0.2]
    assert "scale and zero point" in g.refusal(g.DequantizeLinear(steps, 0.2))
    moved = g.Transpose(g.QuantizeLinear(g.x, scales))
    assert "scale and zero point" in g.refusal(g.DequantizeLinear(moved, scales))
    assert "end it in DequantizeLinear" in g.refusal(steps)
    assert "use DequantizeLinear" in g.refusal(g.Cast(steps, to=TensorProto.FLOAT))
    assert "cast to int32" in g.refusal(g.Cast(g.Cast(g.x, to=TensorProto.INT32), to=1))
    assert "cast to float8" in g.refusal(g.Cast(g.Cast(g.x, to=TensorProto.FLOAT8E4M3FN), to=1))
    assert "must be positive" in g.refusal(quantised(g, g.x, -0.1))


def quantise_statically(tmp_path, model, rows, form="QDQ", **options):
    tools = pytest.importorskip("onnxruntime.quantization")
    name, shape = model.graph.input[0].name, from_model(model).input_shape

    class Samples(tools.CalibrationDataReader):
        feeds = iter({name: row.reshape(shape)} for row in rows)

        def get_next(self):
            return next(self.feeds, None)

    onnx.save(model, tmp_path / "a.onnx")
    paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    tools.quantize_static(*paths, Samples(), tools.QuantFormat[form], **options)
    return onnx.load(paths[1])


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_models_from_the_static_quantiser(tmp_path, form, per_channel):
    model = quantise_statically(tmp_path, small_cnn(), CALIBRATION, form, per_channel=per_channel)
    network = from_model(model)
    assert activations(network) == ["Quantize"] * 2 + ["MaxPool"] + ["Quantize"] * 3
    x = inputs_for(network, 50)
    equal = np.isclose(network(x), run(model, x), atol=1e-5).all(axis=1)
    assert equal.mean() >= 0.9  # a sum within float32's error of a tie may round the other way
