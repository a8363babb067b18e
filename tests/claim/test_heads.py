"""Top-1 and a confidence are about the outputs that a user takes the argmax of."""

import json
from fractions import Fraction

import numpy as np
import onnx
import pytest

import reludiff
from reludiff import Box, InputError
from reludiff.claim.query import make_query
from reludiff.lowering.ties import ranked_by_logits
from reludiff.question import SameClass
from tests.engine.problems import verify
from tests.formats.onnx.graphs import Graph

UNIT = Box([0], [1])


def quantised(g, x, scale=1 / 255):
    grid = np.float32(scale), np.int8(-128)
    return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)


def half(g, x):
    return g.Cast(g.Cast(x, to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT)


def two_classes(g, z):
    p = g.Sigmoid(g.Gather(z, [1], axis=1))
    return g.Concat(g.Sub(1.0, p), p, axis=1)


HEADS = {
    "logits": lambda g, z: z,
    "softmax": lambda g, z: g.Softmax(z),
    "log": lambda g, z: g.LogSoftmax(z),
    "sigmoid": lambda g, z: g.Sigmoid(z),
    "two classes": two_classes,
    "int8": lambda g, z: quantised(g, g.Softmax(z)),
    "clipped": lambda g, z: quantised(g, g.Softmax(z), 1 / 1024),
    "fp16": lambda g, z: half(g, g.Softmax(z)),
    "fp16 log": lambda g, z: half(g, g.LogSoftmax(z)),
    "percent": lambda g, z: g.Mul(g.Softmax(z), 100.0),
    "hard sigmoid": lambda g, z: g.Clip(g.Add(g.Mul(z, 0.2), 0.5), 0.0, 1.0),
    "sigmoid by tanh": lambda g, z: g.Add(g.Mul(g.Tanh(g.Mul(z, 0.5)), 0.5), 0.5),
    "sigmoid, then a box": lambda g, z: g.Concat(
        g.Sigmoid(z), g.Gemm(g.x, np.float32([[1, 1]]), np.float32([5, 0])), axis=1
    ),
}


def model(head, logits, slope=0.01):
    g = Graph([1, 1])
    z = g.Gemm(g.x, np.full((1, len(logits)), slope, np.float32), np.float32(logits))
    return g.model(HEADS[head](g, z))


def classifier(*arguments):
    return reludiff.load(model(*arguments))


def test_a_quantiser_after_the_softmax_makes_a_tie(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logits = [0.3, 0.31] + [0] * 8
    onnx.save(model("softmax", logits), "a.onnx")
    onnx.save(model("int8", logits), "b.onnx")
    (tmp_path / "box.json").write_text(json.dumps({"lower": [0], "upper": [1]}))
    command = "verify", "--box", "box.json", "a.onnx", "b.onnx", "--top1", "--json"
    answer = cli(*command).json()
    assert (answer["verdict"], answer["logits"]) == ("falsified", False)
    assert answer["counterexample"]["output_b"][0] == answer["counterexample"]["output_b"][1]
    answer = cli(*command, "--logits").json()
    assert (answer["verdict"], answer["claim"].endswith("on the logits")) == ("verified", True)


@pytest.mark.parametrize(
    ("head", "lead", "options"),
    [
        ("fp16", 1e-5, {}),
        ("fp16 log", 1e-5, {}),
        ("clipped", 0.5, {}),
        ("softmax", 1e-9, {"arithmetic": "float32"}),
    ],
)
def test_other_roundings_make_ties(head, lead, options):
    a, b = (classifier(kind, [0, lead, -1], 0) for kind in ("logits", head))
    assert verify(a, b, UNIT, top1=True, **options).verdict == "falsified"
    assert verify(a, b, UNIT, top1=True, logits=True, **options).verdict == "verified"


def test_classes_that_underflow_tie():
    a = classifier("softmax", [0, 1, 200])
    assert verify(a, a, UNIT, top1=True, outputs=[0, 1]).verdict == "verified"
    assert (
        verify(a, a, UNIT, top1=True, outputs=[0, 1], arithmetic="float32").verdict == "falsified"
    )


@pytest.mark.parametrize("head", ["softmax", "int8", "fp16", "fp16 log"])
@pytest.mark.parametrize("confidence", [None, 0.6])
def test_a_clear_lead_is_certified_through_a_rounded_softmax(head, confidence, tmp_path):
    a, b = classifier(head, [0, 2, -1]), classifier(head, [0, 1, -1])
    options = {"confidence": confidence, "arithmetic": "float32", "as_written": True}
    result = verify(a, b, UNIT, top1=True, certificate=tmp_path / "proof", **options)
    confirmed = reludiff.check(tmp_path / "proof", a, b)
    assert (result.verdict, result.logits, result.empty) == ("verified", False, None)
    assert (confirmed.verdict, confirmed.in_words) == ("verified", result.claim)


@pytest.mark.parametrize("head", ["softmax", "log", "int8", "fp16", "fp16 log"])
@pytest.mark.parametrize("classes", [2, 10, 60])
def test_the_margin_holds_in_onnxruntime(head, classes):
    """Classes tie at the top only within the margin, and are sure only where the logits are."""
    runtime = pytest.importorskip("onnxruntime")
    g = Graph(["n", classes])
    graph = g.model(HEADS[head](g, g.x))
    network, box = reludiff.load(graph), Box(np.zeros(classes), np.ones(classes))
    query = make_query(network, network, box, SameClass(0.3), {"arithmetic": "float32"})
    _, slack, question = ranked_by_logits(network, query.claim, query.claim.question)

    rng = np.random.default_rng(classes)
    z = rng.normal(size=(20_000, classes)) * slack * 2.0 ** rng.integers(-4, 20, (20_000, 1))
    z = z.astype(np.float32).clip(-50, 50)
    (y,) = runtime.InferenceSession(graph.SerializeToString()).run(None, {"x": z})
    is_top = y == y.max(axis=1, keepdims=True)
    behind = z.max(axis=1, keepdims=True).astype(float) - z
    assert behind[is_top].max() <= 2 * slack
    assert (is_top.sum(axis=1) > 1).any()

    exact = np.exp(-behind) / np.exp(-behind).sum(axis=1, keepdims=True)
    is_sure = (np.exp(y.astype(float)) if "log" in head else y) >= 0.3
    assert question.confidence <= exact[is_sure].min()
    assert question.confidence < 0.3


@pytest.mark.parametrize("confidence", [None, 0.3])
def test_among_many_classes_a_lead_past_the_margin_survives_a_quantiser(confidence):
    """Each row has a best class, a runner-up, and up to 998 more that are level with that."""
    runtime = pytest.importorskip("onnxruntime")
    g = Graph(["n", 1000])
    graph = g.model(HEADS["int8"](g, g.x))
    network, box = reludiff.load(graph), Box(np.zeros(1000), np.ones(1000))
    query = make_query(network, network, box, SameClass(confidence), {"arithmetic": "float32"})
    ranked, slack, _ = ranked_by_logits(network, query.claim, query.claim.question)
    assert len(ranked.stages) < len(network.stages)

    rng = np.random.default_rng(0)
    behind = (4 * slack * rng.random((1000, 1)) ** 2).astype(np.float32)
    z = np.where(np.arange(1000) <= rng.choice([1, 2, 300, 999], (1000, 1)), -behind, -50)
    z[:, 0] = 0
    (y,) = runtime.InferenceSession(graph.SerializeToString()).run(None, {"x": z})
    assert slack / 4 < behind[y[:, 1] >= y[:, 0]].max() <= 2 * slack


@pytest.mark.parametrize("head", ["logits", "softmax", "log", "sigmoid", "two classes", "int8"])
def test_a_confidence_is_never_put_through_a_softmax_twice(head):
    a, b = classifier(head, [0, 3]), classifier(head, [0, -3])
    sure = verify(a, b, UNIT, top1=True, confidence=0.9)
    assert sure.verdict == "falsified"
    never = verify(a, b, UNIT, top1=True, confidence=0.97)
    assert (never.verdict, never.empty) == ("verified", "A's confidence never reaches 0.97")


def test_a_confidence_among_some_outputs_means_what_it_says():
    options = {"top1": True, "confidence": 0.9, "outputs": [0, 1]}
    own = verify(
        classifier("softmax", [3, 0, 9]), classifier("softmax", [0, 3, 9]), UNIT, **options
    )
    assert (own.verdict, own.empty) == ("verified", "A's confidence never reaches 0.9")
    among = verify(
        classifier("logits", [3, 0, 9]), classifier("logits", [0, 3, 9]), UNIT, **options
    )
    assert among.verdict == "falsified"
    assert among.claim.endswith("at least 0.9 by the softmax of outputs 0, 1 alone")


def test_scores_that_cannot_be_told_are_asked_for():
    a, b = classifier("logits", [0.05, 0.95], 0), classifier("logits", [0.95, 0.05], 0)
    for pair in (a, b), [classifier("percent", [0, 3])] * 2:
        with pytest.raises(InputError, match="give --scores"):
            verify(*pair, UNIT, top1=True, confidence=0.9)
    options = {"top1": True, "confidence": Fraction(9, 10)}
    assert verify(a, b, UNIT, scores="probabilities", **options).verdict == "falsified"
    assert verify(a, b, UNIT, scores="logits", **options).empty


@pytest.mark.parametrize("head", ["hard sigmoid", "sigmoid by tanh", "sigmoid, then a box"])
def test_probabilities_that_do_not_add_up_never_pass_for_logits(head):
    a, b = classifier(head, [2, 3]), classifier(head, [3, 2])
    options = {"top1": True, "confidence": 0.9, "outputs": [0, 1]}
    with pytest.raises(InputError, match="give --scores"):
        verify(a, b, UNIT, **options)
    assert verify(a, b, UNIT, scores="probabilities", **options).verdict == "falsified"


def test_logits_beside_another_heads_sigmoid_are_logits():
    a = classifier("sigmoid, then a box", [2, 3])
    result = verify(a, a, UNIT, top1=True, confidence=0.9, outputs=[2, 3])
    assert (result.verdict, result.empty) == ("verified", None)


def test_scores_that_the_model_belies_are_refused():
    a = classifier("softmax", [0, 3])
    with pytest.raises(InputError, match="its scores are probabilities, and not logits"):
        verify(a, a, UNIT, top1=True, confidence=0.9, scores="logits")
    with pytest.raises(InputError, match="lowest of them is never confident"):
        verify(a, a, UNIT, top1=True, confidence=0.9, argmin=True)


def test_one_output_is_refused_however_soon_the_time_runs_out():
    a = classifier("sigmoid", [0])
    with pytest.raises(InputError, match="top-1 needs"):
        verify(a, a, UNIT, top1=True, timeout=1e-9)
