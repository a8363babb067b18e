import numpy as np
import pytest

from reludiff import Box, Network, Region
from reludiff.report.measures import Pair, as_image


def linear_pair(slopes):
    """B - A is slopes . relu(x), and the hidden layers are equal."""
    size = len(slopes)
    a, b = (
        Network.dense([np.eye(size), [last]], [np.zeros(size), [0.0]])
        for last in (np.zeros(size), slopes)
    )
    return Pair(a, b, [0], "real")


def test_the_slice_takes_the_two_free_inputs_that_matter_most():
    box = Box([0, 0, 0, 1], [1, 1, 2, 1])
    cut = linear_pair([3, 0.5, 1, 9]).slice_through(np.array([1.0, 1, 2, 1]), box)
    assert (cut.inputs, cut.point.tolist()) == ((0, 2), [1, 2])
    assert cut.differences == pytest.approx(3 * cut.axes[0][:, None] + cut.axes[1] + 9.5)


def test_a_slice_needs_a_free_input():
    pair, point = linear_pair([1, 1]), np.ones(2)
    assert pair.slice_through(point, Box([1, 0], [1, 1])).inputs == (1,)
    assert pair.slice_through(point, Box([1, 1], [1, 1])) is None


def test_layer_errors_are_the_largest_over_all_points():
    points = np.linspace([2, 0], [0, 0], 300)
    assert linear_pair([3, 1]).layer_errors(points) == [0, 6]


def test_layers_of_different_widths_are_not_compared():
    a = linear_pair([1, 1]).a
    narrow = Network.dense([[[1, 1]], [[1]]], [[0], [0]])
    assert Pair(a, narrow, [0], "real").layer_errors(np.ones((1, 2))) == [None, 2]


def test_a_point_finds_its_box_in_a_union():
    region = Region([Box([0], [1]), Box([2], [3])])
    assert region.root_of(np.array([1.9999999])) == 1


@pytest.mark.parametrize(
    ("size", "shape", "expected"),
    [
        (784, None, (28, 28, 1)),
        (784, (1, 784, 1), (28, 28, 1)),
        (240, (1, 3, 8, 10), (8, 10, 3)),
        (240, (8, 10, 3), (8, 10, 3)),
        (561, None, None),
        (16, None, None),
        (125, (25, 5), None),
    ],
)
def test_what_counts_as_an_image(size, shape, expected):
    image = as_image(np.arange(size), shape)
    assert (None if image is None else image.shape) == expected


def test_channels_come_last_in_a_picture():
    assert as_image(np.arange(240), (3, 8, 10))[0, 1].tolist() == [1, 81, 161]


def test_a_large_network_gets_a_coarser_slice_in_smaller_batches(monkeypatch):
    monkeypatch.setattr("reludiff.report.measures._WORK", 1)
    monkeypatch.setattr("reludiff.network.stages._TRACE_ENTRIES", 15)
    pair = linear_pair([3, 1])
    cut = pair.slice_through(np.ones(2), Box([0, 0], [3, 3]))
    assert pair.a.rows_at_once == 3
    assert cut.differences.tolist() == [[3 * i + j for j in range(4)] for i in range(4)]
