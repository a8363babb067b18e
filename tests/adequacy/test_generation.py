import numpy as np
import pytest

from reludiff import InputError, Network
from reludiff.adequacy import CoverageSettings, generate, profile
from tests.adequacy.models import lstm_model, sequences

pytest.importorskip("sklearn")

RNG = np.random.default_rng(0)
WEIGHTS = [RNG.normal(size=(8, 5)), RNG.normal(size=(3, 8))]
NETWORK = Network.dense(WEIGHTS, [[0] * 8, [0] * 3])
OTHER = Network.dense(WEIGHTS, [[0] * 8, [0.5, 0, 0]])
TRAINING, TESTS = RNG.random((200, 5)), RNG.random((20, 5))


def generated(guide="kmnc", radius=0.3, progress=lambda *state: None, **options):
    with profile(NETWORK, TRAINING, CoverageSettings(sections=20), progress) as profiled:
        return generate(profiled, TESTS, guide, radius, **{"tries": 500} | options)


@pytest.mark.parametrize("guide", ["kmnc", "dsc", "random"])
def test_new_inputs_stay_near_and_findings_replay(guide):
    result = generated(guide, clip=(0, 1), other=OTHER)
    assert np.abs(result.inputs - TESTS[result.origins]).max() <= 0.3
    assert 0 <= result.inputs.min() < result.inputs.max() <= 1
    assert {finding.kind for finding in result.findings} == {"changed", "split"}
    assert len({(f.kind, f.origin) for f in result.findings}) == len(result.findings)
    for kind, row, origin, classes in result.findings:
        new, old = result.inputs[row], TESTS[origin]
        pair = (NETWORK(old), NETWORK(new)) if kind == "changed" else (NETWORK(new), OTHER(new))
        assert classes == tuple(np.argmax(pair, axis=1))
        assert classes[0] != classes[1]
        assert origin == result.origins[row]
        assert kind == "changed" or NETWORK(old).argmax() == OTHER(old).argmax()


def test_the_reported_coverage_is_that_of_the_kept_inputs():
    result = generated()
    with profile(NETWORK, TRAINING, CoverageSettings(sections=20)) as profiled:
        again = profiled.measure(np.vstack([TESTS, result.inputs])).scores["kmnc"]
    assert result.before.scores["kmnc"].covered < again.covered
    assert result.after.scores["kmnc"] == again
    gain = again.covered - result.before.scores["kmnc"].covered
    assert len(result.inputs) <= gain + len(result.findings)


def test_the_seed_decides_the_run():
    assert generated(seed=1).to_json() == generated(seed=1).to_json() != generated().to_json()


def test_a_run_that_keeps_nothing():
    result = generated("tknc", radius=1e-12)
    assert (result.inputs.shape, result.findings) == ((0, 5), ())
    assert result.after == result.before


def test_ctrl_c_keeps_what_was_found():
    def interrupt(task, done, total):
        if task == "generating" and done > 100:
            raise KeyboardInterrupt

    result = generated(progress=interrupt)
    assert (result.interrupted, result.tried) == (True, 128)
    assert len(result.inputs)


def test_an_lstm_criterion_guides_too():
    with profile(lstm_model(shape=("steps", 1, 2)), sequences(100)) as profiled:
        result = generate(profiled, sequences(3, 1), "cell-transition", 0.5, tries=200)
    before, after = (stage.scores["cell-transition"] for stage in (result.before, result.after))
    assert before.covered < after.covered


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 0}, "radius must be"),
        ({"clip": (0, 0.5)}, "lies outside the range"),
        ({"guide": "x"}, "'x' is not one"),
        ({"epsilon": 1}, "give the other"),
        ({"other": Network.dense([np.eye(2)], [[0, 0]])}, "takes rows of 2"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        generated(**options)


def test_new_inputs_inherit_their_tests_labels():
    tests = [[1.0, 0.0], [0.0, 1.0]]
    with profile(Network.dense([np.eye(2)], [[0, 0]])) as profiled:
        found = generate(profiled, tests, "random", 0.1, tries=20, labels=[1, 0])
    assert found.labels.tolist() == found.inputs.argmin(axis=1).tolist()
