"""Reading a network for a region, whose file then fixes any size that the model leaves open."""

from __future__ import annotations

from reludiff.claim.region import Region
from reludiff.formats.networks import load_sized
from reludiff.network import Network
from reludiff.workflows.regions import RegionSource


def load_for(path: str, region: RegionSource) -> Network:
    """The region's file is read here only if the model needs it."""
    return load_sized(path, lambda: _shapes(region))


def _shapes(region: RegionSource) -> list[tuple[int, ...]]:
    from reludiff.formats.boxes import read_box
    from reludiff.formats.samples import read_inputs

    if region.center is not None:
        return [read_inputs(region.center, None).inputs.shape]
    return [] if region.box is None else [max(Region.of(read_box(region.box)).shapes)]
