"""Integer ends, onnxruntime's integer and fused operators, and fixed-point arithmetic."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import reludiff
from reludiff.support.errors import InputError
from tests.formats.onnx.graphs import Graph, assert_close, inputs_for, run
from tests.shared_data import shared

MS = "com.microsoft"
F = np.float32
IN, OUT = (F(0.05), np.uint8(120)), (F(0.11), np.uint8(100))


def model_of(g, *outputs):
    model = g.model(*outputs)
    model.opset_import.append(helper.make_opsetid(MS, 1))
    return model


def integers(g, *shape, dtype=np.int8):
    return g.rng.integers(-60, 60, shape).astype(dtype)


def weights(g, channels, *shape):
    return integers(g, *shape), g.positive(channels) / 100, np.zeros(channels, np.int8)


def typed(g, element, shape):
    model = g.model()
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(g.nodes[-1].output[0], element, shape)
    )
    return model


def bound(a, b, lower, upper, **options):
    box = reludiff.Box([lower] * a.input_size, [upper] * a.input_size)
    return reludiff.bound(a, b, box, threads=1, depth=4, **options)


def flat(g, x):
    return g.Reshape(x, [1, -1])


INTEGER_OPERATORS = {
    "conv": lambda g, x: g.QLinearConv(
        x,
        *IN,
        *weights(g, 3, 3, 2, 2, 2),
        *OUT,
        50 * integers(g, 3, dtype=np.int32),
        pads=[1, 0, 0, 1],
    ),
    "matmul": lambda g, x: g.QLinearMatMul(x, *IN, *weights(g, 3, 4, 3), *OUT),
    "gemm": lambda g, x: g.QGemm(
        flat(g, x),
        *IN,
        *weights(g, 5, 5, 32),
        90 * integers(g, 5, dtype=np.int32),
        *OUT,
        domain=MS,
        transB=1,
        alpha=0.5,
    ),
    "add": lambda g, x: g.QLinearAdd(
        x, *IN, integers(g, 4, dtype=np.uint8), F(0.013), np.uint8(9), *OUT, domain=MS
    ),
    "mul": lambda g, x: g.QLinearMul(
        x, *IN, integers(g, 4, dtype=np.uint8), F(0.013), np.uint8(9), *OUT, domain=MS
    ),
    "leaky": lambda g, x: g.QLinearLeakyRelu(x, *IN, *OUT, domain=MS, alpha=0.3),
    "sigmoid": lambda g, x: g.QLinearSigmoid(x, *IN, *OUT, domain=MS),
    "average": lambda g, x: g.QLinearAveragePool(x, *IN, *OUT, domain=MS, kernel_shape=[3, 3]),
    "global": lambda g, x: g.QLinearGlobalAveragePool(x, *IN, *OUT, domain=MS, channels_last=0),
    "concat": lambda g, x: g.QLinearConcat(
        *OUT, x, *IN, g.QuantizeLinear(g.x, *OUT), *OUT, domain=MS, axis=1
    ),
}


@pytest.mark.parametrize("name", INTEGER_OPERATORS)
def test_an_integer_operator_is_its_kernel(name):
    g = Graph([1, 2, 4, 4])
    g.DequantizeLinear(INTEGER_OPERATORS[name](g, g.QuantizeLinear(g.x, *IN)), *OUT)
    network = reludiff.load(model_of(g))
    x = inputs_for(network)
    steps = np.abs(network(x) - run(model_of(g), x)) / OUT[0]
    assert np.ptp(network(x)) > 2 * OUT[0]
    assert steps.max() < 1.001
    assert (steps < 0.001).mean() > 0.9  # the rest are ties
    assert network.hazards == ()
    assert network.model == model_of(g)


def test_an_integer_softmax_keeps_to_its_own_opset():
    def model(opset):
        g, grid = Graph([1, 2, 4]), (F(1 / 256), np.uint8(0))
        y = g.QLinearSoftmax(g.QuantizeLinear(g.x, *IN), *IN, *grid, domain=MS, axis=1, opset=opset)
        g.DequantizeLinear(y, *grid)
        return model_of(g)

    x = inputs_for(network := reludiff.load(model(13)))
    assert np.abs(network(x) - run(model(13), x)).max() < 1.001 / 256
    with pytest.raises(InputError, match=r"QLinearSoftmax.*QuantFormat\.QDQ"):
        reludiff.load(model(11))


def test_an_integer_operator_whose_kernel_is_at_fault_is_refused():
    g = Graph([1, 2])
    bias = np.array([2**31 - 1], np.int32)
    y = g.QGemm(g.QuantizeLinear(g.x, *IN), *IN, *weights(g, 1, 2, 1), bias, *OUT, domain=MS)
    g.DequantizeLinear(y, *OUT)
    with pytest.raises(InputError, match="its integer Gemm 'qgemm1' adds up in int32"):
        reludiff.load(model_of(g))


@pytest.mark.parametrize(
    "fused",
    [
        lambda g: g.FusedGemm(
            flat(g, g.x), g.random(3, 18), g.random(3), domain=MS, transB=1, activation="Relu"
        ),
        lambda g: g.FusedGemm(
            flat(g, g.x), g.random(18, 3), domain=MS, activation="LeakyRelu", activation_alpha=0.3
        ),
        lambda g: g.FusedConv(
            g.x, g.random(2, 2, 2, 2), domain=MS, activation="Clip", activation_params=[-0.5, 1.0]
        ),
        lambda g: g.FusedConv(
            g.x, g.random(2, 2, 1, 1), g.random(2), g.x, domain=MS, activation="Tanh"
        ),
    ],
)
def test_a_fused_operator_is_its_kernel_and_can_be_truncated(fused):
    g = Graph([1, 2, 3, 3])
    fused(g)
    x = inputs_for(network := reludiff.load(model_of(g)))
    assert_close(network(x), run(model_of(g), x))
    assert 0 < np.abs(reludiff.truncate(network)(x) - network(x)).max() < 0.01


def test_a_graph_that_onnxruntime_saved_is_the_same_function(tmp_path):
    ort = pytest.importorskip("onnxruntime")
    g = Graph([1, 4])
    g.Relu(g.Gemm(g.Relu(g.Gemm(g.x, g.random(8, 4), transB=1)), g.random(2, 8), transB=1))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "b.onnx")
    ort.InferenceSession(g.model().SerializeToString(), options)
    assert "FusedGemm" in [node.op_type for node in onnx.load(tmp_path / "b.onnx").graph.node]
    assert reludiff.load(tmp_path / "b.onnx").digest() == g.network().digest()


def test_integer_ends_are_read_through_their_quantisers():
    w = np.array([[1, -0.5, 0.25, 0.5], [-1, 0.5, 0.5, 0]], F)
    a, b = Graph([1, 4]), Graph([1, 4], dtype=np.int8)
    a.Gemm(a.x, w, transB=1)
    real = b.DequantizeLinear(b.Flatten(b.x), F(1 / 255), np.int8(-128))
    b.Flatten(b.QuantizeLinear(b.Gemm(real, w, transB=1), F(0.03), np.int8(0)))
    network = reludiff.load(typed(b, TensorProto.INT8, [1, 2]))
    assert network.integer_ends == ("x", "flatten4_0")
    assert [port.name for port in (*network.inputs, *network.outputs)] == ["x", "flatten4_0"]
    assert network([1, 0, 0.002, 0]) == pytest.approx([0.99, -0.99])
    result = reludiff.verify(
        a.network(), network, reludiff.Box([0] * 4, [1] * 4), 0.05, runtime="reference"
    )
    assert result.verdict == "verified"
    assert any("real units" in note for note in result.notes)


def test_an_input_with_two_scales_has_no_real_units():
    g = Graph([1, 2], dtype=np.uint8)
    g.Add(g.DequantizeLinear(g.x, *IN), g.DequantizeLinear(g.x, *OUT))
    with pytest.raises(InputError, match="does not have the scale and zero point"):
        reludiff.load(g.model())


def test_bytes_that_are_only_cast_count_as_themselves():
    g = Graph([1, 3], dtype=np.uint8)
    g.Div(g.Cast(g.x, to=TensorProto.FLOAT), F(2))
    assert reludiff.load(g.model())([7.4, -3, 300]).tolist() == [3.5, 0, 127.5]


def test_a_clip_between_the_quantisers_makes_fewer_bits():
    a, b = Graph([1, 2]), Graph([1, 2])
    a.Relu(a.x)
    grid = F(0.25), np.uint8(3)
    b.DequantizeLinear(
        b.Clip(b.QuantizeLinear(b.Relu(b.x), *grid), np.uint8(0), np.uint8(18)), *grid
    )
    assert b.check()([-1, 9]).tolist() == [0, 3.75]
    assert bound(a.network(), b.network(), 0, 3).upper_bound == pytest.approx(0.125, rel=0.01)


@pytest.mark.parametrize(("kind", "most"), [("Floor", 1), ("Ceil", 1), ("Round", 0.5)])
def test_fixed_point_arithmetic_is_bounded_by_its_step(kind, most):
    a, b = Graph([1, 2]), Graph([1, 2])
    a.Relu(a.x)
    b.Div(getattr(b, kind)(b.Mul(b.Relu(b.x), 1024.0)), 1024.0)
    result = bound(a.network(), b.check(), 0, 1)
    assert 0 < 1024 * result.lower_bound <= most <= 1024 * result.upper_bound < 1.02 * most


def quant(x, scale, zero, bits, signed=1, narrow=0, rounding_mode=b"ROUND"):
    """QONNX's definition."""
    count = 2 ** int(bits)
    ends = (narrow - count // 2, count // 2 - 1) if signed else (0, count - 1 - narrow)
    whole = {b"ROUND": np.rint, b"FLOOR": np.floor, b"CEIL": np.ceil}[rounding_mode]
    return (whole(np.clip(x / scale + zero, *ends)) - zero) * scale


@pytest.mark.parametrize("mode", [b"ROUND", b"FLOOR", b"CEIL"])
@pytest.mark.parametrize(("zero", "signed", "narrow"), [(0, 1, 1), (3, 0, 0), (2, 0, 1)])
def test_quant_on_values_and_on_constants(mode, zero, signed, narrow):
    values, scale = np.arange(-40, 40, dtype=F).reshape(2, 40) / 8, np.array([[0.25], [0.5]], F)
    settings = {"signed": signed, "narrow": narrow, "rounding_mode": mode}
    g = Graph([2, 40])
    both = (
        g.Quant(x, scale, F(zero), F(4), domain="qonnx.custom_op.general", **settings)
        for x in (g.x, values)
    )
    g.Add(*both)
    expected = 2 * quant(values, scale, zero, 4, **settings)
    assert g.network()(values.ravel()).tolist() == expected.ravel().tolist()


def test_a_published_qonnx_model_follows_its_definition():
    model = onnx.load(shared("deployed/public/qonnx_zoo/qkeras_jettagging.onnx"))
    network = reludiff.load(model)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    values["global_in"] = x = inputs_for(network, 20).astype(float)
    functions = {"Quant": quant, "MatMul": np.matmul, "Add": np.add, "Relu": lambda z: z.clip(0)}
    for node in model.graph.node[:-1]:
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        values[node.output[0]] = functions[node.op_type](*map(values.get, node.input), **settings)
    assert_close(network.logits()(x), values[model.graph.node[-1].input[0]], 1e-12)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantisation_gets_a_bound(tmp_path, per_channel):
    quantization = pytest.importorskip("onnxruntime.quantization")
    g = Graph([1, 1, 3, 3])
    g.MatMul(g.Flatten(g.Relu(g.Conv(g.x, g.random(2, 1, 2, 2), g.random(2)))), g.random(8, 2))
    path, unsigned = tmp_path / "b.onnx", quantization.QuantType.QUInt8
    model = typed(g, TensorProto.FLOAT, [1, 2])
    quantization.quantize_dynamic(model, path, per_channel=per_channel, weight_type=unsigned)
    a, b = g.network(), reludiff.load(path)
    x = g.rng.uniform(-1, 1, (50, 9)).astype(F)
    assert np.isclose(b(x), run(b.model, x), atol=1e-5).mean() > 0.9
    seen = np.abs(run(b.model, x, optimised=True) - run(model, x)).max()
    result = bound(a, b, -1, 1, arithmetic="float32")
    assert seen < result.upper_bound < 10 * result.lower_bound


def test_other_dynamic_quantisation_is_refused_with_the_way_out():
    g = Graph([1, 2])
    x, scale, zero = g.DynamicQuantizeLinear(g.x, outputs=3)
    g.Mul(g.Cast(g.MatMulInteger(x, integers(g, 2, 2), zero), to=TensorProto.FLOAT), scale)
    assert "quantize_static" in g.refusal()


def test_a_saved_copy_of_integer_operators_is_read_as_the_plain_nodes_that_it_has():
    """Its float weights between two quantisers are a hazard, and no kernel that is at fault."""
    copy = reludiff.truncate(reludiff.load(shared("deployed/trained/cnn_qoperator.onnx")), "bf16")
    assert any("quantises the floating-point weights" in each.effect for each in copy.hazards)
