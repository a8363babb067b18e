"""Convert a network between .nnet and ONNX. The name of OUT gives the format.

No weight is rounded unless --round-weights allows it.
"""

from __future__ import annotations

import argparse

from reludiff.claim.units import in_raw_units
from reludiff.cli.copies import load_original, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.printing import say, warn
from reludiff.formats.networks import format_of
from reludiff.formats.nnet import needs_affine_mark
from reludiff.network import Network


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help="a .nnet or ONNX file, gzipped or not")
    parser.add_argument("out", metavar="OUT", help="a name ending in .nnet or .onnx, or also .gz")
    parser.add_argument(
        "--units",
        choices=("network", "raw"),
        default="network",
        help="raw: build a .nnet header's clipping and normalisation into the ONNX graph",
    )
    parser.add_argument(
        "--round-weights",
        action="store_true",
        help="write the nearest float32 of any weight that float32 cannot hold",
    )


def run(args: argparse.Namespace) -> int:
    network = load_original(args.network, args.out)
    to_onnx = format_of(args.out) == ".onnx"
    if to_onnx and args.units == "raw":
        network = in_raw_units(network)
    save_copy(network, args.out, args.round_weights)
    say(f"Wrote {args.out}")
    if to_onnx:
        _explain_onnx(network, args.out)
    elif needs_affine_mark(network):
        warn("its last two layers have no ReLU: reludiff reads that, and other tools will not")
    return OK


def _explain_onnx(network: Network, path: str) -> None:
    from onnx import TensorProto

    from reludiff.formats.onnx import read_model

    input_type = read_model(path).graph.input[0].type.tensor_type.elem_type
    if network.model is None and input_type == TensorProto.DOUBLE:
        warn("it is in float64, since float32 cannot hold every constant; see --round-weights")
