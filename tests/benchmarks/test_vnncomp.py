import os
import subprocess
import sys

import pytest

from benchmarks.isomorphic import RUN_INSTANCE, run_pair
from benchmarks.vnncomp.replay import replay_fault
from reludiff.formats.networks import save
from reludiff.formats.vnnlib import read_vnnlib
from reludiff.network import Network
from tests.limits import HANG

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
    outcome = run_pair(folder, NETWORKS, spec, HANG)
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
    outcome = run_pair(tmp_path, NETWORKS, "s.vnnlib", HANG)
    assert (outcome.answer, outcome.fault) == (answer, "undecided" if answer == "unknown" else None)


@pytest.mark.parametrize(
    ("spec", "values", "fault"),
    [
        ("0.25", (1, 1, 1, 1.5), None),
        ("0.25", (2, 2, 2, 2.5), "the input, as float32, is outside the region"),
        ("0.25", (1, 1, 0, 0.5), "the two inputs differ"),
        ("0.25", (1, 1, 1, 9), "the outputs of g are not onnxruntime's"),
        ("1.0", (1, 1, 1, 1.5), "onnxruntime's outputs do not violate the spec"),
    ],
)
def test_the_replay_rejects_false_witnesses(folder, spec, values, fault):
    lines = [
        line for n, v in zip("XYUV", values, strict=True) for line in (f"{n} real [1]", str(v))
    ]
    paths = {"f": folder / "a.onnx", "g": folder / "b.onnx"}
    assert replay_fault(lines, read_vnnlib(folder / f"{spec}.vnnlib"), paths) == fault


@pytest.mark.parametrize(("networks", "code"), [(NETWORKS, 0), ("a.onnx", 2)])
def test_preparing_refuses_what_cannot_be_run(folder, networks, code):
    command = [RUN_INSTANCE.with_name("prepare_instance.sh"), "v1", "any", networks, "1.0.vnnlib"]
    environment = os.environ | {"PYTHON": sys.executable}
    assert subprocess.run(command, cwd=folder, env=environment).returncode == code
