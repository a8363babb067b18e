import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import reludiff
from benchmarks.planted import parsed
from reludiff.formats.samples import read_samples
from reludiff.paper.folder import shipped_file
from tests.adequacy.models import lstm_model, sequences
from tests.limits import HANG
from tests.shared_data import CHECKOUT

pytest.importorskip("sklearn")

MNIST, CONTROLLER = CHECKOUT / "nnets/mnist.nnet", CHECKOUT / "nnets/controller.nnet"
BOX = CHECKOUT / "nnets/controller_box.json"


@pytest.fixture(autouse=True)
def digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels, labels = read_samples(shipped_file("mnist_test_100.csv"), 784)
    np.savez("digits.npz", x=pixels.reshape(-1, 28, 28) / 255, y=labels)
    np.save("narrow.npy", np.zeros((3, 5)))
    np.save("eleven.npy", np.full(100, 11))
    return pixels / 255, labels


def test_select_saves_what_it_picks_and_scores_it_the_same_again(cli, digits):
    picked = cli("select", "digits.npz", "-k", 7, "--out", "set.npz", "--json").json()
    saved = read_samples("set.npz")
    assert np.array_equal(saved.flat, digits[0][picked["indices"]])
    assert np.array_equal(saved.labels, digits[1][picked["indices"]])
    np.savetxt("rows.csv", picked["indices"], "%d")
    assert cli("select", "digits.npz", "--subset", "rows.csv", "--json").json() == picked
    Path("rows.csv").write_text("0,1\n")
    assert cli("select", "digits.npz", "--subset", "rows.csv", "--json").json()["indices"] == [0, 1]


def test_select_prints_the_failures(cli, digits):
    wrong = np.count_nonzero(reludiff.load(MNIST)(digits[0]).argmax(axis=1) != digits[1])
    run = cli("select", "digits.npz", "-k", 3, "--model", MNIST, "--layer", 1, "--ncd")
    assert run.stdout.startswith("Picked 3 of 100 inputs, on 32 features")
    assert run.stdout.split()[-5:] == ["pool", str(wrong), "0", str(wrong), str(wrong)]
    assert "NCD" in run.stdout


def test_coverage_as_a_table_and_as_json(cli):
    command = "coverage", MNIST, "digits.npz", "--training", "digits.npz", "--sections", 1
    criteria = cli(*command, "--json").json()["criteria"]
    assert list(criteria) == ["nc", "kmnc", "nbc", "snac", "tknc", "lsc", "dsc"]
    assert criteria["nbc"] == {"share": 0, "covered": 0, "total": 148, "note": ""}
    run = cli(*command, "--criteria", "KMNC")
    assert (run.code, run.stdout.split()[-4:]) == (0, ["kmnc", "100.00%", "74", "74"])
    assert "\n\nThe most surprising rows" in cli(*command, "--criteria", "dsc").stdout


def test_generated_inputs_are_saved_and_a_finding_exits_with_1(cli, digits):
    command = "coverage", MNIST, "digits.npz", "--generate", "tknc", "--tries", 300
    run = cli(*command, "--radius", 0.5, "--clip", 0, 1, "--out", "new.npz")
    assert run.code == 1
    assert "changed" in run.stdout
    saved, network = np.load("new.npz"), reludiff.load(MNIST)
    assert np.array_equal(saved["y"], digits[1][saved["origin"]])
    new, old = saved["x"][saved["failing"]], digits[0][saved["origin"][saved["failing"]]]
    assert (network(new).argmax(axis=1) != network(old).argmax(axis=1)).all()
    quiet = cli(*command, "--radius", 1e-9, "--json", "--out", "new.npz")
    assert (quiet.code, quiet.json()["generated"]["findings"]) == (0, [])


def test_coverage_of_an_lstm_file(cli):
    onnx.save(lstm_model(), "lstm.onnx")
    np.save("x.npy", sequences(20))
    run = cli("coverage", "lstm.onnx", "x.npy", "--training", "x.npy", "--state-grid", 1, 2)
    assert ["cell-state", "100.00%", "2", "2"] in [line.split() for line in run.stdout.split("\n")]


