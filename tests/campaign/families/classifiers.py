"""Top-1 and confidence, on the ways in which classifiers end."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from tests.campaign.families import pick
from tests.campaign.files import models
from tests.campaign.files.case import (
    Box,
    Case,
    Model,
    as_they_come,
    play_of,
    with_epsilon,
    with_some_outputs,
    with_strategy,
)

_INPUTS, _WIDTH = 2, 4


class Head(NamedTuple):
    """`add(g, logits, classes)` gives the output.

    Attributes:
        probabilities: From the outputs; None where they are logits.
        step: The widest gap between two values of a rounding in the head.
        on_grid: The outputs come straight from that rounding.
        has_logits: `logits=True` means the tensor that the head starts from.
    """

    add: Callable
    probabilities: Callable | None = None
    step: float = 0.0
    on_grid: bool = False
    has_logits: bool = False


def _half(g, x):
    return g.Cast(g.Cast(x, to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT)


def _turned(g, x, classes):
    return g.Gather(x, np.roll(np.arange(classes), 1), axis=1)


_LOGITS = Head(lambda g, z, n: z)
_SOFTMAX = Head(lambda g, z, n: g.Softmax(z), as_they_come, has_logits=True)
_HEADS = (
    _LOGITS,
    _SOFTMAX,
    Head(lambda g, z, n: g.LogSoftmax(z), np.exp, has_logits=True),
    Head(lambda g, z, n: g.Sigmoid(z), as_they_come),
    Head(
        lambda g, z, n: models.on_grid(g, g.Softmax(z), 1 / 255), as_they_come, 1 / 255, True, True
    ),
    Head(
        lambda g, z, n: models.on_grid(g, g.Softmax(z), 1 / 256), as_they_come, 1 / 256, True, True
    ),
    Head(lambda g, z, n: models.on_grid(g, g.Sigmoid(z), 1 / 256), as_they_come, 1 / 256, True),
    Head(lambda g, z, n: _half(g, g.Softmax(z)), as_they_come, 2**-11, True, True),
    Head(lambda g, z, n: _turned(g, g.Softmax(z), n), as_they_come),
    Head(lambda g, z, n: _turned(g, g.LogSoftmax(z), n), np.exp),
    Head(lambda g, z, n: g.Mul(g.Softmax(z), 100.0), lambda y: y / 100),
    Head(lambda g, z, n: g.Softmax(g.Div(z, 2.0)), as_they_come),
    Head(lambda g, z, n: g.Reshape(g.Softmax(g.Reshape(z, [-1, 1, n])), [-1, n]), as_they_come),
    Head(lambda g, z, n: models.on_grid(g, z, 0.1, 128), None, 0.1, True),
    Head(lambda g, z, n: g.Softmax(models.on_grid(g, z, 0.1, 128)), as_they_come, 0.1),
)


def _second_class(g, z, classes):
    return g.Sigmoid(g.MatMul(z, [[-1.0], [1.0]]))


def _both_classes(g, z, classes):
    p = _second_class(g, z, classes)
    return g.Concat(g.Sub(1.0, p), p, axis=1)


_ONE_SIGMOID, _TWO_CLASS = Head(_second_class, as_they_come), Head(_both_classes, as_they_come)


def _weights(rng, centre, classes, gaps, overtaking):
    """Two networks' weights and biases. A's logits at the centre are some of these gaps apart.

    `overtaking` is the chance that another class is ahead of A's best, or its worst, in B.
    """
    first, bias = rng.normal(size=(_INPUTS, _WIDTH)), rng.normal(size=_WIDTH)
    last = rng.normal(size=(_WIDTH, classes)) * pick(rng, (1e-4, 0.01, 1, 1))
    behind = np.cumsum([0, *rng.choice(gaps, classes - 1)])
    logits = pick(rng, (0, 0, 3, 8, 22)) - rng.permutation(behind)
    last_bias = logits - np.maximum(centre @ first + bias, 0) @ last
    changed = last * (1 + pick(rng, (0, 1e-4, 1e-2)) * rng.normal(size=last.shape))
    moved = last_bias.copy()
    if rng.random() < overtaking:
        loser = logits.argmax() if rng.random() < 0.8 else logits.argmin()
        winner = (loser + rng.integers(1, classes)) % classes
        moved[winner] += logits[loser] - logits[winner] + pick(rng, (1e-3, 0.5))
    return (first, bias, last, last_bias), (first, bias, changed, moved)


def _classifier(rng, weights, head, logits):
    g = models.builder(rng, _INPUTS)
    z = models.affine(rng, g, g.Relu(models.affine(rng, g, g.x, *weights[:2])), *weights[2:])
    graph = models.finished(g, head.add(g, z, len(weights[-1])))
    return Model(graph, z) if logits else Model(graph, on_grid=head.on_grid)


@cache
def _exported(classes, zipmap):
    """Fitting and exporting are slow, so each shape is exported once and given other weights."""
    from skl2onnx import to_onnx
    from sklearn.neural_network import MLPClassifier

    x = np.eye(classes, _INPUTS, dtype=np.float32)
    with warnings.catch_warnings(action="ignore"):
        fitted = MLPClassifier((_WIDTH,), max_iter=1, random_state=0).fit(x, range(classes))
        return to_onnx(fitted, x, options={"zipmap": zipmap}).SerializeToString()


def _from_scikit_learn(weights, zipmap):
    classes = len(weights[-1])
    if classes == 2:  # it has one logit, for the second class
        weights = (*weights[:2], *(np.diff(each) for each in weights[2:]))
    named = dict(
        zip(("coefficient", "intercepts", "coefficient1", "intercepts1"), weights, strict=True)
    )
    graph = onnx.ModelProto.FromString(_exported(classes, zipmap))
    for tensor in graph.graph.initializer:
        if tensor.name in named:
            values = np.float32(named.pop(tensor.name)).reshape(tensor.dims)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    assert not named
    zipped = [node.input[0] for node in graph.graph.node if node.op_type == "ZipMap"]
    return Model(graph, zipped[0] if zipmap else graph.graph.output[1].name)


def _converted(rng, weights, box):
    """One of the two is what onnxruntime's own tools make of a classifier."""
    head, data = pick(rng, (_SOFTMAX, *_HEADS[:4])), box.points()
    a, b = (_classifier(rng, each, head, False) for each in weights)
    if rng.random() < 0.6:
        copy = Model(models.quantised(rng, b.graph, np.vstack([data, data * 0.9])))
    else:
        copy = Model(models.in_fp16(rng, b.graph))
    pair = (a, copy)[:: pick(rng, (1, 1, 1, -1))]
    return Case(*pair, [box], {"top1": True}, play_of(b, copy, data), head.probabilities)


