"""Tabular models from the command line, with no code between the data and the proof."""

import csv
import json

import numpy as np
import onnx
import onnxruntime
import pytest

import reludiff
from tests.pipelines import TABLE, TARGET, Frame, as_csv, pipeline, run
from tests.shared_data import shared


@pytest.fixture
def pair(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(pipeline("strict")[0], "a.onnx")
    (tmp_path / "data.csv").write_text(as_csv({"target": TARGET} | dict(reversed(TABLE.items()))))
    assert cli("truncate", "a.onnx", "b.onnx").code == 0
    return "a.onnx", "b.onnx"


def test_info_lists_what_a_pipeline_takes(cli, pair):
    assert "grade (1, 2, 5, 10), city ('New York', 'Oslo', 'Rome')" in cli("info", pair[0]).stdout


def test_a_counterexample_is_a_row_that_onnxruntime_takes(cli, pair):
    flags = "--range-of", "data.csv", "--where", "grade > 1", "--where", "city == 'New York'"
    result = cli("verify", *flags, *pair, "1e-7", "--json")
    assert result.code == 1
    found = result.json()["counterexample"]
    assert found["named"]["city"] == "New York"
    assert found["named"]["grade"] in (2, 5, 10)
    y = run(onnx.load(pair[0]), {name: [value] for name, value in found["named"].items()})
    np.testing.assert_allclose(y[0], found["output_a"], rtol=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        "verify 0.01 --range-of data.csv --runtime onnxruntime --arithmetic float32",
        "verify 0.01 --center data.csv --radius 1 --certificate proof",
        "difftest --epsilon 0.01 --inputs data.csv --radius 1.5 --runtime onnxruntime",
        "difftest --epsilon 0.01 --range-of data.csv --verify always",
    ],
)
def test_commands_take_a_pipeline_and_its_table(cli, pair, flags):
    command, *rest = flags.split()
    result = cli(command, *pair, *rest)
    assert result.code == 0, result.stdout + result.stderr


@pytest.mark.parametrize("kind", ["strict", "imputed"])
def test_rounding_the_activations_leaves_categories_alone(kind):
    a = reludiff.load(pipeline(kind)[0])
    b = reludiff.truncate(a, activations="int8", calibration=Frame(TABLE))
    whole = [{i: each for i, each in n.features.items() if each.is_whole} for n in (a, b)]
    assert whole[0] == whole[1]
    assert 0 < reludiff.bound(a, b, range_of=TABLE, gap=1).lower_bound < 1


def test_a_batch_row_takes_a_range_and_conditions(cli, pair, tmp_path):
    rows = [
        f"a.onnx,b.onnx,data.csv,0.01,{where}" for where in ("age < 20; grade = 5", "grade = 3")
    ]
    (tmp_path / "list.csv").write_text("\n".join(["a,b,range_of,epsilon,where", *rows]))
    cli("batch", "list.csv", "--out", "results.jsonl")
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["verified", "error"]


def test_a_box_meets_the_inputs_of_a_difftest_by_name(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, weights in (("a.nnet", [[0, 0]]), ("b.nnet", [[1, 0]])):
        reludiff.save(reludiff.Network.dense([weights], [[0]]), name)
    (tmp_path / "rows.csv").write_text("fine,wide\n0,5\n")
    (tmp_path / "box.csv").write_text("name,lower,upper\nwide,0,9\nfine,0,0.5\n")
    flags = "--inputs rows.csv --box box.csv --epsilon 1 --verify always"
    assert cli("difftest", "a.nnet", "b.nnet", *flags.split()).code == 0


def test_the_diabetes_pipeline_is_proved_against_its_fp16_weights(cli, tmp_path):
    a, data = (shared(f"deployed/trained/table_pipeline.{kind}") for kind in ("onnx", "csv"))
    b = tmp_path / "b.onnx"
    assert cli("truncate", a, b).code == 0
    result = cli("verify", "--range-of", data, a, b, "0.01", "--json").json()
    assert result["verdict"] == "verified"
    rows = list(csv.DictReader(data.read_text().splitlines()))
    feeds = {k: np.array([[row[k]] for row in rows], "i8" if k == "sex" else "f4") for k in rows[0]}
    of_a, of_b = (onnxruntime.InferenceSession(path).run(None, feeds)[0] for path in (a, b))
    assert 0 < np.abs(of_b - of_a).max() < result["upper_bound"]
    np.testing.assert_allclose(reludiff.load(a)(np.hstack([*feeds.values()])), of_a, atol=1e-5)


def test_a_policy_takes_a_box_keyed_by_tensor():
    a, b = (reludiff.load(shared(f"deployed/trained/{n}.onnx")) for n in ("policy8", "policy8_w8"))
    first, second = (port.name for port in a.inputs)
    result = reludiff.bound(a, b, {second: (0.5, 0.501), first: (-0.001, 0)}, gap=10)
    size = np.prod(a.inputs[0].shape)
    assert result.worst_input[:size].max() <= 0 < 0.5 <= result.worst_input[size:].min()


def test_b_may_list_its_inputs_in_another_order(cli, pair):
    model = onnx.load(pair[1])
    model.graph.input.reverse()
    onnx.save(model, "turned.onnx")
    flags = "verify", "--range-of", "data.csv", "--json", "--runtime", "onnxruntime", "a.onnx"
    plain = cli(*flags, "b.onnx", "0.01").json()
    turned = cli(*flags, "turned.onnx", "0.01", "--certificate", "proof").json()
    assert (turned["verdict"], turned["runtime"]) == ("verified", plain["runtime"])
    assert cli("check", "proof", "a.onnx", "turned.onnx").code == 0


def test_a_list_of_regions_shares_the_first_ones_order():
    a, b = (reludiff.Network.dense([[weights]], [[0]]) for weights in ([0, 0], [1, 0]))
    files = {"fine": [0], "wide": [5]}, {"wide": [0], "fine": [5]}
    assert reludiff.verify(a, b, [*map(reludiff.range_of, files)], 1).verdict == "falsified"
