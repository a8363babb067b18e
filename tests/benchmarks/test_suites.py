import csv
import json
import sys
from pathlib import Path

import pytest

from benchmarks import __main__ as command
from benchmarks import tables
from benchmarks.model import Case, Outcome, Suite
from benchmarks.paper_suites import ACAS_NETWORKS, paper_case
from benchmarks.tools import read_peer_bound, read_peer_log
from tests.shared_data import NNETS, shared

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
    runs = {"one": Outcome("verified", 1, upper_bound=0.25), "two": Outcome("falsified", 1)}
    conflict, unsound = tables.faults([case], {case.title: runs})
    assert "verdicts conflict" in conflict
    assert "one proved 0.25, but 0.5 is reached" in unsound


def test_a_suite_runs_beside_a_peer_and_resumes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    cases = [paper_case("digits", n, NNETS / "mnist.nnet", 1) for n in range(400, 404)]
    monkeypatch.setitem(command.SUITES, "small", Suite("", lambda: cases))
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
