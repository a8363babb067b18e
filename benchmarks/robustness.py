"""Time top-1 on MNIST 3x100 and its pruned copy, against proving each network robust by itself."""

from __future__ import annotations

import argparse
import time

from benchmarks.networks import reference_file
from reludiff import Network, Region, load
from reludiff.claim.options import Options
from reludiff.claim.query import Query, make_query
from reludiff.claim.question import SameClass
from reludiff.cli.flags import seconds
from reludiff.cli.printing import say
from reludiff.engine.solve import solve
from reludiff.engine.stability import drawing_level_in_a
from reludiff.paper.classifiers import mnist_region


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--digits", type=int, nargs="+", default=[2], metavar="N", help="default: 2")
    add("--levels", type=float, default=6, metavar="P", help="grey levels each way (default: 6)")
    add("--timeout", type=seconds, default=60, metavar="S", help="per run (default: 60)")


def run(args: argparse.Namespace) -> int:
    names = "mnist_relu_3_100.onnx", "mnist_relu_3_100_pruned5.onnx"
    a, b = (load(reference_file(f"pairs/pruned/{name}")) for name in names)
    options: Options = {"threads": 1, "timeout": args.timeout}
    for digit in args.digits:
        region = mnist_region(digit, args.levels)
        say(f"digit {digit}, {args.levels:g} grey levels, in CPU time on one thread")
        apart = _timed("A by itself", _robust(a, region), options)
        apart += _timed("B by itself", _robust(b, region), options)
        together = _timed("top-1", make_query(a, b, region, SameClass(), {}), options)
        say(f"  top-1 takes {together / apart:.2f} times as long as the other two")
    return 0


def _robust(network: Network, region: Region) -> Query:
    """Paired with itself, a network is bounded once."""
    query = make_query(network, network, region, SameClass(), {})
    return query.with_claim(question=drawing_level_in_a(query, SameClass()))


def _timed(name: str, query: Query, options: Options) -> float:
    start = time.process_time()
    result = solve(query, options).result
    taken = time.process_time() - start
    say(f"  {name:<13}{result.verdict:<11}{result.nodes:>9,} boxes{taken:>8.2f} s")
    return taken
