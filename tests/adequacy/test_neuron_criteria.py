import numpy as np
import pytest
from scipy.stats import gaussian_kde

from benchmarks.planted import parsed
from reludiff import InputError, Network
from reludiff.adequacy import CoverageSettings, coverage, profile
from reludiff.adequacy.surprise import DistanceSurprise, LikelihoodSurprise
from reludiff.formats.onnx.editor import Graph

# Hidden neurons relu(x0) and relu(x1); outputs h0 - h1 and h1.
NETWORK = Network.dense([np.eye(2), [[1, -1], [0, 1]]], [[0, 0], [0, 0]])
# Ranges: h0 in [0, 4], h1 in [0, 2], y0 in [-2, 4], y1 in [0, 2]. Classes: 0, 0, 1, 1.
TRAINING = [[4, 0], [2, 0], [0, 2], [1, 1]]
# Neurons: (5, 0, 5, 0) and (0, 0.25, -0.25, 0.25). Classes: 0, 1.
TESTS = [[5, -1], [-3, 0.25]]


def score(name, tests=TESTS, training=TRAINING, network=NETWORK, **settings):
    result = coverage(
        network, tests, training, criteria=[name], settings=CoverageSettings(**settings)
    )
    return result.scores[name]


@pytest.mark.parametrize(
    ("name", "settings", "covered", "total"),
    [
        ("nc", {}, 2, 4),  # h1 scales to 0.05, and y1 to 0.5 / 5.25
        ("nc", {"threshold": 0.06}, 3, 4),
        ("kmnc", {"sections": 2}, 4, 8),  # each neuron's lower half
        ("kmnc", {"sections": 10}, 6, 40),  # 0.25 now lies in a second section of h1 and of y1
        ("nbc", {}, 2, 8),
        ("snac", {}, 2, 4),
        ("tknc", {"top": 1}, 4, 4),
    ],
)
def test_each_criterion_on_a_case_worked_out_on_paper(name, settings, covered, total):
    assert score(name, **settings) == (covered / total, covered, total, "")


def test_nbc_counts_the_low_side_and_snac_does_not():
    assert score("nbc", [[0, 3]]).covered == 3  # h1 and y1 above, y0 below
    assert score("snac", [[0, 3]]).covered == 2


def test_tknc_takes_each_layers_own_top():
    assert score("tknc", [[3, 2]], top=1).covered == 2
    assert score("tknc", [[3, 2]], top=5).covered == 4


def test_the_training_set_stays_within_its_own_ranges():
    rng = np.random.default_rng(0)
    network = Network.dense([rng.normal(size=(9, 40)), rng.normal(size=(3, 9))], [[0] * 9, [0] * 3])
    training = rng.normal(size=(600, 40))
    with profile(network, training) as profiled:
        assert not any(profiled.measure([row], ["nbc"]).scores["nbc"].covered for row in training)


def test_a_constant_neuron_has_one_section_and_can_be_exceeded():
    assert score("kmnc", [[1, 0]], [[1, 0]]).covered == 4
    assert score("snac", [[1, 1e-9]], [[1, 0]]).covered == 2
    assert score("nc", [[0, 0]]).covered == 0


def test_dsa_and_its_buckets():
    surprise = DistanceSurprise(np.array(TRAINING, float), np.array([0, 0, 1, 1]))
    values = surprise(np.array([[5, 0], [0, 0.25], [0, 0]]), np.array([0, 1, 7]))
    assert values == pytest.approx([1 / 10**0.5, 1.25 / 2**0.5, np.inf])
    assert score("dsc", buckets=2).covered == 1  # 0.32 and 0.88 are both below 1
    assert score("dsc", buckets=4).covered == 2
    assert score("dsc", buckets=4, dsa_upper=0.5).covered == 1


def test_lsa_equals_scipys_density_without_the_quiet_neurons():
    rng = np.random.default_rng(1)
    activations, classes = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)), np.arange(60) % 2
    activations[classes == 1, 2] = 3
    points = rng.normal(size=(5, 4))
    density = gaussian_kde(activations[classes == 0][:, [0, 1, 3]].T)
    expected = -density.logpdf(points[:, [0, 1, 3]].T)
    assert LikelihoodSurprise(activations, classes)(points, np.zeros(5)) == pytest.approx(expected)


