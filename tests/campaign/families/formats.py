"""TFLite files against LiteRT, and ONNX's integer and fixed-point forms against onnxruntime."""

import numpy as np
import onnx

from tests.campaign.families import pick
from tests.campaign.families.converted import box_and_data, case_of
from tests.campaign.files import lite_models, models
from tests.campaign.files.case import LEVELS, Model, play_of
from tests.oracles import tflite_files


class Lite(Model):
    """A TFLite file, whose levels are LiteRT's kinds of kernels.

    The first level is the graph as written. For integers, that is `written`: float operators
    between LiteRT's own quantisers.

    Args:
        image: The input's (channels, height, width), if the case's points are in that order.
    """

    def __init__(self, file, written=None, image=None):
        self.content, self.on_grid, self.image = file.content(), False, image
        self.written = written.content() if written else self.content

    def __repr__(self):
        return f"a TFLite file: {self.content.hex()}"

    def save(self, stem):
        path = stem.with_suffix(".tflite")
        path.write_bytes(self.content)
        return path

    def run(self, points, level=LEVELS[0]):
        if self.image:
            points = np.moveaxis(points.reshape(-1, *self.image), 1, -1).reshape(len(points), -1)
        if level == LEVELS[0]:
            return tflite_files.run(self.written, points)
        kernels = tflite_files.KERNELS[int(level) % len(tflite_files.KERNELS)]
        return tflite_files.run(self.content, points, kernels)

    run_with_every_rounding = run


class OneAtATime(Model):
    """A dynamic quantiser would share its scale among the rows of a batch."""

    def run(self, points, level=LEVELS[0]):
        return np.vstack([Model.run(self, row[None], level) for row in points])


class IntegerEnds(Model):
    """The file lacks the graph's first QuantizeLinear and its last DequantizeLinear."""

    def save(self, stem):
        graph = onnx.shape_inference.infer_shapes(self.graph)
        nodes = graph.graph.node
        first = [node for node in nodes if "x" in node.input]
        last = next(node for node in nodes if self.tensor in node.output)
        if [node.op_type for node in (*first, last)] != ["QuantizeLinear", "DequantizeLinear"]:
            return super().save(stem)
        for end, node, name in (
            (graph.graph.input[0], first[0], first[0].output[0]),
            (graph.graph.output[0], last, last.input[0]),
        ):
            zero = next(each for each in graph.graph.initializer if each.name == node.input[2])
            end.name, end.type.tensor_type.elem_type = name, zero.data_type
            nodes.remove(node)
        return Model(graph).save(stem)


def tflite(rng):
    """A float model, in TFLite or channels-first in ONNX, against a changed or quantised copy."""
    g, twin = lite_models.network(rng)
    shape = g.graph.tensors[g.x].shape
    box, data = box_and_data(rng, int(np.prod(shape)))
    a, claim, image = Lite(g), {}, None
    if twin and rng.random() < 0.5:
        a, claim, image = Model(twin), {"channels_last": "B"}, (shape[3], *shape[1:3])
    if rng.random() < 0.4:
        share = pick(rng, (0, 1e-3, 0.1))
        copy = g.with_weights(lambda w: w * rng.uniform(1 - share, 1 + share, w.shape))
        return case_of(rng, a, Lite(copy, image=image), box, 0, **claim)
    settings = pick(rng, ("int8", "int8", "uint8")), rng.random() < 0.7, rng.random() < 0.3
    files = (tflite_files.quantised(g, data, *settings, simulated=s) for s in (False, True))
    b = Lite(*files, image=image)
    return case_of(rng, a, b, box, 2 * np.abs(b.run(data) - a.run(data)).max() + 0.01, **claim)


def integer_forms(rng):
    """QOperator, integer ends, dynamic quantisation, and a graph that onnxruntime has fused."""
    make = pick(rng, (models.perceptron, models.perceptron, models.convolutional))
    network, kind = make(rng, pick(rng, (0, 0, 1, 2))), rng.random()
    box, data = box_and_data(rng, network.size)
    if kind < 0.55:
        copy = models.quantised(rng, network.graph, data, as_operators=kind < 0.4)
        b = pick(rng, (Model, IntegerEnds))(copy) if kind < 0.4 else IntegerEnds(copy)
    elif kind < 0.85:
        b = OneAtATime(models.quantised_dynamically(rng, network.graph))
    else:
        b = Model(models.fused(models.retrained(rng, network.graph, 0.01)))
    a = Model(network.graph)
    return case_of(rng, a, b, box, play_of(a, b, data))


def fixed_point(rng):
    """Floor, Ceil, Round or a clipped quantiser, before or after each activation."""
    size, hidden = pick(rng, (1, 2, 8)), pick(rng, (0, 1, 1, 2))
    a, b = models.builder(rng, size), models.builder(rng, size)
    x, y = a.x, _in_fixed_point(rng, b, b.x)
    for layer in range(hidden + 1):
        parameters = a.random(3 if layer else size, 3), a.random(3)
        x, y = a.Gemm(x, *parameters), b.Gemm(y, *parameters)
        y = _in_fixed_point(rng, b, y) if rng.random() < 0.6 else y
        if layer < hidden:
            x, y = a.Relu(x), _in_fixed_point(rng, b, b.Relu(y))
    box, data = box_and_data(rng, size)
    a, b = Model(models.finished(a, x)), Model(models.finished(b, y))
    return case_of(rng, a, b, box, play_of(a, b, data))


def _in_fixed_point(rng, g, x):
    steps, kind = pick(rng, (8.0, 10.0, 64.0, 1024.0)), rng.random()
    if kind < 0.25:
        grid = np.float32(1 / steps), np.int8(rng.integers(-3, 4))
        return g.DequantizeLinear(
            g.Clip(g.QuantizeLinear(x, *grid), np.int8(-64), np.int8(63)), *grid
        )
    x = g.Mul(x, steps)
    x = g.Floor(g.Add(x, 0.5)) if kind < 0.4 else pick(rng, (g.Floor, g.Ceil, g.Round))(x)
    x = g.Clip(x, -2 * steps, 2 * steps - 1) if rng.random() < 0.3 else x
    return g.Div(x, steps)
