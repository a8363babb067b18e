"""Prove that |B - A| < EPSILON on a whole region, or find an input where it is not.

With --top1, prove instead that B picks A's class. A two-network --vnnlib spec holds its own
question. Exit code 0 means verified, 1 falsified and 3 unknown.
"""

from __future__ import annotations

import argparse
from dataclasses import replace

from reludiff.arguments.region_source import Request
from reludiff.cli.comparison import add_network_arguments, add_run_arguments, compare
from reludiff.cli.value_types import number
from reludiff.engine.api import verify
from reludiff.engine.options import Options
from reludiff.errors import InputError
from reludiff.network import Network
from reludiff.question import Question, SameClass, Within
from reludiff.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REGION A B [EPSILON | --top1] [options]"
    add_network_arguments(parser)
    parser.add_argument(
        "epsilon", nargs="?", type=number, metavar="EPSILON", help="the difference to stay below"
    )
    parser.add_argument(
        "--epsilon", dest="named_epsilon", type=number, metavar="E", help="the same, by name"
    )
    group = parser.add_argument_group("same class, in place of EPSILON")
    group.add_argument("--top1", action="store_true", help="prove that B picks A's class")
    group.add_argument("--argmin", action="store_true", help="the lowest score wins (ACAS Xu)")
    group.add_argument(
        "--confidence",
        type=number,
        metavar="C",
        help="ask only where A's softmax confidence is at least C",
    )
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    question = _question(args)

    def ask(a: Network, b: Network, request: Request, options: Options) -> Result:
        if question is None and request.question is None:
            raise InputError(
                "give EPSILON or --top1; 'reludiff bound' tells how large the difference gets"
            )
        result = verify(a, b, request.region, question=question or request.question, **options)
        if question is None or request.question is None:
            return result
        note = f"only the input region of {args.vnnlib} was used, and not its own question."
        return replace(result, notes=(*result.notes, note))

    return compare(args, ask)


def _question(args: argparse.Namespace) -> Question | None:
    if args.epsilon is not None and args.named_epsilon is not None:
        raise InputError("give EPSILON or --epsilon, and not both")
    epsilon = args.named_epsilon if args.epsilon is None else args.epsilon
    if args.top1 and epsilon is not None:
        raise InputError("give EPSILON or --top1, and not both")
    if args.top1:
        return SameClass(args.confidence, args.argmin)
    if args.argmin or args.confidence is not None:
        raise InputError("--argmin and --confidence go with --top1")
    return None if epsilon is None else Within(epsilon)
