"""Copies from onnxruntime's quantiser and fp16 converter, at their outputs and hidden layers."""

import numpy as np

from tests.campaign.families import pick
from tests.campaign.files import models
from tests.campaign.files.case import (
    Box,
    Case,
    Model,
    play_of,
    with_epsilon,
    with_some_outputs,
    with_strategy,
)


def box_and_data(rng, size):
    """The data to calibrate on holds the box, so that quantisers round there and do not clip."""
    low = pick(rng, (0, -1))
    box = Box.around(rng.uniform(low + 0.1, 0.9, size), pick(rng, (0, 1e-3, 0.01, 0.1)))
    return box, np.vstack([rng.uniform(low, 1, (32, size)), box.points()])


def case_of(rng, a, b, box, play, **claim):
    case = Case(a, b, [box], claim, play)
    return with_epsilon(rng, with_some_outputs(rng, with_strategy(rng, case)))


def _network(rng, hidden):
    return pick(rng, (models.perceptron, models.perceptron, models.convolutional))(rng, hidden)


def quantiser(rng):
    """Mostly shallow networks, whose bounds are tight enough for a rewritten node to break."""
    network = _network(rng, pick(rng, (0, 0, 0, 1, 2)))
    box, data = box_and_data(rng, network.size)
    copy = models.quantised(rng, network.graph, data)
    if rng.random() < 0.1:
        copy = models.quantised_again(rng, copy)
    a, b = Model(network.graph), Model(copy)
    return case_of(rng, a, b, box, play_of(a, b, data))


def fp16(rng):
    kind = rng.random()
    if kind < 0.1:
        network = models.cancelling(rng)
    elif kind < 0.25:  # outputs about as large as float16 can hold
        network = models.perceptron(rng, 1, last_scale=pick(rng, (1e4, 1e5, 1e6)))
    else:
        network = _network(rng, pick(rng, (0, 0, 1, 2)))
    box, data = box_and_data(rng, network.size)
    if kind < 0.1:
        box = Box.around(np.ones(1), 0)
    a, b = Model(network.graph), Model(models.in_fp16(rng, network.graph))
    return case_of(rng, a, b, box, play_of(a, b, data))


def hidden_layers(rng):
    """A layer is the tensor after its activation, and the one of that name in the copy."""
    network = _network(rng, int(rng.integers(1, 4)))
    box, data = box_and_data(rng, network.size)
    layer, kind = int(rng.integers(len(network.layers))), rng.random()
    tensor = network.layers[layer]
    source = models.retrained(rng, network.graph, pick(rng, (0, 0, 0.01, 0.3)))
    if kind < 0.15:
        b, play = Model(source, tensor), 0
    else:
        copy = models.in_fp16(rng, source) if kind < 0.5 else models.quantised(rng, source, data)
        b = Model(copy, models.counterpart(source, copy, tensor))
        play = play_of(Model(source, tensor), b, data)
    a = Model(network.graph, tensor)
    if not network.has_shortcut and rng.random() < 0.2:  # then the copy's layers count alike
        a, b = b, a
    return case_of(rng, a, b, box, play, layer=layer)
