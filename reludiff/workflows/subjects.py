"""What a call is about: its networks, read to fit its region or each of its samples' regions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from reludiff.claim.fitting import fitted_together
from reludiff.claim.intake import Intake
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units
from reludiff.formats.networks import Source, in_order_of, load, matched
from reludiff.formats.pytorch import is_module
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.workflows.regions import (
    FORMS,
    PERTURBATION,
    REGION_OPTIONS,
    RegionSource,
    Request,
    as_one,
)
from reludiff.workflows.sizing import load_for

if TYPE_CHECKING:
    from reludiff.formats.vnnlib import Spec

Regions: TypeAlias = "Box | Region | Spec | Mapping[str, Any] | Iterable[Box | Region]"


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
    as_union: bool = False,
) -> Subjects:
    """Read a call's networks and region. Of its keywords, those that bear on them are used.

    Samples make one region `as_union`, and for a certificate or a checkpoint, which is of one.
    """
    if _is_spec(b) and region is None:
        b, region = None, cast(Regions, b)
    named = {
        name: _as_flag(name, keywords[name])
        for name in REGION_OPTIONS
        if keywords.get(name) is not None
    }
    if region is not None and (forms := named.keys() & FORMS.keys()):
        raise InputError(f"give the region as an argument or as {min(forms)}=, and not both")
    samples: list[Any] = []
    if _is_spec(region):
        named["vnnlib"] = region
    elif isinstance(region, Iterable) and not isinstance(region, Mapping | str):
        parts = list(region)
        samples = parts if any(isinstance(part, Region) for part in parts) else []
        named["box"] = samples[0] if samples else parts
    elif region is not None:
        named["box"] = region
    source = RegionSource(**named)
    a, b = _networks(a, b, partial(load_for, region=source), keywords.get("channels_last"))
    if b is not None and source.vnnlib is None:  # a spec ties inputs by their places
        b = in_order_of(a, b)
    if samples:
        regions = fitted_together(map(Region.of, samples), source.ruled(Intake.of(a, b)))
        return Subjects(a, b, [*map(Request, regions)], True)
    source = _as_samples(source, a)
    units: Units = keywords.get("units") or "network"
    requests = source.read(a, units, other=b)
    if as_union or keywords.get("certificate") or keywords.get("checkpoint"):
        requests = [as_one(requests)]
    return Subjects(a, b, requests, len(requests) > 1)


def _as_flag(name: str, value: Any) -> Any:
    """Text means what it does on the command line, as "1/255" does."""
    if isinstance(REGION_OPTIONS[name].metavar, tuple) and isinstance(value, list | tuple):
        return tuple(_as_flag(name, each) for each in value)
    return REGION_OPTIONS[name].read(value) if isinstance(value, str) else value


def _is_spec(given: object) -> bool:
    """Whether this is what `read_vnnlib` gives, told without importing it."""
    return type(given).__name__ == "Spec"


def _networks(
    a: Source, b: Source | None, read: Callable[[Source], Network], channels_last: str | None
) -> tuple[Network, Network | None]:
    """A module takes the inputs of the model beside it, which knows their shapes."""
    if b is None:
        return read(a), None
    if is_module(a) == is_module(b) or channels_last:
        a = read(a)
        return a, matched(a, read(b), channels_last)
    module, model = (a, read(b)) if is_module(a) else (b, read(a))
    examples = tuple(np.zeros(port.shape) for port in model.inputs)
    exported = load(module, examples) if examples else read(module)
    return (exported, model) if module is a else (model, exported)


def _as_samples(source: RegionSource, network: Network) -> RegionSource:
    """What `around` made of a batch is many samples, where the network takes one of them."""
    region = source.box
    x, moves = region.around if isinstance(region, Region) else (None, None)
    if x is None or moves is None or x.size == network.input_size:
        return source
    if math.prod(x.shape[1:]) != network.input_size:
        return source
    if region.constraints or region.outputs is not None or region.arithmetic:
        raise InputError("a batch's region was changed as a whole: give a list, one for each")
    changes = {name: getattr(moves, name) for name in PERTURBATION if name != "clip"}
    return replace(source, box=None, center=x, clip=moves.ends, **changes)
