"""Models that end in ArgMax give a class, and a claim must not slip to the scores unasked."""

import numpy as np
import onnx
import pytest

import reludiff
from reludiff.cli import main
from tests.formats.onnx.graphs import Graph, run

BOX = reludiff.Box([0.19] * 4, [0.2] * 4)


def policy(kind="ArgMax", shift=(0, 0, 0), ending=lambda g, y: y):
    g = Graph([1, 4])
    hidden = g.Relu(g.Gemm(g.x, g.random(4, 8), g.random(8)))
    scores = g.Gemm(hidden, g.random(8, 3), g.random(3) + np.float32(shift))
    ending(g, getattr(g, kind)(scores, axis=1))
    return g.model()


def verdict(a, b, *epsilon, **options):
    return reludiff.verify(a, b, BOX, *epsilon, threads=1, **options).verdict


@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_top1_is_about_the_class_that_the_model_gives(kind):
    a = policy(kind, ending=lambda g, y: g.Cast(g.Squeeze(y), to=6))
    options, x = {"top1": True, "argmin": kind == "ArgMin"}, np.full((1, 4), 0.2)
    assert verdict(a, reludiff.truncate(a), **options) == "verified"
    for shift in 50 * np.vstack([np.eye(3), -np.eye(3)]):
        b = policy(kind, shift, lambda g, y: g.Cast(g.Squeeze(y), to=6))
        is_same = run(a, x) == run(b, x)
        assert verdict(a, b, **options) == ("verified" if is_same else "falsified")


@pytest.mark.parametrize(
    "asked",
    [{"epsilon": 0.5}, {"top1": True, "argmin": True}, {"top1": True, "outputs": [0, 1]}],
)
def test_any_other_question_has_to_name_the_scores(asked):
    a = reludiff.load(policy())
    plain = a.up_to_layer(1)
    for pair in (a, a), (plain, a), (a, plain):
        with pytest.raises(reludiff.InputError, match=r"ends in ArgMax.*--top1.*--logits"):
            verdict(*pair, **asked)
    result = reludiff.verify(a, a, BOX, logits=True, threads=1, **asked)
    assert result.verdict == "verified"
    assert "on the scores under the ArgMax" in result.claim


def test_bound_compress_and_subtract_do_not_take_the_scores_unasked():
    a = reludiff.load(policy())
    for call in reludiff.bound, lambda a, _, box: reludiff.compress(a, box, 0.1):
        with pytest.raises(reludiff.InputError, match="ends in ArgMax"):
            call(a, a, BOX)
    with pytest.raises(reludiff.InputError, match="ends in ArgMax"):
        reludiff.subtract(a, a)
    assert reludiff.bound(a, a, BOX, layer=0, threads=1).upper_bound < 1e-6


def test_a_proof_about_scores_is_none_about_the_class(tmp_path):
    a, path = reludiff.load(policy()), tmp_path / "proof"
    scores = a.up_to_layer(1)
    assert verdict(scores, scores, 0.5, certificate=path) == "verified"
    with pytest.raises(reludiff.CertificateError, match="ends in ArgMax"):
        reludiff.check(path, a, a)
    assert verdict(a, a, top1=True, certificate=path) == "verified"
    assert reludiff.check(path, a, a).verdict == "verified"


def test_only_one_choice_among_all_scores_is_read():
    g = Graph([2, 3])
    g.ArgMax(g.Relu(g.x), axis=1)
    assert "not one choice among all the scores" in g.refusal()
    g = Graph([1, 3])
    assert "the model's one output" in g.refusal(g.ArgMax(g.Relu(g.x), axis=1), g.Tanh(g.x))
    g.Gather([3.0, 1.0, 2.0], g.ArgMax(g.x, axis=1))
    assert "ArgMax" in g.refusal()


def test_copies_keep_the_choice(tmp_path, capsys):
    onnx.save(policy(), a := tmp_path / "a.onnx")
    b, x = tmp_path / "b.onnx", np.random.default_rng(0).normal(size=(20, 4))
    for command in "truncate", "prune --fraction 0.1 --neurons", "convert":
        assert main([*command.split(), str(a), str(b)]) == 0
        copy = reludiff.load(b)
        assert np.array_equal(run(onnx.load(b), x), copy.decided(copy(x)))
    assert main(["convert", str(a), str(tmp_path / "b.nnet")]) == 2
    assert "ArgMax" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "runtime"), [("ArgMax", "builtin"), ("ArgMin", "onnxruntime")])
def test_difftest_compares_classes_whatever_the_epsilon(kind, runtime):
    def outcome(a, b, epsilon):
        settings = {"region": BOX, "samples": 8, "runtimes": [runtime], "threads": 1}
        found = reludiff.difftest(a, b, epsilon=epsilon, verify="always", **settings)
        assert "the claim is top-1" in " ".join(found.notes)
        return found.verdict, tuple(found.blamed)

    a = policy(kind)
    assert outcome(a, reludiff.truncate(a), 1e-9) == ("same", ())
    picked = int(run(a, np.full((1, 4), 0.2))[0, 0])
    demoted = np.eye(3)[picked] * (-50 if kind == "ArgMax" else 50)
    assert outcome(a, policy(kind, demoted), 100)[0] == "different"


def test_mutants_are_judged_by_their_class():
    a, x = reludiff.load(policy()), np.full((1, 4), 0.2)
    found = reludiff.analyse_mutants(a, x, region=BOX, count=1, operators=["GF"], noise=1e-3)
    assert found.counts["verified"] == 1
    with pytest.raises(reludiff.InputError, match="ends in ArgMax"):
        reludiff.analyse_mutants(a, x, epsilon=0.1)


@pytest.mark.parametrize(("to", "most"), [(2, 256), (3, 128), (9, 2), (10, 2049)])
def test_a_cast_that_loses_the_class_is_refused(to, most):
    def casting(count):
        g = Graph([1, count])
        g.Identity(g.Cast(g.ArgMax(g.x, axis=1), to=to))
        return g

    assert casting(most).network().choice == "ArgMax"
    assert f"cannot hold {most}" in casting(most + 1).refusal()
