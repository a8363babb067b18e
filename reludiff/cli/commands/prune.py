"""Write a copy of a network without each layer's smallest weights, or its weakest neurons."""

from __future__ import annotations

import argparse

import numpy as np

from reludiff.claim.result import SCHEMA
from reludiff.cli.copies import add_copy_arguments, load_original, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.flags import number
from reludiff.cli.printing import print_json, say
from reludiff.formats.networks import load
from reludiff.transforms.parameters import all_parameters
from reludiff.transforms.prune import prune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_copy_arguments(parser)
    parser.add_argument(
        "--fraction",
        type=number,
        required=True,
        metavar="F",
        help="the share to remove from each layer, from 0 to 1",
    )
    parser.add_argument(
        "--neurons",
        action="store_true",
        help="cut neurons out of the hidden dense layers, in place of setting weights to zero",
    )


def run(args: argparse.Namespace) -> int:
    network = load_original(args.network, args.out)
    copy = prune(network, args.fraction, args.neurons, args.layers)
    # Folded constants would make a new graph float64, in which runtimes have no Conv.
    folded = copy.model is None and any(stage.tolerance for stage in copy.stages)
    save_copy(copy, args.out, round_weights=folded)
    if copy.model is None and network.model is not None:
        copy = load(args.out)  # where a convolution has one bias per filter, as in the original
    before, after = (np.count_nonzero(all_parameters(net)) for net in (network, copy))
    widths = [copy.stages[position].width for position in copy.layers]
    if args.json:
        counts = {"nonzero_before": before, "nonzero_after": after}
        print_json({"schema": SCHEMA, "file": args.out, "widths": widths, **counts})
    else:
        shape = f", in layers of {', '.join(map(str, widths))} neurons" if args.neurons else ""
        say(f"Wrote {args.out}: {after:,} of {before:,} nonzero weights and biases remain{shape}.")
    return OK
