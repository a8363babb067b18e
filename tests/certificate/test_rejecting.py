"""Certificates that were changed after they were written."""

from dataclasses import replace

import numpy as np
import pytest

from reludiff import Box, CertificateError, Network, Region, check, verify
from reludiff.certificate.contents import Certificate, Proof, Split
from reludiff.claim.claim import Claim
from reludiff.claim.options import MAX_DEPTH
from reludiff.claim.query import digest_of
from reludiff.lowering import Link
from reludiff.network import Header
from reludiff.question import SameClass, Within
from tests.engine.problems import classifier
from tests.oracles import generators
from tests.toy_files import relu


def code(split, index):
    return 1 + 4 * index + split


def assert_rejected(proved, cause, claim=None, **proof):
    old = proved.certificate
    forged = Certificate(old.claim._replace(**claim or {}), old.evidence._replace(**proof))
    with pytest.raises(CertificateError, match=cause):
        check(forged, proved.a, proved.b)


def bare(a, b, boxes, question, evidence=None, units="network"):
    """A certificate that no search made. By default its proof is a single leaf for each box."""
    digests, outputs = (digest_of(a, units), digest_of(b, units)), tuple(range(a.output_size))
    is_top1 = isinstance(question, SameClass)
    claim = Claim(digests, Region(boxes), question, outputs, None, is_top1, units, "real")
    return Certificate(
        claim, Proof(None, np.zeros(len(boxes)), ()) if evidence is None else evidence
    )


UNIT = Box([-1.0], [1.0])


def test_any_leaf_removed(by_inputs):
    tree = by_inputs.certificate.evidence.tree
    for leaf in np.flatnonzero(tree == 0):
        assert_rejected(by_inputs, "do not cover the region", tree=np.delete(tree, leaf))


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ([], "do not cover"),
        ([0, 0], "no split leads to"),
        ([0, 1, 0], "no split leads to"),
        ([code(Split.INPUT, 3), 0, 0], "does not exist"),
        ([code(Split.NEURON_A, 2), 0, 0], "does not exist"),
        ([code(Split.NEURON_B, 21), 0, 0], "does not exist"),
        ([code(Split.CASE, 4), 0, 0], "does not exist"),
        ([-3, 0, 0], "does not exist"),
        ([1, *[1, 0] * MAX_DEPTH, 0, 0], "deeper than the limit"),
    ],
)
def test_a_malformed_tree(by_inputs, tree, cause):
    assert_rejected(by_inputs, cause, tree=np.array(tree))


@pytest.mark.parametrize("share", [0.1, 1 - 1e-5])
@pytest.mark.parametrize("proof", ["by_inputs", "by_neurons"])
def test_a_smaller_epsilon_than_is_true(proof, share, request):
    proved = request.getfixturevalue(proof)
    assert_rejected(proved, "do not prove", {"question": Within(share * proved.largest)})


def test_an_epsilon_that_is_reached_exactly():
    a, b = relu(), relu(2.0)
    assert check(bare(a, b, [UNIT], Within(1.001)), a, b).verdict == "verified"
    with pytest.raises(CertificateError, match="do not prove"):
        check(bare(a, b, [UNIT], Within(1.0)), a, b)


def test_a_larger_region_than_was_proved(by_inputs):
    wide = Box([-3.0] * 3, [3.0] * 3)
    points = generators.points_in(np.random.default_rng(0), wide, 50)
    assert np.abs(by_inputs.b(points) - by_inputs.a(points)).max() > 1.02 * by_inputs.largest
    assert_rejected(by_inputs, "do not prove", {"region": Region([wide])})
    assert_rejected(by_inputs, "do not cover", {"region": Region([by_inputs.box, wide])})


