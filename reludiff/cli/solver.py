"""reludiff as a solver, with the command line that the VNN-LIB standard defines.

'verify' prints unsat, sat with an assignment, timed-out or unknown, and its exit code is 0 for each
of them. It is 2 for a query that cannot be used.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Sequence

import reludiff
from reludiff.cli import Parser, exits, run_guarded
from reludiff.cli.printing import print_text, warn
from reludiff.support.errors import InputError


def _opsets() -> list[str]:
    from reludiff.formats.onnx.graph import NEWEST_OPSET, OLDEST_OPSET

    return [str(OLDEST_OPSET), str(NEWEST_OPSET)]


def _operators() -> list[str]:
    """The standard's own operators. The reader also knows some of other domains."""
    import onnx

    from reludiff.formats.onnx.nodes import OPERATORS

    return sorted(filter(onnx.defs.has, OPERATORS))


def _network_theories() -> list[str]:
    warn("a query may declare two networks at most")
    return ["SNET", "MENET", "MINET", "MNET"]


# Each answer is its words, or a function that returns them.
_CAPABILITIES: dict[str, str | Callable[[], list[str]]] = {
    "onnx-opset-versions": _opsets,
    "onnx-element-types": "real float32",
    "onnx-operators": _operators,
    "vnnlib-versions": "1.0 2.0",
    "hidden-node-theories": "NH",
    "multiple-input-output-theories": "SIO MIO",
    "multiple-network-theories": _network_theories,
    "multiple-node-comparison-theories": "SNC",
    "arithmetic-complexity-theories": "BND OUTC LIN",
    "optimised-disjunctive-reasoning": "false",
    "serialise-assignments": "true",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    started = time.monotonic()
    return run_guarded(lambda: _run(sys.argv[1:] if argv is None else argv, started))


def _run(argv: Sequence[str], started: float) -> int:
    parser = _parser()
    args = parser.read(argv)
    if args.about:
        print_text(args.about)
    elif args.command == "supports":
        words = _CAPABILITIES[args.capability]
        print_text("\n".join(words.split() if isinstance(words, str) else words()))
    elif args.command == "verify":
        return _verify(args, started)
    else:
        parser.error("give verify, supports, --name or --version")
    return exits.OK


def _parser() -> Parser:
    parser = Parser(prog="reludiff-solver", description=__doc__)
    for name, about in (("name", "reludiff"), ("version", reludiff.__version__)):
        parser.add_argument(
            f"--{name}", action="store_const", dest="about", const=about, help=f"print the {name}"
        )
    commands = parser.add_subparsers(dest="command")
    add = commands.add_parser("verify", help="decide a query").add_argument
    add("query", metavar="QUERY", help="a VNN-LIB file")
    add(
        "--network",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="the model of a declared network; once for each that is not equal-to another",
    )
    add("--timeout", metavar="SECONDS", help="reading the files counts too")
    add("--serialise-assignments", metavar="FOLDER", help="write VARIABLE.pb files after sat")
    supports = commands.add_parser("supports", help="say what queries it can decide")
    choice = supports.add_mutually_exclusive_group(required=True)
    for name in _CAPABILITIES:
        choice.add_argument(f"--{name}", action="store_const", dest="capability", const=name)
    return parser


def _verify(args: argparse.Namespace, started: float) -> int:
    from reludiff.claim.values import seconds
    from reludiff.formats.vnnlib.assignments import assignment_lines, serialise_assignment
    from reludiff.formats.vnnlib.files import by_name
    from reludiff.workflows.solver import answer, read_instance

    deadline = None if args.timeout is None else started + seconds(args.timeout)
    files = by_name([*map(_name_and_file, args.network)])
    instance = read_instance(args.query, files)
    declared = instance.spec.networks
    if len(files) == 2 and instance.spec.is_of_one_model:
        first, second = (network.name for network in declared)
        raise InputError(f"{second} is declared equal-to {first}, so it takes no --network")
    word, result, runs = answer(instance, deadline)
    lines: list[str] = [word]
    if runs and args.serialise_assignments:
        serialise_assignment(declared, runs, args.serialise_assignments)
    elif runs:
        lines += assignment_lines(declared, runs)
    print_text("\n".join(lines))
    if word == "unknown":
        warn(f"the reason is: {result.reason or 'the witness is no float32 input of the region'}")
    for note in result.notes:
        warn(note)
    return exits.INTERRUPTED if result.reason == "interrupted" and word == "unknown" else exits.OK


def _name_and_file(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise InputError(f"--network takes NAME=FILE, not '{text}'")
    return name, file


if __name__ == "__main__":
    sys.exit(main())
