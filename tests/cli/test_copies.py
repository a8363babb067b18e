import numpy as np
import onnx
import pytest

from reludiff.formats.networks import load
from reludiff.transforms.truncate import truncate
from tests.formats.onnx.graphs import Graph, assert_equals_runtime
from tests.shared_data import NNETS

A, B = (NNETS / f"controller{end}.nnet" for end in ("", "_fp16"))


def test_truncate_writes_fp16_by_default(cli, tmp_path):
    run = cli("truncate", A, tmp_path / "b.nnet")
    assert (run.code, run.stderr) == (0, "")
    assert "of 2,469 weights and biases" in run.stdout
    assert (tmp_path / "b.nnet").read_bytes() == B.read_bytes()


def test_truncate_takes_a_format_and_layers(cli, tmp_path):
    out = tmp_path / "b.nnet"
    report = cli("truncate", A, out, "--format", "fp8-e5m2", "--layers", "0,3", "--json").json()
    assert (report["format"], report["layers"]) == ("e5m2", [0, 3])
    assert 0 < report["changed"] <= 6 * 32 + 33 * 5
    assert load(out).digest() == truncate(load(A), "e5m2", [0, 3]).digest()


def test_prune_reports_what_remains(cli, tmp_path):
    out = tmp_path / "b.onnx"
    report = cli("prune", A, out, "--fraction", 0.25, "--neurons", "--json").json()
    assert report["widths"] == [stage.width for stage in load(out).stages] == [24, 24, 24, 5]
    assert "1,285 of 2,469" in cli("prune", A, out, "--fraction", 0.5).stdout


@pytest.mark.parametrize("options", [(), ("--artifact",)])
def test_subtract_says_its_sign_and_warns_of_the_artifacts_form(cli, tmp_path, options):
    run = cli("subtract", A, B, tmp_path / "d.nnet", *options)
    assert "B - A" in run.stdout
    assert ("no ReLU between them" in run.stdout) == bool(options)
    x = np.full(5, 0.25)
    assert np.allclose(load(tmp_path / "d.nnet")(x), load(B)(x) - load(A)(x), rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("command", "out", "options", "cause"),
    [
        ("truncate", "b.txt", (), "must end in .nnet or .onnx"),
        ("truncate", "missing/b.nnet", (), "folder is missing"),
        ("truncate", "b.nnet", ("--format", "fp7"), "unknown number format"),
        ("truncate", "b.nnet", ("--layers", "4"), "no layer 4"),
        ("prune", "b.nnet", ("--fraction", "10"), "between 0 and 1"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, command, out, options, cause):
    run = cli(command, A, tmp_path / out, *options)
    assert run.code == 2
    assert cause in run.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [
        "truncate a.nnet a.nnet",
        "truncate a.nnet link.nnet",
        "prune a.nnet ./a.nnet --fraction 0.5",
        "compress --box box.json a.nnet a.nnet --epsilon 1",
        "convert a.nnet a.nnet",
        "subtract a.nnet b.nnet a.nnet",
        "subtract a.nnet b.nnet b.nnet",
        "select x.npz -k 1 --out x.npz",
        "coverage a.nnet x.npz --generate random --radius 1 --out x.npz",
        "mutants a.nnet x.npz --box box.json --epsilon 1 --out x.npz",
    ],
)
def test_no_command_replaces_its_own_input(cli, toys, line):
    (toys / "link.nnet").symlink_to("a.nnet")
    np.savez(toys / "x.npz", x=[[0.0], [1.0]])
    before = {path: path.read_bytes() for path in toys.iterdir()}
    run = cli(*line.split())
    assert run.code == 2
    assert "would overwrite an input" in run.stderr
    assert {path: path.read_bytes() for path in toys.iterdir()} == before


def test_a_narrower_convolutional_copy_runs_where_the_original_did(cli, tmp_path):
    g = Graph([1, 1, 4, 4])
    features = g.Flatten(g.Relu(g.normalised(g.Conv(g.x, g.random(2, 1, 2, 2), g.random(2)), 2)))
    g.Gemm(g.Relu(g.Gemm(features, g.random(18, 4), g.random(4))), g.random(4, 2), g.random(2))
    a, b = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(g.model(), a)
    counts = cli("prune", a, b, "--fraction", 0.5, "--neurons", "--json").json()
    assert counts["nonzero_before"] - counts["nonzero_after"] == 2 * (18 + 1 + 2)
    copy = assert_equals_runtime(onnx.load(b))
    assert (copy.inputs, copy.outputs) == (load(a).inputs, load(a).outputs)


def test_a_binary_file_of_another_kind_is_named_as_such(cli, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x1c\0\0\0ABCD")
    run = cli("truncate", tmp_path / "a.bin", tmp_path / "b.onnx")
    assert (run.code, "neither ONNX, TFLite nor .nnet" in run.stderr) == (2, True)
