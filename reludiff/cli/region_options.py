"""The options that name a region, declared once for every command that takes one."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from reludiff.arguments.region_source import REGION_OPTIONS, RegionSource, Request
from reludiff.cli.flags import add_flags, given
from reludiff.network import Network
from reludiff.region import Region
from reludiff.result import Units


def add_region_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the four forms of region. `source_from` checks that exactly one is given."""
    group = parser.add_argument_group("region (--box, --vnnlib, --center or --prop)")
    add_flags(group, REGION_OPTIONS)


def source_from(args: argparse.Namespace) -> RegionSource:
    """Return the region options, checked for consistency. No file is read yet."""
    return RegionSource(**given(args, REGION_OPTIONS))


def requests_from(
    args: argparse.Namespace, network: Network, other: Network | None = None
) -> Sequence[Request]:
    """Return one request, or with `--center` one for each sample, in the units of `--units`."""
    return source_from(args).read(network, _units(args), other)


def region_from(args: argparse.Namespace, network: Network, other: Network | None = None) -> Region:
    """Return one region, for a command that has its own question. Samples make one union."""
    return source_from(args).read_whole(network, _units(args), other).region


def _units(args: argparse.Namespace) -> Units:
    return getattr(args, "units", None) or "network"
