"""onnxruntime's results lie within the noise: in float32, float16 and int8."""

import os

import numpy as np
import pytest

from reludiff.formats.networks import load
from reludiff.formats.onnx import to_model
from reludiff.lowering import lower
from reludiff.network import CURVES, Elu, Exp, LogSoftmax, Normalise, Power, Sigmoid, Softmax, Tanh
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


@pytest.mark.parametrize(
    "function",
    [
        *(curve() for curve in CURVES.values()),
        *map(Power, (2, 3, 7, -2, 0.5, -1.5, float(np.float32(1.3)))),
        Elu(1.75, 1.0625),
        Elu(0.375, 1, 0.375),
    ],
    ids=lambda function: str(function.definition()),
)
def test_the_allowance_for_a_function_at_its_worst_points(function):
    z = np.concatenate([np.geomspace(1e-4, 1e4, 4000), np.linspace(0.01, 20, 6000)])
    if getattr(function, "domain", "any") == "any":
        z = np.concatenate([z, -z])
    z = z[np.abs(z) < 80] if isinstance(function, Exp | Power) else z
    z = z.astype(np.float32)[:, None]
    model = to_model(chain(function))
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"input": z})
    true = function(z.astype(float))
    errors = np.abs(y - true)
    scales = (1, np.abs(z), np.abs(true) + 1e-30)
    plain = lower(chain(function), "float32")
    for i in {int((errors / scale).argmax()) for scale in scales}:
        assert_contains(plain, z[i], exact.fractions(y[i]))


@pytest.mark.parametrize("mean", [0.0, 3.0, 30.0])
@pytest.mark.parametrize("centred", [True, False])
def test_the_ways_to_normalise(mean, centred):
    n, epsilon = 12, np.float32(1e-5)
    network = chain(Normalise([range(n)], float(epsilon), centred), size=n)
    z = (np.random.default_rng(0).normal(size=(3, n)) + mean).astype(np.float32)
    session = onnxruntime.InferenceSession(to_model(network).SerializeToString())
    runs = [*session.run(None, {"input": z}), network(z, "float32")]
    if centred:
        m = z.cumsum(axis=1)[:, -1:] / n
        r = 1 / np.sqrt((z * z).cumsum(axis=1)[:, -1:] / n - m * m + epsilon)
        runs.append(z * r - m * r)
    plain = lower(network, "float32")
    for x, ys in zip(z, np.stack(runs, axis=1), strict=True):
        lowest, highest = np.array(exact.reach(plain, x), float).T
        assert ((lowest <= ys) & (ys <= highest)).all()
        assert (highest - lowest).max() < 1e-4 * (1 + mean**2)
