"""Prove that |B - A| < EPSILON on a whole region, or find an input where it is not.

With --top1, prove instead that B picks A's class. A two-network --vnnlib spec holds its own
question, and a one-network spec is verified on one network alone. Exit code 0 means verified,
1 falsified and 3 unknown.
"""

from __future__ import annotations

import argparse
import os
import re

from reludiff.claim.options import ASKING, question_of
from reludiff.cli.comparison import add_network_arguments, add_run_arguments, compare
from reludiff.cli.flags import add_flags, given, typed
from reludiff.support.errors import InputError

_ROWS = {name: row for name, row in ASKING.items() if name != "gap"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s REGION A B [EPSILON | --top1] [options]\n"
        "       %(prog)s --vnnlib SPEC NET [options]"
    )
    add_network_arguments(parser, may_lack_b=True)
    parser.add_argument(
        "limit",
        nargs="?",
        type=typed(ASKING["epsilon"].read),
        metavar="EPSILON",
        help="as --epsilon",
    )
    add_flags(parser.add_argument_group("the claim"), _ROWS)
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.limit is not None:
        if args.epsilon is not None:
            raise InputError("give EPSILON or --epsilon, and not both")
        args.epsilon = args.limit
    question = question_of(given(args, _ROWS))
    is_epsilon = args.b and re.fullmatch(r"[\d.,eE+-]+", args.b) and not os.path.exists(args.b)
    if is_epsilon or (args.b is None and (question or args.vnnlib is None)):
        raise InputError(
            "the network B is missing: give REGION A B EPSILON to compare two networks, or only "
            "--vnnlib SPEC NET to verify one against its spec"
        )
    return compare(args, question)
