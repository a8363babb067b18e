"""What the commands that write a changed copy of a network have in common."""

from __future__ import annotations

import argparse

from reludiff.cli.flags import add_json_argument, check_output, output_list
from reludiff.cli.printing import warn
from reludiff.formats.networks import format_of, load, save
from reludiff.network import Network
from reludiff.support.errors import InputError


def add_copy_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare NET, OUT, --layers and --json."""
    parser.add_argument("network", metavar="NET", help="a .nnet or ONNX file")
    add_target_arguments(parser)
    parser.add_argument(
        "--layers",
        type=_layer_list,
        metavar="all|I,J",
        help="the affine layers to change, counted from 0 (default: all)",
    )


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare OUT and --json."""
    parser.add_argument("out", metavar="OUT", help="the .nnet or .onnx file to write")
    add_json_argument(parser)


def load_original(path: str, out: str) -> Network:
    """Read a network, once it is clear that its copy has somewhere else to go."""
    check_target(path, out)
    return load(path)


def check_target(path: str, out: str) -> None:
    """Refuse a name for a copy that is the original's, or that gives no format."""
    check_output(out, "OUT", [path])
    if format_of(out) not in (".nnet", ".onnx"):
        raise InputError(f"{out}: the name must end in .nnet or .onnx, with or without .gz")


def save_copy(copy: Network, out: str, round_weights: bool = False) -> None:
    """Write a network, and say so if the format has no place for its header."""
    save(copy, out, round_weights=round_weights)
    if copy.header is not None and format_of(out) == ".onnx":
        warn("the header's normalisation is left out; 'convert --units raw' builds it into a graph")


def _layer_list(text: str) -> list[int] | None:
    layers = output_list(text)
    return None if layers == "all" else layers
