"""Run VNN-COMP's isomorphic ACAS Xu pairs through run_instance.sh, and replay each witness.

FOLDER holds instances.csv, with the networks and specs that it names. Times are of the whole
process. The exit code is 1 if a pair is left undecided or a witness does not replay.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.command import launch
from benchmarks.vnncomp.instance import listed_in
from benchmarks.vnncomp.replay import replay_fault
from reludiff.formats.vnnlib import read_vnnlib
from reludiff.support.errors import InputError
from reludiff.workflows.batch.lists import network_paths

RUN_INSTANCE = Path(__file__).resolve().parent / "vnncomp" / "run_instance.sh"


class Outcome(NamedTuple):
    answer: str
    seconds: float
    fault: str | None


def run_pair(folder: Path, networks: str, vnnlib: str, timeout: float) -> Outcome:
    """Run one row of instances.csv from its folder, as the competition would."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.txt")
        command = [RUN_INSTANCE, "v1", folder.name, networks, vnnlib, results, timeout]
        started = time.perf_counter()
        environment = os.environ | {"PYTHON": sys.executable}
        process = subprocess.run(list(map(str, command)), cwd=folder, env=environment)
        seconds = time.perf_counter() - started
        if process.returncode:
            return Outcome("error", seconds, f"exit code {process.returncode}")
        answer, *assignment = results.read_text().splitlines()
    if answer != "sat":
        return Outcome(answer, seconds, None if answer == "unsat" else "undecided")
    paths = {name: str(folder / path) for name, path in network_paths(networks).items()}
    return Outcome(answer, seconds, replay_fault(assignment, read_vnnlib(folder / vnnlib), paths))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--timeout", type=float, metavar="S", help="default: each instance's own")
    parser.add_argument("--only", type=int, nargs="+", metavar="I", help="instances, from 0")


def run(args: argparse.Namespace) -> int:
    rows = listed_in(args.data)
    if not rows or not set(args.only or ()) <= set(range(len(rows))):
        raise InputError(f"instances.csv has {len(rows)} instances, counted from 0")
    outcomes = []
    for number in args.only or range(len(rows)):
        networks, vnnlib, timeout = rows[number]
        outcome = run_pair(args.data, networks, vnnlib, args.timeout or float(timeout))
        remark = outcome.fault or ("replays" if outcome.answer == "sat" else "")
        print(f"{number:3}  {outcome.answer:8}{outcome.seconds:7.2f} s  {remark}", flush=True)
        outcomes.append(outcome)
    counts = Counter(outcome.answer for outcome in outcomes)
    times = [outcome.seconds for outcome in outcomes]
    print(", ".join(f"{count} {answer}" for answer, count in counts.most_common()))
    print(f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    return int(any(outcome.fault for outcome in outcomes))


if __name__ == "__main__":
    launch("isomorphic")
