"""Rounded values that are read more than once.

A runtime that computes half-precision nodes in float32 skips a rounding for some of a value's
readers and not for others: onnxruntime rounds for a Gather, and not for a Relu beside it. The
rounding's own noise stands for what the first reader gets. Any other gets either the unrounded or
the rounded value too, and these are within one rounding error of each other, measured on either.

Stages that only select commute with rounding, so the choice may as well fall after them.
"""

from __future__ import annotations

import numpy as np

from reludiff.lowering.builder import selection
from reludiff.lowering.form import Noise
from reludiff.lowering.noise import absolute_map, error, in_turn
from reludiff.network import Clip, MaxPool, Network, Relu, Round, Stage


def fork_noises(network: Network) -> dict[Stage, Noise]:
    """Bound what each later reader's sums can differ by, before any error of its own."""
    roundings: dict[int, Round] = {}  # by value
    is_read: set[int] = set()
    noises: dict[Stage, Noise] = {}
    for value, stage in enumerate(network.stages, 1):
        for source, linear in stage.terms:
            if source in roundings and source in is_read:
                rounding = roundings[source]
                flushed = np.full((1, linear.input_size), rounding.smallest_normal)
                absolute = absolute_map(linear, flushed)[0]
                noise = error(stage.bias, of_terms=rounding.unit_roundoff, absolute=absolute)
                noises[stage] = in_turn(noises.get(stage), noise)
            is_read.add(source)
        if isinstance(stage.activation, Round):
            roundings[value] = stage.activation
        elif _only_selects(stage) and all(source in roundings for source, _ in stage.terms):
            roundings[value] = roundings[stage.terms[0].source]
    return noises


def _only_selects(stage: Stage) -> bool:
    return (
        isinstance(stage.activation, Relu | Clip | MaxPool | None)
        and bool(stage.terms)
        and not stage.bias.any()
        and all(selection((term,)) is not None for term in stage.terms)
    )
