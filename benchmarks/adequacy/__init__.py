"""Measure what diverse selection and coverage are worth on MNIST.

  scale        time and memory of selecting 1,000 digits, by the size of the pool
  selection    faults and disagreements in diverse against random selections
  correlation  how diversity and coverage correlate with faults
  stability    the faults of one CNN, by the seed of the clustering
  generation   guided against random generation, and retraining on it, on an LSTM (needs PyTorch)

A cell such as "3.1 (2 to 5)" is the mean over the seeds, and their range.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.adequacy import faults, lstm, scale
from reludiff.cli.flags import at_least
from reludiff.support.errors import InputError

EXPERIMENTS = {
    "scale": scale.run,
    "selection": faults.selection,
    "correlation": faults.correlation,
    "stability": faults.stability,
    "generation": lstm.run,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument(
        "--mnist", type=Path, required=True, metavar="DIR", help="MNIST's four gzipped files"
    )
    parser.add_argument("--seeds", type=at_least(1), default=5, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    if len(list(args.mnist.glob("t*-idx?-ubyte.gz"))) < 4:
        raise InputError(f"{args.mnist}: it does not hold MNIST's four gzipped files")
    with threadpool_limits(1):
        EXPERIMENTS[args.experiment](args.mnist, range(args.seeds))
    return 0
