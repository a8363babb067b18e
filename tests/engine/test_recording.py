"""A proof that could not be written ends its search early."""

import pytest

from reludiff.certificate import check, storage
from reludiff.engine import certify
from reludiff.engine.search import recording
from reludiff.engine.search.checkpoint_file import read_checkpoint
from tests.engine.long_runs import ENDLESS, REGION, SLOW, TRUE, A, B, leaves, paths, tile
from tests.engine.problems import cube, verify


@pytest.fixture(autouse=True)
def _count_at_every_look(monkeypatch):
    monkeypatch.setattr(recording, "_COLLECT_SECONDS", 0)


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("reludiff.certificate.storage.MAX_BYTES", 80, "what a certificate can hold"),
        ("reludiff.engine.search.recording._COPIES", 1 << 60, "share of the memory"),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_it_ends_as_unknown_and_says_why(
    monkeypatch, override, tmp_path, limit, value, words, saved
):
    monkeypatch.setattr(limit, value)
    override(most_nodes=300)
    files = {"certificate": tmp_path / "proof", "checkpoint": tmp_path / "saved" if saved else None}
    result = verify(A, B, REGION, ENDLESS, **files)
    assert (result.verdict, result.reason) == ("unknown", "memory")
    assert any(words in note for note in result.notes)
    assert not files["certificate"].exists()
    if saved:
        state = read_checkpoint(files["checkpoint"]).state
        assert tile(leaves(state.proof) + paths(state.boxes))


def test_the_proof_of_earlier_runs_counts(monkeypatch, override, cut_short, tmp_path):
    files = {"certificate": tmp_path / "proof", "checkpoint": tmp_path / "saved"}
    first = cut_short(verify, A, B, REGION, SLOW, more=600, **files)
    monkeypatch.setattr(storage, "MAX_BYTES", 8 * sum(first.closed_at_depth) - 1)
    override(most_nodes=0)
    assert verify(A, B, REGION, SLOW, **files).reason == "memory"


def test_counting_loses_no_record(tmp_path):
    verify(A, B, REGION, 2 * TRUE, certificate=tmp_path / "proof")
    assert check(tmp_path / "proof", A, B).verdict == "verified"


@pytest.mark.parametrize("branching", ["inputs", "neurons"])
def test_the_count_is_the_size_of_the_certificate(monkeypatch, tmp_path, branching):
    counts, proof_of = [], certify.proof_of

    def spy(problem, records):
        counts.append(certify.stored_size(problem, records))
        return proof_of(problem, records)

    monkeypatch.setattr(certify, "proof_of", spy)
    verify(A, B, cube(5, 0.2), 0.007, certificate=tmp_path / "proof", branching=branching)
    proof = storage.read_certificate(tmp_path / "proof").evidence
    hints = sum(3 + h.multipliers.size + h.neurons.size + h.tuning.size for h in proof.hints)
    assert len(proof.tree) > 1
    assert bool(proof.hints) == (branching == "neurons")
    assert counts == [(4 * (len(proof.tree) + 1 + hints), len(proof.hints))]  # the root is no half
