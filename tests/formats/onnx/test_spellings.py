"""What exporters write for an activation or a norm is one stage, and nothing else is."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import reludiff
from reludiff.formats.onnx import from_model
from reludiff.lowering import lower
from reludiff.network import Near
from tests.formats.onnx.graphs import Graph, activations, run
from tests.lowering.containment import assert_contains

ROOT = math.sqrt(2 / math.pi)


def gelu(g, x, root=2**0.5, one=1.0, half=0.5):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, root)), one)), half)


def gelu_tanh(g, x, cube, factor=0.044715):
    gate = g.Tanh(g.Mul(ROOT, g.Add(x, g.Mul(factor, cube))))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, gate))


def softplus(g, x, threshold=20.0):
    return g.Where(g.Greater(x, threshold), x, g.Softplus(x))


def relu6(g, x):
    return g.Clip(g.Add(x, 3.0), 0.0, 6.0)


CURVES = {
    "torch gelu": ("Near Gelu", gelu),
    "dynamo gelu": (
        "Near Gelu",
        lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0))),
    ),
    "gelu by a complement": (
        "Near Gelu",
        lambda g, x: g.Mul(g.Mul(0.5, x), g.Sub(1.0, g.Erf(g.Mul(g.Neg(x), 0.5**0.5)))),
    ),
    "gelu with computed constants": (
        "Near Gelu",
        lambda g, x: gelu(g, x, g.Sqrt(g.CastLike(2, x)), g.Constant(value_float=1.0)),
    ),
    "torch tanh": ("Near GeluTanh", lambda g, x: gelu_tanh(g, x, g.Mul(x, g.Mul(x, x)))),
    "keras tanh": ("Near GeluTanh", lambda g, x: gelu_tanh(g, x, g.Pow(x, 3.0))),
    "silu": ("Silu", lambda g, x: g.Mul(x, g.Sigmoid(x))),
    "keras silu": ("Silu", lambda g, x: g.Mul(g.Sigmoid(g.Mul(1.0, x)), x)),
    "mish": ("Mish", lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x)))),
    "torch hardswish": ("Near HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    "keras hardswish": ("Near HardSwish", lambda g, x: g.Mul(x, g.Mul(relu6(g, x), 1 / 6))),
    "exact hardswish": ("HardSwish", lambda g, x: g.Div(g.Mul(x, relu6(g, x)), 6.0)),
    "softsign": ("Softsign", lambda g, x: g.Div(x, g.Add(g.Abs(x), 1.0))),
    "softplus": ("Near Softplus", softplus),
}
OTHERS = {
    "another root": lambda g, x: gelu(g, x, root=1.41),
    "another one": lambda g, x: gelu(g, x, one=1.0000001),
    "another half": lambda g, x: gelu(g, x, half=0.51),
    "a half for each entry": lambda g, x: gelu(g, x, half=[0.5, 0.5, 0.25]),
    "a half that adds an axis": lambda g, x: gelu(g, x, half=[[[0.5]]]),
    "another cube": lambda g, x: gelu_tanh(g, x, g.Pow(x, 3.0), 0.045),
    "a square": lambda g, x: gelu_tanh(g, x, g.Pow(x, 2.0)),
    "a steeper gate": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))),
    "another's gate": lambda g, x: g.Mul(x, g.Sigmoid(g.Transpose(x))),
    "a default HardSigmoid": lambda g, x: g.Mul(x, g.HardSigmoid(x)),
    "a sum that cancels": lambda g, x: g.Mul(x, g.Sigmoid(g.Sub(g.Add(x, 8.0), 8.0))),
    "a gate that is read again": lambda g, x: g.Concat(g.Mul(x, s := g.Sigmoid(x)), s, axis=0),
    "a gate whose shape is read": lambda g, x: g.Reshape(g.Mul(x, s := g.Sigmoid(x)), g.Shape(s)),
}


def after_a_layer(spell, shape=(3, 3), **options):
    g = Graph(shape, **options)
    spell(g, g.MatMul(g.x, g.random(shape[-1], shape[-1])))
    return g


def described(activation):
    name = type(activation).__name__
    return f"Near {type(activation.curve).__name__}" if isinstance(activation, Near) else name


@pytest.mark.parametrize("name", CURVES)
def test_a_spelt_out_curve_is_its_layers_activation(name):
    expected, spell = CURVES[name]
    network = after_a_layer(spell).check()
    assert [described(stage.activation) for stage in network.stages] == [expected]
    assert not network.hazards


@pytest.mark.parametrize("name", OTHERS)
def test_anything_else_is_read_node_by_node(name):
    assert "Product" in activations(after_a_layer(OTHERS[name]).check())


def test_an_inner_value_that_is_an_output_is_kept():
    g = Graph([1, 3])
    gate = g.Sigmoid(g.x)
    assert "Silu" not in activations(g.check(g.Mul(g.x, gate), gate))


def test_the_argument_may_be_used_elsewhere():
    network = after_a_layer(lambda g, x: g.Add(x, g.Mul(x, g.Sigmoid(x)))).check()
    assert activations(network) == [None, "Silu", None]


def test_a_softplus_with_a_beta():
    def spell(g, x):
        scaled = g.Mul(x, 3.0)
        g.Where(g.Greater(scaled, 30.0), x, g.Div(g.Softplus(scaled), 3.0))

    assert activations(after_a_layer(spell).check()) == ["Near", None]


@pytest.mark.parametrize(
    "spell",
    [
        lambda g, x: softplus(g, x, threshold=2.0),
        lambda g, x: g.Where(g.Greater(x, 20.0), g.Softplus(x), x),
        lambda g, x: g.Where(g.Greater(x, 20.0), g.Neg(x), g.Softplus(x)),
        lambda g, x: g.Where(g.Greater(g.Neg(x), 20.0), x, g.Softplus(x)),
    ],
)
def test_any_other_choice_is_refused(spell):
    assert "  Where 'where" in after_a_layer(spell).refusal()


def test_in_16_bits_every_node_rounds():
    network = after_a_layer(CURVES["silu"][1], dtype=np.float16).network()
    assert activations(network) == ["Round", "Round", "Sigmoid", "Round", "Product", "Round"]
    network = after_a_layer(softplus, dtype=np.float16).network()
    assert activations(network) == ["Round", "Round", "Near", "Round"]


def exactly(model, x):
    """Run a model of one input entry, node by node, in 60 digits."""
    from onnx import numpy_helper

    functions = {
        "Add": lambda a, b: a + b,
        "Sub": lambda a, b: a - b,
        "Mul": lambda a, b: a * b,
        "Div": lambda a, b: a / b,
        "Pow": lambda a, b: a**b,
        "Neg": lambda a: -a,
        "Erf": mpmath.erf,
        "Tanh": mpmath.tanh,
        "Softplus": lambda a: mpmath.log1p(mpmath.exp(a)),
        "Clip": lambda a, low, high: min(max(a, low), high),
        "HardSigmoid": lambda a: min(max(a * float(np.float32(1 / 6)) + 0.5, 0), 1),
        "Greater": lambda a, b: a > b,
        "Where": lambda test, a, b: a if test else b,
    }
    values = {t.name: mpmath.mpf(numpy_helper.to_array(t).item()) for t in model.graph.initializer}
    values["x"] = mpmath.mpf(float(x))
    with mpmath.workdps(60):
        for node in model.graph.node:
            y = values[node.output[0]] = functions[node.op_type](*map(values.get, node.input))
        return Fraction(mpmath.nstr(y, 60))


INEXACT = [name for name, (kind, _) in CURVES.items() if "Near" in kind and "computed" not in name]


@pytest.mark.parametrize("name", INEXACT)
def test_bounds_hold_the_files_function_and_not_the_ideal_curve(name):
    g = Graph([1, 1])
    CURVES[name][1](g, g.x)
    model = g.model()
    network = from_model(model)
    points = np.float32([-2.9999, -1.4, -0.75, 0.3, 1.4, 2.9999, 20.001, 1000])[:, None]
    real, in_float32 = lower(network), lower(network, "float32")
    runs = run(model, points), run(model, points, optimised=True)
    for x, *results in zip(points, *runs, strict=True):
        assert_contains(real, x, [exactly(model, x[0])], digits=1e30)
        for y in results:
            assert_contains(in_float32, x, [Fraction(y[0])])


def test_the_gap_to_the_operator_is_neither_proved_away_nor_made_a_counterexample():
    spelt, whole = Graph([1, 1], opset=20), Graph([1, 1], opset=20)
    gelu(spelt, spelt.x)
    whole.Gelu(whole.x)
    gap = abs(float(exactly(spelt.model(), 1.5)) - 0.75 * (1 + math.erf(1.5 / 2**0.5)))
    assert 1e-9 < gap < 1e-8

    def verdict(epsilon):
        point = reludiff.Box([1.5], [1.5])
        return reludiff.verify(spelt.network(), whole.network(), point, epsilon).verdict

    assert verdict(gap * 0.99) != "verified"
    assert verdict(gap * 1.01) != "falsified"
    assert verdict(gap * 3) == "verified"


def test_constants_that_onnxruntime_takes_for_gelus_are_a_hazard():
    g = Graph([1, 1])
    gelu(g, g.x, root=1.4142)
    assert "for a Gelu" in g.network().hazards[0].effect
    x = np.float32([[1.4]])
    assert abs(run(g.model(), x) - run(g.model(), x, optimised=True)) > 1e-6
    assert not after_a_layer(OTHERS["another root"]).network().hazards


def mean(g, x, axes=(-1,)):
    return g.ReduceMean(x, axes=axes)


def torch_norm(g, x, axes=(-1,)):
    c = g.Sub(x, mean(g, x))
    return g.Div(c, g.Sqrt(g.Add(mean(g, g.Pow(c, 2.0), axes), 1e-5)))


def keras_norm(g, x):
    m = g.GlobalAveragePool(x)
    c = g.Sub(x, m)
    rest = g.GlobalAveragePool(c)
    variance = g.Max(g.Sub(g.GlobalAveragePool(g.Mul(c, c)), g.Mul(rest, rest)), 0.0)
    factor = g.Mul(g.Reciprocal(g.Sqrt(g.Add(variance, 1e-6))), g.random(4))
    return g.Add(g.Mul(x, factor), g.Sub(g.random(4), g.Mul(m, factor)))


def fused_keras_norm(g, x, scale=1.0):
    m = mean(g, x, [0, 2])
    count = g.Cast(g.ReduceProd(g.Gather(g.Shape(x), [0, 2]), keepdims=0), to=1)
    variance = g.Div(g.ReduceSumSquare(g.Sub(x, m), axes=[0, 2], keepdims=0), count)
    return g.BatchNormalization(x, [scale] * 3, [0.0] * 3, g.Squeeze(m, [0, 2]), variance)


def one_pass_norm(g, x):
    m = mean(g, x)
    variance = g.Sub(mean(g, g.Mul(x, x)), g.Mul(m, m))
    return g.Mul(g.Sub(x, m), g.Pow(g.Add(variance, 1e-5), -0.5))


def rms_norm(g, x):
    return g.Mul(x, g.Reciprocal(g.Sqrt(g.Add(mean(g, g.Pow(x, 2.0)), 1e-6))))


@pytest.mark.parametrize(
    "spell", [torch_norm, keras_norm, fused_keras_norm, one_pass_norm, rms_norm]
)
def test_a_spelt_out_norm_is_one_stage(spell):
    network = after_a_layer(spell, (1, 3, 4), opset=17).check()
    assert [*filter(None, activations(network))] == ["Normalise"]
    assert network.stages[0].activation.centred == (spell is not rms_norm)
    assert not network.hazards


def test_a_scale_that_overflows_before_the_division_allows_no_float32_proof():
    g = Graph([1, 2], opset=13)
    root = g.Sqrt(g.Add(mean(g, g.Mul(g.x, g.x)), 1e-5))
    g.Div(g.Mul(g.x, np.float32([1e30, 1e30])), root)
    x = np.array([1e10, -1e10])
    assert np.isinf(run(g.model(), [x])).all()
    result = reludiff.verify(g.model(), g.model(), reludiff.Box(x, x), 1e30, arithmetic="float32")
    assert result.verdict == "unknown"


def test_a_mean_along_another_axis_is_no_part_of_the_norm():
    g = after_a_layer(lambda g, x: torch_norm(g, x, [1]), (1, 3, 4), opset=17)
    assert not g.check().stages[-1].activation.centred


def test_a_batch_normalization_by_computed_statistics_is_otherwise_refused():
    g = after_a_layer(lambda g, x: fused_keras_norm(g, x, 2.0), (1, 3, 4), opset=17)
    assert "only its first operand" in g.refusal()


def test_a_norm_in_16_bits_that_onnxruntime_fuses_is_a_hazard():
    network = after_a_layer(torch_norm, opset=17, dtype=np.float16).network()
    assert "LayerNormalization" in network.hazards[0].effect


CAUSAL = np.tril(np.ones((3, 3), bool))
HIDING = np.where(CAUSAL, np.float32(0.5), np.float32(-np.inf))


@pytest.mark.parametrize(
    "spell",
    [
        lambda g, x: g.Softmax(g.Add(x, HIDING)),
        lambda g, x: g.Softmax(g.Add(np.stack([HIDING, HIDING.T]), x), axis=1),
        lambda g, x: g.Softmax(g.Where(CAUSAL, x, -np.inf)),
        lambda g, x: g.Softmax(g.Where(~CAUSAL, -np.inf, x)),
        lambda g, x: g.Where(g.IsNaN(p := g.Softmax(g.Add(x, HIDING))), 0.0, p),
    ],
)
def test_scores_that_a_mask_hides_are_left_out(spell):
    network = after_a_layer(spell).check()
    sizes = [s.activation.groups.shape[1] for s in network.stages if s.activation]
    assert sizes == [1, 2, 3]


@pytest.mark.parametrize(
    ("cause", "spell"),
    [
        ("hides a whole row", lambda g, x: g.Softmax(g.Where(CAUSAL[:, 1:2], x, -np.inf))),
        ("NaN or infinite", lambda g, x: g.LogSoftmax(g.Add(x, HIDING))),
        ("NaN or infinite", lambda g, x: g.Softmax(g.Add(x, -HIDING))),
        ("IsNaN", lambda g, x: g.Where(g.IsNaN(root := g.Sqrt(x)), 0.0, root)),
    ],
)
def test_other_infinities_and_nans_are_refused(cause, spell):
    assert cause in after_a_layer(spell).refusal()
