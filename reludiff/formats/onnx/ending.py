"""Making the graph's outputs the output of the last stage."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.network import Activation, LogSoftmax, MaxPool, Softmax
from reludiff.support.arrays import Indices, frozen
from reludiff.support.errors import InputError


def end_with(builder: Builder, outputs: Sequence[Signal]) -> None:
    """Join flat outputs in order. If they only reorder the last stage, that stage is reordered."""
    places = np.concatenate([builder.places(x) for x in outputs])
    if places.size == 0:
        raise InputError("its output is empty")
    joined = Signal(places, places.shape, outputs[0].dtype)
    last = len(builder.stages)
    if last and builder.value_of(joined) == last:
        return
    if last and builder.value_of(Signal(np.sort(places), joined.shape, joined.dtype)) == last:
        _reorder_last_stage(builder, places - places.min())
    else:
        builder.name = "output"
        builder.places(Signal(builder.sums(joined), joined.shape, joined.dtype))


def _reorder_last_stage(builder: Builder, order: Indices) -> None:
    sums, activation = builder.stages[-1]
    if isinstance(activation, MaxPool):
        builder.stages[-1] = sums, MaxPool(activation.windows[order])
    else:
        builder.stages[-1] = sums.reordered(order), activation and _reordered(activation, order)


def _reordered(activation: Activation, order: Indices) -> Activation:
    if isinstance(activation, Softmax | LogSoftmax):
        return type(activation)(np.argsort(order)[activation.groups])
    moved = copy.copy(activation)
    for name, value in vars(activation).items():
        if np.ndim(value) == 1:  # one entry per neuron
            setattr(moved, name, frozen(value[order]))
    return moved
