"""Write a copy of a network with its weights and biases rounded to a smaller number format.

The copy holds the rounded values exactly. An ONNX file keeps its graph and its tensors' types,
and may be any graph, whether or not the verifier reads it.
"""

from __future__ import annotations

import argparse

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.copies import add_copy_arguments, check_target, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.printing import print_json, say, warn
from reludiff.formats.networks import format_of
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.files import write_bytes
from reludiff.transforms.number_formats import FORMAT_NAMES, number_format
from reludiff.transforms.parameters import all_parameters, chosen_layers, with_weights
from reludiff.transforms.truncate import rounded_copy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_copy_arguments(parser)
    parser.add_argument("--format", default="fp16", help=f"{FORMAT_NAMES} (default: fp16)")


def run(args: argparse.Namespace) -> int:
    name = number_format(args.format).name
    check_target(args.network, args.out)
    network = with_weights(args.network)
    if isinstance(network, Network):
        copy = rounded_copy(network, name, args.layers)
        save_copy(copy, args.out)
        after = all_parameters(copy)
    else:
        if format_of(args.out) != ".onnx":
            raise InputError(f"{args.out}: .nnet cannot hold {args.network}; end the name in .onnx")
        graph = rounded_copy(network, name, args.layers)
        write_bytes(args.out, graph.model.SerializeToString())
        after = all_parameters(graph)
        warn(f"the verifier cannot read {args.network} ('reludiff info' says why); difftest can")
    changes = np.abs(after - all_parameters(network))
    if args.json:
        print_json(
            {
                "schema": SCHEMA,
                "file": args.out,
                "format": name,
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
        )
    return OK
