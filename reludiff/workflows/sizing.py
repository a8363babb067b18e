"""Reading a network for a region, whose file then fixes any size that the model leaves open."""

from __future__ import annotations

from typing import Any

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
        return _shapes_in_spec(region.vnnlib)
    if region.box is not None:
        return [max(region.read_for(Intake())[0].region.shapes, key=len)]
    samples = region.range_of if region.center is None else region.center
    if samples is None:
        return []
    from reludiff.formats.samples import find_samples, tensors_in

    if len(tensors := tensors_in(samples)) > 1:
        return [(1, *each.shape[1:]) for each in tensors.values()]
    return [find_samples(samples, Intake()).inputs.shape]


def _shapes_in_spec(spec: Any) -> list[tuple[int, ...]]:
    """Version 1.0 declares no tensors, so that only its number of inputs is known."""
    from reludiff.formats.vnnlib import Spec, declared_networks, read_vnnlib

    networks = spec.networks if isinstance(spec, Spec) else declared_networks(spec)
    if shapes := [tensor.shape for each in networks[:1] for tensor in each.in_order("input")]:
        return shapes
    return [((spec if isinstance(spec, Spec) else read_vnnlib(spec)).region.size,)]
