"""Copies of norms, gates, recurrent layers and attention change what is learned, and no more."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import reludiff
from reludiff.cli import main
from reludiff.formats.onnx import to_model
from reludiff.testing.mutate import mutate
from reludiff.transforms.number_formats import number_format
from reludiff.workflows.format_mixes import build_ladders
from tests.formats.onnx.graphs import Graph, assert_close, inputs_for, run
from tests.limits import HANG


class Learning(Graph):
    """A graph that knows which of its constants are a layer's."""

    def __init__(self, shape):
        super().__init__(shape, opset=20)
        self.learned = []

    def weights(self, *shape):
        self.learned.append(self.constant(self.random(*shape) / 2))
        return self.learned[-1]

    def dense(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, self.weights(inputs, outputs)), self.weights(outputs))


def spelt_out_gelu():
    g = Learning([1, 3])
    z = g.dense(g.x, 3, 4)
    g.dense(g.Mul(g.Mul(z, g.Add(g.Erf(g.Div(z, 2**0.5)), 1.0)), 0.5), 4, 2)
    return g


def home_made_gate():
    g = Learning([1, 3])
    z = g.dense(g.x, 3, 4)
    gate = g.Div(g.Clip(g.Add(g.dense(g.x, 3, 4), 3.3), 0.0, 6.6), 6.6)
    g.dense(g.Mul(z, gate), 4, 2)
    return g


def layer_norm():
    g = Learning([1, 3])
    y = g.LayerNormalization(g.dense(g.x, 3, 6), g.positive(6), g.random(6), epsilon=0.1)
    g.dense(g.Gelu(y), 6, 2)
    return g


def attention():
    g = Learning([2, 3])
    q, k, v = (g.dense(g.x, 3, 3) for _ in range(3))
    scores = g.Div(g.Einsum(q, k, equation="id,jd->ij"), 3**0.5)
    g.dense(g.MatMul(g.Softmax(g.Add(scores, [[0.0, -7.7], [0.0, 0.0]])), v), 3, 2)
    return g


def lstm():
    g = Learning([3, 1, 2])
    tensors = g.weights(1, 12, 2), g.weights(1, 12, 3), g.weights(1, 24)
    g.dense(g.LSTM(g.x, *tensors, hidden_size=3, outputs=2)[1], 3, 2)
    return g


def decoder():
    g = Learning([1, 2, 2, 2])
    y = g.ConvTranspose(g.x, g.weights(2, 3, 3, 3), g.weights(3), strides=[2, 2])
    y = g.Resize(g.Elu(y), "", "", [1, 3, 6, 6], mode="linear")
    g.Conv(y, g.weights(1, 3, 5, 5), g.weights(1))
    return g


MODELS = [spelt_out_gelu, home_made_gate, layer_norm, attention, lstm, decoder]
each_model = pytest.mark.parametrize("make", MODELS)


def stored(model):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


def changed(g, model):
    before, after = stored(g.model()), stored(model)
    return {name for name in before if not np.array_equal(before[name], after.get(name))}


@each_model
def test_truncate_and_prune(make):
    g = make()
    a = g.network()
    assert changed(g, reludiff.truncate(a, "e4m3").model) == set(g.learned)
    matrices = {name for name in g.learned if stored(g.model())[name].ndim > 1 + (make is lstm)}
    pruned = changed(g, reludiff.prune(a, 0.3).model)
    assert matrices <= pruned <= set(g.learned)


@each_model
def test_mutated_weights_are_learned_ones_and_each_layer_gets_its_turn(make):
    g, rng = make(), np.random.default_rng(0)
    mutants = [mutate(g.model(), name, rng) for name in ["GF", "WS", "NEB", "NAI", "NS"] * 3]
    touched = set().union(*(changed(g, mutant.model) for mutant in mutants))
    assert g.learned[0] in touched <= set(g.learned)


@each_model
def test_info_counts_what_is_learned(make, tmp_path, capsys):
    g = make()
    onnx.save(reludiff.truncate(g.network()).model, tmp_path / "a.onnx")
    assert main(["info", str(tmp_path / "a.onnx"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["parameters"] == sum(stored(g.model())[name].size for name in g.learned)
    assert ("recurrent" in [stage["kind"] for stage in facts["stages"]]) == (make is lstm)


def test_compress_sees_what_each_format_does_to_a_recurrent_layer():
    a = lstm().network()
    formats, x = [number_format("int4"), number_format("fp16")], inputs_for(a).astype(float)
    for _, (_, fine, coarse) in build_ladders(a, set(range(len(a.layers))), formats, x, object):
        assert 0 < fine.error < coarse.error


def test_neurons_are_cut_out_from_under_a_norm():
    g = layer_norm()
    first, bias, _, _, second, _ = values = list(stored(g.model()).values())
    strengths = np.linalg.norm([*first, bias], axis=0) * np.linalg.norm(second, axis=1) * values[2]
    kept = np.sort(np.argsort(strengths)[2:])
    narrow = Graph([1, 3], opset=20)
    y = narrow.Gemm(narrow.x, first[:, kept], bias[kept])
    y = narrow.LayerNormalization(y, values[2][kept], values[3][kept], epsilon=0.1)
    narrow.Gemm(narrow.Gelu(y), second[kept], values[5])
    copy = reludiff.prune(g.network(), 1 / 3, neurons=True)
    x = inputs_for(copy)
    assert_close(run(to_model(copy, round_weights=True), x), run(narrow.model(), x))


@each_model
def test_each_layer_of_a_copy_is_bounded(make):
    a = make().network()
    b, x = reludiff.truncate(a), inputs_for(a, 1)[0].astype(float)
    for layer in range(len(a.layers)):
        box = reludiff.Box(x - 1e-4, x + 1e-4)
        result = reludiff.bound(a, b, box, layer=layer, depth=0, threads=1)
        seen = np.abs(a.up_to_layer(layer)(x) - b.up_to_layer(layer)(x)).max()
        assert 0 < seen <= result.upper_bound < 1.5 * seen


@pytest.mark.parametrize("make", [spelt_out_gelu, layer_norm])
def test_compress_and_mutants_get_their_proofs(make):
    a = make().network()
    x = inputs_for(a, 1).astype(float)
    box = reludiff.Box(x - 1e-3, x + 1e-3)
    found = reludiff.compress(a, box, 0.02, formats=["fp16"], proof_timeout=HANG, threads=1)
    assert {layer.format for layer in found.best.layers} == {"fp16"}
    options = {"timeout": HANG, "threads": 1}
    mutants = reludiff.analyse_mutants(
        a, x, region=box, epsilon=5.0, count=2, operators=["GF"], options=options
    )
    assert mutants.counts["verified"] == 2


@pytest.mark.parametrize("make", [layer_norm, attention, lstm])
def test_difftest_blames_a_broken_layer_and_proves_the_rest(make):
    g = make()
    a, broken = g.network(), reludiff.truncate(g.network()).model
    (tensor,) = (t for t in broken.graph.initializer if t.name == g.learned[0])
    tensor.CopyFrom(numpy_helper.from_array(1.3 * stored(broken)[tensor.name], tensor.name))
    x = inputs_for(a, 8)
    settings = {"radius": 1e-4, "budget": 1, "samples": 8, "timeout": HANG, "threads": 1}
    found = reludiff.difftest(a, broken, x, epsilon=0.005, **settings)
    assert (found.verdict, list(found.blamed)) == ("different", [0])
    assert found.layers[0].verification.upper_bound > 0.005
    assert found.restored.verdict == "verified"
