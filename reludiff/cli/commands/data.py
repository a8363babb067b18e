"""Fill the data folder with the ReluDiff paper's networks and samples.

The folder is RELUDIFF_DATA if that is set, else one in your cache. Each file is checked against
a pinned hash before it is kept, and files that are already right are left alone.
"""

from __future__ import annotations

import argparse

from reludiff.cli.exits import OK
from reludiff.cli.printing import ProgressBar, say, warn
from reludiff.paper import data_folder
from reludiff.paper.fetch import UPSTREAM, fetch
from reludiff.support.errors import InputError
from reludiff.support.text import counted

# One artifact's checkout lacks the other's pixel list, and a mirror may skip the largest networks.
_OFTEN_LEFT_OUT = {
    "mnist_pixels_reludiff.csv",
    "mnist_pixels_neurodiff.csv",
    "nnet/mnist_relu_2_512.nnet",
    "nnet/mnist_relu_4_1024.nnet",
}
_NAMES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=("fetch", "path"), help="fill the folder, or print where it is"
    )
    parser.add_argument(
        "--from",
        dest="source",
        default=UPSTREAM,
        metavar="DIR_OR_URL",
        help="a mirror, a checkout of the artifacts, or another data folder (default: GitHub)",
    )


def run(args: argparse.Namespace) -> int:
    if args.action == "path":
        say(data_folder())
        return OK
    with ProgressBar("fetch", unit="file") as bar:
        folder, written, present, missing = fetch(args.source, progress=bar)
    say(f"{folder}: fetched {counted(len(written), 'file')}, and {len(present)} already there")
    if missing:
        more = f" and {len(missing) - _NAMES_SHOWN} more" if len(missing) > _NAMES_SHOWN else ""
        message = f"{args.source} does not have {', '.join(missing[:_NAMES_SHOWN])}{more}"
        if args.source == UPSTREAM or not _OFTEN_LEFT_OUT.issuperset(missing):
            raise InputError(message)
        warn(message)
    return OK
