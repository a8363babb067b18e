"""Rounding the weights of graphs that the verifier cannot read."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import reludiff
from reludiff.cli import main
from tests.formats.onnx.graphs import Graph, assert_close, run

ROWS = np.float32([[0.5, -1, 2, 0.25], [-1, 0.3, -2, 0.1]])


def stored(model):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


def half(values):
    return values.astype(np.float16).astype(np.float32)


def with_lookup():
    """The input picks rows of a table. Return the graph, and the names of what is learned."""
    g = Graph([1, 4])
    learned = [g.constant(g.random(*shape)) for shape in [(4, 3), (3,), (5, 3), (5,), (5, 6)]]
    y = g.Add(g.Tan(g.Add(g.MatMul(g.x, learned[0]), learned[1])), 0.1)
    y = g.Mul(g.Gemm(y, learned[2], learned[3], transB=1), 0.3)
    g.Gather(learned[4], g.ArgMax(y, axis=1))
    return g.model(), learned


def test_what_is_learned_is_rounded_and_nothing_else():
    model, learned = with_lookup()
    before, copy = stored(model), reludiff.truncate(model)
    assert copy.graph.node == model.graph.node
    for name, values in stored(copy).items():
        assert np.array_equal(values, half(before[name]) if name in learned else before[name])
        assert name in learned or not np.array_equal(values, half(values))


def test_layers_are_chosen_and_have_their_channels():
    model, learned = with_lookup()
    before, after = stored(model), stored(reludiff.truncate(model, "int2-channel", [0, 1]))
    assert np.array_equal(after[learned[4]], before[learned[4]])
    for name, across in (learned[0], 0), (learned[2], 1):
        assert np.array_equal(np.abs(after[name]).max(across), np.abs(before[name]).max(across))


def test_weights_inside_branches_are_rounded():
    def model(weights):
        def branch(w):
            nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
            result = helper.make_tensor_value_info("y", 1, [1, 2])
            return helper.make_graph(
                nodes, "branch", [], [result], [numpy_helper.from_array(w, "w")]
            )

        g = Graph([1, 4])
        is_positive = g.Greater(g.ReduceSum(g.x), 0.0)
        g.If(is_positive, then_branch=branch(weights[0]), else_branch=branch(weights[1]))
        return g.model()

    weights = Graph([1]).random(2, 4, 2)
    copy = reludiff.truncate(model(weights))
    assert np.array_equal(run(copy, ROWS), run(model(half(weights)), ROWS))
    assert not np.array_equal(run(copy, ROWS), run(model(weights), ROWS))


def test_weights_of_a_local_function_are_rounded():
    g, weights = Graph([1, 4]), Graph([1]).random(4, 2)
    g.Linear(g.x, weights, domain="mine")
    model = g.model()
    body = [helper.make_node("MatMul", ["a", "b"], ["c"])]
    opsets = list(model.opset_import)
    model.functions.append(helper.make_function("mine", "Linear", ["a", "b"], ["c"], body, opsets))
    model.opset_import.append(helper.make_opsetid("mine", 1))
    assert_close(run(reludiff.truncate(model), ROWS), ROWS @ half(weights), 1e-6)


def test_the_command(tmp_path, capsys):
    model, _ = with_lookup()
    onnx.save(model, path := tmp_path / "a.onnx")
    assert main(["truncate", str(path), str(tmp_path / "b.onnx")]) == 0
    assert "changes 65 of 65" in capsys.readouterr().out
    assert onnx.load(tmp_path / "b.onnx") == reludiff.truncate(model)
    assert main(["truncate", str(path), str(tmp_path / "b.nnet")]) == 2


def test_a_graph_with_no_weights_says_why_it_was_not_read():
    g = Graph([1, 4])
    g.Tan(g.x)
    with pytest.raises(reludiff.InputError, match=r"(?s)Tan 'tan0'.*No floating-point weights"):
        reludiff.truncate(g.model())