@pytest.mark.parametrize("false_box", [0, 39, 79])
def test_every_box_of_a_union_counts(false_box):
    a, b = relu(), relu(2.0)
    boxes = [Box([-1.0], [0.5 + (k == false_box)]) for k in range(80)]
    with pytest.raises(CertificateError, match=f"node {false_box} "):
        check(bare(a, b, boxes, Within(1.0)), a, b)


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("split", [code(Split.INPUT, 0), 6, 7, code(Split.CASE, 0), 8])
def test_both_sides_of_every_split_count(split, sign):
    """The claim is false at one end of the box, and in one case."""
    a, b = (Network.dense([[[sign], [-sign]], [[w, 0.0]]], [[0.0] * 2, [0.0]]) for w in (0, sign))
    b = replace(b, stages=(replace(b.stages[0], bias=np.full(2, 1e-3)), b.stages[1]))
    proof = Proof((Link(0, 0), Link(1, 1)), np.array([split, 0, 0]), ())
    assert check(bare(a, b, [UNIT], Within(1.1), proof), a, b).verdict == "verified"
    with pytest.raises(CertificateError, match="do not prove"):
        check(bare(a, b, [UNIT], Within(0.9), proof), a, b)


def test_top1_at_a_confidence_that_is_too_low():
    """B changes class at x = 0.5, where A's confidence is 0.6225."""
    a, b = (Network.dense([[[1.0], [0.0]]], [[0.0, shift]]) for shift in (0.0, 0.5))
    assert check(bare(a, b, [UNIT], SameClass(0.623)), a, b).verdict == "verified"
    for confidence in None, 0.3, 0.622:
        with pytest.raises(CertificateError, match="do not prove"):
            check(bare(a, b, [UNIT], SameClass(confidence)), a, b)


def test_a_proof_for_the_reals_is_none_for_float32():
    a = Network.dense([[[1.0]], [[1.0]]], [[2.0**30], [-(2.0**30)]])
    b = Network.dense([[[1.0]]], [[0.0]])
    certificate = bare(a, b, [UNIT], Within(0.5))
    assert check(certificate, a, b).verdict == "verified"
    with pytest.raises(CertificateError, match="do not prove"):
        check(certificate._replace(claim=certificate.claim._replace(arithmetic="float32")), a, b)


def test_another_network(by_inputs):
    a, b, *_, certificate = by_inputs
    other = generators.perturbed(np.random.default_rng(0), b, 1e-7)
    for pair, cause in ((a, other), "another B"), ((other, b), "another A"), ((b, a), "swapped"):
        with pytest.raises(CertificateError, match=cause):
            check(certificate, *pair)


def test_another_network_under_its_own_digest(by_inputs):
    other = generators.perturbed(np.random.default_rng(0), by_inputs.b, 1.0)
    digests = by_inputs.a.digest(), other.digest()
    assert_rejected(by_inputs._replace(b=other), "do not prove", {"digests": digests})


def test_another_header_matters_in_raw_units_alone(tmp_path):
    header = Header(*(np.array([x]) for x in (-9.0, 9.0, 0.0, 2.0)), 0.0, 1.0)
    a = replace(relu(), header=header)
    other = replace(a, header=header._replace(output_mean=1e-9))
    for units in "network", "raw":
        verify(a, a, UNIT, 0.1, units=units, certificate=tmp_path / units)
    assert check(tmp_path / "network", a, other).verdict == "verified"
    with pytest.raises(CertificateError, match="another B"):
        check(tmp_path / "raw", a, other)


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"outputs": ()}, "no output is chosen"),
        ({"outputs": (2,)}, "no output 2"),
        ({"outputs": (-1,)}, "no output -1"),
        ({"outputs": (0, 0)}, "its outputs"),
        ({"layer": 3}, "no layer 3"),
        ({"region": Region([UNIT])}, "the region has 1 inputs"),
        ({"region": Region([UNIT]), "units": "raw"}, "the region has 1 inputs"),
        ({"question": SameClass(), "layer": 0}, "epsilon only"),
        ({"question": SameClass(), "logits": True, "outputs": (0,)}, "from 2 to"),
    ],
)
def test_a_claim_that_does_not_fit(by_inputs, claim, cause):
    assert_rejected(by_inputs, cause, claim)


