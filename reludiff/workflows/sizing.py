"""Reading a network for a region, whose file then fixes any size that the model leaves open."""

from __future__ import annotations

from reludiff.claim.intake import Intake
from reludiff.formats.networks import Source, load_sized
from reludiff.network import Network
from reludiff.workflows.regions import RegionSource


def load_for(source: Source, region: RegionSource) -> Network:
    """The region's file is read here only if the model needs it."""
    return load_sized(source, lambda: _shapes(region))


def _shapes(region: RegionSource) -> list[tuple[int, ...]]:
    from reludiff.formats.samples import find_samples

    for samples in (each for each in (region.center, region.range_of) if each is not None):
        return [find_samples(samples, Intake()).inputs.shape]
    if region.box is None:
        return []
    return [max(region.read_for(Intake())[0].region.shapes, key=len)]
