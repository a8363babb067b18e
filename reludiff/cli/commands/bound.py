"""Narrow down the largest |B - A| on a region, between a value reached and a value proved.

Both ends hold whenever it stops: at the gap, at --timeout or at Ctrl-C.
"""

from __future__ import annotations

import argparse

from reludiff.claim.options import ASKING
from reludiff.claim.question import HowFar
from reludiff.cli.comparison import add_network_arguments, add_run_arguments, compare
from reludiff.cli.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REGION A B [--gap G] [options]"
    add_network_arguments(parser)
    add_flags(parser, {"gap": ASKING["gap"]})
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    return compare(args, HowFar() if args.gap is None else HowFar(args.gap))
