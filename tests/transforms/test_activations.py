import numpy as np
import onnx
import pytest

from benchmarks.planted import convolutional_model, parsed
from reludiff import Box, InputError, Network, load, truncate, verify
from reludiff.transforms.number_formats import number_format
from tests.formats.onnx.graphs import run
from tests.shared_data import NNETS

TOY = Network.dense([[[1.3]], [[-1.0]]], [[0], [0.25]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("q2.2", [0.25, 0.5, -0.5, -2, 1.75]), ("Q2.2-floor", [0.25, 0.25, -0.75, -2, 1.75])],
)
def test_fixed_point_on_values_worked_by_hand(name, expected):
    number = number_format(name)
    assert number.round(np.array([0.3, 0.375, -0.625, -2, 1.8])).tolist() == expected
    assert np.isinf(number.round(np.array([2, -2.2]))).all()


@pytest.mark.parametrize("name", ["q0.7", "q1.0", "q16.16", "q8"])
def test_a_fixed_point_format_needs_its_sign_bit_and_must_fit_float32(name):
    with pytest.raises(InputError, match="unknown number format"):
        number_format(name)


@pytest.mark.parametrize(
    ("name", "expected"), [("q2.2", [-0.75, 0.25, -1.5]), ("q2.2-floor", [-0.25, 0.25, -1.5])]
)
def test_fixed_point_activations_round_and_saturate(name, expected):
    """The weight 1.3 becomes 1.25, 0.7 becomes 0.75 or 0.5, and 9 stops at 1.75."""
    b, x = truncate(TOY, name, activations=name), np.array([[0.7], [-1], [9]])
    assert b(x).ravel().tolist() == np.ravel(run(b.model, x)).tolist() == expected


@pytest.mark.parametrize(("name", "error"), [("q4.10", 4e-3), ("fp16", 1e-2), ("int8", 0.2)])
def test_each_layer_s_output_is_on_the_grid_and_the_graph_keeps_its_ends(name, error):
    a, x = load(convolutional_model()), np.random.default_rng(0).uniform(-1, 1, (4, 36))
    b = truncate(a, "fp32", activations=name, calibration=x if name == "int8" else None)
    onnx.checker.check_model(b.model, full_check=True)
    assert (b.inputs, b.outputs) == (a.inputs, a.outputs)
    assert 0 < np.abs(b(x) - a(x)).max() < error
    roundings = [n for n in b.model.graph.node if n.op_type in ("Round", "Cast", "QuantizeLinear")]
    assert len(roundings) == 5 * (1 + (name == "fp16"))
    assert name == "int8" or np.array_equal(number_format(name).round(b(x)), b(x))


def test_the_verifier_reads_the_roundings():
    b, box = truncate(TOY, "fp32", activations="q4.8"), Box([0], [1])
    assert verify(TOY, b, box, 0.01, threads=1).verdict == "verified"
    assert verify(TOY, b, box, 0.002, threads=1).verdict == "falsified"


def test_an_old_graph_that_the_verifier_cannot_read_is_rounded_at_the_chosen_layer():
    text = "g (float[1, 3] x) => (float[1, 3] y) { a = MatMul(x, u) t = Tan(a) y = MatMul(t, v) }"
    b = truncate(parsed(text, 9, u=(3, 3), v=(3, 3)), "fp32", [1], activations="q8.2")
    assert [node.op_type for node in b.graph.node][:4] == ["MatMul", "Tan", "MatMul", "Mul"]
    assert (np.ravel(run(b, np.full((1, 3), 0.3))) % 0.25 == 0).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out.nnet --activations", "end the name in .onnx"),
        ("out.onnx --format int8 --activations", "need calibration"),
        ("out.onnx --activations e4m3", "choose from fp16"),
        ("out.onnx --calibration x.npy", "int8 activations only"),
        ("out.onnx --format q1.7", "overflows q1.7"),
    ],
)
def test_bad_input(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.zeros((2, 5)))
    done = cli("truncate", NNETS / "controller.nnet", *arguments.split())
    assert (done.code, cause in done.stderr) == (2, True), done.stderr
