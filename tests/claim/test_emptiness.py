"""A proof that says nothing says so, in its first line."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import reludiff
from reludiff import Box
from reludiff.certificate.storage import read_certificate
from reludiff.network import Header
from reludiff.question import Avoids, Case, Constraint
from tests.engine.problems import linear, verify

IMPOSSIBLE = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1]) (declare-output Y real [1]))
(declare-network g (declare-input U real [1]) (declare-output V real [1]))
(assert (>= X[0] 0.5)) (assert (<= X[0] 1.0)) (assert (== X[0] U[0]))
(assert (and (> V[0] (+ Y[0] 0.05)) (< V[0] (- Y[0] 0.05))))
"""
SURE = {"top1": True, "confidence": 0.9}


@pytest.fixture
def classifier(toys):
    """Its confidence is sigmoid(abs(x)), which reaches 0.9 at 2.2."""
    network = linear([[1.0], [0.0]], [0.0, 0.0])
    reludiff.save(network, "c.nnet")
    return reludiff.load("c.nnet")


def test_a_violation_that_no_outputs_could_meet(cli, toys):
    Path("spec.vnnlib").write_text(IMPOSSIBLE)
    run = cli("verify", "--vnnlib", "spec.vnnlib", "a.nnet", "b.nnet")
    assert run.stdout.startswith("Verified, but empty: no outputs at all could meet")


@pytest.mark.parametrize("seed", range(40))
def test_whether_outputs_could_meet_a_case_agrees_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    rows, ends = rng.integers(-2, 3, (7, 4)), rng.integers(-1, 4, 7)
    ends[0], rows[0] = 3, (1, 0, 0, 0)  # which A does not meet, so that the claim holds
    constraints = [
        Constraint(*(tuple(enumerate(map(Fraction, half))) for half in (row[:2], row[2:])), end)
        for row, end in zip(rows.tolist(), map(Fraction, ends.tolist()), strict=True)
    ]
    a = linear([[0.0], [0.0]], [0.0, 0.0])
    result = verify(a, a, Box([0], [1]), question=Avoids((Case(tuple(constraints)),)))
    is_feasible = linprog(np.zeros(4), -rows, -ends, bounds=(None, None)).success
    assert (result.verdict, result.empty is None) == ("verified", is_feasible)


@pytest.mark.parametrize(("strict", "is_empty"), [(False, False), (True, True)])
def test_a_single_point_can_meet_a_case_unless_it_is_strict(strict, is_empty):
    one, a = Fraction(1), linear([[0.0]], [0.0])
    both = Constraint(((0, one),), (), one, strict), Constraint(((0, -one),), (), -one)
    assert bool(verify(a, a, Box([0], [1]), question=Avoids((Case(both),))).empty) == is_empty


def test_a_confidence_that_is_never_reached(cli, classifier):
    claim = "--box", "box.json", "c.nnet", "c.nnet", "--top1", "--confidence", 0.9
    run = cli("verify", *claim, "--certificate", "proof")
    assert run.stdout.startswith("Verified, but empty: A's confidence never reaches 0.9.\n")
    assert cli("verify", *claim, "--json").json()["empty"] == "A's confidence never reaches 0.9"
    checked = cli("check", "proof", "c.nnet", "c.nnet")
    assert checked.stdout.startswith("Confirmed, but empty: A's confidence never reaches 0.9.\n")
    silent = read_certificate("proof")._replace(empty=None)  # as a release wrote it
    assert reludiff.check(silent, classifier, classifier).empty
    with pytest.raises(AssertionError, match=r"says nothing.*never reaches"):
        reludiff.assert_equivalent(classifier, classifier, Box([-1], [1]), **SURE)


def test_a_confidence_that_only_a_corner_reaches_is_not_empty(classifier):
    result = reludiff.assert_equivalent(classifier, classifier, Box([-1], [2.19723]), **SURE)
    assert not any("confidence" in note for note in result.notes)


@pytest.mark.parametrize("files", [(), ("--certificate", "proof")])
def test_one_empty_sample_among_many(cli, classifier, files):
    Path("x.csv").write_text("5\n0.5\n-4\n")
    region = "--center", "x.csv", "--radius", 0.1
    run = cli("verify", *region, "c.nnet", "c.nnet", "--top1", "--confidence", 0.9, *files)
    first = run.stdout.splitlines()[0]
    assert first.startswith("Verified, but empty:" if files else "2 of 3 samples proved: 1 where")
    assert ("1 of its 3 boxes (1)" if files else "sample 1 (A") in run.stdout


def test_a_batch_names_its_empty_proofs_first(cli, classifier):
    rows = ["a,b,box,top1,confidence", *(f"c.nnet,c.nnet,box.json,1,{c}" for c in (0.6, 0.9))]
    Path("list.csv").write_text("\n".join(rows))
    run = cli("batch", "list.csv", "--out", "out.jsonl")
    assert run.stdout.startswith("Empty, and so saying nothing: 1 proof (3).")


def clipping_pair():
    header = Header(np.array([100.0]), np.array([200.0]), np.array([100.0]), np.ones(1), 0.0, 1.0)
    return [replace(linear([[slope]], [0.0]), header=header) for slope in (1.0, 2.0)]


@pytest.mark.parametrize(
    "where",
    [
        {"region": Box([0], [1]), "verify": "always"},
        {"region": Box([0], [1]), "verify": "never"},
        {"inputs": [[0.5]], "radius": 0.1, "verify": "always"},
    ],
)
def test_difftest_does_not_pass_on_an_empty_proof(where):
    found = reludiff.difftest(*clipping_pair(), epsilon=0.1, units="raw", **where)
    assert (found.verdict, "wholly outside" in found.summary) == ("undecided", True)
    assert where["verify"] == "never" or found.verification.empty


def test_compress_refuses_a_region_on_which_any_copy_would_pass():
    with pytest.raises(reludiff.InputError, match=r"would be empty: input 0 .* wholly outside"):
        reludiff.compress(clipping_pair()[0], Box([0], [1]), 0.1, units="raw")


def test_a_raw_box_outside_the_limits_of_the_header():
    a, b = clipping_pair()
    for ask in (reludiff.bound, lambda *given, **options: verify(*given, 0.1, **options)):
        assert (
            "input 0 runs from 0 to 1, wholly outside"
            in ask(a, b, Box([0], [1]), units="raw").empty
        )
        assert ask(a, b, Box([0], [100.01]), units="raw").empty is None
    with pytest.raises(AssertionError, match="says nothing"):
        reludiff.assert_equivalent(a, b, Box([0], [1]), 0.1, units="raw")
