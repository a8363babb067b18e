"""The processor time and the peak memory of `reludiff select`, as the pool grows."""

from __future__ import annotations

import math
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.adequacy.spread import Figures, print_spread
from benchmarks.tools import MEASURED, split_peak
from nnets.train import read_mnist
from reludiff.adequacy import select
from reludiff.cli.printing import say
from reludiff.support.arrays import Floats

POOLS = (6_250, 12_500, 25_000, 50_000)
COUNT = 1_000


def run(mnist: Path, seeds: range) -> None:
    digits = read_mnist(mnist, "train")[0]
    header = ("pool", "processor seconds", "microseconds per digit")
    print_spread(header, [_times(digits, seed) for seed in seeds], digits=2)
    say(f"Peak memory of the command on {POOLS[-1]:,}: {_megabytes(digits[: POOLS[-1]]):,.0f} MB")


def _times(digits: Floats, seed: int) -> Figures:
    figures = {}
    for size in POOLS:
        pool = digits[np.random.default_rng(seed).permutation(len(digits))[:size]]
        start = time.process_time()
        select(pool, COUNT)
        seconds = time.process_time() - start
        figures[f"{size:,}",] = seconds, 1e6 * seconds / size
    return figures


def _megabytes(pool: Floats) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "pool.npy"), pool)
        command = [*MEASURED, "select", path, "-k", str(COUNT)]
        output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    return (split_peak(output)[1] or math.nan) * 1024 / 1e6
