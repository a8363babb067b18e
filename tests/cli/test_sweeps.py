"""Regions with parameters, through the commands."""

import json

import numpy as np
import pytest

import reludiff
from reludiff import Network
from reludiff.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """B - A is relu(x0 - x1 + 1/2) on the first output: blind to brightness, but for a clip."""
    monkeypatch.chdir(tmp_path)
    hidden = [[1, -1, 0], [0, 0, 1]], [0.5, 0]
    for name, weight in ("a", 0), ("b", 1):
        last = [[weight, 0], [0, 1]]
        reludiff.save(Network.dense([hidden[0], last], [hidden[1], [0, 0]]), f"{name}.onnx")
    np.save("x.npy", [4.0, 3, 2])
    np.save("many.npy", [[3.0, 3, 9], [4, 3, 2], [1, 5, 3]])
    np.savez("d.npz", first=[1, 0, 0], second=[0, 0.5, 1])
    (tmp_path / "r.csv").write_text("radius\n0\n0.25\n0\n")


@pytest.fixture
def run(capsys):
    def run(line):
        code = main(line.split())
        out, err = capsys.readouterr()
        return code, json.loads(out) if out.startswith("{") else out + err

    return run


PAIR = "a.onnx b.onnx"


@pytest.mark.parametrize(
    ("flags", "largest"),
    [
        ("--brightness 100", 1.5),
        ("--contrast 1/4", 1.75),
        ("--directions d.npz", 3),
        ("--radius r.csv", 1.75),
        ("--radius 1/8", 1.75),
        ("--brightness 9 --contrast 0.25 --directions d.npz --radius r.csv", 3.5),
        ("--brightness 1 --directions d.npz --clip 3 5", 2.5),
    ],
)
@pytest.mark.parametrize("center", ["x.npy", "many.npy"])
def test_proofs_and_witnesses_meet_at_the_true_value(run, center, flags, largest):
    if center == "many.npy":
        flags = flags.replace("--brightness 1 ", "--brightness 4 ")
    ask = f"verify --center {center} {flags} {PAIR} --certificate c --json"
    for epsilon, verdict in (largest + 0.01, "verified"), (largest - 0.01, "falsified"):
        assert run(f"{ask} {epsilon}")[1]["verdict"] == verdict
        code, checked = run(f"check c {PAIR} --json")
        assert (code, checked["verdict"]) == (0, verdict)


def test_a_counterexample_has_its_parameters_and_a_float32_input(run):
    ask = f"verify --center many.npy --brightness 2 --contrast 0.1 {PAIR} 1.55 --checkpoint k"
    for _ in range(2):  # the second run resumes
        found = run(f"{ask} --json")[1]["counterexample"]
        x, at = np.array(found["input"]), found["parameters"]
        assert at["sample"] == 1
        assert 0.05 <= at["contrast"] <= 0.1
        meant = np.array([4, 3, 2]) + at["brightness"] + at["contrast"] * np.array([1, 0, -1])
        assert np.abs(x - meant).max() <= at["rounding"] + 1e-15 < 1e-6
        assert np.array_equal(x, np.float32(x))
    assert "Parameters:  sample 1, brightness" in run(ask)[1]
    code, text = run(ask.replace("0.1", "0.2"))
    assert (code, "another region" in text) == (2, True)


def test_a_counterexample_still_unpacks_into_four():
    a, b = map(reludiff.load, PAIR.split())
    found = reludiff.verify(a, b, reludiff.around([4, 3, 2], brightness=0.1), 1).counterexample
    x, _, _, _ = found
    assert found.parameters == {"brightness": x[0] - 4, "rounding": 0}


def test_bound_names_the_worst_parameters_and_reports_them(run, tmp_path):
    pytest.importorskip("matplotlib")
    ask = f"bound --center many.npy --contrast 0.5 --radius r.csv {PAIR} --gap 0.001"
    result = run(f"{ask} --json --report r.html")[1]
    assert result["worst_parameters"]["contrast"] == 0.5
    assert result["worst_parameters"]["offsets"] == [0, -0.25, 0]
    assert result["worst_input"] == [4.5, 2.75, 1.5]
    assert "contrast 0.5, offsets" in (tmp_path / "r.html").read_text()
    assert "would overwrite an input" in run(f"{ask} --report r.csv")[1]


def test_the_worst_parameters_of_many_samples_say_which_they_move(run):
    result = run(f"bound --center many.npy --contrast 0.1 {PAIR} --json")[1]
    assert result["worst_parameters"]["sample"] == 1


def test_a_certificate_states_the_region_in_a_version_of_its_own(run, tmp_path):
    run(f"verify --center x.npy --radius 1/8 {PAIR} 9 --certificate c")
    assert (tmp_path / "c").read_bytes().startswith(b"reludiff certificate 1\n")
    run(f"verify --center x.npy --brightness 1/3 --clip 0.1 9 {PAIR} 9 --certificate c")
    text = run(f"check c {PAIR}")[1]
    assert "1 sample with brightness +-1/3, clipped to [0.1, 9]" in text
    assert "samples[0] = 4.0, 3.0, 2.0" in text
    content = (tmp_path / "c").read_bytes()
    assert content.startswith(b"reludiff certificate 2\n")
    (tmp_path / "c").write_bytes(content.replace(b"2\n", b"1\n", 1))
    assert run(f"check c {PAIR}")[0] == 1