def _pair(rng, gaps, overtaking):
    centre, classes = rng.uniform(-1, 1, _INPUTS), pick(rng, (2, 3, 3, 4))
    box = Box.around(centre, pick(rng, (0, 1e-4, 1e-4, 0.01, 0.2)))
    weights = _weights(rng, centre, classes, gaps, overtaking)
    if rng.random() < 0.15:
        zipmap = bool(rng.random() < 0.5)
        a, b = (_from_scikit_learn(each, zipmap) for each in weights)
        return Case(a, b, [box], {"top1": True}, probabilities=as_they_come)
    if classes == 2 and rng.random() < 0.1:
        a, b = (_classifier(rng, each, _ONE_SIGMOID, False) for each in weights)
        return Case(a, b, [box], {"top1": True}, probabilities=as_they_come)
    if rng.random() < 0.15:
        return _converted(rng, weights, box)
    choices = (*_HEADS, *[_TWO_CLASS] * 3 * (classes == 2))
    last = pick(rng, (*choices, *(head for head in _HEADS if head.on_grid)))
    first = pick(rng, (last, last, _SOFTMAX, _LOGITS, pick(rng, choices)))
    if first.has_logits and last.has_logits and rng.random() < 0.3:
        a, b = (_classifier(rng, *each, True) for each in zip(weights, (first, last), strict=True))
        return Case(a, b, [box], {"top1": True, "logits": True})
    a, b = (_classifier(rng, *each, False) for each in zip(weights, (first, last), strict=True))
    return Case(a, b, [box], {"top1": True}, first.step + last.step, first.probabilities)


def heads(rng):
    """Logits so close that rounding ties their outputs, or so far apart that those saturate."""
    gaps = pick(rng, ((1e-7, 3e-4, 2e-3, 5e-3), (2e-3, 0.03, 1, 3), (1, 8, 30, 120)))
    case = _pair(rng, gaps, overtaking=0.15)
    case = with_some_outputs(rng, with_strategy(rng, case), least=2)
    if rng.random() < 0.15:
        return with_epsilon(
            rng, replace(case, claim={k: v for k, v in case.claim.items() if k != "top1"})
        )
    return case.asking(argmin=True) if rng.random() < 0.25 else case


def confidence(rng):
    """Just below A's confidence where B picks another class, or above it, or a round number."""
    case = _pair(rng, (5e-3, 0.3, 1, 1, 2, 3, 5, 8), overtaking=0.7)
    case = with_some_outputs(rng, with_strategy(rng, case), least=2)
    if case.probabilities is None and rng.random() < 0.2:  # the least probability is no confidence
        case = case.asking(argmin=True)
    runs = case.runs(case.points)
    changed, room = runs.confidences()[runs.surely_changed()], 1.1 * (runs.slack + case.play)
    level = pick(rng, (0.3, 0.6, 0.9, 0.99))
    if changed.size and rng.random() < 0.85:
        level = changed.max() + pick(rng, (-room, -room, room + 0.02))
    return case.asking(confidence=float(np.clip(level, 0.01, 0.999)))