def test_lsc_buckets_start_at_the_least_surprise():
    # Only h0 varies in both classes. Class 0 has it at 2 and 4: the bandwidth squared is 2^0.6, so
    # LSA is 1.46 at 3, 2.14 at 5, and 7.10 at 8. Buckets of width 1.135 hold them at 0, 0 and 4.
    tests = [[3, 0], [5, 0], [8, 0]]
    assert score("lsc", tests, buckets=5, lsa_upper=7.13).covered == 2
    assert score("lsc", tests, buckets=10, lsa_upper=7.13).covered == 3
    assert score("lsc", tests, buckets=10, lsa_upper=7).covered == 2
    assert "past its upper end" in score("lsc", tests, lsa_upper=1.4).note


def test_lsa_is_finite_for_collinear_neurons_and_infinite_for_a_class_of_one():
    surprise = LikelihoodSurprise(np.array([[0.0, 0], [1, 1], [5, 5]]), np.array([0, 0, 1]))
    on, off, alone = surprise(np.array([[0.5, 0.5], [0.5, 0.6], [5, 5]]), np.array([0, 0, 1]))
    assert -np.inf < on < off < alone == np.inf


def test_a_singular_density_is_named_and_a_higher_end_is_not_advised():
    training = [[4, 0.5], [2, 1], [0.5, 2], [1, 3]]
    undefined, doubtful = (score("lsc", tests, training) for tests in ([[9, 0.7]], training))
    assert (undefined.share, doubtful.covered > 0) == (None, True)
    assert undefined.note == doubtful.note
    assert "2 training inputs of class 0 span 1 of 2 dimensions" in undefined.note


def test_each_input_has_its_surprise():
    found = coverage(NETWORK, [[5, 0], [0, 0.25]], TRAINING, criteria=["dsc", "nc"])
    assert found.to_json()["surprise"] == {"dsa": pytest.approx([1 / 10**0.5, 1.25 / 2**0.5])}


def test_lsc_of_a_convolution_equals_scipys_on_onnxruntimes_channel_means():
    ort = pytest.importorskip("onnxruntime")
    text = """g (float[N, 1, 4, 4] x) => (float[N, 2] y) {
        a = Conv(x, w0, b0)  h = Tanh(a)  f = Flatten(h)  y = Gemm<transB = 1>(f, w1) }"""
    model = parsed(text, w0=(3, 1, 2, 2), b0=(3,), w1=(2, 27))
    exposed = ort.InferenceSession(Graph(model).extract(["h", "y"]).SerializeToString())
    x = np.random.default_rng(0).normal(size=(260, 1, 4, 4)).astype(np.float32)
    hidden, outputs = exposed.run(None, {"x": x})
    means, classes = hidden.mean(axis=(2, 3)), outputs.argmax(axis=1)
    densities = [gaussian_kde(means[:200][classes[:200] == label].T) for label in (0, 1)]
    lsa = np.array([-densities[classes[k]].logpdf(means[k])[0] for k in range(200, 260)])
    found = coverage(model, x[200:], x[:200], criteria=["lsc"])
    assert found.surprise["lsa"] == pytest.approx(lsa, abs=1e-4)
    buckets = np.floor(1000 * (lsa - lsa.min()) / (100 - lsa.min()))
    assert found.scores["lsc"][1:] == (len(set(buckets)), 1000, "")


def test_one_class_or_duplicates_leave_a_criterion_undefined_with_a_reason():
    scores = coverage(NETWORK, TESTS, [[4, 0], [4, 0]]).scores
    assert scores["dsc"].share is scores["lsc"].share is None
    assert "one class" in scores["dsc"].note
    assert "no neuron" in scores["lsc"].note


def test_without_training_only_two_criteria_apply():
    assert list(coverage(NETWORK, TESTS).scores) == ["nc", "tknc"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "nc", "tests": [[1, 2, 3]]}, "test inputs have 3 values each, where 2"),
        ({"name": "nc", "training": [[1]]}, "training inputs have 1 values"),
        ({"name": "nc", "tests": [[1, np.nan]]}, "row 0 holds NaN"),
        ({"name": "kmnc", "training": None}, "needs the training inputs"),
        ({"name": "important"}, "criteria are nc, kmnc"),
        ({"name": "lsc", "layer": 2}, "no layer 2"),
        ({"name": "kmnc", "sections": 0}, "sections must be"),
        ({"name": "kmnc", "sections": 10**9}, "a criterion may have"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        score(**arguments)