@pytest.mark.parametrize(
    "matching",
    [
        (),
        (Link(0, 0), Link(1, 1)),
        (Link(1, 1), Link(0, 0), Link(2, 2)),
        (Link(0, 0), Link(1, 1), Link(2, 2), Link(3, 3)),
        (Link(0, 0, np.zeros(8, int), np.zeros(8, int)), Link(1, 1), Link(2, 2)),
        (Link(0, 0, np.arange(7), np.arange(7)), Link(1, 1), Link(2, 2)),
    ],
)
def test_a_matching_that_is_not_one(by_inputs, matching):
    assert_rejected(by_inputs, "matching", matching=matching)


def test_a_matching_that_would_take_all_memory(by_inputs):
    padded = np.concatenate([np.arange(8), np.full(200_000, -1)])
    matching = Link(0, 0, padded, padded), Link(1, 1, padded, padded), Link(2, 2)
    assert_rejected(by_inputs, "matching", matching=matching)


@pytest.mark.parametrize("value", [-1e-3, np.nan, np.inf])
@pytest.mark.parametrize("field", range(-1, 6))
def test_a_hint_that_is_negative_or_not_finite(by_neurons, field, value):
    assert_rejected(by_neurons, "out of range", hints=forged_hints(by_neurons, field, value))


@pytest.mark.parametrize("field", range(4))
def test_a_slope_or_a_share_above_1(by_neurons, field):
    assert_rejected(by_neurons, "out of range", hints=forged_hints(by_neurons, field, 1.001))


@pytest.mark.parametrize("value", [0.0, 1e-45, 3e38])
@pytest.mark.parametrize("field", [-1, 4, 5])
def test_extreme_multipliers_prove_nothing_false(by_neurons, field, value):
    claim = {"question": Within(0.5 * by_neurons.largest)}
    assert_rejected(by_neurons, "do not prove", claim, hints=forged_hints(by_neurons, field, value))


def forged_hints(proved, field, value):
    """Set one field of every hint's tuning or, for -1, its multipliers."""
    hints = []
    for hint in proved.certificate.evidence.hints:
        multipliers, tuning = hint.multipliers.copy(), hint.tuning.copy()
        (multipliers if field < 0 else tuning[:, field])[:] = value
        hints.append(hint._replace(multipliers=multipliers, tuning=tuning))
    return tuple(hints)


@pytest.mark.parametrize(
    "change",
    [
        {"node": 10**6},
        {"case": 4},
        {"multipliers": np.ones(2)},
        {"neurons": np.array([21]), "tuning": np.zeros((1, 6))},
        {"neurons": np.array([5]), "tuning": np.zeros((2, 6))},
    ],
)
def test_a_hint_that_does_not_fit(by_neurons, change):
    hint = by_neurons.certificate.evidence.hints[0]._replace(**change)
    assert_rejected(by_neurons, "does not fit", hints=(hint,))


@pytest.mark.parametrize(
    ("witness", "cause"),
    [
        ([np.nextafter(1, 2)], "outside the region"),
        ([0.7], "outside the region"),
        ([np.nan], "outside the region"),
        ([1.0, 1.0], "outside the region"),
        ([np.nextafter(0.5, 0)], "does not violate"),
    ],
)
def test_a_wrong_witness(witness, cause):
    a, b = relu(), relu(2.0)
    boxes = [Box([-1.0], [0.6]), Box([0.8], [1.0])]
    good = check(bare(a, b, boxes, Within(0.5), np.array([0.5])), a, b)
    assert (good.verdict, good.counterexample.output_b.tolist()) == ("falsified", [1.0])
    with pytest.raises(CertificateError, match=cause):
        check(bare(a, b, boxes, Within(0.5), np.array(witness)), a, b)


def test_classes_from_separate_softmaxes():
    """Their logits keep their order, but their probabilities do not."""
    a, b = (classifier([10, second, 1, 0], groups=[[0, 1], [2, 3]]) for second in (8, 9.5))
    with pytest.raises(CertificateError, match="2 separate Softmaxes"):
        check(bare(a, b, [Box(np.zeros(4), np.full(4, 0.01))], SameClass()), a, b)
