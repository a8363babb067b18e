"""The VNN-LIB standard's command line."""

from pathlib import Path

import numpy as np
import pytest

import reludiff
from reludiff.cli.solver import main
from tests.formats.test_vnnlib_questions import MONOTONE
from tests.toy_files import write_network, write_pair_spec, write_relu

ONE = """(vnnlib-version <2.0>)
(declare-network f (declare-input X {kind} [1, 1]) (declare-output Y {kind} []))
(assert (and (>= X[0,0] -1.0) (<= X[0,0] 0.00001)))
(assert {})
"""
F = "--network", "f=a.nnet"


@pytest.fixture
def solver(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_relu(Path("a.nnet"))
    write_relu(Path("b.nnet"), shift=0.5)
    write_pair_spec(Path("pair.vnnlib"), 0.25)
    Path("same.vnnlib").write_text(MONOTONE)

    def run(*words, query=None):
        if query:
            Path("q.vnnlib").write_text(query)
            words = "verify", "q.vnnlib", *words
        code = main(words)
        out, err = capsys.readouterr()
        return code, out.splitlines(), err

    return run


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        ("--name", ["reludiff"]),
        ("--version", [reludiff.__version__]),
        ("supports --onnx-opset-versions", ["6", "29"]),
        ("supports --onnx-element-types", ["real", "float32"]),
        ("supports --vnnlib-versions", ["1.0", "2.0"]),
        ("supports --hidden-node-theories", ["NH"]),
        ("supports --multiple-input-output-theories", ["SIO", "MIO"]),
        ("supports --multiple-network-theories", ["SNET", "MENET", "MINET", "MNET"]),
        ("supports --multiple-node-comparison-theories", ["SNC"]),
        ("supports --arithmetic-complexity-theories", ["BND", "OUTC", "LIN"]),
        ("supports --optimised-disjunctive-reasoning", ["false"]),
        ("supports --serialise-assignments", ["true"]),
    ],
)
def test_what_it_says_of_itself(solver, words, lines):
    assert solver(*words.split())[:2] == (0, lines)


def test_the_operators_are_the_readers(solver):
    operators = set(solver("supports", "--onnx-operators")[1])
    assert operators >= {"Gemm", "Conv", "Relu", "Tanh", "MaxPool"}
    assert not operators & {"Loop", "NonZero", "QLinearAdd"}


@pytest.mark.parametrize("kind", ["real", "float32"])
def test_one_network(solver, kind):
    assert solver(*F, query=ONE.format("(> Y 0.1)", kind=kind))[:2] == (0, ["unsat"])
    code, lines, _ = solver(*F, "--timeout", "600", query=ONE.format("(> Y 0.0)", kind=kind))
    assert (code, lines[:2], lines[3]) == (0, ["sat", f"X {kind} [1,1]"], f"Y {kind} []")
    assert 0 < float(lines[2]) == float(lines[4]) <= 1e-5
    assert "e" not in lines[2]


def test_a_case_may_have_a_part_of_the_box(solver):
    query = ONE.format("(or (> Y 0.1) (and (<= X[0,0] {}) (>= Y 0.000005)))", kind="real")
    assert solver(*F, query=query.format(0.0))[1] == ["unsat"]
    assert solver(*F, query=query.format(0.5))[1][0] == "sat"


def test_version_one_has_the_competitions_form(solver):
    query = "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (= X_0 2))(assert (> Y_0 1))"
    assert solver(*F, query=query)[1] == ["sat", "((X_0 2.0)", " (Y_0 2.0))"]


def test_each_network_has_its_own_input_and_a_fixed_one_reads_as_written(solver):
    write_network(Path("a.nnet"), [[[-1, 0]]], [[0]])
    lines = solver("verify", "same.vnnlib", *F)[1]
    headers = [line for line in lines if "[" in line]
    assert headers == ["X real [2]", "Y real [1]", "U real [2]", "V real [1]"]
    assert lines[3] == lines[8] == "0.227272727"
    assert float(lines[2]) - float(lines[7]) > 0.01


def test_serialised_assignments(solver):
    onnx = pytest.importorskip("onnx")
    words = "verify", "pair.vnnlib", "--network", "g=b.nnet", *F, "--serialise-assignments", "to/d"
    assert solver(*words)[:2] == (0, ["sat"])
    found = {
        p.stem: onnx.numpy_helper.to_array(onnx.load_tensor(p)) for p in Path("to/d").iterdir()
    }
    assert sorted(found) == ["X_f", "X_g", "Y_f", "Y_g"]
    assert found["Y_g"] == pytest.approx(np.maximum(found["X_g"], 0) + 0.5)


def test_a_search_that_is_cut_has_timed_out(solver, monkeypatch):
    monkeypatch.setattr("reludiff.support.clock.seconds_left", lambda: -1.0)
    query = ONE.format("(> Y 0.1)", kind="real")
    assert solver(*F, "--timeout", "1", query=query)[:2] == (0, ["timed-out"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give verify, supports"),
        ("supports", "is required"),
        ("verify pair.vnnlib", "but none are given"),
        ("verify pair.vnnlib --network f=a.nnet", "but ['f'] are given"),
        ("verify pair.vnnlib --network f=a.nnet --network f=b.nnet", "given twice"),
        ("verify pair.vnnlib --network a.nnet", "NAME=FILE"),
        ("verify same.vnnlib --network f=a.nnet --network h=a.nnet", "['f', 'h'] are given"),
        ("verify same.vnnlib --network f=two.nnet --network g=two.nnet", "takes no --network"),
        ("verify same.vnnlib --network f=a.nnet", "has 2 inputs"),
        ("verify same.vnnlib --network f=two.nnet --timeout 0", "positive number"),
    ],
)
def test_errors_go_to_standard_error_alone(solver, words, message):
    write_network(Path("two.nnet"), [[[1, 0]]], [[0]])
    code, lines, errors = solver(*words.split())
    assert (code, lines) == (2, [])
    assert message in errors


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("real", "float16", "type 'float16'"),
        ("(declare-output", '(declare-hidden H real [1] "h") (declare-output', "hidden variables"),
        ("(> Y 0.1)", "(> Y X[0,0])", "mix inputs with outputs"),
        ("[1, 1]", "[1, 1] initialized", "'initialized'"),
    ],
)
def test_what_it_does_not_claim_to_support_is_refused(solver, old, new, message):
    code, lines, errors = solver(*F, query=ONE.format("(> Y 0.1)", kind="real").replace(old, new))
    assert (code, lines) == (2, [])
    assert message in errors


def test_a_model_of_integers_is_refused(solver):
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["": 13]> g (int64[1,1] x) => (float[1,1] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Cast<to = 1>(x) }"), "whole.onnx")
    query = ONE.format("(> Y 0.1)", kind="real")
    assert "integer inputs" in solver("--network", "f=whole.onnx", query=query)[2]


@pytest.mark.parametrize(("kind", "word"), [("real", "sat"), ("float32", "unknown")])
def test_an_assignment_has_the_declared_type(solver, kind, word):
    """Two float32 values in [1, 2] never differ by 1e-9."""
    write_network(Path("a.nnet"), [[[1, 0]]], [[0]])
    query = ONE.format("(> Y 0)", kind=kind).replace("[1, 1]", "[1, 2]").replace("0.00001", "2")
    query += "(assert (<= 1 X[0,0]))(assert (== X[0,1] (+ X[0,0] 0.000000001)))"
    assert solver(*F, query=query)[1][0] == word
