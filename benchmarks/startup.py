"""Time a small `verify` as a whole process, and the reading of HAR.nnet."""

from __future__ import annotations

import argparse
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.command import launch
from benchmarks.networks import paper_network
from benchmarks.tools import executable, median_seconds
from benchmarks.version import CHECKOUT
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_table
from reludiff.formats.networks import load


def process(*command: str | Path, check: bool = True) -> Callable[[], object]:
    return partial(subprocess.run, command, capture_output=True, check=check)


def small_verify(rounds: int) -> tuple[float, float]:
    program, nnets = Path(sysconfig.get_path("scripts"), "reludiff"), CHECKOUT / "nnets"
    pair = nnets / "controller.nnet", nnets / "controller_fp16.nnet"
    jobs = {
        "verify": process(program, "verify", "--box", nnets / "controller_box.json", *pair, "0.05"),
        "numpy": process(sys.executable, "-c", "import numpy"),
    }
    times = median_seconds(jobs, rounds)
    return times["verify"], times["numpy"]


def reading(neurodiff: Path, rounds: int) -> tuple[float, float]:
    """NeuroDiff exits at the first missing file, so two such runs differ by one reading."""
    har = paper_network("HAR")
    missing = har.with_name("missing")
    jobs: dict[str, Callable[[], object]] = {
        "own": partial(load, har),
        "one file": process(neurodiff.resolve(), "1000", har, missing, "1", check=False),
        "no file": process(neurodiff.resolve(), "1000", missing, missing, "1", check=False),
    }
    times = median_seconds(jobs, rounds)
    return times["own"], times["one file"] - times["no file"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--neurodiff", type=executable, metavar="PATH", help="to compare reading")
    parser.add_argument("--rounds", type=at_least(1), default=21, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    rows = [("a small verify", "python -c 'import numpy'", *small_verify(args.rounds))]
    if args.neurodiff:
        rows.append(("reading HAR.nnet", "NeuroDiff", *reading(args.neurodiff, args.rounds)))
    print_table(
        ("job", "against", "seconds", "its seconds", "ratio"),
        [(*row, row[2] / row[3]) for row in rows],
    )
    return 0


if __name__ == "__main__":
    launch("startup")
