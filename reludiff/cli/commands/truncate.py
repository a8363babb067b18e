"""Write a copy of a network with its weights and biases rounded to a smaller number format.

The copy holds the rounded values exactly. An ONNX file keeps its graph and its tensors' types.
"""

from __future__ import annotations

import argparse

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.copies import add_copy_arguments, load_original, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.printing import print_json, say
from reludiff.transforms.number_formats import FORMAT_NAMES, number_format
from reludiff.transforms.parameters import all_parameters, chosen_layers
from reludiff.transforms.truncate import truncate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_copy_arguments(parser)
    parser.add_argument("--format", default="fp16", help=f"{FORMAT_NAMES} (default: fp16)")


def run(args: argparse.Namespace) -> int:
    name = number_format(args.format).name
    network = load_original(args.network, args.out)
    copy = truncate(network, name, args.layers)
    save_copy(copy, args.out)
    changes = np.abs(all_parameters(copy) - all_parameters(network))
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
