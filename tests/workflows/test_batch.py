"""Running and resuming a batch."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import reludiff
from reludiff.engine.solve import solve
from reludiff.network import Port
from reludiff.workflows import subjects
from reludiff.workflows.batch import instances
from reludiff.workflows.batch.journal import open_journal
from reludiff.workflows.batch.lists import read_list
from tests.toy_files import write_box, write_network, write_pair_spec, write_relu

LIST = """\
name,a,b,box,epsilon,gap
loose,a.nnet,b.nnet,box.json,1
tight,a.nnet,b.nnet,box.json,0.25
how far,a.nnet,steep.nnet,box.json,,0.05
"""
VERDICTS = ["verified", "falsified", "bounded"]
OUT = Path("out.jsonl")


@pytest.fixture(autouse=True)
def _list(toys):
    Path("list.csv").write_text(LIST)


@pytest.fixture
def solved(monkeypatch):
    """The names of the instances that reach the solver."""
    names = []

    def solve(instance, progress):
        names.append(instance.name)
        return instances.solve(instance, progress)

    monkeypatch.setattr("reludiff.workflows.batch.solve", solve)
    return names


def run(**options):
    return [record["verdict"] for record in reludiff.batch("list.csv", OUT, **options).records]


def stored(field="verdict"):
    return [json.loads(line)[field] for line in OUT.read_text().splitlines()]


def test_each_row_gets_one_versioned_line(cli):
    done = cli("batch", "list.csv", "--out", OUT)
    assert done.code == 1
    assert "1 verified, 1 bounded, 1 falsified" in done.stdout
    assert (stored(), stored("line"), stored("batch")) == (VERDICTS, [2, 3, 4], [1, 1, 1])


def test_the_competitions_list_runs_from_another_folder(cli, toys, monkeypatch):
    write_pair_spec(toys / "pair.vnnlib", 0.75)
    Path("list.csv").write_text("\"[('f', 'a.nnet'), ('g', 'b.nnet')]\",pair.vnnlib,100\n")
    monkeypatch.chdir(toys.parent)
    done = cli("batch", toys / "list.csv", "--out", toys / OUT, "--json")
    assert (done.code, done.json()["counts"]) == (0, {"verified": 1})


def test_a_finished_batch_is_not_run_again(solved):
    run()
    before = OUT.read_bytes()
    assert run() == VERDICTS
    assert (len(solved), OUT.read_bytes()) == (3, before)


@pytest.mark.parametrize("kept", [0, 3, 40, -2])
@pytest.mark.parametrize("padding", [b"", b"\0" * 9])
def test_it_resumes_after_a_cut_last_line(solved, kept, padding):
    run()
    first, second, _ = OUT.read_bytes().splitlines(keepends=True)
    OUT.write_bytes(first + second[:kept] + padding)
    assert run() == stored() == VERDICTS
    assert solved[3:] == ["tight", "how far"]


def test_a_whole_last_line_counts_without_its_line_end(solved):
    run()
    OUT.write_bytes(OUT.read_bytes().splitlines()[0])
    assert run() == stored() == VERDICTS
    assert solved[3:] == ["tight", "how far"]


def test_an_answer_does_not_outlive_a_change_to_a_network(toys, solved):
    run()
    write_relu(toys / "b.nnet", shift=2.0)
    assert run() == ["falsified", "falsified", "bounded"]
    assert solved[3:] == ["loose", "tight"]


def test_an_answer_does_not_outlive_a_change_to_the_region_or_the_options(toys, solved):
    run()
    write_box(toys / "box.json", [-1], [2])
    run()
    run(arithmetic="float32")
    assert len(solved) == 9


def test_an_answer_does_not_outlive_the_version_that_gave_it(solved, monkeypatch):
    run()
    monkeypatch.setattr(reludiff, "__version__", "99.0")
    run()
    assert (len(solved), stored("reludiff")[-1]) == (6, "99.0")


def test_the_key_tells_apart_what_the_weights_do_not(monkeypatch):
    def key(network, **options):
        monkeypatch.setattr(subjects, "load_for", lambda path, region: network)
        return instances.keys_of(read_list("list.csv", None, options)[0])[0]

    plain = reludiff.load("a.nnet")
    fixed = replace(plain, stages=(replace(plain.stages[0], is_layer=False), plain.stages[1]))
    named = replace(plain, inputs=(Port("x", (1,)),))
    wide = reludiff.Network.dense([np.ones((2000, 1))], [np.zeros(2000)])
    outputs = np.arange(2000)  # NumPy prints only the ends of so long an array
    keys = [key(plain), key(fixed), key(named), key(wide, outputs=outputs)]
    outputs[1000] = 0
    assert len({*keys, key(wide, outputs=outputs)}) == 5


def test_a_worker_refuses_files_that_are_not_the_drivers(toys):
    row = read_list("list.csv", None, {})[0]
    key = instances.keys_of(row)[0]
    assert instances.solve(row, driver_key=key)["verdict"] == "verified"
    write_relu(toys / "b.nnet")
    assert "on the worker" in instances.solve(row, driver_key=key)["error"]


def test_a_row_that_ran_out_of_memory_is_tried_again(cli, monkeypatch, solved):
    def exhausted(result):
        raise MemoryError

    change_each_verify(monkeypatch, exhausted)
    done = cli("batch", "list.csv", "--out", OUT)
    assert (done.code, "not enough memory" in done.stderr) == (2, True)
    stop_each_verify(monkeypatch, "memory")
    run()
    run()
    assert solved[3:] == ["loose", "tight"] * 2


def test_rows_may_move(solved):
    run()
    header, *rows = LIST.splitlines()
    Path("list.csv").write_text("\n".join([header, *reversed(rows)]))
    assert run(threads=1) == VERDICTS[::-1]
    assert len(solved) == 3


def change_each_verify(monkeypatch, change):
    def changed(query, options):
        answer = solve(query, options)
        return answer._replace(result=change(answer.result)) if answer.result.epsilon else answer

    monkeypatch.setattr(instances, "solve_query", changed)


def stop_each_verify(monkeypatch, reason):
    change_each_verify(
        monkeypatch, lambda result: replace(result, verdict="unknown", reason=reason)
    )


def test_only_a_longer_time_limit_tries_a_time_out_again(monkeypatch, solved):
    stop_each_verify(monkeypatch, "timeout")
    run(timeout=5)
    run(timeout=5)
    assert len(solved) == 3
    run(timeout=6)
    assert solved[3:] == ["loose", "tight"]


def test_an_interrupted_instance_is_not_recorded(cli, monkeypatch):
    stop_each_verify(monkeypatch, "interrupted")
    done = cli("batch", "list.csv", "--out", OUT)
    assert (done.code, stored()) == (130, [])
    assert "3 not run" in done.stdout


def test_bad_rows_are_recorded_once_and_tried_again(cli, toys):
    rows = ["a,b,box,epsilon", "a.nnet,c.nnet,box.json,1", "?", "a.nnet,b.nnet,box.json,1"]
    Path("list.csv").write_text("\n".join(rows))
    for _ in range(2):
        done = cli("batch", "list.csv", "--out", OUT)
        assert (done.code, stored()) == (2, ["error", "error", "verified"])
        assert "c.nnet: cannot read it" in done.stderr
    write_relu(toys / "c.nnet")
    assert run() == ["verified", "error", "verified"]


def test_an_internal_error_is_no_verdict_and_stops_no_other_row(cli, monkeypatch):
    change_each_verify(monkeypatch, lambda result: 1 / 0)
    assert cli("batch", "list.csv", "--out", OUT).code == 4
    assert stored() == ["error", "error", "bounded"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"my notes", "line 1: this is not a result"),
        (b'{"verdict": "verified"}\n', "line 1: this is not a result"),
        (b'\n{"batch": 1, "verdict": "verified"}\n{"ba', "line 2: this is not a result"),
        (b'{"batch": 2, "verdict": "error"}\n', "its format is 2"),
    ],
)
def test_another_file_is_refused_and_left_alone(cli, content, cause):
    OUT.write_bytes(content)
    done = cli("batch", "list.csv", "--out", OUT)
    assert (done.code, OUT.read_bytes()) == (2, content)
    assert cause in done.stderr


def test_two_batches_cannot_share_their_results():
    with open_journal(OUT), pytest.raises(reludiff.InputError, match="another batch"):
        run()


def test_results_of_format_1_still_resume(solved):
    shutil.copy(Path(__file__).with_name("results_v1.jsonl"), OUT)
    assert (run(), solved) == (VERDICTS, [])


def test_an_old_result_that_measured_nothing_is_not_taken_for_a_difference_of_0(solved):
    first, *rest = Path(__file__).with_name("results_v1.jsonl").read_text().splitlines()
    nothing = {"verdict": "unknown", "reason": "precision", "upper_bound": None, "lower_bound": 0}
    OUT.write_text("\n".join([json.dumps(json.loads(first) | nothing), *rest, ""]))
    assert (run(), solved) == (VERDICTS, ["loose"])


def test_a_note_on_a_proof_is_printed_with_its_lines(cli):
    Path("list.csv").write_text("a,b,box\n" + "a.nnet,a.nnet,box.json\n" * 3)
    done = cli("batch", "list.csv", "--out", OUT, "--epsilon", 1)
    assert "with the same weights. (lines 2-4)" in done.stdout


def test_one_network_against_its_spec(solved):
    spec = (
        "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (<= -1 X_0 1))(assert (> Y_0 {}))"
    )
    Path("s.vnnlib").write_text(spec.format(1.25))
    Path("list.csv").write_text("a.nnet,s.vnnlib,600\nb.nnet,s.vnnlib,600\n")
    assert run() == run() == ["verified", "falsified"]
    assert (stored("alone"), len(solved)) == ([True, True], 2)
    Path("s.vnnlib").write_text(spec.format(2))
    assert run() == ["verified", "verified"]


def test_a_row_of_one_network_shows_its_margins(cli):
    spec = "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (<= -1 X_0 1))"
    Path("s.vnnlib").write_text(spec + "(assert (> Y_0 1.25))")
    Path("list.csv").write_text("a.nnet,s.vnnlib,600\nb.nnet,s.vnnlib,600\n")
    header, kept, broken, *_ = cli("batch", "list.csv", "--out", OUT).stdout.splitlines()
    assert "largest" not in header
    assert kept.count("margin 0.2") == 2
    assert "margin -0." in broken
    assert "none margin" not in broken


def test_limits_and_constraints_enter_the_keys():
    spec = "(declare-const X_0 Real)(declare-const X_1 Real)"
    spec += "(assert (and (<= 0 X_0 1) (<= 0 X_1 1) {}))"
    for name, constraint in enumerate(("true", "(<= X_0 X_1)", "(>= X_0 X_1)")):
        Path(f"{name}.vnnlib").write_text(spec.format(constraint))
    write_network(Path("two.nnet"), [[[1, 0], [0, 1]]], [[0, 0]])
    rows = ["0.vnnlib,1", "1.vnnlib,1", "2.vnnlib,1", "0.vnnlib,1,0.5", '0.vnnlib,"1.0,2.0"']
    lines = ["a,b,vnnlib,epsilon,rtol", *(f"two.nnet,two.nnet,{row}" for row in rows)]
    Path("list.csv").write_text("\n".join(lines))
    assert run() == run() == ["verified"] * 5
    assert len(set(stored("key"))) == len(stored()) == 5


def test_ranges_and_rules_are_columns_and_enter_the_keys():
    """B - A is x + y - 1, on [0, 1] twice."""
    write_network(Path("sum.nnet"), [[[1, 1]]], [[0]])
    write_network(Path("one.nnet"), [[[0, 0]]], [[1]])
    Path("data.csv").write_text("x,y\n0,1\n1,0\n")
    rows = ["", "all", ',"x,y"', ",,x + y == 1", ",,x + y >= 0.9; x + y <= 1.1"]
    header = "a,b,range_of,epsilon,integers,one_hot,where"
    lines = [header, *(f"one.nnet,sum.nnet,data.csv,0.5,{row}" for row in rows)]
    Path("list.csv").write_text("\n".join(lines))
    assert run() == run() == ["falsified"] * 2 + ["verified"] * 3
    assert len(set(stored("key"))) == len(stored()) == 5
    Path("data.csv").write_text("x,y\n0.4,0.6\n0.6,0.4\n")
    assert run()[0] == "verified"


def test_a_row_needs_no_b_only_if_the_spec_says_that_it_is_a():
    spec = write_pair_spec(Path("s.vnnlib"), 0.25)
    Path("list.csv").write_text("a,vnnlib\na.nnet,s.vnnlib\n")
    assert run() == ["error"]
    spec.write_text(spec.read_text().replace("network g", "network g (equal-to f)"))
    assert run() == ["verified"]
