"""A sample fixes the sizes that a model leaves open."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

import reludiff
from reludiff.cli import main
from tests.formats.onnx.graphs import Graph

X = np.random.default_rng(0).random((3, 5, 7)).astype(np.float32)


def convolution(shape=("n", 3, "h", "w")):
    g = Graph(list(shape))
    g.Conv(g.x, g.random(2, 3, 3, 3))
    return g.model()


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convolution(), "a.onnx")
    assert main(["truncate", "a.onnx", "b.onnx"]) == 0
    np.save("x.npy", X[None])


@pytest.mark.parametrize("shape", [(3, 5, 7), (1, 3, 5, 7), (9, 3, 5, 7), (9, 1, 3, 5, 7)])
def test_the_last_axes_of_an_example_count(shape):
    model = convolution()
    network = reludiff.load(model, np.zeros(shape))
    assert network.digest() == reludiff.load(convolution([1, 3, 5, 7])).digest()
    assert reludiff.truncate(network).input_shape == (1, 3, 5, 7)
    assert model == convolution()


@pytest.mark.parametrize(
    ("declared", "shape"),
    [(["n", 3, "h", "w"], (5, 7, 3)), (["n", 3, "h", "w"], (105,)), (["n", 3, "s", "s"], X.shape)],
)
def test_an_example_that_does_not_fit_is_refused(declared, shape):
    with pytest.raises(reludiff.InputError, match=r"^test: its input 'x' takes .* does not fit"):
        reludiff.load(convolution(declared), np.zeros(shape))


def test_a_batch_that_is_not_first_is_not_taken_for_many_samples():
    g = Graph(["steps", "batch", 2])
    g.Relu(g.x)
    assert reludiff.load(g.model(), np.zeros((8, 1, 2))).input_shape == (8, 1, 2)


def test_several_inputs_take_an_example_each():
    g = Graph(["n", "width"])
    g.inputs.append(helper.make_tensor_value_info("z", 1, ["n", "width"]))
    g.Add(g.x, "z")
    assert reludiff.load(g.model(), (np.zeros(4), np.zeros(4))).input_size == 8
    with pytest.raises(reludiff.InputError, match="an example for each"):
        reludiff.load(g.model(), np.zeros(4))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("region", ["--radius 0.01", "--brightness 0.1"])
def test_verify_and_check(region, capsys):
    claim = f"verify --center x.npy {region} a.onnx b.onnx 0.05 --threads 1 --certificate proof"
    assert main(claim.split()) == 0
    assert main(["check", "proof", "a.onnx", "b.onnx"]) == 0
    assert "Confirmed" in capsys.readouterr().out


@pytest.mark.usefixtures("files")
def test_a_batch_fixes_each_row_by_its_own_sample(tmp_path):
    np.save("wide.npy", np.ones((1, 3, 3, 9)))
    rows = [f"a.onnx,b.onnx,{name}.npy,0.01,0.05\n" for name in ("x", "wide")]
    (tmp_path / "list.csv").write_text("a,b,center,radius,epsilon\n" + "".join(rows))
    assert main(["batch", "list.csv", "--out", "out.jsonl", "--threads", "1"]) == 0
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [len(record["outputs"]) for record in records] == [2 * 3 * 5, 2 * 7]


@pytest.mark.usefixtures("files")
def test_a_region_fixes_them_in_python_and_nothing_else_does(capsys):
    result = reludiff.bound("a.onnx", "b.onnx", reludiff.Box(X, X + 0.01), threads=1)
    assert 0 < result.lower_bound <= result.upper_bound < 0.05
    assert main(["info", "a.onnx"]) == 2
    assert "let a sample fix it" in capsys.readouterr().err


@pytest.mark.parametrize("first", ["n", None])
def test_an_open_first_axis_that_counts_steps_is_no_batch(first):
    def recurrent(transposed):
        g = Graph([first, 1, 2])
        x = g.Transpose(g.x, perm=[1, 0, 2]) if transposed else g.Relu(g.x)
        g.RNN(x, g.random(1, 3, 2), g.random(1, 3, 3), hidden_size=3)
        return g.model()

    with pytest.raises(reludiff.InputError, match="first axis of its input 'x' counts steps"):
        reludiff.load(recurrent(False))
    assert reludiff.load(recurrent(False), np.zeros((4, 1, 2))).output_size == 4 * 3
    assert reludiff.load(recurrent(True), np.zeros((4, 1, 2))).output_size == 3


@pytest.mark.usefixtures("files")
def test_difftest_proves_at_the_size_of_its_inputs():
    settings = {"epsilon": 0.05, "radius": 0.01, "verify": "always", "samples": 4, "threads": 1}
    found = reludiff.difftest("a.onnx", "b.onnx", X[None], **settings)
    assert found.verification.verdict == "verified"


def attending(g):
    x = g.Reshape(g.x, [1, -1, 2])
    g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))), x)


@pytest.mark.parametrize(
    "block",
    [
        attending,
        lambda g: g.RNN(g.Reshape(g.x, [-1, 1, 2]), g.random(1, 3, 2), g.random(1, 3, 3)),
        lambda g: g.ReduceMean(g.Tanh(g.x), [0]),
        lambda g: g.Conv(g.Transpose(g.x, perm=[1, 2, 0]), g.random(1, 2, 3), pads=[1, 1]),
    ],
)
def test_nor_is_one_whose_entries_meet_in_any_other_way(block):
    block(g := Graph(["n", 1, 2]))
    with pytest.raises(reludiff.InputError, match="first axis of its input 'x' counts steps"):
        reludiff.load(g.model())
    assert reludiff.load(g.model(), np.zeros((4, 1, 2))).input_shape == (4, 1, 2)
    assert reludiff.load(g.model(), np.zeros((1, 2))).input_size == 2


@pytest.mark.parametrize(
    "block",
    [
        lambda g: g.GlobalAveragePool(g.Unsqueeze(g.x, [0, 1])),
        lambda g: g.InstanceNormalization(g.Unsqueeze(g.x, [0, 1]), [1.0], [0.0]),
        lambda g: g.Add(g.x, g.Slice(g.Pad(g.x, [1, 0, 0, 0]), [0], [-1], [0])),
        lambda g: g.LayerNormalization(g.x, g.random(2), axis=0),
        lambda g: g.Softmax(g.x, axis=0),
        lambda g: g.Gemm(g.x, g.x, transA=1),
        lambda g: g.Gemm(g.x, g.x, transB=1),
        lambda g: g.Sub(g.x, g.Gather(g.x, [0])),
        lambda g: g.Sub(g.Slice(g.x, [-1], [99], [0]), g.Slice(g.x, [0], [1], [0])),
    ],
)
def test_rows_that_are_pooled_normalised_or_delayed_are_steps(block):
    block(g := Graph(["n", 2]))
    with pytest.raises(reludiff.InputError, match="counts steps"):
        reludiff.load(g.model())
    assert reludiff.load(g.model(), np.zeros((4, 2))).input_size == 8


def test_a_batch_that_is_moved_or_shares_a_quantiser_is_still_one():
    g = Graph(["n", 3, 2])
    integers, scale, zero = g.DynamicQuantizeLinear(g.x, outputs=3)
    sums = g.Cast(g.MatMulInteger(integers, np.int8([[1, 2], [3, -4]]), zero, np.int8(0)), to=1)
    g.ReduceMean(g.Transpose(g.Mul(sums, g.Mul(scale, 0.5)), perm=[1, 0, 2]), [0])
    assert reludiff.load(g.model(), np.zeros((4, 3, 2))).input_size == 6


def test_steps_are_seen_under_a_final_choice_and_in_a_bare_signal():
    g = Graph(["n"])
    y = g.Conv(g.Reshape(g.x, [1, 1, -1]), g.random(2, 1, 3), pads=[1, 1])
    g.ArgMax(y, axis=1)
    with pytest.raises(reludiff.InputError, match="counts steps"):
        reludiff.load(g.model())
