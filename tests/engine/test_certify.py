import numpy as np
import pytest

from reludiff import Box, InputError, Network, bound, check, verify
from reludiff.certificate.contents import Split
from reludiff.certificate.limits import MAX_NEURONS
from reludiff.claim.query import make_query
from reludiff.engine.certify import proof_of
from reludiff.engine.problem import make_problem
from reludiff.network import Stage, Stencil, Term
from reludiff.question import Within
from tests.engine.containment import decision

A = Network.dense([[[1.0], [-1.0]], [[1.0, 1.0]]], [[0.0, 0.0], [0.0]])
B = Network.dense([[[-1.0], [1.0]], [[1.0, 1.5]]], [[0.0, 0.1], [0.0]])
BOX = Box([-1.0], [1.0])
LEAF = 0xFFFFFFFF


def leaf(root, *path):
    return [root, len(path), LEAF, *path]


LOW, HIGH = (decision(0, Split.INPUT, side) for side in (0, 1))
OFF, ON = (decision(2, Split.NEURON_B, side) for side in (0, 1))
TUNING = np.array([0.25, 0.5, 0.0, 1.0, 0.0, 3.0], np.float32)
ONE = int(np.float32(1).view(np.uint32))
RECORDS = [
    leaf(0),
    leaf(1, LOW),
    leaf(1, HIGH, OFF),
    leaf(1, HIGH, ON),
    [1, 2, 1, HIGH, ON, ONE, 1, 2, *TUNING.view(np.uint32).tolist()],
]


def proof_from(records):
    problem = make_problem(make_query(A, B, [BOX, BOX], Within(1.0), {}), "auto")
    return proof_of(problem, np.concatenate(records).astype(np.uint32))


@pytest.mark.parametrize("seed", range(5))
def test_records_in_any_order_give_one_tree(seed):
    proof = proof_from([RECORDS[k] for k in np.random.default_rng(seed).permutation(len(RECORDS))])
    (hint,) = proof.hints
    assert proof.tree.tolist() == [0, 1, 0, 11, 0, 0]
    assert (hint.node, hint.case, *hint.multipliers, *hint.neurons) == (5, 1, 1.0, 2)
    assert hint.tuning.tolist() == [TUNING.tolist()]


def test_a_box_that_was_searched_twice_is_kept_once():
    again = [leaf(0, OFF), leaf(0, ON), leaf(1, LOW)]
    assert proof_from(RECORDS + again).tree.tolist() == [0, 1, 0, 11, 0, 0]


@pytest.mark.parametrize("lost", range(4))
def test_a_lost_leaf_is_an_error(lost):
    with pytest.raises(RuntimeError, match="does not cover"):
        proof_from(RECORDS[:lost] + RECORDS[lost + 1 :])


@pytest.fixture
def refuses(tmp_path, monkeypatch):
    """Expect bad input before a search is so much as prepared."""
    monkeypatch.delattr("reludiff.engine._native.Prepared")

    def run(cause, function, *arguments, certificate=tmp_path / "proof", **options):
        with pytest.raises(InputError, match=cause):
            function(*arguments, certificate=certificate, **options)
        assert not certificate.exists()

    return run


def test_questions_and_methods_outside_the_checker(refuses, tmp_path):
    refuses("bound writes no certificate", bound, A, B, BOX)
    refuses("auto or deeppoly", verify, A, B, BOX, 1.0, method="reludiff")
    refuses("auto or deeppoly", verify, A, B, BOX, 1.0, method="reluval")
    refuses("fixed depth", verify, A, B, BOX, 1.0, depth=2, branching="neurons")
    refuses("cannot write", verify, A, B, BOX, 1.0, certificate=tmp_path / "missing" / "proof")


def test_networks_outside_the_checker(refuses):
    copies = Stencil.selection(np.zeros(MAX_NEURONS, int), 1, 2.0)
    wide = Network(1, (Stage((Term(0, copies),), np.zeros(MAX_NEURONS)),))
    refuses("too large .* 2,097,153 neurons", verify, wide, wide, BOX, 1.0, outputs=[0])


def test_an_unknown_result_writes_nothing_and_says_so(tmp_path):
    path = tmp_path / "proof"

    def note():
        options = {"depth": 0, "attack": False, "method": "deeppoly"}
        result = verify(A, B, BOX, 0.7, certificate=path, **options)
        assert result.verdict == "unknown"
        return result.notes[-1]

    assert note() == "No certificate was written, since nothing was decided."
    assert not path.exists()
    verify(A, B, BOX, 5.0, certificate=path)
    assert "from an earlier run" in note()
    assert check(path, A, B).claim.question == Within(5.0)
