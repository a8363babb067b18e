import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from reludiff.formats.onnx import from_model
from tests.formats.onnx.graphs import Graph, activations

LAYOUTS = {
    "transpose": (19, lambda g, x: g.Transpose(x)),
    "transpose perm": (19, lambda g, x: g.Transpose(x, perm=[1, 2, 0])),
    "flatten 0": (19, lambda g, x: g.Flatten(x, axis=0)),
    "flatten -1": (19, lambda g, x: g.Flatten(x, axis=-1)),
    "flatten 3": (19, lambda g, x: g.Flatten(x, axis=3)),
    "reshape": (19, lambda g, x: g.Reshape(x, [0, -1, 2])),
    "squeeze": (19, lambda g, x: g.Squeeze(g.Unsqueeze(x, [-1, 0]), [0])),
    "squeeze all": (11, lambda g, x: g.Squeeze(g.Unsqueeze(x, axes=[1, 3]))),
    "dropout": (19, lambda g, x: g.Dropout(g.Identity(x), 0.5, np.array(False))),
    "dropout 7": (7, lambda g, x: g.Dropout(x, ratio=0.3)),
    "slice 9": (9, lambda g, x: g.Slice(x, starts=[1, -3], ends=[99, -1], axes=[0, 2])),
    "slice": (19, lambda g, x: g.Slice(x, [0, 1], [2**63 - 1, 3])),
    "slice back": (19, lambda g, x: g.Slice(x, [-1], [-(2**63)], [-1], [-2])),
    "slice from before": (19, lambda g, x: g.Slice(x, [-9], [-9], [1], [-1])),
    "gather": (19, lambda g, x: g.Gather(x, [[0, -1], [2, 2]], axis=-2)),
    "gather one": (19, lambda g, x: g.Gather(x, 1)),
    "expand": (19, lambda g, x: g.Expand(g.Unsqueeze(x, [1]), [1, 2, 1, 1])),
    "split equal": (13, lambda g, x: g.Split(x, axis=2, outputs=2)[1]),
    "split 11": (11, lambda g, x: g.Split(x, axis=-1, split=[1, 3], outputs=2)[1]),
    "split sizes": (13, lambda g, x: g.Split(x, [2, 1], axis=1, outputs=2)[0]),
    "split uneven": (18, lambda g, x: g.Split(x, axis=1, num_outputs=2, outputs=2)[1]),
    "concat": (19, lambda g, x: g.Concat(*g.Split(x, [1, 3], axis=2, outputs=2)[::-1], x, axis=-1)),
    "pad 10": (10, lambda g, x: g.Pad(x, pads=[0, 1, 0, 1, 0, 2])),
    "pad cuts": (19, lambda g, x: g.Pad(x, [0, -1, 1, 0, 1, -2])),
    "pad axes": (19, lambda g, x: g.Pad(x, [1, 2], "", [-2])),
    "pad edge": (19, lambda g, x: g.Pad(x, [0, 1, 2, 1, 0, 3], mode="edge")),
    "pad reflect": (19, lambda g, x: g.Pad(x, [0, 2, 1, 1, 0, 3], mode="reflect")),
    "pad wrap": (19, lambda g, x: g.Pad(x, [0, 2, 1, 1, 0, 3], mode="wrap")),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_makes_no_stage(name):
    opset, layout = LAYOUTS[name]
    g = Graph([2, 3, 4], opset)
    moved = layout(g, g.Relu(g.x))
    size = g.check(moved).output_size
    flat = g.Flatten(g.Transpose(moved), axis=0)  # transposed, so that the shape counts too
    assert activations(g.check(g.MatMul(flat, g.random(size, 2)))) == ["Relu", None]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_of_open_sums(name):
    opset, layout = LAYOUTS[name]
    g = Graph([2, 3, 5], opset)
    sums = g.Add(g.MatMul(g.x, g.random(5, 4)), g.random(2, 3, 4))
    assert len(g.check(g.Tanh(layout(g, sums))).layers) == 1


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_of_constants(name):
    opset, layout = LAYOUTS[name]
    g = Graph([1], opset)
    g.Mul(g.x, g.Transpose(layout(g, g.constant(g.random(2, 3, 4)))))
    g.check()


def test_pad_with_a_value():
    old, new = Graph([2, 3], opset=10), Graph([2, 3])
    old.Pad(old.x, pads=[1, 0, 0, 2], value=1.5)
    new.Pad(new.x, [1, 0, 0, 2], 1.5)
    assert old.check().digest() == new.check().digest()


def test_concat_of_branches_and_constants():
    g = Graph([1, 2, 4, 4])
    branches = [g.Relu(g.Conv(g.x, g.random(n, 2, 1, 1))) for n in (1, 3)]
    joined = g.Conv(g.Concat(*branches, g.x, axis=1), g.random(2, 6, 3, 3))
    *_, last = stages = g.check(joined).stages
    assert len(stages) == 3
    assert [term.map.fan_in for term in last.terms] == [18, 9, 27]
    g.check(g.Concat(joined, g.random(1, 1, 2, 2), axis=1))


def test_heads_are_joined_in_order():
    g = Graph([1, 3])
    hidden = g.Relu(g.Gemm(g.x, g.random(3, 4)))
    policy, value = g.Softmax(g.Gemm(hidden, g.random(4, 2))), g.Gemm(hidden, g.random(4, 1))
    assert g.check(value, hidden, policy).output_size == 7


def test_inputs_are_joined_in_order():
    g = Graph([1, 3])
    g.inputs.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 2]))
    g.Sub(g.MatMul("y", g.random(2, 3)), g.x)
    network = g.check()
    assert (network.input_size, network.input_shape) == (5, None)


