import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import command, networks, runs, suites, tables, version
from benchmarks.model import Case, Outcome, Suite
from benchmarks.paper_suites import ACAS_NETWORKS, paper_case
from benchmarks.tools import Limits, Own, Peer, read_peer_bound, read_peer_log
from tests.shared_data import CHECKOUT, NNETS, shared

FIRST_PASS = "Initial output delta:\n[-0.5 -3.0 ]\n[0.75 2.0 ]\n"


def test_the_acas_instances_are_the_published_ones():
    rows = csv.DictReader(shared("paper/acas_instances.csv").read_text().splitlines())
    ours = [(str(number), net) for number, nets in ACAS_NETWORKS.items() for net in nets]
    assert sorted(ours) == sorted((row["property"], row["network"]) for row in rows)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("\nNo adv!\ntime: 1.5 \n\nnumSplits: 3\n", ("verified", 1.5, 7)),
        ("\nadv found:\nadv is: [1 ]\ntime: 0.5 \nnumSplits: 0\n", ("falsified", 0.5, 1)),
        ("progress: 3/1024\nnumSplits: 10\n", ("unknown", 2, 21)),
        ("\nNo adv!\ntime: 2.5 \n\nnumSplits: 3\n", ("unknown", 2, 7)),
        ("", ("failed", 2, None)),
    ],
)
def test_a_peers_log_is_read(ending, expected):
    outcome = read_peer_log(FIRST_PASS + ending, timeout=2)
    assert (outcome.verdict, outcome.seconds, outcome.nodes) == expected


def test_a_peers_bound_is_that_of_the_checked_output():
    assert [read_peer_bound(FIRST_PASS, output) for output in (0, 1)] == [0.75, 3.0]
    assert read_peer_bound("Output interval: [5, 6]\nOutput delta interval: [-2, 1]", 0) == 2


def test_means_leave_out_what_either_tool_left_open():
    def done(seconds):
        return Outcome("verified", seconds)

    late = Outcome("unknown", 100, "timeout")
    pairs = [(done(1), done(8)), (done(1), done(0.5)), (done(1), late), (late, done(3))]
    assert tables.speed_ups(pairs) == pytest.approx((111.5 / 103, 2, 2, 1, 8, 1, 1))


def test_contradictions_are_named():
    case = Case("group", "name", Path("a"), (), found=0.5)
    outcomes = {"one": Outcome("verified", 1, upper_bound=0.25), "two": Outcome("falsified", 1)}
    conflict, unsound = tables.faults([case], {case.title: outcomes})
    assert "verdicts conflict" in conflict
    assert "one proved 0.25, but 0.5 is reached" in unsound


def test_a_suite_runs_beside_a_peer_and_resumes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    cases = [paper_case("digits", n, NNETS / "mnist.nnet", 1) for n in range(400, 404)]
    monkeypatch.setitem(suites.SUITES, "small", Suite("", lambda: cases))
    monkeypatch.setenv("RELUDIFF_RESULTS", str(tmp_path))
    peer = tmp_path / "peer"
    peer.write_text(f"#!{sys.executable}\nimport sys; sys.exit('No adv! time: 9 numSplits: 1')")
    peer.chmod(0o755)

    for sample in "1", "2":
        assert command.main(["small", "--sample", sample, "--reludiff", str(peer)]) == 0
    records = map(json.loads, (tmp_path / "small.jsonl").read_text().splitlines())
    assert [(r["case"], r["tool"], r["outcome"]["verdict"]) for r in records] == [
        (f"digits: {digit}", tool, "verified")
        for digit in (400, 402)
        for tool in ("auto", "ReluDiff (peer)")
    ]
    assert "digits ReluDiff (peer) 2 2 0 18 6" in " ".join(capsys.readouterr().out.split())
    assert (tmp_path / "small.png").read_bytes().startswith(b"\x89PNG")


def test_a_stored_run_is_measured_again_once_its_code_or_its_files_change(toys, monkeypatch):
    case = Case("group", "name", Path("a.nnet"), ("verify",), Path("b.nnet"), {"NeuroDiff": ("1",)})
    tools, ran = [Own("auto", ()), Peer("NeuroDiff", Path("peer"))], []
    for kind in Own, Peer:
        monkeypatch.setattr(
            kind, "run", lambda tool, *_: ran.append(tool) or Outcome("verified", 1)
        )

    def measured_after(path=None):
        ran.clear()
        if path:
            with open(path, "a") as file:
                file.write("\n")
        version.code_version.cache_clear()
        runs.run_all([case], tools, Limits(1, 1), toys / "results", fresh=False)
        return ran

    monkeypatch.setattr("reludiff.__file__", str(toys / "__init__.py"))
    assert measured_after("peer") == tools
    assert measured_after() == []
    assert measured_after("module.py") == tools[:1]
    assert measured_after("module.py") == tools[:1]
    assert measured_after("peer") == tools[1:]
    assert measured_after("b.nnet") == tools
    version.code_version.cache_clear()


def test_a_network_is_made_again_by_other_code(toys, monkeypatch, capsys):
    monkeypatch.setenv("RELUDIFF_RESULTS", str(toys))
    for code, is_made in ("1", True), ("1", False), ("2", True):
        monkeypatch.setattr(networks, "code_version", code.strip)
        networks.fp16_copy(Path("a.nnet"))
        assert ("making" in capsys.readouterr().err) == is_made


@pytest.mark.parametrize("name", command.EXPERIMENTS)
def test_each_experiment_is_reached_by_its_name(name, capsys):
    if name == "cluster":
        pytest.importorskip("distributed")
    with pytest.raises(SystemExit, match="0"):
        command.main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: python -m benchmarks {name}")


@pytest.mark.parametrize("words", [["benchmarks", "resume"], ["benchmarks.resume"]])
def test_either_spelling_takes_the_options(words):
    line = [sys.executable, "-m", *words, "--prop", "1"]
    done = subprocess.run(line, cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.returncode, "--prop: invalid choice" in done.stderr) == (2, True)
