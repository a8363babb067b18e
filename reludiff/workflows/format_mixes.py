"""Which mixes of per-layer formats are worth a proof. Sampling ranks them, and proves nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from reludiff.network import Network
from reludiff.network.stages import only_selects
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.number_formats import Rounder, number_format
from reludiff.transforms.parameters import layer_tensors
from reludiff.transforms.truncate import round_layers

UNCHANGED = number_format("fp32")


class Rung(NamedTuple):
    """One layer in one format, with the mean squared change that it alone makes to the outputs."""

    format: Rounder
    bits: int
    error: float


Ladders: TypeAlias = Mapping[int, Sequence[Rung]]
Mix: TypeAlias = dict[int, Rung]


def storage_bits(tensors: Sequence[Floats], number: Rounder) -> int:
    """Count the bits that a layer's tensors take in a format."""
    return sum(map(number.bits, tensors))


def build_ladders(
    network: Network,
    layers: set[int],
    formats: Sequence[Rounder],
    samples: Floats,
    check_time: Callable[[], object],
) -> Iterator[tuple[int, list[Rung]]]:
    """Yield each layer's formats from fp32 downwards, less those that a smaller one matches."""
    tensors = layer_tensors(network)
    stages_only = replace(network, model=None)
    outputs = network(samples)
    for layer in sorted(layers):
        top = Rung(UNCHANGED, storage_bits(tensors[layer], UNCHANGED), 0.0)
        rungs: list[Rung] = []
        # Changing stages is quicker, but a recurrent layer's own stage only gathers its steps.
        quickest = network if only_selects(network.stages[network.layers[layer]]) else stages_only
        for number in sorted(formats, key=lambda number: storage_bits(tensors[layer], number)):
            check_time()
            try:
                copy = round_layers(quickest, {layer: number}, network.name)
            except InputError:  # a weight overflows this format
                continue
            with np.errstate(all="ignore"):
                error = float(np.mean((copy(samples) - outputs) ** 2))
            rung = Rung(number, storage_bits(tensors[layer], number), error)
            if rung.bits < top.bits and not (rungs and _matches(rungs[-1], rung)):
                rungs = [*(other for other in rungs if other.bits < rung.bits), rung]
        yield layer, [top, *reversed(rungs)]


def descent(ladders: Ladders) -> list[Mix]:
    """List ever smaller mixes. Each lowers the one layer that adds the least error per bit saved.

    Rounding errors of different layers are nearly independent, so their squares add up.
    """
    mix = {layer: ladder[0] for layer, ladder in ladders.items()}
    mixes = []
    while steps := [
        ((rung.error - mix[layer].error) / (mix[layer].bits - rung.bits), layer, rung)
        for layer, ladder in ladders.items()
        for rung in ladder
        if rung.bits < mix[layer].bits
    ]:
        _, layer, rung = min(steps, key=lambda step: step[0])
        mix = mix | {layer: rung}
        mixes.append(mix)
    return mixes


def _matches(smaller: Rung, larger: Rung) -> bool:
    """Equal errors, as in a layer that no sample reaches, tell nothing: both formats stay."""
    return smaller.error < larger.error
