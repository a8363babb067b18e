"""The part of a network that a claim is about."""

from __future__ import annotations

from dataclasses import replace

from reludiff.network import Network
from reludiff.region import Region
from reludiff.result import Units
from reludiff.transforms.units import in_raw_units


def as_claimed(
    network: Network, layer: int | None, logits: bool, units: Units, region: Region
) -> Network:
    """Return the network in the claim's units, and ending where the claim looks."""
    if logits:
        network = network.logits()
    if units == "raw":
        # A hidden layer has no raw units, so there the header applies to the inputs alone.
        if layer is not None and network.header:
            header = network.header._replace(output_mean=0.0, output_range=1.0)
            network = replace(network, header=header)
        network = in_raw_units(network, region)
    return network if layer is None else network.up_to_layer(layer)
