import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box, CertificateError, Network, Region, check, load, verify
from reludiff.certificate.storage import read_certificate
from reludiff.network import Quantize
from reludiff.question import Avoids
from tests.certificate.test_confirming import SAMPLES
from tests.toy_files import relu, write_pair_spec


@pytest.fixture
def proof(cli, toys):
    arguments = "--box", "box.json", "a.nnet", "b.nnet", 0.75
    assert cli("verify", *arguments, "--certificate", "proof").code == 0
    return toys / "proof"


def test_it_prints_the_claim_that_it_confirmed(cli, proof):
    run = cli("check", proof, "a.nnet", "b.nnet")
    assert run.code == 0
    assert run.stdout.startswith("Confirmed: the claim holds")
    for part in "|B - A| < 0.75", "[-1.0, 1.0]", "network", "real", load("b.nnet").digest()[:16]:
        assert part in run.stdout


def test_a_certificate_that_is_given_last_is_pointed_out(cli, proof):
    run = cli("check", "a.nnet", "b.nnet", proof)
    assert (run.code, run.stdout) == (2, "")
    assert "comes first" in run.stderr


def test_json(cli, proof):
    found = cli("check", proof, "a.nnet", "b.nnet", "--json").json()
    assert (found["confirmed"], found["verdict"], found["leaves"]) == (True, "verified", 1)
    assert found["claim"]["region"] == [{"lower": [-1.0], "upper": [1.0]}]
    assert found["claim"]["question"] == {"epsilon": 0.75}


def test_a_witness_is_confirmed_with_exit_code_0(cli, toys):
    arguments = "--box", "box.json", "a.nnet", "steep.nnet", 0.5
    assert cli("verify", *arguments, "--certificate", "proof").code == 1
    run = cli("check", "proof", "a.nnet", "steep.nnet")
    assert run.code == 0
    assert run.stdout.startswith("Confirmed: the claim is FALSE")
    found = cli("check", "proof", "a.nnet", "steep.nnet", "--json").json()
    assert found["verdict"] == "falsified"
    assert 0.5 <= found["counterexample"]["input"][0] <= 1


def test_rejections_exit_with_1(cli, proof):
    run = cli("check", proof, "a.nnet", "steep.nnet")
    assert run.code == 1
    assert run.stdout.startswith("Rejected:")
    proof.write_bytes(proof.read_bytes()[:-1])
    run = cli("check", proof, "a.nnet", "b.nnet", "--json")
    assert run.code == 1
    assert run.json() == {"schema": 1, "confirmed": False, "reason": "the file is cut short"}


@pytest.mark.parametrize(
    "files", ["missing a.nnet b.nnet", "box.json a.nnet b.nnet", "proof a.nnet missing"]
)
def test_bad_input_exits_with_2(cli, proof, files):
    run = cli("check", *files.split())
    assert (run.code, run.stdout) == (2, "")


def test_a_label_stays_text_and_long_regions_are_cut(cli, toys):
    region = Region([Box([0.0], [k]) for k in range(6)], "\x1b[2J\nClaim: anything")
    verify(load("a.nnet"), load("b.nnet"), region, 0.75, certificate="proof")
    stdout = cli("check", "proof", "a.nnet", "b.nnet").stdout
    assert "\\x1b[2J\\nClaim: anything" in stdout
    assert "--json gives all 6 boxes" in stdout


def test_it_never_loads_the_engine(proof):
    script = (
        "import sys; from reludiff.cli import main\n"
        "assert main('check proof a.nnet b.nnet'.split()) == 0\n"
        "assert not [name for name in sys.modules if name.startswith('reludiff.engine')]"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


SPEC = """
(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (<= -1 X_0 {upper}))
(assert (or (>= (* 3 Y_0) {limit}) (and (< Y_0 -0.5) (>= Y_0 -7))))
"""


def write_spec(path, upper="1", limit="3.1"):
    path.write_text(SPEC.format(upper=upper, limit=limit))
    return path


@pytest.fixture
def spec(cli, toys):
    path = write_spec(toys / "spec.vnnlib")
    assert cli("verify", "--vnnlib", path, "a.nnet", "--certificate", "proof").code == 0
    return path


def test_one_networks_spec_is_shown_case_by_case(cli, spec):
    run = cli("check", "proof", "a.nnet", "--vnnlib", spec)
    assert run.code == 0
    for part in "3 * Y[0] >= 3.1", "Y[0] < -0.5 and Y[0] >= -7", f"are those of {spec}":
        assert part in run.stdout
    assert " B:" not in run.stdout
    assert "Spec:" not in cli("check", "proof", "a.nnet").stdout
    claim = cli("check", "proof", "a.nnet", "--json").json()["claim"]
    first = {"a": [[0, "3"]], "b": [], "threshold": "31/10", "strict": False}
    assert claim["question"]["cases"][0] == {"constraints": [first], "boxes": None}
    assert cli("check", "proof", "a.nnet", "a.nnet").code == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"upper": "1.0000001"}, "its region is not"),
        ({"upper": "0.5"}, "its region is not"),
        ({"limit": "3.09999999999999999999"}, "its question is not"),
        ({"limit": "4"}, "its question is not"),
    ],
)
def test_another_spec_is_rejected(cli, spec, change, cause):
    run = cli("check", "proof", "a.nnet", "--vnnlib", write_spec(spec, **change))
    assert run.code == 1
    assert cause in run.stdout


