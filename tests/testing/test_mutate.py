import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks.planted import convolutional_model, dense_model, lstm_model, parsed
from reludiff.formats.onnx.editor import Graph
from reludiff.formats.onnx.layers import weighted_layers
from reludiff.support.errors import InputError
from reludiff.testing.mutate import OPERATORS, mutate


def mutant(operator, seed=0, build=dense_model, **settings):
    return mutate(build(), operator, np.random.default_rng(seed), **settings).model


def run(model):
    value = Graph(model).inputs[0]
    shape = [d.dim_value or 1 for d in value.type.tensor_type.shape.dim]
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    return ReferenceEvaluator(model).run(None, {value.name: x})[0]


def rows(model):
    """Each dense layer as a matrix with a row per neuron, and the bias as its last column."""
    graph, found = Graph(model), []
    for layer in weighted_layers(graph):
        first = layer.nodes[0]
        weights = graph.constant(first.input[1])
        gemm = first.op_type == "Gemm"
        bias = graph.constant(first.input[2] if gemm else layer.nodes[1].input[1])
        found.append(np.column_stack([weights if gemm else weights.T, bias]))
    return found


def changed_layer(operator, seed):
    pairs = zip(rows(dense_model()), rows(mutant(operator, seed)), strict=True)
    ((old, new),) = [(old, new) for old, new in pairs if (old != new).any()]
    return old, new, np.flatnonzero((old != new).any(axis=1))


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Identity"]


@pytest.mark.parametrize("seed", range(6))
def test_the_weight_operators_do_what_their_definitions_say(seed):
    old, new, _ = changed_layer("GF", seed)
    noise = (new - old)[old != new]
    assert len(noise) == int(0.3 * old[:, :-1].size)
    assert 0.06 < noise.std() / old[:, :-1].std() < 0.14

    old, new, which = changed_layer("WS", seed)
    assert len(which) == int(0.3 * len(old))
    assert np.array_equal(np.sort(old[:, :-1]), np.sort(new[:, :-1]))

    old, new, which = changed_layer("NAI", seed)
    assert len(which) == int(0.3 * len(old))
    assert np.array_equal(new[which], -old[which])

    old, new, which = changed_layer("NS", seed)
    assert len(which) == 2
    assert np.array_equal(new[which], old[which[::-1]])

    old, new, which = changed_layer("NEB", seed)
    outgoing, incoming = (~new.any(axis=0)).sum(), (~new.any(axis=1)).sum()
    assert (outgoing, incoming) in [(6, 0), (0, 1)]  # the last layer has no outgoing weights


def test_an_lstm_unit_is_changed_in_all_its_gates():
    text = "g (float[2, 1, 3] x) => (float[2, 1, 1, 4] y) { y = LSTM<hidden_size = 4>(x, w, r, b) }"
    model = parsed(text, w=(1, 16, 3), r=(1, 16, 4), b=(1, 32))
    new = Graph(mutant("NAI", build=lambda: model))
    units = set()
    for before, after in zip("wrb", new.steps[0].input[1:], strict=True):
        flipped = np.unique(np.nonzero(Graph(model).constant(before) != new.constant(after))[1])
        assert len(flipped) == (8 if before == "b" else 4)
        units.update(flipped % 4)
    assert len(units) == 1


def test_an_lstm_is_repeated_and_removed_with_its_squeeze():
    text = """g (float[2, 1, 3] x) => (float[2, 1, 3] y) { axis = Constant<value_ints = [1]>()
        a, h, c = LSTM<hidden_size = 3>(x, w, r)  b = Squeeze(a, axis)  y = MatMul(b, v) }"""
    model = parsed(text, w=(1, 12, 3), r=(1, 12, 3), v=(3, 3))
    repeated = mutant("LC", build=lambda: model)
    assert (operators(repeated).count("LSTM"), run(repeated).shape) == (2, (2, 1, 3))
    assert operators(mutant("LR", build=lambda: model)) == ["MatMul"]


def test_the_structural_operators():
    original = operators(dense_model())
    assert operators(mutant("ARem")).count("Relu") == 2
    assert operators(mutant("ARep")).count("Relu") == 2
    assert len(weighted_layers(Graph(mutant("LR")))) == 3
    repeated = rows(mutant("LC"))
    assert sum(np.array_equal(p, q) for p, q in zip(repeated, repeated[1:], strict=False)) == 1  # noqa: RUF007
    assert len(operators(mutant("LA"))) > len(original)
    assert len(operators(mutant("MLA"))) >= len(original) + 5
    old, new = rows(dense_model()), rows(mutant("LS"))
    assert all(np.array_equal(new[k], old[j]) for k, j in enumerate((0, 2, 1, 3)))


@pytest.mark.parametrize("build", [dense_model, convolutional_model, lstm_model])
def test_chains_of_mutants_are_valid_and_keep_the_interface(build):
    rng, model, applied = np.random.default_rng(1), build(), set()
    shape = run(model).shape
    for operator in [*OPERATORS] * 3:
        before = model.SerializeToString()
        child = mutate(model, operator, rng)
        assert model.SerializeToString() == before
        if child is not None:
            model = child.model
            applied.add(operator)
            onnx.checker.check_model(model, full_check=True)
    assert applied >= OPERATORS.keys() - {"LC", "LS"}  # which need layers of one shape
    assert run(model).shape == shape


def test_shared_weights_change_in_one_layer_only():
    text = "g (float[1, 5] x) => (float[1, 5] y) { a = MatMul(x, w) y = MatMul(a, w) }"
    graph = Graph(mutant("NAI", build=lambda: parsed(text, w=(5, 5))))
    assert [node.input[1] for node in graph.steps].count("w") == 1


def test_the_seed_decides_and_bad_requests_are_refused():
    assert mutant("MLA", 3) == mutant("MLA", 3) != mutant("MLA", 4)
    lone = parsed("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert mutate(lone, "GF", np.random.default_rng()) is None
    with pytest.raises(InputError, match="no operator 'XX'"):
        mutant("XX")
    with pytest.raises(InputError, match="fraction"):
        mutant("GF", fraction=0)


def test_a_mutant_of_a_graph_with_nodes_out_of_order_is_sorted():
    text = "g (float[1, 2] x) => (float[1, 2] y) { y = Relu(a) a = MatMul(x, w) }"
    onnx.checker.check_model(mutate(parsed(text, w=(2, 2)), "GF", np.random.default_rng(0)).model)
