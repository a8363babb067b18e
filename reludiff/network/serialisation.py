"""The bytes that identify a network's function.

Certificates and checkpoints store their hash, so for any network that a release could read they
must stay what they are. `tests/stored` holds them to that.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from reludiff.network.curves import Definition
from reludiff.network.linear import Dense, LinearMap
from reludiff.support.clock import check_time

if TYPE_CHECKING:
    from reludiff.network.stages import Network


def digest(network: Network) -> str:
    """Hash each part as its shape and its bytes: ASCII for a name, float64 for any number."""
    checksum = hashlib.sha256()
    for parts in _definitions(network):
        check_time()
        for part in parts:
            array = np.asarray(part, "S" if isinstance(part, str) else "<f8")
            checksum.update(f"{array.shape}".encode() + array.tobytes())
    return checksum.hexdigest()


def _definitions(network: Network) -> Iterator[Definition]:
    yield (network.input_size,)
    for index, feature in network.features.items():
        if feature.is_whole:
            yield (
                "whole",
                index,
                feature.least,
                feature.most,
                ascii((feature.accepted, feature.words)),
            )
    for stage in network.stages:
        magnitude = np.abs(stage.bias) if stage.bias_magnitude is None else stage.bias_magnitude
        yield "stage", stage.bias, stage.tolerance, magnitude, stage.roundings
        yield tuple(term.source for term in stage.terms)
        if stage.activation:
            yield stage.activation.definition()
        yield from (_of_map(term.map) for term in stage.terms)


def _of_map(m: LinearMap) -> Definition:
    if isinstance(m, Dense):
        return "Dense", m.input_size, m.output_size, m.weights
    return "Stencil", m.input_size, m.kernel_of, m.output_size, m.taps, m.taps_of, m.weights
