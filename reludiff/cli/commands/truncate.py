"""Write a copy of a network with its weights and biases rounded to a smaller number format.

The copy holds the rounded values exactly. An ONNX file keeps its graph and its tensors' types,
and may be any graph, whether or not the verifier reads it. With --activations, nodes are added
that round the inputs and each layer's output.
"""

from __future__ import annotations

import argparse

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.copies import add_copy_arguments, check_target, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.printing import print_json, say, warn
from reludiff.formats.networks import format_of
from reludiff.formats.samples import read_inputs
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.files import write_bytes
from reludiff.transforms.number_formats import FORMAT_NAMES, number_format
from reludiff.transforms.parameters import all_parameters, chosen_layers, with_weights
from reludiff.transforms.truncate import round_activations, rounded_copy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_copy_arguments(parser)
    parser.add_argument("--format", default="fp16", help=f"{FORMAT_NAMES} (default: fp16)")
    parser.add_argument(
        "--activations",
        nargs="?",
        const="",
        metavar="FORMAT",
        help="round them too: to fp16, bf16, qI.F, qI.F-floor or int8 (default: as --format)",
    )
    parser.add_argument(
        "--calibration", metavar="FILE", help="samples that give the ranges of int8 activations"
    )


def run(args: argparse.Namespace) -> int:
    name = number_format(args.format).name
    check_target(args.network, args.out)
    activations = None if args.activations is None else number_format(args.activations or name).name
    if activations and format_of(args.out) != ".onnx":
        raise InputError(f"{args.out}: .nnet cannot round activations; end the name in .onnx")
    network = with_weights(args.network)
    size = network if isinstance(network, Network) else None
    samples = None if args.calibration is None else read_inputs(args.calibration, size).inputs
    if isinstance(network, Network):
        copy = rounded_copy(network, name, args.layers)
        save_copy(round_activations(copy, activations, args.layers, samples), args.out)
        after = all_parameters(copy)
    else:
        if format_of(args.out) != ".onnx":
            raise InputError(f"{args.out}: .nnet cannot hold {args.network}; end the name in .onnx")
        graph = rounded_copy(network, name, args.layers)
        model = round_activations(graph, activations, args.layers, samples).model
        write_bytes(args.out, model.SerializeToString())
        after = all_parameters(graph)
        warn(f"the verifier cannot read {args.network} ('reludiff info' says why); difftest can")
    changes = np.abs(after - all_parameters(network))
    if args.json:
        print_json(
            {
                "schema": SCHEMA,
                "file": args.out,
                "format": name,
                "activations": activations,
                "layers": sorted(chosen_layers(network, args.layers)),
                "parameters": changes.size,
                "changed": np.count_nonzero(changes),
                "largest_change": changes.max(),
            }
        )
    else:
        say(
            f"Wrote {args.out}: {name} changes {np.count_nonzero(changes):,} of {changes.size:,} "
            f"weights and biases, by up to {changes.max():.3g}."
            + (f" Activations are rounded to {activations}." if activations else "")
        )
    return OK
