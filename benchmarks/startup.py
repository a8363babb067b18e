"""Time a small `verify` as a whole process, and the reading of HAR.nnet."""

from __future__ import annotations

import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from benchmarks.networks import CHECKOUT, paper_network
from benchmarks.tools import executable
from reludiff.cli.exits import guarded
from reludiff.cli.flags import at_least
from reludiff.cli.parsing import Parser
from reludiff.cli.printing import print_table
from reludiff.formats.networks import load


def median_seconds(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Run the jobs in turn, so that a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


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


def main() -> int:
    parser = Parser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--neurodiff", type=executable, metavar="PATH", help="to compare reading")
    parser.add_argument("--rounds", type=at_least(1), default=21, help="default: %(default)s")
    args = parser.parse_args()
    rows = [("a small verify", "python -c 'import numpy'", *small_verify(args.rounds))]
    if args.neurodiff:
        rows.append(("reading HAR.nnet", "NeuroDiff", *reading(args.neurodiff, args.rounds)))
    print_table(
        ("job", "against", "seconds", "its seconds", "ratio"),
        [(*row, row[2] / row[3]) for row in rows],
    )
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
