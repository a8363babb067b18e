"""Einsum, scatters and the operators that repeat or regroup entries, against onnxruntime."""

import numpy as np
import pytest

from reludiff.formats.onnx.parameters import layers_of
from tests.formats.onnx.graphs import Graph


@pytest.mark.parametrize(
    ("equation", "shapes", "axis"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)], 1),
        ("ij,kj", [(2, 3), (4, 3)], 0),
        ("bsd,dhk->bhsk", [(1, 3, 4), (4, 2, 5)], 1),
        ("bhsk, hkd -> bsd", [(1, 2, 3, 5), (2, 5, 4)], 2),
        ("...ij,...jk->...ki", [(2, 1, 2, 3), (1, 3, 3, 4)], 3),
        ("ij,ij->i", [(2, 3), (2, 3)], None),
        ("i,j->ji", [(3,), (4,)], 0),
        ("ij,kl->ik", [(2, 3), (4, 2)], 0),
        ("iij,ja", [(3, 3, 2), (2, 4)], 1),
        ("i,i", [(3,), (3,)], None),
    ],
)
def test_einsum_with_weights_on_either_side(equation, shapes, axis):
    g = Graph(shapes[0])
    g.Einsum(g.x, g.random(*shapes[1]), equation=equation)
    assert len(g.check().stages) == 1
    ((weights,),) = (layer.weights for layer in layers_of(g.model()))
    assert (weights.values.shape, weights.axis) == (shapes[1], axis)
    g = Graph(shapes[1])
    g.Einsum(g.random(*shapes[0]), g.x, equation=equation)
    g.check()


@pytest.mark.parametrize("equation", ["ijk->kji", "iij->ij", "ijk->j", "iij", "...j->...", "kji"])
def test_einsum_of_one_operand(equation):
    g = Graph([3, 3, 2])
    g.Einsum(g.x, equation=equation)
    assert not g.check().layers


@pytest.mark.parametrize("equation", ["ij,jk", "i->i", "ij->k", "ij->ii", "i.j", "ij->i,j", "ii"])
def test_an_equation_that_does_not_fit_is_refused(equation):
    g = Graph([2, 3])
    g.Einsum(g.x, equation=equation)
    assert "Einsum" in g.refusal()


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("varying", ["data", "updates", "both"])
@pytest.mark.parametrize("kind", ["ScatterND", "ScatterElements"])
def test_scatters(kind, varying, reduction):
    g = Graph([4, 3])
    data = g.random(4, 3) if varying == "updates" else g.x
    updates = g.random(2, 3) if varying == "data" else g.Relu(g.Slice(g.x, [1], [3]))
    indices = [[-1], [0]] if kind == "ScatterND" else [[0, 3, -2], [1, 0, 0]]
    getattr(g, kind)(data, indices, updates, reduction=reduction)
    g.check()


def test_a_scatter_adds_up_repeated_indices_and_will_not_choose_among_them():
    g = Graph([5, 2])
    operands = np.zeros((3, 2), np.float32), [[2], [0], [2], [2], [0]], g.x
    g.ScatterND(*operands, reduction="add")
    g.check()
    g.ScatterND(*operands)
    assert "given twice" in g.refusal()
    g.ScatterND(*operands, reduction="mul")
    assert "'mul' is not supported" in g.refusal()


def test_indices_that_depend_on_the_input_are_refused():
    g = Graph([1, 1])
    g.ScatterND(g.x, g.x, g.x)
    assert "must be a constant" in g.refusal()


@pytest.mark.parametrize(
    "add",
    [
        lambda g, x: g.Tile(x, [2, 1, 3, 1]),
        lambda g, x: g.DepthToSpace(x, blocksize=2),
        lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD"),
        lambda g, x: g.SpaceToDepth(x, blocksize=2),
        lambda g, x: g.GatherElements(x, g.rng.integers(-4, 4, (1, 5, 2, 3)), axis=-1),
    ],
)
def test_moving_entries_costs_no_stage(add):
    g = Graph([1, 8, 2, 4])
    g.Relu(add(g, g.x))
    assert len(g.check().stages) == 1


@pytest.mark.parametrize("axes", [[1], [0, 2], [0], []])
def test_reduce_min(axes):
    g = Graph([1, 3, 4])
    g.ReduceMin(g.MatMul(g.x, g.random(4, 5)), np.array(axes, np.int64), keepdims=0)
    g.check()