def test_a_proof_that_lacks_a_case_is_not_the_specs(spec):
    whole = read_certificate("proof")
    fewer = whole.claim._replace(question=Avoids(whole.claim.question.cases[:1]))
    forged = whole._replace(claim=fewer, evidence=whole.evidence._replace(hints=()))
    assert check(forged, "a.nnet")
    with pytest.raises(CertificateError, match="its question is not"):
        check(forged, "a.nnet", vnnlib=spec)


def test_a_proof_in_other_units_is_not_the_specs(cli, spec):
    cli("verify", "--vnnlib", spec, "a.nnet", "--units", "raw", "--certificate", "proof")
    assert cli("check", "proof", "a.nnet").code == 0
    assert "with units = raw" in cli("check", "proof", "a.nnet", "--vnnlib", spec).stdout


def test_a_witness_must_lie_in_the_specs_exact_box(cli, toys):
    """The float 0.1 is the stored box's end, and lies just above one tenth."""
    spec = write_spec(toys / "spec.vnnlib", upper="0.1", limit="0.15")
    assert cli("verify", "--vnnlib", spec, "a.nnet", "--certificate", "proof").code == 1
    assert "It gives:" in cli("check", "proof", "a.nnet", "--vnnlib", spec).stdout
    assert "output_b" not in cli("check", "proof", "a.nnet", "--json").json()["counterexample"]
    forged = read_certificate("proof")._replace(evidence=np.array([0.1]))
    assert check(forged, "a.nnet").verdict == "falsified"
    with pytest.raises(CertificateError, match="outside the region"):
        check(forged, "a.nnet", vnnlib=spec)


def test_a_spec_of_two_networks(cli, toys):
    spec, pair = write_pair_spec(toys / "pair.vnnlib", 0.6), ("a.nnet", "b.nnet")
    assert cli("verify", "--vnnlib", spec, *pair, "--certificate", "proof").code == 0
    assert "forbidden: A[0] - B[0] <= -0.6" in cli("check", "proof", *pair, "--vnnlib", spec).stdout
    spec.write_text(spec.read_text().replace(" real ", " float32 "))
    assert cli("check", "proof", *pair, "--vnnlib", spec).code == 1


def test_for_two_networks_a_spec_of_one_states_the_region(cli, proof, toys):
    run = cli("check", proof, "a.nnet", "b.nnet", "--vnnlib", write_spec(toys / "spec.vnnlib"))
    assert run.code == 0
    assert "which asks nothing of two networks" in run.stdout
    assert cli("check", proof, "a.nnet", "b.nnet", "--vnnlib", "missing.vnnlib").code == 2


def test_constraints_and_untied_inputs_are_shown(cli):
    pair = SAMPLES / "a.nnet", SAMPLES / "b.nnet"
    stdout = cli("check", SAMPLES / "untied.proof", *pair).stdout
    assert "A's 3 inputs, then B's own inputs 1, in" in stdout
    assert "where input 1 - B's input 1 >= -0.1" in stdout
    claim = cli("check", SAMPLES / "untied.proof", *pair, "--json").json()["claim"]
    assert (claim["of_b"], len(claim["constraints"][0])) == ([0, 3, 2], 2)
    stdout = cli("check", SAMPLES / "one_hot.proof", *pair).stdout
    assert "where input 0 in steps + input 1 in steps = 1" in stdout


def test_it_gives_verifys_note_on_midway_values(tmp_path):
    first = relu().stages[0]
    a = Network(
        1, (replace(first, activation=Quantize(np.ones(1), -9 * np.ones(1), 9 * np.ones(1))),)
    )
    result = verify(a, relu(), Box([0.5], [0.5]), 0.75, certificate=tmp_path / "proof")
    (note,) = (note for note in result.notes if "midway" in note)
    assert f"Note: {note}" in str(check(tmp_path / "proof", a, relu()))


def test_a_confirmation_compares_pickles_and_prints(proof):
    confirmed = check(proof, "a.nnet", "b.nnet")
    assert pickle.loads(pickle.dumps(confirmed)) == confirmed != confirmed._replace(leaves=2)
    assert repr(confirmed) == "<Confirmation: verified, |B - A| < 0.75>"
    assert "|B - A| &lt; 0.75" in confirmed._repr_html_()
    assert confirmed.proves
    assert not confirmed._replace(verdict="falsified").proves
