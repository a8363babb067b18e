"""Saving a search and going on with it."""

import contextlib
import hashlib
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import reludiff
from reludiff.certificate import check
from reludiff.claim.grid import SteppedBox
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.untied import Untied
from reludiff.engine.search import checkpoint
from reludiff.engine.search.checkpoint_file import read_checkpoint, write_checkpoint
from reludiff.question import Avoids, Case, Constraint
from tests.engine.long_runs import (
    FALSE,
    FILES,
    REGION,
    TRUE,
    A,
    B,
    leaves,
    tile,
)
from tests.engine.problems import at_least, bound, close_pair, cube, verify
from tests.limits import HANG
from tests.oracles import generators
from tests.toy_files import relu, write_box

SAMPLE = Path(__file__).with_name("checkpoint_v1.bin")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.checkpoint"


@pytest.fixture
def in_slices(cut_short, path):
    """Interrupt a call each time that it has got somewhere, and return all its results."""

    def call(*query, **options):
        results = [cut_short(*query, checkpoint=path, **options)]
        while results[-1].reason == "interrupted":
            results.append(cut_short(*query, checkpoint=path, earlier=results[-1].nodes))
        return results

    return call


def assert_refused(path, cause, run):
    before = path.read_bytes()
    with pytest.raises(reludiff.InputError, match=f"{path.name}: cannot resume from it: .*{cause}"):
        run()
    assert path.read_bytes() == before


def test_a_search_in_slices_ends_as_a_whole_one_does_and_keeps_its_proof(in_slices, path):
    certificate = path.parent / "proof"
    whole = verify(A, B, REGION, TRUE)
    *cut, last = in_slices(verify, A, B, REGION, TRUE, certificate=certificate)
    assert {result.verdict for result in cut} == {"unknown"}
    assert last.verdict == whole.verdict == "verified"
    assert whole.nodes / 2 < last.nodes < 2 * whole.nodes
    assert [r.proved for r in cut] == sorted(r.proved for r in cut)

    again = verify(A, B, REGION, TRUE, checkpoint=path, certificate=certificate)
    assert (again.nodes, again.upper_bound) == (last.nodes, last.upper_bound)
    assert f"{last.nodes:,} of earlier runs" in again.notes[-1]
    assert tile(leaves(read_checkpoint(path).state.proof))
    assert certificate.exists()


def test_bound_in_slices_only_narrows_and_reaches_its_gap(in_slices, path):
    query = A, B, cube(5, 0.2), 0.5
    results = in_slices(bound, *query)
    results.append(bound(*query, checkpoint=path))  # the search aims a little inside the gap
    uppers, last = [result.upper_bound for result in results], results[-1]
    assert len(results) > 4
    assert uppers == sorted(uppers, reverse=True)
    assert (last.verdict, last.reason) == ("bounded", None)
    x = np.random.default_rng(0).uniform(-0.2, 0.2, (20_000, 5))
    assert np.abs(B(x) - A(x)).max() <= last.upper_bound <= 1.5 * last.lower_bound
    assert bound(*query, checkpoint=path).per_output == last.per_output


def test_a_falsified_one_gives_the_same_counterexample_with_no_search(path):
    first = verify(A, B, [cube(5, 0.01), REGION], FALSE, checkpoint=path)
    for _ in range(2):
        again = verify(A, B, [cube(5, 0.01), REGION], FALSE, checkpoint=path)
        assert again.verdict == first.verdict == "falsified"
        assert again.counterexample.to_json() == first.counterexample.to_json()
        assert (again.nodes, again.upper_bound) == (first.nodes, first.upper_bound)


def test_a_stored_counterexample_is_replayed_and_not_believed(cut_short, path):
    cut_short(verify, A, B, REGION, TRUE, checkpoint=path)
    write_checkpoint(path, read_checkpoint(path)._replace(counterexample=np.zeros(5)))
    assert verify(A, B, REGION, TRUE, checkpoint=path).verdict == "verified"


def test_a_violation_that_was_saved_but_not_yet_replayed_is_not_forgotten(path):
    first = verify(A, B, REGION, FALSE, checkpoint=path)
    write_checkpoint(path, read_checkpoint(path)._replace(counterexample=None))
    again = verify(A, B, REGION, FALSE, checkpoint=path, attack=False)
    assert again.verdict == "falsified"
    assert again.lower_bound >= first.lower_bound


