"""Each operator against LiteRT: equal in float32, and within a step in integers."""

import numpy as np
import pytest

import reludiff
from tests.formats.onnx.graphs import assert_close
from tests.oracles import tflite_files
from tests.oracles.tflite_files import KERNELS, RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Builder

SHAPE = [1, 5, 6, 4]


def conv(g, x, channels=4, depth=4, **options):
    options = {"strideH": 1, "strideW": 1} | options
    return g.CONV_2D(x, g.random(channels, 2, 3, depth) / 3, g.random(channels), **options)


def depthwise(g, multiplier, **options):
    weights, bias = g.random(1, 3, 2, 4 * multiplier), g.random(4 * multiplier)
    return g.DEPTHWISE_CONV_2D(g.x, weights, bias, depthMultiplier=multiplier, **options)


def pool(g, kind, padding, **options):
    window = {"filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 3}
    return getattr(g, kind)(g.x, padding=padding, **window, **options)


def image(g):
    """A tensor that the translation holds channels-first, with the input's own values."""
    return g.MAX_POOL_2D(g.x, filterHeight=1, filterWidth=1, strideH=1, strideW=1)


def flattened_by_its_own_shape(g):
    shape = g.SHAPE(g.x, dtype="int32", outType=2)
    batch = g.STRIDED_SLICE(shape, [0], [1], [1], dtype="int32", shrinkAxisMask=1)
    return g.RESHAPE(g.x, g.PACK(batch, np.int32(-1), dtype="int32", valuesCount=2))


def dequantised_weights(g):
    weights = g.tensor([3, 4], "int8", g.random(3, 4) * 30, ([0.01, 0.02, 0.03], 0))
    return g.FULLY_CONNECTED(g.x, g.DEQUANTIZE(weights), -1)


RELUS = "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"
PADS = [[0, 0], [1, 2], [2, 0], [0, 1]]
BOTH = {
    "dense": lambda g: g.FULLY_CONNECTED(
        g.x, g.random(7, 120) / 4, g.random(7), fusedActivationFunction=RELU6
    ),
    "dense rows": lambda g: g.FULLY_CONNECTED(g.x, g.random(3, 4), -1, keepNumDims=True),
    "dense pieces": lambda g: g.FULLY_CONNECTED(g.x, g.random(3, 8), g.random(3)),
    "same": lambda g: conv(
        g, g.x, 3, padding=SAME, strideH=2, strideW=4, fusedActivationFunction=RELU
    ),
    "valid": lambda g: conv(g, g.x, padding=VALID, dilationHFactor=3, dilationWFactor=2),
    "dilated": lambda g: conv(g, g.x, dilationHFactor=3, fusedActivationFunction=RELU_N1_TO_1),
    "grouped": lambda g: conv(g, g.x, 6, 2),
    "depthwise": lambda g: depthwise(g, 1, strideH=2, strideW=1, fusedActivationFunction=RELU6),
    "multiplied": lambda g: depthwise(g, 2, strideH=1, strideW=1, dilationWFactor=2),
    "average": lambda g: pool(g, "AVERAGE_POOL_2D", SAME),
    "clipped average": lambda g: pool(g, "AVERAGE_POOL_2D", VALID, fusedActivationFunction=RELU),
    "maximum": lambda g: pool(g, "MAX_POOL_2D", SAME, fusedActivationFunction=RELU_N1_TO_1),
    "mean": lambda g: g.MEAN(image(g), [1, -2], keepDims=True),
    "sum": lambda g: g.SUM(g.x, [3, 3], keepDims=False),
    "largest": lambda g: g.REDUCE_MAX(image(g), [2], keepDims=False),
    "add": lambda g: g.ADD(image(g), g.TANH(g.x), fusedActivationFunction=RELU),
    "sub": lambda g: g.SUB(g.random(6, 1), image(g)),
    "mul": lambda g: g.MUL(image(g), g.random(4)),
    "gate": lambda g: g.MUL(image(g), g.LOGISTIC(g.MEAN(g.x, [1, 2], keepDims=False))),
    "ends": lambda g: g.MINIMUM(g.MAXIMUM(image(g), g.random(4) - 1), g.random(1) + 1),
    "prelu": lambda g: g.PRELU(image(g), g.random(1, 1, 4) / 2),
    "leaky": lambda g: g.LEAKY_RELU(g.x, alpha=0.2),
    **{
        kind: lambda g, kind=kind: getattr(g, kind)(image(g))
        for kind in (*RELUS, "LOGISTIC", "TANH", "HARD_SWISH", "ELU", "ABS")
    },
    "softmax": lambda g: g.SOFTMAX(image(g), beta=0.7),
    "log softmax": lambda g: g.LOG_SOFTMAX(image(g)),
    "reshape": lambda g: g.SQUEEZE(
        g.EXPAND_DIMS(g.RESHAPE(image(g), [1, -1, 3]), [2]), squeezeDims=[2]
    ),
    "transpose": lambda g: g.TRANSPOSE(image(g), [0, 3, 1, 2]),
    "pad": lambda g: g.PAD(image(g), PADS),
    "fill": lambda g: g.PADV2(image(g), PADS, [0.5]),
    "mirror": lambda g: g.MIRROR_PAD(g.x, PADS, mode=0),
    "channels": lambda g: g.CONCATENATION(image(g), g.x, axis=-1),
    "rows": lambda g: g.CONCATENATION(g.random(1, 1, 6, 4), image(g), axis=1),
    "split": lambda g: g.SPLIT(np.int32(2), image(g), outputs=3, numSplits=3),
    "slice": lambda g: g.SLICE(image(g), [0, 1, 2, 1], [1, 2, -1, 2]),
    "strides": lambda g: g.STRIDED_SLICE(
        image(g), [0, -2, 9, 1], [1, 0, 0, -1], [1, 1, -2, 2], endMask=4, shrinkAxisMask=2
    ),
    "pack": lambda g: g.PACK(g.x, image(g), valuesCount=2, axis=-2),
}
FLOAT = {
    "div": lambda g: g.DIV(image(g), g.random(4) + 5),
    "neg": lambda g: g.NEG(g.x),
    "stored as int8": dequantised_weights,
    "shapes": flattened_by_its_own_shape,
    "halves": lambda g: g.FULLY_CONNECTED(g.x, g.DEQUANTIZE(np.float16(g.random(3, 4))), -1),
}


def built(make):
    g = Builder(SHAPE)
    make(g)
    return g, np.float32(g.rng.normal(size=(4, np.prod(SHAPE))) * 3)


@pytest.mark.parametrize("name", BOTH | FLOAT)
def test_a_float_operator_equals_litert(name, tmp_path):
    g, x = built((BOTH | FLOAT)[name])
    network = reludiff.load(g.save(tmp_path / "a.tflite"))
    assert network.hazards == network.integer_ends == ()
    for kernels in KERNELS:
        assert_close(network(x), tflite_files.run(g.content(), x, kernels))


def steps_apart(file, x, path):
    network = reludiff.load(file.save(path))
    step = file.graph.tensors[file.graph.outputs[0]].quantization.scale[0]
    assert np.ptp(network(x)) > 10 * step
    return [np.abs(network(x) - tflite_files.run(file.content(), x, k)) / step for k in KERNELS]


@pytest.mark.parametrize("name", [name for name in BOTH if name not in ("add", "gate")])
def test_an_int8_operator_is_within_a_step_of_litert(name, tmp_path):
    g, x = built(BOTH[name])
    apart = steps_apart(tflite_files.quantised(g, x), x, tmp_path / "b.tflite")
    assert np.max(apart) < 1.001
    assert np.mean(apart) < 0.3


@pytest.mark.parametrize("name", ["dense", "same", "depthwise", "average", "sub", "softmax"])
def test_a_uint8_operator_is_within_a_step_of_litert(name, tmp_path):
    g, x = built(BOTH[name])
    assert (
        np.max(steps_apart(tflite_files.quantised(g, x, "uint8"), x, tmp_path / "b.tflite")) < 1.001
    )


@pytest.mark.parametrize("name", ["dense", "dilated", "add", "gate"])
def test_an_int8_file_is_its_float_operators_between_quantisers(name, tmp_path):
    g, x = built(BOTH[name])
    network = reludiff.load(
        tflite_files.quantised(g, x, float_ends=True).save(tmp_path / "b.tflite")
    )
    simulated = tflite_files.quantised(g, x, simulated=True)
    assert np.isclose(network(x), tflite_files.run(simulated.content(), x), atol=1e-5).mean() > 0.99
    assert network.integer_ends == ()
    assert_close(reludiff.load(simulated.save(tmp_path / "c.tflite"))(x), network(x))