def test_the_checker_rejects_evidence_for_another_region():
    from reludiff.certificate.storage import read_certificate

    a, b = map(reludiff.load, PAIR.split())
    for epsilon, made, other in (1.8, 0.25, 0.5), (1.8, 0.5, 0.25):
        reludiff.verify(a, b, reludiff.around([4, 3, 2], contrast=made), epsilon, certificate="c")
        certificate = read_certificate("c")
        claim = certificate.claim._replace(region=reludiff.around([4, 3, 2], contrast=other))
        with pytest.raises(reludiff.CertificateError):
            reludiff.check(certificate._replace(claim=claim), a, b)


def test_a_confidence_that_only_the_box_around_a_region_reaches_is_empty():
    a = Network.dense([[[5, -5], [-5, 5]]], [[2, 1]])
    asked = {"top1": True, "confidence": 0.9}
    assert reludiff.verify(a, a, reludiff.around([0, 0], brightness=1), **asked).empty
    assert not reludiff.verify(a, a, reludiff.around([0, 0], directions=[1, 0]), **asked).empty


def test_each_flag_is_a_column_and_part_of_the_key(run, tmp_path):
    rows = ["1,,,", "2,,,", "1,1/4,,", "1,,d.npz,", "1,,,r.csv", "1,,,1/4"]
    lines = ["a,b,center,epsilon,brightness,contrast,directions,radius"]
    lines += [f"../a.onnx,../b.onnx,../x.npy,1.9,{row}" for row in rows]
    (tmp_path / "in").mkdir()
    text = "\n".join(lines).replace("d.npz", "../d.npz").replace("r.csv", "../r.csv")
    (tmp_path / "in/list.csv").write_text(text)
    records = run("batch in/list.csv --out out.jsonl --json")[1]["records"]
    assert [record["verdict"][0] for record in records] == list("vvvfvf")
    assert len({record["key"] for record in records}) == len(rows)


def test_other_commands_take_such_regions(run):
    ask = f"difftest {PAIR} --inputs x.npy --epsilon 1.6 --verify always --json"
    verdicts = [run(f"{ask} --{flag} 0.5")[1]["verdict"] for flag in ("brightness", "contrast")]
    assert verdicts == ["same", "different"]
    assert run("compress b.onnx small.onnx --center x.npy --contrast 0.1 --epsilon 0.1")[0] == 0
    assert "only with --center" in run("fuzz a.onnx --inputs x.npy --brightness 1")[1]


def test_a_runtime_gets_inputs_of_the_region(run):
    pytest.importorskip("onnxruntime")
    ask = f"verify --center x.npy --brightness 50 {PAIR} 1.6 --runtime onnxruntime --json"
    result = run(f"{ask} --arithmetic float32")[1]
    assert result["verdict"] == "verified"
    assert np.allclose(np.diff(result["runtime"]["worst_input"]), -1, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--center x.npy --clip 0 1", "needs --radius, --brightness"),
        ("--prop 1 --contrast 1", "--contrast applies only with --center"),
        ("--center x.npy --radius many.npy", "one radius for each input"),
        ("--center x.npy --radius lost.npy", "lost.npy"),
        ("--center x.npy --directions wide.csv", "directions have the shape [2, 4]"),
    ],
)
def test_bad_regions_are_refused(run, tmp_path, flags, message):
    (tmp_path / "wide.csv").write_text("1,0.5,0,0.5\n2,0,1,0.5\n")
    code, text = run(f"verify {flags} {PAIR} 1")
    assert code == 2
    assert message in text


@pytest.mark.parametrize("flag", ["--radius", "--directions"])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("speed,heat,load\n0.25,0,0\n", None),
        (",0\nspeed,0.25\nheat,0\nload,0\n", None),
        ("index,r\n0,0.25\n1,0\n2,0\n", None),
        ("load,heat,Speed\n0,0,0.25\n", None),
        (",0\nload,0\nspeed,0.25\nheat,0\n", None),
        ("index,r\n2,0\n1,0\n0,0.25\n", "input 1 comes after 2"),
        ("1/4,1/4,1/4\n0,0,1\n", "line 1: '1/4' is not a number"),
        ("25%,0%,0%\n0,0,1\n", "line 1: '25%' is not a number"),
    ],
)
def test_a_table_moves_the_inputs_that_it_names(run, tmp_path, flag, table, message):
    (tmp_path / "named.csv").write_text("speed,heat,load\n4,3,2\n")
    (tmp_path / "moves.csv").write_text(table)
    code, said = run(f"verify --center named.csv {flag} moves.csv {PAIR} 1.7")
    assert code == (2 if message else 1)
    assert message is None or message in said