def test_training_says_that_it_runs_the_code_and_classes_its_mutants(cli):
    pytest.importorskip("cloudpickle")
    Path("sibling.py").write_text("def sign(rows):\n    return rows[:, 0] > 0\n")
    source = "from sibling import sign\ndef train(x, y, seed):\n    return lambda r: ~sign(r)\n"
    Path("learner.py").write_text(source)
    np.savez("x.npz", x=[[1.0], [-1.0]], y=[0, 1])
    run = cli("training", "learner.py:train", "x.npz", "x.npz", "--runs", 2, "--timeout", HANG)
    assert (run.code, "running learner.py:train" in run.stderr) == (0, True)
    assert "killed     0.00%  3:22: ~sign(r) -> sign(r)" in run.stdout


def test_mutants_of_a_shipped_network_are_proved_or_killed_by_a_saved_witness(cli):
    box = reludiff.Box(**json.loads(BOX.read_text()))
    np.save("x.npy", reludiff.Region([box]).sample(4, np.random.default_rng(0)))
    options = "--operators", "NEB", "--fraction", 0.01, "--count", 12, "--epsilon", 0.05
    proofs = "--box", BOX, "--threads", 1, "--timeout", 600, "--out", "new.npz"
    run = cli("mutants", CONTROLLER, "x.npy", *options, *proofs)
    assert run.code == 0
    assert "proved (<=" in run.stdout
    assert "witness (" in run.stdout
    again = cli("mutants", CONTROLLER, "new.npz", *options, "--json").json()["mutants"]
    assert all(again[number]["differing"] for number in np.load("new.npz")["mutant"])


@pytest.mark.parametrize(
    "line", ["select X --model NET", "coverage NET X", "mutants NET X --count 1"]
)
def test_samples_with_their_axes_in_another_order_are_refused(cli, line):
    text = "g (float[N, 2, 3] x) => (float[N, 2] y) { f = Flatten(x) y = MatMul(f, w) }"
    onnx.save(parsed(text, w=(6, 2)), "net.onnx")
    arguments = line.replace("NET", "net.onnx").replace("X", "x.npz").split()
    for shape, code in ((2, 3), 0), ((6,), 0), ((3, 2), 2):
        np.savez("x.npz", x=np.ones((2, *shape)), y=[0, 1])
        run = cli(*arguments)
        assert (run.code, "transpose them" in run.stderr) == (code, code == 2)


def test_tests_saved_in_format_1_are_still_read():
    saved = read_samples(Path(__file__).with_name("saved_tests_1.npz"), 2)
    assert (saved.inputs.tolist(), saved.labels.tolist()) == ([[2, 0], [0, 1]], [0, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("select digits.npz -k 101", "pool of 100"),
        ("select digits.npz --subset narrow.npy", "one row or one column"),
        ("select digits.npz --out set.csv", "must end in .npz"),
        ("select narrow.npy --model NET", "takes 784 inputs"),
        ("select digits.npz --model NET --labels eleven.npy", "label 11"),
        ("select digits.npz --extractor missing.onnx", "missing.onnx: cannot read it"),
        ("training none.py:train digits.npz digits.npz", "cannot load none.py:train"),
        ("training none.py digits.npz digits.npz", "FILE.py:FUNCTION"),
        ("training none.py:train narrow.npy digits.npz", "needs labels"),
        ("coverage NET narrow.npy", "takes 784 inputs"),
        ("coverage NET digits.npz --criteria dsc", "needs the training inputs"),
        ("coverage NET digits.npz --radius 1", "--radius needs --generate"),
        ("coverage NET digits.npz --generate nc", "--generate needs --radius"),
        ("mutants NET digits.npz --labels eleven.npy", "label 11"),
        ("mutants NET digits.npz --prop 400", "give --epsilon or --top1"),
        ("mutants NET digits.npz --top1 --epsilon 1", "not both"),
        ("mutants NET digits.npz --out new.npz", "need a region"),
    ],
)
def test_refusals(cli, arguments, message):
    run = cli(*(MNIST if word == "NET" else word for word in arguments.split()))
    assert (run.code, run.stdout) == (2, "")
    assert message in run.stderr
