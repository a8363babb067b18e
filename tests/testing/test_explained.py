import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from benchmarks.planted import convolutional_model, dense_model, parsed
from benchmarks.quantised_faults import FAULTS, quantised, with_fault
from reludiff import difftest, load, truncate
from reludiff.network import Clip
from reludiff.testing.model import Model
from reludiff.testing.weight_steps import steps_of
from reludiff.transforms.number_formats import number_format
from tests.shared_data import shared

TEST = {"epsilon": 99.0, "verify": "never"}


def inputs(size, seed=0, count=32):
    return np.random.default_rng(seed).uniform(-1, 1, (count, size))


@pytest.mark.parametrize("name", ["int4", "int8", "int8-channel", "q3.7", "dec2"])
def test_the_step_of_integers_is_told_from_the_values(name):
    weights = np.random.default_rng(0).normal(size=(6, 40))
    rounded = number_format(name).round(weights)
    errors = np.abs(rounded - weights) / steps_of(rounded)
    assert 0.45 < errors.max() <= 0.5001
    assert np.array_equal(steps_of(rounded.T), steps_of(rounded).T)


def test_dead_channels_do_not_hide_the_scales_of_the_others():
    weights = np.random.default_rng(0).normal(size=(9, 40)) * (np.arange(9) < 2)[:, None]
    steps = steps_of(number_format("int8-channel").round(weights))
    assert steps[:, 0] == pytest.approx(np.abs(weights).max(axis=1) / 127)


def test_floats_have_a_step_for_each_binade_and_other_values_have_none():
    weights = np.random.default_rng(0).normal(size=(6, 40))
    for name in ("fp16", "bf16", "e4m3"):
        rounded = number_format(name).round(weights)
        assert 0.45 < (np.abs(rounded - weights) / steps_of(rounded)).max() <= 0.5
    assert steps_of(weights.astype(np.float32)) is None
    assert steps_of(weights * (weights > 1)) is None
    assert steps_of(np.array([[1.0, 2], [3, 4]])) is None


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("build", [dense_model, convolutional_model])
def test_an_int8_copy_passes_and_a_fault_before_quantising_is_blamed_alone(build, per_channel):
    pytest.importorskip("onnxruntime")
    a = load(build())
    x, calibration = inputs(a.input_size), inputs(a.input_size, seed=1, count=128)
    found = difftest(a, quantised(a.model, calibration, per_channel), x, epsilon=99)
    assert (found.verdict, found.blamed, found.proved) == ("same", [], False)
    assert "This is a test and not a proof" in found.summary
    assert all(abs(row.snr - row.expected_snr) < 4 for row in found.layers[:2])
    for layer in (0, 2):
        faulty = with_fault(a, layer, FAULTS["scaled by 1.25"], np.random.default_rng(0))
        b = quantised(faulty.model, calibration, per_channel)
        assert difftest(a, b, x, **TEST).blamed == difftest(b, a, x, **TEST).blamed == [layer]


@pytest.mark.parametrize(
    "formats",
    [
        {"format": "int4-channel"},
        {"format": "e4m3"},
        {"format": "bf16", "activations": "bf16"},
        {"format": "q4.6", "activations": "q6.6"},
        {"format": "q4.10", "activations": "q6.4-floor"},
    ],
)
def test_other_coarse_formats_explain_their_errors_and_no_fault(formats):
    a, x = load(dense_model()), inputs(6)
    assert difftest(a, truncate(a, **formats), x, **TEST).blamed == []
    faulty = with_fault(a, 1, FAULTS["reversed"], np.random.default_rng(0))
    assert difftest(a, truncate(faulty, **formats), x, **TEST).blamed == [1]


@pytest.mark.parametrize("name", ["fp16", "int8"])
def test_a_wrong_bias_of_a_neuron_that_no_sample_activates_is_not_explained(name):
    a, x = load(dense_model()), inputs(6)

    def with_bias(value):
        stage = replace(a.stages[1], bias=[value, *a.stages[1].bias[1:]])
        return replace(a, stages=(a.stages[0], stage, *a.stages[2:]), model=None)

    found = difftest(with_bias(-9), truncate(with_bias(-7), name), x, **TEST)
    assert found.blamed == [1]