QUESTIONS = {
    "top-1": {"top1": True, "confidence": np.float32(0.6)},
    "depth": {"epsilon": 1e-9, "depth": 3, "attack": False},
    "float32": {"epsilon": 1.0, "arithmetic": "float32"},
    "spec": {
        "question": Avoids((Case((Constraint((), ((0, Fraction(1, 3)),), Fraction(10**4, 7)),)),))
    },
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_kind_of_question_gives_its_result_again(name, path):
    a, b = close_pair(1, [3, 8, 8, 3])
    with ThreadPoolExecutor(1) as thread:  # where no signal handler can be set
        first = thread.submit(verify, a, b, cube(3), checkpoint=path, **QUESTIONS[name]).result()
    again = verify(a, b, cube(3), checkpoint=path, **QUESTIONS[name])
    for field in ("verdict", "reason", "nodes", "upper_bound", "closed_at_depth", "depth_bounds"):
        assert getattr(again, field) == getattr(first, field)


def test_the_stored_matching_is_used(cut_short, path, monkeypatch):
    shuffled = generators.shuffled(np.random.default_rng(0), B)
    cut_short(verify, A, shuffled, REGION, TRUE, checkpoint=path)
    assert read_checkpoint(path).matching[0].neurons_b is not None
    monkeypatch.delattr("reludiff.engine.problem.match")
    assert verify(A, shuffled, REGION, TRUE, checkpoint=path).verdict == "verified"


GRID = SteppedBox(*([Fraction(end)] * 5 for end in (-1, 1, 0.25)))
SWEEP = Perturbation(Fraction(1, 10), Fraction(1, 10)).sweep(np.zeros((1, 5)), "a sample")


@pytest.mark.parametrize(
    "regions",
    [
        [REGION.where([at_least([1, -1], least)]) for least in (0, 0.5)],
        [GRID.with_constraints([[at_least([1, -1], least)]]) for least in (0, 1)],
        [Untied([cube(6)], of_b) for of_b in ([5, 1, 2, 3, 4], [0, 5, 2, 3, 4])],
        [SWEEP.with_constraints([[at_least([1], 0)]]), SWEEP],
    ],
    ids=["constraints", "on a grid", "untied", "in a sweep"],
)
def test_one_resumes_only_with_the_same_relations_between_inputs(regions, path):
    first, again = (verify(A, B, regions[0], 50.0, checkpoint=path) for _ in range(2))
    assert first.verdict == again.verdict == "verified"
    assert any("Resumed" in note for note in again.notes)
    with pytest.raises(reludiff.InputError, match="it was made for another"):
        verify(A, B, regions[1], 50.0, checkpoint=path)


ASKED = {"a": A, "b": B, "region": REGION, "epsilon": 1.0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"a": B}, "another network A"),
        ({"b": A}, "another network B"),
        ({"region": cube(5, np.nextafter(1, 2))}, "another region"),
        ({"region": [REGION, REGION]}, "another region"),
        ({"region": REGION.where([at_least([1, -1], 0)])}, "another region"),
        ({"epsilon": np.nextafter(1, 0)}, r"another question, \|B - A\| < 1"),
        ({"epsilon": None, "top1": True}, "another question"),
        ({"outputs": [0]}, "other outputs"),
        ({"layer": 0}, "layer=None"),
        ({"units": "raw"}, "units=network"),
        ({"arithmetic": "float32"}, "arithmetic=real"),
        ({"method": "deeppoly"}, "method=auto"),
        ({"depth": 2}, "depth=None"),
        ({"certificate": "never written"}, "begun without a certificate"),
    ],
)
def test_one_for_anything_else_is_refused(change, cause, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    verify(**ASKED, checkpoint=path)
    assert_refused(path, cause, lambda: verify(**ASKED | change, checkpoint=path))


def test_the_effort_may_change(cut_short, path):
    cut_short(verify, A, B, REGION, TRUE, checkpoint=path, timeout=2 * HANG)
    effort = {"threads": 2, "attack": False, "branching": "inputs"}
    assert verify(A, B, REGION, TRUE, checkpoint=path, **effort).verdict == "verified"


def test_paths_through_other_neurons_are_refused(path):
    verify(**ASKED, checkpoint=path)
    saved = read_checkpoint(path)
    write_checkpoint(path, saved._replace(layout=saved.layout | {"stages": [["relu", 3]]}))
    assert_refused(path, "laid it out", lambda: verify(**ASKED, checkpoint=path))


def test_a_changed_byte_or_a_cut_anywhere_is_refused(path):
    verify(relu(), relu(shift=0.5), cube(1), 1, checkpoint=path)
    whole = path.read_bytes()
    for at in [*range(32), *range(len(whole) - 1, 32, -7)]:
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(content)
            assert_refused(path, "", lambda: read_checkpoint(path))


def sealed(content):
    return content + hashlib.sha256(content).digest()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"my thesis\n", "not a checkpoint"),
        (sealed(b"reludiff checkpoint 2\n{}\n"), "its format is 2, not 1"),
        (sealed(b"reludiff checkpoint 1\n{}\n"), "damaged"),
        (sealed(b"reludiff checkpoint 1\n" + b"[" * 10**5 + b"\n"), "damaged"),
    ],
    ids=range(5),
)
def test_another_file_is_refused(content, cause, path):
    path.write_bytes(content)
    assert_refused(path, cause, lambda: verify(**ASKED, checkpoint=path))


