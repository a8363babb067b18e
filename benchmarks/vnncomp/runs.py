"""Running instances through run_instance.sh as the competition would, and replaying witnesses."""

from __future__ import annotations

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.vnncomp.replay import replay_fault
from reludiff.formats.vnnlib.files import network_paths
from reludiff.support.files import read_text
from reludiff.workflows.solver import Instance, read_instance

RUN_INSTANCE = Path(__file__).resolve().parent / "run_instance.sh"


class Row(NamedTuple):
    """An instance, with paths from `folder`, and the answer that is `expected` if one is known."""

    folder: Path
    networks: str
    vnnlib: str
    timeout: float
    expected: str | None = None

    def read(self) -> Instance:
        paths = network_paths(self.networks).items()
        files = {name: str(self.folder / path) for name, path in paths}
        return read_instance(str(self.folder / self.vnnlib), files)


class Outcome(NamedTuple):
    answer: str
    seconds: float
    fault: str | None


def listed_in(folder: Path) -> list[Row]:
    """Return the rows of a folder's instances.csv."""
    rows = filter(None, csv.reader(read_text(folder / "instances.csv").splitlines()))
    return [Row(folder, networks, vnnlib, float(timeout)) for networks, vnnlib, timeout in rows]


def run_row(row: Row) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.txt")
        words = RUN_INSTANCE, "v1", row.folder.name, row.networks, row.vnnlib, results, row.timeout
        started = time.perf_counter()
        environment = os.environ | {"PYTHON": sys.executable}
        process = subprocess.run(list(map(str, words)), cwd=row.folder, env=environment)
        seconds = time.perf_counter() - started
        if process.returncode:
            return Outcome("error", seconds, f"exit code {process.returncode}")
        answer, *assignment = results.read_text().splitlines()
    fault = replay_fault(assignment, row.read()) if answer == "sat" else None
    if answer not in ("sat", "unsat"):
        fault = "undecided"
    elif row.expected not in (None, answer):
        fault = f"WRONG: the answer is {row.expected}"
    elif seconds > row.timeout:
        fault = fault or "too late"
    return Outcome(answer, seconds, fault)


def run_rows(rows: Iterable[tuple[str, Row]]) -> int:
    """Print a line for each row and its title, then the totals. Return 1 if any has a fault."""
    outcomes = []
    for title, row in rows:
        answer, seconds, fault = outcome = run_row(row)
        remark = fault or ("replays" if answer == "sat" else "")
        print(f"{title}  {answer:8}{seconds:7.2f} s  {remark}", flush=True)
        outcomes.append(outcome)
    counts = Counter(outcome.answer for outcome in outcomes)
    times = [outcome.seconds for outcome in outcomes]
    faults = sum(outcome.fault is not None for outcome in outcomes)
    print(", ".join(f"{n} {answer}" for answer, n in counts.most_common()) + f"; {faults} at fault")
    median, total = statistics.median(times), sum(times)
    print(f"median {median:.2f} s, slowest {max(times):.2f} s, in all {total:.0f} s")
    return int(faults > 0)
