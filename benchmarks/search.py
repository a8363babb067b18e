"""Four workloads that test the search itself, on one thread.

Neuron splits in a residual network, the first bound on an unrelated pair, a lattice of minima and
maxima, and a dozen mid-sized ACAS Xu instances.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys

from benchmarks.networks import paper_file, reference_file
from benchmarks.tools import executable
from benchmarks.version import CHECKOUT
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_table

_WORKLOADS = CHECKOUT / "benchmarks" / "search_workloads.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=at_least(1), default=20, help="default: %(default)s s")
    parser.add_argument(
        "--against", type=executable, metavar="PYTHON", help="one that has another version"
    )


def run(args: argparse.Namespace) -> int:
    pythons = {"this version": sys.executable, "the other": args.against}
    arguments = [_WORKLOADS, reference_file(""), paper_file("nnet"), str(args.timeout)]
    columns = {
        name: json.loads(subprocess.check_output([python, "-P", *arguments]))
        for name, python in pythons.items()
        if python
    }
    rows = [(row, *(each[row] for each in columns.values())) for row in columns["this version"]]
    print_table(("", *columns), rows)
    return 0
