"""Verify one of the paper's properties, with the arguments and output of ReluDiff's artifact.

Results go to standard error, as the artifact's scripts expect. The exit codes are reludiff's.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from reludiff.claim.question import Within
from reludiff.claim.region import Region
from reludiff.claim.result import Result
from reludiff.cli import Parser
from reludiff.cli.exits import INTERRUPTED, exit_code, guarded
from reludiff.cli.flags import at_least, number
from reludiff.cli.printing import warn
from reludiff.formats.networks import load
from reludiff.network import Network
from reludiff.paper import paper_property
from reludiff.paper.numbering import ACAS_XU, STANDARD_HEADER
from reludiff.support.files import writing
from reludiff.workflows.api import bound, verify


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    return guarded(lambda: _run(_parser().read(sys.argv[1:] if argv is None else argv)))


def _parser() -> Parser:
    parser = Parser(prog="delta_network_test", description=__doc__)
    add = parser.add_argument
    add("property", type=int, metavar="PROPERTY", help="1-16, 26, 400-499 or 1000-1099")
    add("a", metavar="NNET1", help="the original network, A")
    add("b", metavar="NNET2", help="the changed network, B")
    add("epsilon", type=number, metavar="EPSILON", help="the difference to stay below")
    add("-p", type=number, dest="perturb", metavar="P", help="how far each input may move")
    add("-t", action="store_true", dest="three", help="free ReluDiff's three pixels instead")
    add("-x", type=at_least(0), dest="pixels", metavar="K", help="free K of NeuroDiff's pixels")
    add("-m", type=at_least(0), dest="depth", metavar="DEPTH", help="split exactly this deep")
    add("-e", metavar="N", help="NeuroDiff's number of extra variables, which is ignored")
    return parser


def _run(args: argparse.Namespace) -> int:
    try:
        epsilon = Within(args.epsilon).epsilons(1)[0]
        a, b = load(args.a), load(args.b)
        result = _verify(args, a, b, epsilon)
    except KeyboardInterrupt:
        _print("numSplits: 0")
        return INTERRUPTED
    if result.counterexample is not None:
        witness = result.counterexample
        _print("\nadv found:")
        x = witness.input
        if args.property in ACAS_XU:
            header = a.header or STANDARD_HEADER
            x = x * header.ranges + header.means
        _print(f"adv is: {_array(map(repr, x.tolist()))}")
        _print(f"it's output delta is: {_decimals(witness.output_b - witness.output_a)}")
    elif result.verdict == "verified":
        for note in result.notes:
            warn(note)
        _print("\nNo adv!")
    if result.verdict != "unknown":
        _print(f"time: {result.seconds:f} \n\n")
    _print(f"numSplits: {result.nodes // 2}")
    return exit_code(result)


def _verify(args: argparse.Namespace, a: Network, b: Network, epsilon: float) -> Result:
    region = _region(args, a)
    survey = _survey(a, b, region, 0)
    _print("Initial output delta:")
    _print_range([out.least for out in survey.per_output], [out.most for out in survey.per_output])
    if args.depth == 0:
        zero = Network.dense([np.zeros((a.output_size, a.input_size))], [np.zeros(a.output_size)])
        _print_checked_output("Output interval", _survey(zero, a, region, 0), region)
        _print_checked_output("Output delta interval", survey, region)
    elif args.depth:
        for depth, least, most in _survey(a, b, region, args.depth).depth_bounds:
            _print(f"depth: {depth}")
            _print_range(least, most)
    return verify(a, b, region, epsilon, depth=args.depth)


def _region(args: argparse.Namespace, network: Network) -> Region:
    """The artifact's scripts also pass -p where it has no effect: on ACAS Xu, and with -t."""
    uses_perturb = args.property >= 400 and not (args.three or args.pixels)
    return paper_property(
        args.property,
        network,
        perturb=args.perturb if uses_perturb else None,
        three_pixels=args.three,
        pixels=args.pixels or None,
    )


def _survey(a: Network, b: Network, region: Region, depth: int) -> Result:
    """Bound every output, since the artifact prints them all though it checks only one."""
    result = bound(a, b, region, 0.0, outputs="all", depth=depth, attack=False)
    if result.reason == "interrupted":
        raise KeyboardInterrupt
    return result


def _print_checked_output(label: str, survey: Result, region: Region) -> None:
    _, least, most, _ = survey.per_output[region.outputs[0] if region.outputs else 0]
    _print(f"{label}: [{_outwards(least, -1)}, {_outwards(most, 1)}]")


def _print_range(least: Iterable[float], most: Iterable[float]) -> None:
    _print(_array(_outwards(value, -1) for value in least))
    _print(_array(_outwards(value, 1) for value in most))


def _outwards(value: float, direction: int) -> str:
    """Six decimals, as the artifact prints, but never on the wrong side of a bound."""
    if not math.isfinite(value):
        return f"{direction * math.inf}"
    numerator, denominator = float(direction * value).as_integer_ratio()
    millionths = direction * -(-numerator * 10**6 // denominator)
    whole, part = divmod(abs(millionths), 10**6)
    return f"{'-' * (millionths < 0)}{whole}.{part:06d}"


def _decimals(values: Iterable[float]) -> str:
    return _array(f"{value:f}" for value in values)


def _array(numbers: Iterable[str]) -> str:
    return f"[{' '.join(numbers)} ]"


def _print(line: str) -> None:
    with writing("standard error"):
        print(line, file=sys.stderr)
