"""What the commands that write a changed copy of a network have in common."""

from __future__ import annotations

import argparse

from reludiff.cli.search_options import output_list
from reludiff.errors import InputError
from reludiff.files import check_writable
from reludiff.formats.networks import format_of, load
from reludiff.network import Network


def add_copy_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare NET, OUT, --layers and --json."""
    parser.add_argument("network", metavar="NET", help="a .nnet or ONNX file")
    add_output_arguments(parser)
    parser.add_argument(
        "--layers",
        type=_layer_list,
        metavar="all|I,J",
        help="the affine layers to change, counted from 0 (default: all)",
    )


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare OUT and --json."""
    parser.add_argument("out", metavar="OUT", help="the .nnet or .onnx file to write")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def load_original(path: str, out: str) -> Network:
    """Read a network, once it is clear that its copy has somewhere to go."""
    check_writable(out)
    if format_of(out) not in (".nnet", ".onnx"):
        raise InputError(f"{out}: the name must end in .nnet or .onnx, with or without .gz")
    return load(path)


def _layer_list(text: str) -> list[int] | None:
    layers = output_list(text)
    return None if layers == "all" else layers
