import json
import shlex

import numpy as np
import onnx
import pytest

from benchmarks.planted import dense_model, lstm_model, parsed, with_scaled_rows
from reludiff import load, save, truncate
from tests.testing.faulty import WRONG

TEST = ("--inputs", "x.npz", "--radius", 0.001, "--threads", 1, "--timeout", 600, "--epsilon")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, a = np.random.default_rng(0), load(dense_model())
    save(a, "a.onnx")
    save(truncate(a), "clean.onnx")
    save(with_scaled_rows(truncate(a), 2, rng), "faulty.nnet")
    np.savez("x.npz", x=rng.uniform(-1, 1, (30, 6)), y=rng.integers(4, size=30))


def test_the_json_and_the_exit_codes(cli):
    run = cli("difftest", "a.onnx", "faulty.nnet", *TEST, 0.005, "--json", "--budget", 2)
    found = run.json()
    assert (run.code, found["schema"], found["blamed"]) == (1, 1, [2])
    assert [row["index"] for row in found["layers"]] == [0, 1, 2, 3]
    promised = {"name", "local_error", "accumulated_error", "change_rate", "flagged"}
    assert all(promised <= row.keys() for row in found["layers"])
    assert ["verification" in row for row in found["layers"]] == [False, False, True, False]
    assert found["layers"][2]["verification"]["upper_bound"] > 0
    assert "2 samples" in found["verification"]["region"]
    assert found["d_mad"] > 0
    assert cli("difftest", "a.onnx", "clean.onnx", *TEST, 0.005).code == 0
    assert cli("difftest", "a.onnx", "faulty.nnet", *TEST, 1).code == 0
    assert cli("difftest", "a.onnx", "faulty.nnet", *TEST, 1, "--verify", "never").code == 3


def test_the_table_shows_the_flag_and_the_cause(cli):
    lines = cli("difftest", "a.onnx", "faulty.nnet", *TEST, 0.005).stdout.splitlines()
    assert lines[0].startswith("Different")
    assert [line.split()[0] for line in lines if "FLAGGED" in line] == ["2"]
    assert any("they are the whole cause" in line for line in lines)


def test_inputs_are_drawn_from_a_region_for_a_recurrent_graph(cli, tmp_path):
    onnx.save(lstm_model(), "lstm.onnx")
    (tmp_path / "box.json").write_text(json.dumps({"lower": [0] * 15, "upper": [1] * 15}))
    arguments = ("--box", "box.json", "--samples", 5, "--epsilon", 0.1, "--json")
    run = cli("difftest", "lstm.onnx", "lstm.onnx", *arguments)
    assert (run.code, run.json()["samples"], len(run.json()["layers"])) == (0, 5, 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("difftest a.onnx clean.onnx --inputs x.npz", "needs --epsilon"),
        ("difftest a.onnx clean.onnx --epsilon 1", "give --inputs"),
        ("difftest a.onnx x.npz --inputs x.npz --epsilon 1", "x.npz"),
        ("difftest a.onnx gone.onnx --inputs x.npz --epsilon 1", "cannot read"),
        ("difftest a.onnx --inputs x.npz --runtime nope", "no runtime 'nope'"),
        ("difftest a.onnx --inputs x.npz --runtime builtin --runtime builtin", "twice"),
        ("difftest a.onnx --inputs x.npz -p 3", "only with --prop"),
        ("fuzz a.onnx --inputs x.npz --radius 1", "only with --center"),
        ("fuzz a.onnx --operators GF,XX", "no operator 'XX'"),
        ("fuzz a.onnx --out a.onnx", "as a folder"),
    ],
)
def test_bad_input(cli, arguments, cause):
    run = cli(*arguments.split())
    assert (run.code, run.stdout) == (2, "")
    assert cause in run.stderr


def test_fuzz_prints_a_command_that_replays_its_bug(cli):
    # Guided, the search would follow these runtimes' rounding, which varies with the processor.
    search = ("--mutants", 12, "--operators", "ARep", "--unguided", "--out", "my bugs")
    run = cli(
        "fuzz", "a.onnx", "--runtime", "builtin", "--runtime", WRONG, *search, "--tolerance", 0.002
    )
    assert run.code == 1
    (command,) = [line for line in run.stdout.splitlines() if line.startswith("  $ reludiff")]
    assert command.endswith("--tolerance 0.002")
    replay = cli(*shlex.split(command)[2:])
    assert replay.code == 1
    assert f"{WRONG} gives values that rounding cannot explain at LeakyRelu" in replay.stdout


def test_fuzz_does_not_pass_when_one_runtime_ran_alone(cli):
    text = "g (float[1, 2] x) => (float[1, 2] y) { a = MatMul(x, w) y = Tan(a) }"
    onnx.save(parsed(text, w=(2, 2)), "tan.onnx")
    runtimes = ("--runtime", "builtin", "--runtime", "reference")
    run = cli("fuzz", "tan.onnx", *runtimes, "--mutants", 2, "--operators", "GF")
    assert run.code == 3
    assert "numbers for 0 mutants" in run.stdout
