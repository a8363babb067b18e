"""What is proved about an ONNX model holds for onnxruntime's runs of it."""

import numpy as np
import pytest

import reludiff
from reludiff.formats.onnx import read_model
from tests.formats.onnx.graphs import Graph, run
from tests.formats.onnx.test_rounding import quantise_statically
from tests.shared_data import shared


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["fp16", "int8"])
@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_no_run_of_mnist_exceeds_the_bound(tmp_path, form, arithmetic):
    path = shared("pairs/pruned/mnist_relu_3_100.onnx")
    rng = np.random.default_rng(0)
    centre = rng.uniform(0, 1, 784) * (rng.random(784) < 0.2)
    lower, upper = np.float32(centre), np.float32(centre + 3 / 255)
    corners = np.where(rng.random((200, 784)) < 0.5, lower, upper)
    if form == "fp16":
        converter = pytest.importorskip("onnxruntime.transformers.float16")
        changed = converter.convert_float_to_float16(read_model(path), keep_io_types=True)
    else:  # weights of 7 bits, so that no processor saturates its products
        changed = quantise_statically(tmp_path, read_model(path), corners[:20], reduce_range=True)
    a, b, region = reludiff.load(path), reludiff.load(changed), reludiff.Box(lower, upper)
    result = reludiff.bound(a, b, region, arithmetic=arithmetic, depth=0, threads=1)
    rows = np.vstack([corners, np.float32(result.worst_input)])
    for optimised in (False, True):
        difference = run(changed, rows, optimised=optimised) - run(a.model, rows)
        assert 0 < abs(difference).max() <= result.upper_bound < np.inf


@pytest.mark.parametrize(
    ("shifts", "arithmetic", "holds"),
    [
        ([2.0**60, 1.0, -(2.0**60)], "real", False),  # folding in float64 loses the 1
        ([2.0**30, -(2.0**30)], "real", True),
        ([2.0**30, -(2.0**30)], "float32", False),  # running in float32 loses x
    ],
)
def test_constants_that_cancel_hide_no_violation(shifts, arithmetic, holds):
    g = Graph([1, 1])
    plain = shifted = g.MatMul(g.x, [[1.0]])
    for shift in shifts:
        shifted = g.Add(shifted, shift)
    a, b, region = g.network(plain), g.network(shifted), reludiff.Box([0], [1])
    result = reludiff.verify(a, b, region, 0.5, arithmetic=arithmetic, depth=4, threads=1)
    assert (result.verdict == "verified") == holds


def test_an_overflow_between_folded_factors_is_not_hidden():
    g = Graph([1, 1])
    plain = g.MatMul(g.x, [[2.0**100]])
    b, region = g.network(g.Div(g.Mul(plain, 2.0**15), 2.0**15)), reludiff.Box([1], [2.0**14])
    assert np.isinf(run(b.model, region.upper.reshape(1, 1)))
    result = reludiff.verify(g.network(plain), b, region, 1e38, arithmetic="float32", depth=4)
    assert result.verdict != "verified"
