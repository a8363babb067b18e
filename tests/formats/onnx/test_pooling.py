import numpy as np
import pytest

from tests.formats.onnx.graphs import Graph, activations

WINDOWS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "dilations": [2, 3], "pads": [1, 1, 0, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "VALID"},
    {"kernel_shape": [1, 1]},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_max_pool(window):
    g = Graph([2, 2, 6, 7])
    g.MaxPool(g.Sub(g.x, 5.0), **window)  # negative, so that padding with zeros would show
    g.check()


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("include", [0, 1])
def test_average_pool(window, include):
    g = Graph([2, 2, 6, 7])
    g.AveragePool(g.x, count_include_pad=include, **window)
    (stage,) = g.check().stages
    assert not stage.is_layer
    assert len(stage.terms[0].map.weights) <= 9


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_pool_in_one_dimension(kind):
    g = Graph([1, 2, 9], opset=8)
    getattr(g, kind)(g.x, kernel_shape=[3], strides=[2], pads=[1, 1])
    g.check()


def test_zeros_from_a_pad_take_part_in_max_pool():
    g = Graph([1, 1, 2])
    g.MaxPool(g.Pad(g.x, [0, 0, 1, 0, 0, 1]), kernel_shape=[2])
    assert g.network()([-3, -2]).tolist() == [0, -2, 0]
    assert activations(g.network()) == ["MaxPool"]


@pytest.mark.parametrize("kind", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pool(kind):
    g = Graph([2, 3, 4, 5])
    g.Mul(getattr(g, kind)(g.x), g.random(3, 1, 1))
    g.check()


@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceSum", "ReduceMax"])
@pytest.mark.parametrize("axes", [None, [1], [-1, 0]])
@pytest.mark.parametrize(("opset", "keep"), [(11, 0), (18, 1)])
def test_reduce(kind, axes, opset, keep):
    g = Graph([2, 3, 4], opset)
    if opset == 11:
        reduced = getattr(g, kind)(g.x, axes=axes, keepdims=keep)
    else:
        reduced = getattr(g, kind)(g.x, *[axes] * bool(axes), keepdims=keep)
    g.Add(reduced, g.random(5, 1, 1, 1))
    g.check()


def test_reduce_without_axes_may_do_nothing():
    g = Graph([2, 3])
    g.ReduceMean(g.x, noop_with_empty_axes=1)
    assert g.check().output_size == 6


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ({"kernel_shape": [2], "pads": [2, 0]}, "nothing but padding"),
        ({"kernel_shape": [9]}, "larger than its input"),
        ({"kernel_shape": [2, 2]}, "does not fit"),
        ({"kernel_shape": [2], "strides": [0]}, "must be positive"),
        ({"kernel_shape": [2], "auto_pad": "SAME"}, "auto_pad 'SAME'"),
        ({"kernel_shape": [2], "auto_pad": "VALID", "pads": [1, 1]}, "both auto_pad and pads"),
        ({"kernel_shape": [2], "auto_pad": "VALID", "strides": [2], "ceil_mode": 1}, "disagree"),
        ({"kernel_shape": [2], "auto_pad": "SAME_UPPER", "dilations": [2]}, "disagree"),
        ({"kernel_shape": [1], "auto_pad": "SAME_UPPER", "strides": [5]}, "disagree"),
        ({"kernel_shape": [2], "ceil_mode": 2}, "must be 0 or 1"),
    ],
)
def test_bad_windows_are_refused(window, cause):
    g = Graph([1, 1, 5])
    g.MaxPool(g.x, **window)
    assert cause in g.refusal()


def test_max_pool_indices_are_refused_only_if_they_are_used():
    g = Graph([1, 1, 4])
    values, indices = g.MaxPool(g.x, kernel_shape=[2], outputs=2)
    assert g.network(values)(np.arange(4)).tolist() == [1, 2, 3]
    assert "further output" in g.refusal(values, indices)
