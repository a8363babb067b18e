"""Narrow down the largest |B - A| on a region, between a value reached and a value proved.

Both ends hold whenever it stops: at the gap, at --timeout or at Ctrl-C.
"""

from __future__ import annotations

import argparse

from reludiff.cli.comparison import add_network_arguments, add_run_arguments, compare
from reludiff.cli.value_types import number
from reludiff.engine.api import bound
from reludiff.question import HowFar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REGION A B [--gap G] [options]"
    add_network_arguments(parser)
    parser.add_argument(
        "--gap",
        type=number,
        default=HowFar.gap,
        metavar="G",
        help="stop once proved <= (1 + G) * reached, on each output (default: %(default)s)",
    )
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    return compare(
        args, lambda a, b, query, options: bound(a, b, query.region, args.gap, **options)
    )
