"""Random ONNX graphs, with onnxruntime as the oracle, so that the reader is on trial as well."""

import numpy as np
from onnx import numpy_helper

from reludiff.claim.region import Box
from reludiff.formats.onnx import from_model
from tests.campaign.case import Case, farthest
from tests.campaign.families import pick
from tests.formats.onnx.graphs import Graph, run
from tests.oracles import exact

_SHAPE = [1, 2, 2, 2]


def _spread(g, x):
    return g.Expand(x, _SHAPE)


def _quantised(g, x):
    grid = np.float32(g.rng.uniform(0.01, 0.1)), np.int8(g.rng.integers(-20, 20))
    return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)


def _padded(g, x):
    mode = pick(g.rng, ("constant", "reflect", "edge", "wrap"))
    return g.Slice(g.Pad(x, [0, 0, 1, 0, 0, 0, 0, 0], mode=mode), [0], [2], [2])


def _swapped(g, x):
    return g.Concat(*g.Split(x, axis=1, num_outputs=2, outputs=2)[::-1], axis=1)


# Each maps a tensor of _SHAPE to another.
_BLOCKS = (
    lambda g, x: g.Conv(x, g.random(2, 2, 2, 2), g.random(2), pads=[1, 0, 0, 1]),
    lambda g, x: g.Conv(x, g.random(2, 1, 1, 1), group=2),
    lambda g, x: g.Reshape(g.Gemm(g.Flatten(x), g.random(8, 8), g.random(8), alpha=0.3), _SHAPE),
    lambda g, x: g.MatMul(x, g.random(2, 2)),
    lambda g, x: g.MatMul(g.random(2, 2), x),
    lambda g, x: g.normalised(x, 2),
    lambda g, x: g.Add(x, g.Relu(g.Mul(x, g.random(2, 1, 1)))),
    lambda g, x: g.Sub(g.random(2), g.Div(x, g.positive(2, 1))),
    lambda g, x: g.Sum(g.Neg(x), g.Transpose(x, perm=[0, 3, 1, 2]), g.random(2)),
    lambda g, x: g.AveragePool(x, kernel_shape=[2, 2], pads=[0, 1, 1, 0]),
    lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
    lambda g, x: _spread(g, pick(g.rng, (g.GlobalAveragePool, g.GlobalMaxPool))(x)),
    lambda g, x: _spread(g, pick(g.rng, (g.ReduceMean, g.ReduceSum, g.ReduceMax))(x, [1])),
    lambda g, x: g.Unsqueeze(g.Gather(g.Squeeze(g.Dropout(x), [0]), [1, 0], axis=2), [0]),
    lambda g, x: pick(g.rng, (g.Relu, g.Sigmoid, g.Tanh, g.Softplus, g.Identity))(x),
    lambda g, x: pick(g.rng, (g.Softmax, g.LogSoftmax))(x, axis=int(g.rng.integers(1, 4))),
    lambda g, x: g.LeakyRelu(x, alpha=0.1),
    lambda g, x: g.PRelu(x, g.random(2, 1, 1)),
    lambda g, x: g.Clip(x, -0.5, 0.7),
    lambda g, x: pick(g.rng, (g.Max, g.Min))(x, g.random(2)),
    lambda g, x: g.Cast(g.Cast(x, to=10), to=1),  # float16, and back
    _quantised,
    _padded,
    _swapped,
)


def onnx_graphs(rng):
    """Two graphs that differ in their stored tensors, and perhaps in a last block."""
    g = Graph(_SHAPE, seed=rng.integers(1 << 62))
    x = g.x
    for _ in range(rng.integers(1, 4)):
        x = pick(rng, _BLOCKS)(g, x)
    models = [g.model(x), g.model(pick(rng, _BLOCKS)(g, x) if rng.random() < 0.5 else x)]
    for tensor in models[1].graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.ndim:
            moved = values * rng.uniform(0.95, 1.05, values.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
    a, b = (from_model(model, "random.onnx") for model in models)
    centre, radius = rng.normal(size=a.input_size), pick(rng, (0, 1e-6, 1e-2, 0.5))
    box = Box(centre - radius, centre + radius)

    def oracle(x):
        return [tuple(exact.fractions(run(model, [x])) for model in models)]

    return Case(a, b, [box], [farthest(rng, a, b, box, 1)], "float32", oracle=oracle)