def test_a_gross_error_on_a_few_inputs_is_not_explained():
    a, x = load(dense_model()), inputs(6, count=1000)
    x[1] *= 50
    b = truncate(a, "fp16")
    capped = replace(b.stages[0], activation=Clip(0, 6))
    b = replace(b, stages=(capped, *b.stages[1:]), model=None)
    assert difftest(a, b, x, **TEST).blamed == [0]


def test_an_explained_error_still_breaks_the_claim():
    a, x = load(dense_model()), inputs(6)
    b = truncate(a, "int4")
    gaps = np.abs(a(x) - b(x)).max(axis=1)
    found = difftest(a, b, x, epsilon=np.sort(gaps)[-2])
    assert (found.verdict, found.blamed, found.share.broken) == ("different", [], 2)


def test_a_format_that_both_models_share_explains_nothing():
    a = truncate(load(dense_model()), "int4")
    step = steps_of(a.stages[1].terms[0].map.weights)[0, 0]
    b = with_fault(a, 1, lambda rows: rows + step * np.eye(*rows.shape), np.random.default_rng(0))
    assert difftest(a, b, inputs(6), **TEST).blamed == [1]


@pytest.mark.parametrize("factor", [1 / 20, 1000])
def test_ranges_that_are_far_too_narrow_or_wide_are_no_rounding(factor):
    a, x = load(dense_model()), inputs(6)
    b = truncate(a, "fp32", [3], activations="int8", calibration=x * factor)
    assert difftest(a, b, x, **TEST).blamed == [3]


def test_the_signal_to_noise_ratio_of_a_case_worked_by_hand():
    text = "g (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {10}> { y = MatMul(x, w) }"
    found = difftest(parsed(text), parsed(text.replace("10", "11")), [[1], [2]], **TEST)
    assert (found.layers[0].snr, found.layers[0].accumulated_snr) == pytest.approx((20, 20))
    same = difftest(parsed(text), parsed(text), [[1]], **TEST).to_json()
    assert json.loads(json.dumps(same, allow_nan=False))["layers"][0]["snr"] is None


def test_a_dynamically_quantised_graph_that_cannot_be_verified(runtime, tmp_path):
    on = [runtime("onnxruntime")]
    from onnxruntime.quantization import QuantType, quantize_dynamic

    text = """g (float[1, 16] x) => (float[1, 16] y) { h = MatMul(x, u) s = Tanh(h) t = Tan(s)
        k = MatMul(t, v) r = Relu(k) y = MatMul(r, w) }"""
    a = parsed(text, u=(16, 16), v=(16, 16), w=(16, 16))
    faulty = parsed(text, u=(16, 16), v=(16, 16), w=(16, 16))
    weights = onnx.numpy_helper.to_array(faulty.graph.initializer[1]) * np.float32([1.3] + [1] * 15)
    faulty.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(weights, "v"))
    for source, blamed in ((a, []), (faulty, [1])):
        onnx.save(source, tmp_path / "a.onnx")
        # With signed weights, the products really do saturate on processors without VNNI.
        quantize_dynamic(tmp_path / "a.onnx", tmp_path / "b.onnx", weight_type=QuantType.QUInt8)
        b = Model.of(tmp_path / "b.onnx")
        assert (b.network, difftest(a, b, inputs(16), runtimes=on, **TEST).blamed) == (None, blamed)


@pytest.mark.parametrize(("name", "blamed"), [("cnn_qdq", []), ("cnn_qdq_broken", [2])])
def test_a_trained_cnn(name, blamed):
    folder = shared("deployed/trained")
    x = np.load(folder / "cnn_digits.npy")[:16]
    assert difftest(folder / "cnn.onnx", folder / f"{name}.onnx", x, **TEST).blamed == blamed
