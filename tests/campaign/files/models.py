"""Models as exporters write them, and the copies that onnxruntime's own tools make of them."""

import contextlib
import io
import logging
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.campaign.families import pick
from tests.oracles.onnx_graphs import Builder


class Layered(NamedTuple):
    """`layers` names the tensor that each layer gives, after its activation."""

    graph: onnx.ModelProto
    layers: list[str]
    size: int
    has_shortcut: bool = False  # a layer that sums two products


def builder(rng, *shape):
    return Builder(["batch", *shape], opset=21, seed=rng.integers(1 << 62))


def finished(g, output):
    """The tools want the output's type to be stated."""
    model = g.model(output)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def affine(rng, g, x, weights, bias):
    """x @ weights + bias, in one of the ways that exporters write it."""
    weights, bias = np.float32(weights), np.float32(bias)
    if rng.random() < 0.5:
        return g.Add(g.MatMul(x, weights), bias)
    return g.Gemm(x, weights.T.copy(), bias, transB=1)


def _activated(rng, g, x):
    kind = rng.random()
    if kind < 0.6:
        return g.Relu(x)
    if kind < 0.7:
        return g.Clip(x, 0.0, pick(rng, (1.0, 6.0)))
    return pick(rng, (g.Sigmoid, g.Tanh, g.LeakyRelu))(x)


def _dense(rng, g, x, size, width, scale=1.0):
    weights, bias = g.random(size, width) * np.float32(scale / size**0.5), g.random(width)
    kind = rng.random()
    if kind < 0.15:  # as training leaves them, and so that a quantiser's range starts at 0
        weights = np.abs(weights)
    elif kind < 0.25:  # a neuron that has died, with a bias that dwarfs its weights
        weights[:, 0] *= 10 ** rng.uniform(-7, -3)
    if rng.random() < 0.1:
        return g.Gemm(x, weights, bias, alpha=pick(rng, (1.0, 0.5)), beta=pick(rng, (0.5, 2.0)))
    if rng.random() < 0.15:
        return g.MatMul(x, weights)
    x = affine(rng, g, x, weights, bias)
    return g.normalised(x, width) if rng.random() < 0.1 else x


def perceptron(rng, hidden, last_scale=1.0):
    """All hidden layers have one width, so that a wrong pairing of them is not refused."""
    size, width = pick(rng, (1, 2, 3, 8)), int(rng.integers(2, 5))
    g = builder(rng, size)
    layers, x, has_shortcut = [], g.x, False
    for _ in range(hidden):
        total, kind = _dense(rng, g, x, width if layers else size, width), rng.random()
        if len(layers) > 1 and kind < 0.2:
            total, has_shortcut = g.Add(total, _dense(rng, g, layers[-2], width, width)), True
        elif layers and kind < 0.4:
            total = g.Add(total, x)
        layers.append(x := _activated(rng, g, total))
    layers.append(_dense(rng, g, x, width if layers else size, width, last_scale))
    return Layered(finished(g, layers[-1]), layers, size, has_shortcut)


