"""Random float TFLite networks, some with the channels-first ONNX graph that they came of."""

import numpy as np

from tests.campaign.families import pick
from tests.campaign.files import models
from tests.oracles.tflite_files import RELU, RELU6, SAME, VALID, Builder


def network(rng):
    """Return a builder, and the ONNX graph or None."""
    return _perceptron(rng) if rng.random() < 0.4 else _convolutional(rng)


def _perceptron(rng):
    size = pick(rng, (1, 2, 8))
    g = Builder([1, size], rng.integers(1 << 62))
    x = g.x
    for _ in range(pick(rng, (0, 1, 2))):
        fused = pick(rng, (0, RELU, RELU, RELU6))
        y = g.FULLY_CONNECTED(x, g.random(3, size), g.random(3), fusedActivationFunction=fused)
        y = y if fused else pick(rng, (g.LOGISTIC, g.TANH, lambda z: g.LEAKY_RELU(z, alpha=0.1)))(y)
        x, size = g.ADD(x, y) if size == 3 else y, 3
    x = g.FULLY_CONNECTED(x, g.random(3, size), g.random(3))
    if rng.random() < 0.2:
        g.SOFTMAX(x, beta=pick(rng, (1.0, 0.5)))
    return g, None


def _convolutional(rng):
    """Averages are of an odd count, since LiteRT breaks their ties in a way of its own."""
    channels = pick(rng, (2, 3))
    g, twin = (
        Builder([1, 3, 3, channels], rng.integers(1 << 62)),
        models.builder(rng, channels, 3, 3),
    )
    x, y = g.x, twin.x
    for _ in range(pick(rng, (1, 1, 2))):
        side, fused = pick(rng, (1, 2, 3)), pick(rng, (0, RELU, RELU6))
        window = {"strideH": 1, "strideW": 1, "padding": SAME, "fusedActivationFunction": fused}
        pads, bias = [(side - 1) // 2] * 2 + [side // 2] * 2, g.random(channels)
        if rng.random() < 0.3:
            weights = g.random(1, side, side, channels)
            x = g.DEPTHWISE_CONV_2D(x, weights, bias, depthMultiplier=1, **window)
            y = twin.Conv(y, weights.transpose(3, 0, 1, 2), bias, pads=pads, group=channels)
        else:
            weights = g.random(channels, side, side, channels) / np.float32(side)
            x = g.CONV_2D(x, weights, bias, **window)
            y = twin.Conv(y, weights.transpose(0, 3, 1, 2), bias, pads=pads)
        y = {0: y, RELU: twin.Relu(y), RELU6: twin.Clip(y, 0.0, 6.0)}[fused]
    whole = {"filterHeight": 3, "filterWidth": 3, "strideH": 1, "strideW": 1, "padding": VALID}
    if rng.random() < 0.5:
        x, y = g.AVERAGE_POOL_2D(x, **whole), twin.GlobalAveragePool(y)
    else:
        x, y = g.MAX_POOL_2D(x, **whole), twin.GlobalMaxPool(y)
    g.RESHAPE(x, [1, channels])
    return g, models.finished(twin, twin.Flatten(y))
