"""What a call is about: its networks, read to fit its region or each of its samples' regions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units
from reludiff.formats.networks import Source, load, load_to_fit, matched
from reludiff.formats.pytorch import is_module
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.workflows.regions import REGION_OPTIONS, RegionSource, Request
from reludiff.workflows.sizing import load_for

if TYPE_CHECKING:
    from reludiff.formats.vnnlib import Spec

Regions: TypeAlias = "Box | Region | Spec | Iterable[Box | Region]"


class Subjects(NamedTuple):
    """B is in A's layout, if there is one. With `is_many`, each request is a sample's."""

    a: Network
    b: Network | None
    requests: Sequence[Request]
    is_many: bool


@in_standard_mode
def subjects_of(
    a: Source,
    b: Source | None,
    region: Regions | None,
    keywords: Mapping[str, Any],
    as_one: bool = False,
) -> Subjects:
    """Read a call's networks and region. Of its keywords, those that bear on them are used.

    Samples make one union `as_one`, and for a certificate or a checkpoint, which is of one search.
    """
    as_one = as_one or bool(keywords.get("certificate") or keywords.get("checkpoint"))
    if _is_spec(b) and region is None:
        b, region = None, cast(Regions, b)
    named = {name: keywords[name] for name in REGION_OPTIONS if keywords.get(name) is not None}
    if region is None:
        return _from_source(a, b, RegionSource(**named), keywords, as_one)
    if named:
        raise InputError(f"give the region as an argument or by keywords, and not {min(named)} too")
    if _is_spec(region):
        return _from_source(a, b, RegionSource(vnnlib=cast(Any, region)), keywords, as_one)
    parts: list[Any] = list(region) if isinstance(region, Iterable) else []
    is_many = any(isinstance(part, Region) for part in parts)
    regions = [*map(Region.of, parts)] if is_many else [Region.of(parts or cast(Box, region))]
    a, b = _networks(a, b, partial(load_to_fit, region=regions[0]), keywords)
    if not is_many and (batch := _batch_of(regions[0], a)):
        return _from_source(a, b, batch, keywords, as_one)
    return Subjects(a, _matched(a, b, keywords), [*map(Request, regions)], is_many)


def _is_spec(given: object) -> bool:
    """Whether this is what `read_vnnlib` gives, told without importing it."""
    return type(given).__name__ == "Spec"


def _from_source(
    a: Source, b: Source | None, source: RegionSource, keywords: Mapping[str, Any], as_one: bool
) -> Subjects:
    a, b = _networks(a, b, partial(load_for, region=source), keywords)
    b = _matched(a, b, keywords)
    units: Units = keywords.get("units") or "network"
    if as_one:
        return Subjects(a, b, [source.read_whole(a, units, other=b)], is_many=False)
    requests = source.read(a, units, other=b)
    return Subjects(a, b, requests, len(requests) > 1)


def _networks(
    a: Source, b: Source | None, read: Callable[[Source], Network], keywords: Mapping[str, Any]
) -> tuple[Network, Network | None]:
    """A module takes the inputs of the model beside it, which knows its shapes."""
    if b is None:
        return read(a), None
    if is_module(a) == is_module(b) or keywords.get("channels_last"):
        return read(a), read(b)
    module, model = (a, read(b)) if is_module(a) else (b, read(a))
    examples = tuple(np.zeros(port.shape) for port in model.inputs)
    exported = load(module, examples) if examples else read(module)
    return (exported, model) if module is a else (model, exported)


def _matched(a: Network, b: Network | None, keywords: Mapping[str, Any]) -> Network | None:
    return b and matched(a, b, keywords.get("channels_last"))


def _batch_of(region: Region, network: Network) -> RegionSource | None:
    """Return the samples of what `around` made of a batch, where the network takes one of them."""
    if not hasattr(region, "around"):
        return None
    x, moves = region.around
    if x.size == network.input_size or math.prod(x.shape[1:]) != network.input_size:
        return None
    if region.constraints or region.outputs is not None or region.arithmetic:
        raise InputError(
            "a batch's region was changed as a whole: give a list, one for each sample"
        )
    same = ("radius", "brightness", "contrast", "directions", "step")
    return RegionSource(center=x, clip=moves.ends, **{name: getattr(moves, name) for name in same})