def _convolved(rng, g, x, channels):
    k = pick(rng, (1, 1, 3))
    x = g.Conv(x, g.random(2, channels, k, k) / np.float32(k), g.random(2), pads=[k // 2] * 4)
    return g.normalised(x, 2) if rng.random() < 0.35 else x


def _pooled(rng, g, x):
    """Return the tensor and its side, from one of side 3."""
    kind, ceil = rng.random(), int(rng.random() < 0.6)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": ceil}
    if kind < 0.45:
        return g.AveragePool(x, count_include_pad=int(rng.random() < 0.6), **window), 1 + ceil
    if kind < 0.65:
        return g.MaxPool(x, **window), 1 + ceil
    return (g.GlobalAveragePool(x), 1) if kind < 0.8 else (x, 3)


def convolutional(rng, hidden):
    """With no hidden layer, it is one convolution and perhaps a pool."""
    g = builder(rng, 1, 3, 3)
    layers, x, has_shortcut = [], g.x, False
    for _ in range(hidden):
        total, kind = _convolved(rng, g, x, 2 if layers else 1), rng.random()
        if layers and kind < 0.4:
            total, has_shortcut = g.Add(total, _convolved(rng, g, g.x, 1)), True
        elif layers and kind < 0.6:
            total = g.Add(total, x)
        layers.append(x := _activated(rng, g, total))
    x, side = _pooled(rng, g, x if hidden else _convolved(rng, g, x, 1))
    if hidden:
        layers.append(x := _dense(rng, g, g.Flatten(x), 2 * side * side, 3))
    return Layered(finished(g, x), layers, 9, has_shortcut)


def cancelling(rng, channels=256):
    """A Conv and a BatchNormalization whose sums nearly vanish at 1, so that every error shows."""
    g = builder(rng, 1, 1, 1)
    weights, bias, scale, variance = np.float32(rng.uniform(1, 1.2, (4, channels)))
    x = g.Conv(g.x, weights.reshape(-1, 1, 1, 1), -bias)
    x = g.BatchNormalization(x, scale, 0 * bias, 0 * bias, variance)
    return Layered(finished(g, x), [x], 1)


def retrained(rng, graph, share):
    """A copy whose stored tensors have each moved by up to this share."""
    copy = _copy(graph)
    for tensor in copy.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.ndim:
            moved = np.float32(values * rng.uniform(1 - share, 1 + share, values.shape))
            tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
    return copy


def in_fp16(rng, graph):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    spared = pick(rng, (None, None, None, ["Add"], ["Relu"], ["BatchNormalization"], ["Gemm"]))
    with _quietly():
        return convert_float_to_float16(
            _copy(graph), keep_io_types=bool(rng.random() < 0.7), op_block_list=spared
        )


def quantised(rng, graph, rows, as_operators=False):
    """Weights are unsigned or have 7 bits, so that no processor saturates their products."""
    from onnxruntime import quantization as tools

    kinds = tools.QuantType
    options = {
        "activation_type": pick(
            rng, (*[kinds.QInt8, kinds.QUInt8] * 2, kinds.QInt16, kinds.QUInt16)
        ),
        "per_channel": bool(rng.random() < 0.5),
        "reduce_range": True,
        "extra_options": {
            "ActivationSymmetric": bool(rng.random() < 0.15),
            "DedicatedQDQPair": bool(rng.random() < 0.1),
            "QuantizeBias": bool(rng.random() < 0.9),
        },
    }
    if as_operators:  # these have 8 bits, and an integer bias
        options["activation_type"] = pick(rng, (kinds.QInt8, kinds.QUInt8))
        options |= {"quant_format": tools.QuantFormat.QOperator, "extra_options": {}}
    if options["activation_type"] == kinds.QUInt8 and rng.random() < 0.4:
        options |= {"weight_type": kinds.QUInt8, "reduce_range": False}
    if rng.random() < 0.15:
        options["op_types_to_quantize"] = ["Conv", "Gemm", "MatMul"]
    shape = [-1, *(axis.dim_value for axis in graph.graph.input[0].type.tensor_type.shape.dim[1:])]

    class Samples(tools.CalibrationDataReader):
        feeds = iter([{"x": np.float32(rows).reshape(shape)}])

        def get_next(self):
            return next(self.feeds, None)

    return _converted(graph, lambda *paths: tools.quantize_static(*paths, Samples(), **options))


def quantised_dynamically(rng, graph):
    from onnxruntime import quantization as tools

    options = {"per_channel": bool(rng.random() < 0.5), "weight_type": tools.QuantType.QUInt8}
    return _converted(graph, lambda *paths: tools.quantize_dynamic(*paths, **options))


def fused(graph):
    """The graph as onnxruntime saves it, after all but the rewrites for one processor."""
    import onnxruntime as ort

    def optimise(source, target):
        options = ort.SessionOptions()
        options.log_severity_level, options.optimized_model_filepath = 4, str(target)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        ort.InferenceSession(source, options)

    return _converted(graph, optimise)


def _converted(graph, tool):
    with tempfile.TemporaryDirectory(prefix="campaign-") as folder, _quietly():
        paths = Path(folder, "a.onnx"), Path(folder, "b.onnx")
        onnx.save(graph, paths[0])
        tool(*paths)
        return onnx.load(paths[1])


def on_grid(g, x, scale, zero=0):
    grid = np.float32(scale), np.uint8(zero)
    return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)


def quantised_again(rng, graph):
    """A copy with one more quantiser at its end, as where two quantised models are joined."""
    copy, grid = _copy(graph), ["again_scale", "again_zero"]
    values = np.float32(rng.uniform(0.02, 0.1)), np.uint8(rng.integers(100, 150))
    copy.graph.initializer.extend(map(numpy_helper.from_array, map(np.array, values), grid))
    output = copy.graph.output[0]
    copy.graph.node.append(helper.make_node("QuantizeLinear", [output.name, *grid], ["again_q"]))
    copy.graph.node.append(helper.make_node("DequantizeLinear", ["again_q", *grid], ["again"]))
    output.name = "again"
    return copy


def counterpart(original, copy, tensor):
    """The name that a tensor of the original has in a converted copy, whose tool keeps names.

    If the quantiser has dropped its node, an activation that the range makes needless, the name has
    passed to the node before, and the dequantised value is the one that stands for it.
    """
    was, made_by = ({n.output[0]: n.op_type for n in m.graph.node} for m in (original, copy))
    if made_by[tensor] not in (was[tensor], "Cast", "DequantizeLinear"):
        for kind in ("QuantizeLinear", "DequantizeLinear"):
            readers = (n for n in copy.graph.node if n.op_type == kind and n.input[0] == tensor)
            tensor = next(readers).output[0]
    return tensor


def _copy(graph):
    return onnx.ModelProto.FromString(graph.SerializeToString())


@contextlib.contextmanager
def _quietly():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
