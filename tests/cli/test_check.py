import subprocess
import sys

import pytest

from reludiff import Box, Region, load, verify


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
