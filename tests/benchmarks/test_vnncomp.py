import os
import subprocess
import sys

import pytest

from benchmarks import acas_properties
from benchmarks.command import main
from benchmarks.vnncomp.replay import replay_fault
from benchmarks.vnncomp.runs import RUN_INSTANCE, Row, run_row
from reludiff.formats.networks import save
from reludiff.network import Network
from tests.limits import HANG
from tests.shared_data import shared

pytest.importorskip("onnxruntime")

NETWORKS = "[('g', 'b.onnx'), ('f', 'a.onnx')]"  # not in the order of declaration
SPEC = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1]) (declare-output Y real [1]))
(declare-network g (declare-input U real [1]) (declare-output V real [1]))
(assert (and (>= X[0] -1.0) (<= X[0] 1.0) (== X[0] U[0])))
(assert (> V[0] (+ Y[0] {})))
"""


@pytest.fixture
def folder(tmp_path):
    for name, shift in (("a.onnx", 0), ("b.onnx", 0.5)):
        save(Network.dense([[[1]], [[1]]], [[0], [shift]]), tmp_path / name)
    for epsilon in ("0.25", "1.0"):
        (tmp_path / f"{epsilon}.vnnlib").write_text(SPEC.format(epsilon))
    return tmp_path


@pytest.mark.parametrize(("spec", "answer"), [("1.0.vnnlib", "unsat"), ("0.25.vnnlib", "sat")])
def test_the_answer_and_its_witness(folder, spec, answer):
    outcome = run_row(Row(folder, NETWORKS, spec, HANG))
    assert (outcome.answer, outcome.fault) == (answer, None)


@pytest.mark.parametrize(
    ("declared", "slope", "answer"),
    [("float32", 1, "sat"), ("real", 1, "unsat"), ("real", 0, "unknown")],
)
def test_the_type_chooses_the_arithmetic_and_sat_replays(tmp_path, declared, slope, answer):
    """A adds 2^30 and takes it away, so it is x over the reals and 0 in float32. B is slope * x."""
    save(Network.dense([[[1]], [[1]]], [[2.0**30], [-(2.0**30)]]), tmp_path / "a.onnx")
    save(Network.dense([[[slope]]], [[0]]), tmp_path / "b.onnx")
    spec = SPEC.format(0.1).replace("(> V[0] (+ Y[0] 0.1))", "(not (< -0.1 (- V[0] Y[0]) 0.1))")
    (tmp_path / "s.vnnlib").write_text(spec.replace("real", declared))
    outcome = run_row(Row(tmp_path, NETWORKS, "s.vnnlib", HANG))
    assert (outcome.answer, outcome.fault) == (answer, "undecided" if answer == "unknown" else None)


@pytest.mark.parametrize(
    ("spec", "values", "fault"),
    [
        ("0.25", (1, 1, 1, 1.5), None),
        ("0.25", (2, 2, 2, 2.5), "the input is outside the region"),
        ("0.25", (1, 1, 0, 0.5), "the inputs differ where they are tied"),
        ("0.25", (1, 1, 1, 9), "the outputs of b.onnx are not onnxruntime's"),
        ("1.0", (1, 1, 1, 1.5), "onnxruntime's outputs do not violate the spec"),
    ],
)
def test_the_replay_rejects_false_witnesses(folder, spec, values, fault):
    lines = [
        line for n, v in zip("XYUV", values, strict=True) for line in (f"{n} real [1]", str(v))
    ]
    assert replay_fault(lines, Row(folder, NETWORKS, f"{spec}.vnnlib", HANG).read()) == fault


@pytest.mark.parametrize(("networks", "code"), [(NETWORKS, 0), ("a.onnx", 2)])
def test_preparing_refuses_what_cannot_be_run(folder, networks, code):
    command = [RUN_INSTANCE.with_name("prepare_instance.sh"), "v1", "any", networks, "1.0.vnnlib"]
    environment = os.environ | {"PYTHON": sys.executable}
    assert subprocess.run(command, cwd=folder, env=environment).returncode == code


FIRST_VERSION = """(declare-const X_0 Real)(declare-const Y_0 Real)
(assert (<= -1 X_0 1))(assert (>= Y_0 {}))
"""
UNTIED = SPEC.replace("(== X[0] U[0])", "(<= -1.0 U[0] 1.0) ({} X[0] U[0])").replace(
    "g (", "g (equal-to f) ("
)


@pytest.mark.parametrize(
    ("spec", "answer"),
    [
        (FIRST_VERSION.format(1.1), "unsat"),
        (FIRST_VERSION.format(0.9), "sat"),
        (UNTIED.format(">=", 0.1), "unsat"),
        (UNTIED.format("<=", 0.1), "sat"),
    ],
    ids=range(4),
)
def test_instances_of_one_file(folder, spec, answer):
    (folder / "s.vnnlib").write_text(spec)
    outcome = run_row(Row(folder, "a.onnx", "s.vnnlib", HANG))
    assert (outcome.answer, outcome.fault) == (answer, None)


def test_the_acas_suite_fails_on_a_wrong_answer(monkeypatch, capsys):
    monkeypatch.setenv("RELUDIFF_REFERENCE", str(shared("deployed/public/acasxu").parents[2]))
    command = ["acas_properties", "--properties", "3", "--networks", "1_7", "--timeout", str(HANG)]
    assert main(command) == 0
    assert "replays" in capsys.readouterr().out
    monkeypatch.setitem(acas_properties.HOLDS, 3, {"1_7"})
    assert main(command) == 1
    assert "WRONG" in capsys.readouterr().out
