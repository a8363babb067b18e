"""Rounded values that are read more than once.

A runtime that computes half-precision nodes in float32 skips a rounding for some of a value's
readers and not for others: onnxruntime rounds for a Gather, and not for a Relu beside it. The
rounding's own noise stands for what the first reader gets. Any other gets either the unrounded or
the rounded value too, and these are within one rounding error of each other, measured on either.

Stages that only select commute with rounding, so the choice may as well fall after them.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.form import Noise
from reludiff.lowering.noise import absolute_map, error, in_turn
from reludiff.network import Network, Round, Stage
from reludiff.network.stages import only_selects


def fork_noises(network: Network) -> dict[Stage, Noise]:
    """Bound what each later reader's sums can differ by, before any error of its own."""
    roundings: dict[int, tuple[float, float]] = {}  # by value: unit roundoff, smallest normal
    is_read: set[int] = set()
    noises: dict[Stage, Noise] = {}
    for value, stage in enumerate(network.stages, 1):
        for source, linear in stage.terms:
            if source in roundings and source in is_read:
                roundoff, smallest = roundings[source]
                flushed = np.full((1, linear.input_size), smallest)
                absolute = absolute_map(linear, flushed)[0]
                noise = error(stage.bias, of_terms=roundoff, absolute=absolute)
                noises[stage] = in_turn(noises.get(stage), noise)
            is_read.add(source)
        inherited = [roundings[source] for source, _ in stage.terms if source in roundings]
        if isinstance(stage.activation, Round):
            roundings[value] = stage.activation.unit_roundoff, stage.activation.smallest_normal
        elif inherited and only_selects(stage):
            roundings[value] = max(u for u, _ in inherited), max(least for _, least in inherited)
    return noises
