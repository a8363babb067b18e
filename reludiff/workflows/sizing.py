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
    """Return one shape for each input tensor, which may have an axis that counts samples."""
    if region.vnnlib is not None:
        from reludiff.formats.vnnlib.spec import input_shapes

        return input_shapes(region.vnnlib)
    if region.box is not None:
        return [max(region.read_for(Intake())[0].region.shapes, key=len)]
    samples = region.range_of if region.center is None else region.center
    if samples is None:
        return []
    from reludiff.formats.samples import find_samples, tensors_in

    if len(tensors := tensors_in(samples)) > 1:
        return [(1, *each.shape[1:]) for each in tensors.values()]
    return [find_samples(samples, Intake()).inputs.shape]