@pytest.mark.parametrize("name", [".", "missing/file"])
def test_a_place_that_cannot_hold_it_is_refused(name, tmp_path):
    with pytest.raises(reludiff.InputError, match=r"not a regular file|folder is missing"):
        verify(**ASKED, checkpoint=tmp_path / name)


def test_the_sample_of_format_1_resumes_with_its_proof(path, tmp_path):
    shutil.copy(SAMPLE, path)
    state = read_checkpoint(path).state
    assert min(state.nodes, len(state.box_bounds), len(state.proof)) > 0
    result = verify(A, B, REGION, 0.016, checkpoint=path, certificate=tmp_path / "proof")
    assert result.verdict == check(tmp_path / "proof", A, B).verdict == "verified"
    assert result.nodes > state.nodes


def test_a_disk_that_fills_up_costs_the_checkpoint_and_not_the_result(path, monkeypatch):
    def write_and_fill_the_disk(path, saved):
        write_checkpoint(path, saved)
        written.append(path.read_bytes())
        monkeypatch.setattr("os.fsync", full)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    written = []
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0.02)
    monkeypatch.setattr(checkpoint, "write_checkpoint", write_and_fill_the_disk)
    result = verify(A, B, REGION, TRUE, checkpoint=path)
    assert result.verdict == "verified"
    assert "out of date" in result.notes[-1]
    assert written == [path.read_bytes()]
    with pytest.raises(reludiff.InputError, match="No space left"):
        verify(A, B, REGION, TRUE, checkpoint=path)


def test_ctrl_c_while_the_proof_is_being_taken_loses_none_of_it(path, override, monkeypatch):
    def added(earlier, later):
        if len(later.proof) and not len(earlier.proof):
            signal.raise_signal(signal.SIGINT)
        return really_added(earlier, later)

    really_added, options = checkpoint.added, {"checkpoint": path, "certificate": path.parent / "c"}
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "SAVE_SECONDS", 0.02)
        patch.setattr(checkpoint, "added", added)
        override(most_nodes=2000)
        assert verify(A, B, REGION, TRUE, **options).reason == "interrupted"
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    override()
    verify(A, B, REGION, TRUE, **options)
    assert tile(leaves(read_checkpoint(path).state.proof))


def command(path):
    box = write_box(path.with_name("box.json"), [-1] * 5, [1] * 5)
    options = "--checkpoint", path, "--threads", 1, "--timeout", HANG, "--json"
    return [str(word) for word in ("verify", "--box", box, *FILES, TRUE, *options)]


# The command line, with a search that rests after 2,000 boxes and says so on standard error.
RESTING = """
import sys, reludiff.cli
from reludiff.engine import history, solve
from reludiff.engine.search import checkpoint

def tell(progress):
    if progress.nodes >= 2000:
        print("resting", file=sys.stderr, flush=True)

checkpoint.SAVE_SECONDS = float(sys.argv.pop(1))
make_settings = solve.make_settings
solve.make_settings = lambda options: make_settings(options)._replace(most_nodes=2000)
solve.History = lambda _: history.History(tell)
sys.exit(reludiff.cli.main())
"""


@contextlib.contextmanager
def resting(path, save_seconds):
    arguments = [sys.executable, "-P", "-c", RESTING, str(save_seconds), *command(path)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"resting\n"
        yield process


def test_the_same_command_goes_on_after_a_kill(path, cli):
    with resting(path, 0.02) as process:
        while read_checkpoint(path).state.nodes < 2000:
            assert process.stderr.readline()
        process.kill()
    state = read_checkpoint(path).state
    assert len(state.box_bounds) > 0
    answer = cli(*command(path)).json()
    assert answer["verdict"] == "verified"
    assert f"{state.nodes:,} of earlier runs" in answer["notes"][-1]


def test_it_is_saved_at_the_start_and_on_sigterm(path):
    with resting(path, 1000) as process:
        assert path.exists()
        process.terminate()
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["reason"]) == (130, "interrupted")
    assert read_checkpoint(path).state.nodes == answer["nodes"] >= 2000
