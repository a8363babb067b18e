"""onnxruntime's results lie within the noise: in float32, float16 and int8."""

import os

import numpy as np
import pytest

from reludiff.formats.networks import load
from reludiff.formats.onnx import to_model
from reludiff.lowering import lower
from reludiff.network import LogSoftmax, Sigmoid, Softmax, Tanh
from tests.lowering.containment import assert_contains, chain
from tests.oracles import exact, generators

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")


def assert_runs_contained(model, points, arithmetic="float32"):
    plain = lower(load(model), arithmetic)
    levels = onnxruntime.GraphOptimizationLevel
    for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads = level, 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        (outputs,) = session.run(None, {"input": points.astype(np.float32)})
        for x, y in zip(points, outputs, strict=True):
            assert_contains(plain, x, exact.fractions(y))


@pytest.mark.parametrize("seed", range(25))
def test_random_networks(seed):
    rng = np.random.default_rng(seed)
    network = generators.random_network(rng, (*generators.PIECEWISE, "sigmoid", "tanh"))
    assert_runs_contained(to_model(network), rng.normal(size=(2, network.input_size)))


@pytest.mark.parametrize(
    "activation", [Sigmoid(), Tanh(), Softmax([range(10)]), LogSoftmax([range(10)])]
)
def test_the_allowance_for_smooth_activations(activation):
    points = np.random.default_rng(0).normal(size=(8, 10)) * np.geomspace(0.01, 30, 8)[:, None]
    assert_runs_contained(to_model(chain(activation, size=10)), points.astype(np.float32))


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("sizes", [(3, 8), (4, 6, 3)])
def test_a_model_converted_to_float16(sizes, arithmetic):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    rng = np.random.default_rng(0)
    model = convert_float_to_float16(
        to_model(generators.random_mlp(rng, sizes)), keep_io_types=True
    )
    assert len(lower(load(model)).stages) == len(sizes)  # the input's rounding, then the layers
    assert_runs_contained(model, rng.normal(size=(10, sizes[0])), arithmetic)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_model_quantised_to_int8(tmp_path, symmetric, arithmetic):
    import onnx
    from onnxruntime import quantization

    rng = np.random.default_rng(0)
    points = rng.normal(size=(20, 3)).astype(np.float32)

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"input": points[:10]}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(
        to_model(generators.random_mlp(rng, [3, 4, 3])),
        tmp_path / "int8.onnx",
        Calibration(),
        reduce_range=True,  # so that no processor saturates its 16-bit sums
        extra_options={"ActivationSymmetric": symmetric},
    )
    assert_runs_contained(onnx.load(tmp_path / "int8.onnx"), points, arithmetic)
