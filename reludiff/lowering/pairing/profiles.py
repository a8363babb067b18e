"""What each neuron does on a few sample points, which is what matching compares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.lowering import Kind, PlainNetwork, PlainStage
from reludiff.network import CURVES, Stencil
from reludiff.support.arrays import Floats, Indices
from reludiff.support.clock import check_time

_POINTS = 32
_AROUND = 8  # how many of the points may lie outside the box
_LEAST_REACH = 0.02  # of those points, as a share of the centre's size


class Profile(NamedTuple):
    """One stage on the sample points.

    Attributes:
        sums: (neurons, points): the values before the activation.
        channels: (channels, positions): neurons that are matched as one. A neuron that shares its
            weights with no other is a channel by itself.
    """

    kind: Kind
    sums: Floats
    channels: Indices


def sample_points(lower: Floats, upper: Floats) -> Floats:
    """Return seeded points in the box, and a few around it to tell neurons apart on a tiny one."""
    centre, radius = lower / 2 + upper / 2, upper / 2 - lower / 2
    reach = np.tile(radius, (_POINTS, 1))
    reach[:_AROUND] = np.maximum(1.5 * radius, _LEAST_REACH * np.abs(centre).max())
    return centre + reach * np.random.default_rng(0).uniform(-1, 1, reach.shape)


def profiles(network: PlainNetwork, points: Floats) -> list[Profile]:
    """Run the network without its noise."""
    values = [points]
    labels = [np.arange(network.input_size)]
    result = []
    for stage in network.stages:
        check_time()
        sums = np.tile(stage.bias, (len(points), 1))
        for source, linear in stage.terms:
            sums += linear(values[source])
        values.append(sums if stage.kind == "linear" else CURVES[stage.kind]()(sums))
        labels.append(_channel_labels(stage, labels))
        channels = np.argsort(labels[-1], kind="stable").reshape(labels[-1].max() + 1, -1)
        result.append(Profile(stage.kind, np.nan_to_num(sums.T, posinf=0, neginf=0), channels))
    return result


def _channel_labels(stage: PlainStage, earlier: list[Indices]) -> Indices:
    """Number each neuron's channel: its kernel, or for pooling and scaling the channel it reads."""
    candidates = []
    for source, linear in stage.terms:
        if isinstance(linear, Stencil):
            if len(linear.weights) > 1 and len(linear.weights) < linear.output_size:
                candidates.append(linear.kernel_of)
            read = linear.taps.max(axis=1)[linear.taps_of]
            # A neuron that reads nothing is taken to go with the one before it.
            before = np.maximum.accumulate(np.where(read >= 0, np.arange(len(read)), 0))
            candidates.append(earlier[source][read[before]])
    for candidate in candidates:
        _, labels, counts = np.unique(candidate, return_inverse=True, return_counts=True)
        if counts.min() == counts.max():
            return labels
    return np.arange(len(stage.bias))