@pytest.mark.parametrize(
    "last",
    [
        lambda g, x: g.Softmax(x, axis=1),
        lambda g, x: g.PRelu(x, g.random(3, 1)),
        lambda g, x: g.MaxPool(x, kernel_shape=[2]),
    ],
)
def test_a_final_transpose_reorders_the_last_stage(last):
    g = Graph([2, 3, 4])
    g.Transpose(last(g, g.x), perm=[2, 0, 1])
    assert len(g.check().stages) == 1


def test_reshape_target_from_a_shape_graph():
    g = Graph(["batch", 2, 3], opset=11)
    one = g.Constant(value=numpy_helper.from_array(np.array(0)))
    batch = g.Unsqueeze(g.Gather(g.Shape(g.x), one), axes=[0])
    target = g.Concat(batch, g.Cast([-1.0], to=TensorProto.INT64), axis=0)
    g.MatMul(g.Reshape(g.x, target), g.random(6, 2))
    assert g.check().input_shape == (1, 2, 3)


CONSTANTS = {
    "shape": lambda g: g.Shape(g.random(2, 3, 4, 5), start=1, end=-1),
    "size": lambda g: g.Size(g.x),
    "division towards zero": lambda g: g.Div([7, -7, 7, -6], [2, 2, -2, 3]),
    "mod": lambda g: g.Sub(g.Mod([7, -7], 3), g.Mod([7, -7], [-4], fmod=1)),
    "range": lambda g: g.Range(7, -2, -3),
    "product": lambda g: g.ReduceProd([[2, 3], [4, 5]], [1], keepdims=0),
    "filled": lambda g: g.ConstantOfShape([2, 1], value=numpy_helper.from_array(np.array([3]))),
    "where": lambda g: g.Where(g.Not(g.Equal([1, 2], 2)), [5, 6], g.Neg([7, 8])),
    "logic": lambda g: g.Or(g.And(g.Less([1, 2, 3], 3), g.Greater([1, 2, 3], 1)), np.array(False)),
    "roots": lambda g: g.Reciprocal(g.Sqrt(g.Pow(g.Abs([-2.0, 3.0]), 3.0))),
    "whole": lambda g: g.Sum(g.Floor([1.5, -1.5]), g.Ceil([0.2, -0.2]), g.Round([2.5, 3.5])),
    "extremes": lambda g: g.Clip(g.Max(g.Min([1.0, 5.0, -4.0], 3.0), -2.0), -1.0),
    "matrices": lambda g: g.Tanh(g.Gemm(g.random(2, 3), g.random(3, 2), g.random(2), alpha=0.5)),
    "lists": lambda g: g.Mul(g.Constant(value_floats=[1.5, 2]), g.Constant(value_float=0.1)),
    "integers": lambda g: g.Add(g.Constant(value_ints=[1, 2]), g.Constant(value_int=3)),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_constant_graph(name):
    g = Graph([1])
    g.Mul(g.x, g.CastLike(CONSTANTS[name](g), g.x))
    g.check()


def test_constants_are_computed_in_their_own_type():
    g = Graph([1])
    g.Add(g.x, g.Sub(g.Add(2.0**30, 1.0), 2.0**30))
    assert g.check()([0]).tolist() == [0]


def test_sparse_and_typed_initializers_that_are_listed_as_inputs():
    g = Graph([2])
    g.Add(g.MatMul(g.x, "sparse"), "typed")
    model = g.model()
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [2], [3, 4])
    indices = helper.make_tensor("", TensorProto.INT64, [2], [1, 2])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    model.graph.initializer.append(helper.make_tensor("typed", TensorProto.FLOAT, [2], [10, 20]))
    model.graph.input.insert(0, helper.make_tensor_value_info("typed", TensorProto.FLOAT, [2]))
    assert from_model(model)([1, 2]).tolist() == [18, 23]


@pytest.mark.parametrize("indices", [[[1], [0], [-1]], [[[0, 2], [1, -1]]], [[1, 2, 3], [0, 0, 0]]])
def test_gather_nd(indices):
    g = Graph([2, 3, 4])
    g.GatherND(g.MatMul(g.x, g.random(4, 4)), indices)
    g.check()


@pytest.mark.parametrize("mask", [[True, False, True], [[True], [True]], [[[False]], [[True]]]])
@pytest.mark.parametrize("filler", [0.0, [0.5, -1.0, 2.0]])
@pytest.mark.parametrize("order", [1, -1])
def test_a_constant_mask_fills_in_constants(mask, filler, order):
    g = Graph([2, 3])
    g.Where(mask, *[g.MatMul(g.x, g.random(3, 3)), filler][::order])
    g.check()


def test_a_mask_between_two_varying_tensors_is_refused():
    g = Graph([2])
    g.Where([True, False], g.x, g.Relu(g.x))
    assert "must be constants" in g.refusal()
