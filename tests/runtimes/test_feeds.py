import numpy as np
import pytest

from benchmarks.planted import parsed
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.errors import InputError


@pytest.mark.parametrize(
    ("declared", "sample", "fed"),
    [
        ("N, 1, 2, 3", (6,), (1, 1, 2, 3)),
        ("6", (2, 3), (6,)),
        ("3, 2", (6,), (3, 2)),
        ("T, batch, 3", (4, 3), (4, 1, 3)),
        ("T, batch, 3", (12,), (4, 1, 3)),
        ("N, T, 3", (4, 3), (1, 4, 3)),
        ("T, 1, 3", (12,), (4, 1, 3)),
        ("N, 1, H, W", (1, 4, 5), (1, 1, 4, 5)),
    ],
)
def test_samples_take_the_shape_of_the_input(declared, sample, fed):
    model = parsed(f"g (float[{declared}] x) => (float[{declared}] y) {{ y = Relu(x) }}")
    x = np.arange(2 * np.prod(sample)).reshape(2, *sample)
    feeds = feeds_for(model, x)["x"]
    assert (feeds.shape, feeds.dtype) == ((2, *fed), np.float32)
    assert feeds.ravel().tolist() == x.ravel().tolist()


def test_several_inputs_share_a_row_and_misfits_are_refused():
    model = parsed("g (float[N, 2] x, int64[1] k) => (float[N, 1] y) { y = Gather<axis=1>(x, k) }")
    feeds = feeds_for(model, [[0.5, 1.5, 1]])
    assert (feeds["x"].tolist(), feeds["k"].tolist()) == ([[[0.5, 1.5]]], [[1]])
    for row, cause in (([1, 2], "takes"), ([1, 2, 0.5], "int64"), ([1e300, 2, 0], "float32")):
        with pytest.raises(InputError, match=cause):
            feeds_for(model, [row])
