"""The options that name a region, declared once for every command that takes one."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import fields

from reludiff.arguments.region_source import RegionSource, Request
from reludiff.cli.value_types import number
from reludiff.network import Network
from reludiff.region import Region
from reludiff.result import Units


def add_region_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the four forms of region. `source_from` checks that exactly one is given."""
    add = parser.add_argument_group("region (--box, --vnnlib, --center or --prop)").add_argument
    add("--box", metavar="FILE", help="JSON or CSV with the 'lower' and 'upper' end of each input")
    add("--vnnlib", metavar="FILE", help="the inputs of a VNN-LIB spec, or a two-network spec")
    add("--center", metavar="FILE", help="a box around each sample of a .npy, .npz or CSV file")
    add("--radius", type=number, metavar="R", help="how far each input may move from --center")
    add("--clip", type=number, nargs=2, metavar=("LO", "HI"), help="keep those boxes in this range")
    add(
        "--prop",
        type=int,
        metavar="N",
        help="the ReluDiff paper's property: ACAS Xu 1-16 and 26, MNIST 400-499, HAR 1000-1099",
    )
    add("-p", "--perturb", type=number, metavar="P", help="its radius (MNIST: 3 of 255, HAR: 0.1)")
    add("-t", "--three-pixels", action="store_true", help="free only ReluDiff's three MNIST pixels")
    add("-x", "--pixels", type=int, metavar="K", help="free only the first K of NeuroDiff's pixels")
    add("--pixel-seed", type=int, metavar="S", help="draw those pixels in place of the papers'")


def source_from(args: argparse.Namespace) -> RegionSource:
    """Return the region options, checked for consistency. No file is read yet."""
    options = {field.name: getattr(args, field.name) for field in fields(RegionSource)}
    options["clip"] = args.clip and tuple(args.clip)
    return RegionSource(**options)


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
