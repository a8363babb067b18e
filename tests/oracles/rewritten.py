"""Small models that a default onnxruntime session rewrites, and ways to make and run them."""

import logging
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

f32 = np.float32
_USUAL = {
    "s": f32(1 / 64),
    "z": np.uint8(128),
    "t": f32(0.02),
    "u": np.uint8(120),
    "sw": f32(0.01),
    "zw": np.int8(0),
    "sb": f32(1 / 64) * f32(0.01),
}


def graph(shape, body, element="float", outputs="y", opset=21, **constants):
    """Parse nodes from x to y. `DQ` is short, and `QDQ(x, scale, zero)` is a whole quantiser."""
    pair = r"\1_q = QuantizeLinear(\2) \1 = DQ(\1_q, \3)"
    body = re.sub(r"(\w+) = QDQ\((\w+, (\w+, \w+))\)", pair, body).replace("DQ", "DequantizeLinear")
    results = ", ".join(f"{element}[] {name}" for name in outputs.split())
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> '
        f"g ({element}{list(shape)} x) => ({results}) {{ {body} }}"
    )
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in (_USUAL | constants).items()
        if name in read
    )
    return model


def session(model, optimised=True, name="x"):
    """Return the function from (n, ...) inputs to (n, outputs) that onnxruntime computes."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    run = ort.InferenceSession(model.SerializeToString(), options).run
    return lambda x: np.array([np.concatenate(run(None, {name: row}), axis=None) for row in x])


def quantised(model, samples, **settings):
    """Return what onnxruntime's static quantiser makes of a model."""
    quantization = pytest.importorskip("onnxruntime.quantization")
    feeds = ({"x": row} for row in samples.astype(f32))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "a.onnx"), Path(folder, "b.onnx")
            onnx.save(model, source)
            quantization.quantize_static(source, target, reader, **settings)
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)


def int32_wraps():
    """A nearly dead channel, whose bias the quantiser scales to just below 2^31."""
    weights = np.stack([np.full(64, 5e-6), np.linspace(-0.2, 0.2, 64)]).astype(f32)
    a = graph((1, 64), "y = Gemm<transB=1>(x, w, b)", w=weights, b=f32([0.5, -0.2]))
    samples = np.random.default_rng(0).uniform(0, 1, (64, 1, 64))
    return a, quantised(a, samples, per_channel=True), (0.49, 0.51), 0.05


def pool_ceil():
    pool = "AveragePool<ceil_mode=1, count_include_pad=1, kernel_shape=[2, 2], strides=[2, 2]>"
    a = graph((1, 1, 3, 3), f"c = Conv(x, w) y = {pool}(c)", w=np.ones((1, 1, 1, 1), f32))
    return a, quantised(a, np.linspace(0, 1, 18).reshape(2, 1, 1, 3, 3)), (0, 1), 0.02


def int16_activations():
    quantization = pytest.importorskip("onnxruntime.quantization")
    rng = np.random.default_rng(0)
    weights = np.vstack([np.full(4, 127), rng.integers(-127, 128, (9, 4))]) / 127
    a = graph((1, 10), "y = MatMul(x, w)", w=weights.astype(f32))
    samples = rng.uniform(-1, 1, (200, 1, 10))
    b = quantised(a, samples, activation_type=quantization.QuantType.QInt16)
    return a, b, (-0.3, 0.3), 0.001
