"""What the engine writes is confirmed, and says what was asked."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from reludiff import Box, Network, bound, check, load, paper_property, read_vnnlib, truncate, verify
from reludiff.certificate.contents import Split
from reludiff.certificate.storage import read_certificate
from reludiff.network import Header, Softmax
from reludiff.question import SameClass, Within
from tests.limits import HANG
from tests.oracles import generators
from tests.shared_data import NNETS, shared

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def confirm(tmp_path):
    def run(a, b, region, *question, **options):
        path = tmp_path / "proof"
        result = verify(a, b, region, *question, certificate=path, timeout=HANG, **options)
        confirmed = check(path, a, b)
        assert confirmed.verdict == result.verdict
        assert confirmed.claim.outputs == result.outputs
        return confirmed

    return run


def splits_of(certificate):
    tree = certificate.evidence.tree
    return {Split(code) for code in (tree[tree > 0] - 1) % 4}


def test_a_proof_by_input_splits(by_inputs):
    shares = []
    confirmed = check(by_inputs.path, by_inputs.a, by_inputs.b, shares.append)
    assert splits_of(by_inputs.certificate) == {Split.INPUT}
    assert confirmed.verdict == "verified"
    assert confirmed.claim.question == Within(1.02 * by_inputs.largest)
    assert confirmed.claim.digests == (by_inputs.a.digest(), by_inputs.b.digest())
    assert confirmed.claim.region.upper.tolist() == [1, 1, 1]
    assert confirmed.leaves > 4
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_proof_by_neuron_and_case_splits_rests_on_its_hints(by_neurons):
    a, b, *_, certificate = by_neurons
    assert splits_of(certificate) >= {Split.NEURON_A, Split.NEURON_B, Split.CASE}
    without = certificate._replace(evidence=certificate.evidence._replace(hints=()))
    assert check(certificate, a, b).own_boxes < check(without, a, b).own_boxes


def test_a_tree_that_is_too_coarse_is_refined(by_inputs):
    a, b, *_, certificate = by_inputs
    root = certificate._replace(evidence=certificate.evidence._replace(tree=np.zeros(1), hints=()))
    easier = root._replace(claim=root.claim._replace(question=Within(1.5 * by_inputs.largest)))
    assert check(easier, a, b).own_boxes > 0


@pytest.mark.parametrize("seed", range(40))
def test_random_architectures_on_both_sides_of_their_largest_difference(seed, confirm):
    rng = np.random.default_rng(seed)
    kinds = generators.PIECEWISE + ("relu",) * 3
    a = generators.random_network(rng, kinds, outputs=2)
    b = generators.perturbed(rng, a, 0.1)
    if seed % 4 == 0:
        b = generators.random_network(rng, kinds, inputs=a.input_size, outputs=2)
    region = [generators.random_box(rng, a.input_size, fixed=0.2) for _ in range(1 + seed % 2)]
    options = {
        "threads": 1 + seed % 2,
        "arithmetic": "float32" if seed % 5 == 0 else "real",
        "branching": "neurons" if seed % 3 == 0 else "auto",
        "method": "deeppoly" if seed % 7 == 0 else "auto",
    }
    ends = bound(a, b, region, timeout=HANG, **options)
    assert confirm(a, b, region, 1.01 * ends.upper_bound, **options).verdict == "verified"
    assert confirm(a, b, region, 0.5 * ends.lower_bound, **options).verdict == "falsified"


@pytest.mark.parametrize("argmin", [False, True])
@pytest.mark.parametrize(
    ("confidence", "verdict"), [(None, "falsified"), (0.45, "verified"), (0.6, "verified")]
)
def test_top1_across_decision_boundaries(confirm, confidence, argmin, verdict):
    sign = -1.0 if argmin else 1.0
    scores = sign * np.array([[2.0, -2.0, 0.0, 0.0], [-2.0, 2.0, 0.0, 0.0], [0.0, 0.0, 2.0, -2.0]])
    hidden = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
    a = Network.dense([hidden, scores], [np.zeros(4), np.zeros(3)])
    b = generators.perturbed(np.random.default_rng(0), a, 0.02)
    box = Box([-0.3, -0.1], [0.9, 0.1])
    confirmed = confirm(a, b, box, top1=True, confidence=confidence, argmin=argmin)
    assert confirmed.verdict == verdict
    assert confirmed.claim.question == SameClass(confidence, argmin)


def test_top1_inside_one_class_and_behind_a_softmax(confirm):
    plain = Network.dense([np.eye(2), np.eye(2)], [np.zeros(2)] * 2)
    last = replace(plain.stages[1], activation=Softmax([[0, 1]]))
    a = replace(plain, stages=(plain.stages[0], last))
    b = generators.perturbed(np.random.default_rng(0), a)
    confirmed = confirm(a, b, Box([0.6, -1.0], [1.0, 0.5]), top1=True)
    assert (confirmed.verdict, confirmed.claim.logits) == ("verified", True)


def test_a_hidden_layer_chosen_outputs_and_a_fixed_depth(confirm, by_inputs):
    a, b, box, *_ = by_inputs
    confirmed = confirm(a, b, box, 2.0, layer=1, outputs=[5, 2], depth=3)
    assert (confirmed.verdict, confirmed.claim.layer, confirmed.leaves) == ("verified", 1, 8)


def test_a_shuffled_copy_stores_its_matching(confirm, by_inputs):
    a, b, box, largest, *_ = by_inputs
    b = generators.shuffled(np.random.default_rng(0), b)
    assert confirm(a, b, box, 1.1 * largest).verdict == "verified"


def test_equal_networks_differ_by_nothing(confirm, by_inputs):
    assert confirm(by_inputs.a, by_inputs.a, by_inputs.box, 1e-30).verdict == "verified"


def test_networks_that_agree_to_ten_digits(confirm, by_inputs):
    b = generators.perturbed(np.random.default_rng(0), by_inputs.a, 1e-10)
    epsilon = 1.01 * bound(by_inputs.a, b, by_inputs.box, depth=0).upper_bound
    assert epsilon < 1e-8
    assert confirm(by_inputs.a, b, by_inputs.box, epsilon).verdict == "verified"


def test_raw_units(confirm):
    header = Header(*(np.array([x]) for x in (0.0, 300.0, 100.0, 50.0)), 7.0, 10.0)
    a, b = (replace(Network.dense([[[1.0]], [[w]]], [[0.0]] * 2), header=header) for w in (1, 2))
    box = Box([0.0], [200.0])  # on which the raw difference reaches 20
    assert confirm(a, b, box, 21.0, units="raw").verdict == "verified"
    assert 195 <= confirm(a, b, box, 19.0, units="raw").counterexample.input[0] <= 200


def test_many_inputs(confirm):
    a, b = (load(NNETS / name) for name in ("mnist.nnet", "mnist_fp16.nnet"))
    box = Box(np.full(784, 0.1), np.full(784, 0.11))
    epsilon = 0.9 * bound(a, b, box, depth=0).upper_bound
    assert confirm(a, b, box, epsilon, threads=1).verdict == "verified"


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_acas_xu(confirm, arithmetic):
    a = load(shared("paper/nnet/ACASXU_run2a_1_1_batch_2000.nnet"))
    confirmed = confirm(a, truncate(a), paper_property(1, a), 0.05, arithmetic=arithmetic)
    assert confirmed.verdict == "verified"


def test_a_two_network_spec_becomes_its_epsilon(confirm):
    spec = read_vnnlib(shared("pairs/isomorphic/epsilon_0.05.vnnlib"))
    a = load(shared("pairs/isomorphic/onnx/original/ACASXU_run2a_1_1_batch_2000.onnx"))
    confirmed = confirm(a, truncate(a), spec.region, question=spec.question)
    assert confirmed.verdict == "verified"
    assert confirmed.claim.question == Within(np.nextafter(0.05, 0))


@pytest.mark.parametrize(
    ("name", "verdict", "question"),
    [
        ("epsilon", "verified", Within(0.16)),
        ("top1", "verified", SameClass(0.5)),
        ("witness", "falsified", Within(0.05)),
    ],
)
def test_files_of_format_version_1(name, verdict, question):
    path = SAMPLES / f"{name}.proof"
    confirmed = check(path, load(SAMPLES / "a.nnet"), load(SAMPLES / "b.nnet"))
    assert path.read_bytes().startswith(b"reludiff certificate 1\n")
    assert (confirmed.verdict, confirmed.claim.question) == (verdict, question)
    assert verdict == "falsified" or read_certificate(path).evidence.hints


@pytest.mark.parametrize(
    ("name", "verdict"), [("sweep", "verified"), ("sweep_witness", "falsified")]
)
def test_files_of_format_version_2(name, verdict):
    path = SAMPLES / f"{name}.proof"
    confirmed = check(path, load(SAMPLES / "a.nnet"), load(SAMPLES / "b.nnet"))
    assert path.read_bytes().startswith(b"reludiff certificate 2\n")
    assert confirmed.verdict == verdict
    assert confirmed.claim.region.perturbation.in_words("x", 3) == (
        "x with brightness +-20/255, contrast +-0.3, 1 direction, "
        "a radius of up to 0.05 on 1 input, clipped to [0.1, 0.9]"
    )


@pytest.mark.parametrize(
    ("name", "verdict", "points"),
    [
        ("points", "verified", 125),
        ("points_witness", "falsified", 125),
        ("grid", "verified", np.inf),
    ],
)
def test_files_of_format_version_3(name, verdict, points):
    path = SAMPLES / f"{name}.proof"
    confirmed = check(path, load(SAMPLES / "a.nnet"), load(SAMPLES / "b.nnet"))
    assert path.read_bytes().startswith(b"reludiff certificate 3\n")
    assert (confirmed.verdict, confirmed.claim.region.point_count) == (verdict, points)
    assert bool(confirmed.boxes) == (name == "grid")


@pytest.mark.parametrize(
    ("seed", "question"),
    [(135, Within(0.035236)), (217, Within(0.040808)), (235, Within(0.553754, 1.0))],
)
def test_a_tight_proof_on_more_inputs_than_the_checker_can_halve(confirm, seed, question):
    rng = np.random.default_rng(seed)
    a = generators.random_mlp(rng, [rng.choice([12, 31, 31, 40]), 4, 3, 2])
    b = generators.perturbed(rng, a, rng.choice([0.2, 0.01]))
    box = generators.random_box(rng, a.input_size, 0.5)
    assert confirm(a, b, box, question=question, threads=1).proves
