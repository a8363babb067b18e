import json

import numpy as np
import pytest
from onnx import helper

from reludiff import Box, InputError, Network
from reludiff.adequacy import analyse_mutants
from tests.adequacy.models import lstm_model, sequences

# Class 0 scores relu(x) + 5 * relu(x - 2) against a constant 0.5. The tests stay below 1, so they
# never wake the second neuron; the third wakes only above 10.
NETWORK = Network.dense(
    [[[1], [1], [1]], [[1, 5, 1], [0, 0, 0]]], [[0, -2, -10], [0, 0.5]], "three neurons"
)
TESTS = np.linspace(0.001, 0.999, 300)[:, None]
LABELS = (TESTS[:, 0] < 0.5).astype(int)


def blocked(*arguments, **options):
    """Block each neuron in turn, the two outputs included."""
    options |= {"operators": ["NEB"], "fraction": 0.01, "options": {"timeout": 600}}
    return analyse_mutants(NETWORK, *arguments, **options)


def test_without_a_region_the_sleeping_neurons_look_equivalent():
    analysis = blocked(TESTS, LABELS)
    assert len(analysis.mutants) == 5
    assert sorted((m.status, m.differing) for m in analysis.mutants) == (
        [("equivalent", 0)] * 2 + [("killed", 150)] * 3
    )
    assert analysis.score == 3 / 5
    assert blocked(TESTS[::10], LABELS[::10]).counts["inconclusive"] == 2


def test_the_verifier_proves_one_survivor_and_kills_the_other():
    analysis = blocked(TESTS, LABELS, region=Box([0], [3]), epsilon=0.1)
    verdicts = {
        m.verification.verdict: m.status for m in analysis.mutants if m.verification is not None
    }
    assert verdicts == {"verified": "equivalent", "falsified": "stubborn"}
    assert analysis.score == 3 / 4
    ((number, (witness, outputs)),) = analysis.new_tests.items()
    assert 2.02 <= witness[0] <= 3
    assert outputs == pytest.approx(NETWORK(witness))
    assert blocked([witness], epsilon=0.1).mutants[number].differing == 1
    assert json.dumps(analysis.to_json(), allow_nan=False)


def test_a_proof_does_not_excuse_a_mutant_that_differs_on_a_test():
    analysis = blocked(np.vstack([TESTS, [[3]]]), region=Box([0], [1]), epsilon=0.1)
    assert (analysis.counts["verified"], analysis.score) == (2, 3 / 4)


def test_without_an_epsilon_the_verifier_compares_classes():
    assert blocked(TESTS, LABELS, region=Box([1], [3])).counts["verified"] == 2


def test_shifted_data_makes_a_mutant_stubborn():
    analysis = blocked(TESTS, LABELS, shifted={"far": (TESTS + 3, None)}, epsilon=0.1)
    (stubborn,) = [m for m in analysis.mutants if m.status == "stubborn"]
    assert [(c.check, c.mutant) for c in stubborn.comparisons] == [("the tests", 1), ("far", 0)]
    assert stubborn.comparisons[1].p == pytest.approx(2 * 2 * 0.5**300, abs=0)


def test_one_failed_unlabelled_test_separates_without_killing():
    assert blocked(np.vstack([TESTS, [[3]]]), epsilon=0.1).counts["stubborn"] == 1


def test_ctrl_c_keeps_the_finished_mutants():
    def interrupt(task, done, total):
        if done == 2:
            raise KeyboardInterrupt

    analysis = blocked(TESTS, LABELS, progress=interrupt)
    assert (len(analysis.mutants), analysis.interrupted) == (2, True)


def test_a_graph_that_the_verifier_cannot_read_is_tested_but_not_verified():
    model, tests = lstm_model(outputs=("", "last")), sequences(30)
    model.graph.node.append(helper.make_node("Tan", ["last"], ["out"]))
    analysis = analyse_mutants(model, tests, epsilon=1e-3, operators=["NAI"], count=2)
    assert analysis.counts["killed"] == 2
    with pytest.raises(InputError, match="the verifier cannot take this model"):
        analyse_mutants(model, tests, epsilon=0.1, region=Box([0] * 8, [1] * 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LABELS[1:]}, "each of the 300 inputs"),
        ({"labels": LABELS + 1}, "label 2, but the classes of the model are 0 to 1"),
        ({"shifted": {"wide": ([[1, 2]], None)}}, "inputs of wide have 2 values"),
        ({"region": Box([0, 0], [1, 1])}, "region has 2 inputs"),
        ({"operators": ["GF", "XX"], "count": 1}, "no operator 'XX'"),
        ({"operators": ["LS"]}, "nothing to change"),
        ({"epsilon": -1}, "epsilon must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        analyse_mutants(NETWORK, TESTS, **options)


def test_a_single_output_has_no_classes():
    with pytest.raises(InputError, match="one output, so give an epsilon"):
        analyse_mutants(Network.dense([[[1]]], [[0]]), TESTS)
