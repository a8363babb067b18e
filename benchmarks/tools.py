"""Running one tool on one case, in a fresh process that is held to as many cores as threads."""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.model import Arguments, Case, Outcome
from benchmarks.networks import fp16_copy
from benchmarks.version import CHECKOUT
from reludiff.formats.networks import load
from reludiff.paper import paper_property

MEASURED = (sys.executable, "-P", str(CHECKOUT / "benchmarks" / "measured.py"))

_PEER_STACK_BYTES = 1 << 30  # the peers keep their matrices on the stack
_PEER_BYTES_READ_PER_SECOND = 60e6  # a low estimate, so that reading is not charged to them
_GRACE_SECONDS = 60


class Limits(NamedTuple):
    threads: int
    timeout: float


class Own(NamedTuple):
    """reludiff, with some options of its own."""

    name: str
    options: Arguments

    def command(self, case: Case, limits: Limits) -> list[str] | None:
        verb, *question = case.command
        shared = ["--threads", str(limits.threads), "--timeout", str(limits.timeout), "--json"]
        return [verb, *_files(case), *question, *shared, *self.options]

    def run(self, case: Case, limits: Limits, command: list[str]) -> Outcome:
        output, errors = execute([*MEASURED, *command], limits, limits.timeout + _GRACE_SECONDS)
        if not output.startswith("{"):
            return Outcome("failed", limits.timeout, errors.strip() or "no output")
        report, peak = split_peak(output)
        known = {field.name for field in dataclasses.fields(Outcome)}
        fields = {name: value for name, value in json.loads(report).items() if name in known}
        return Outcome(**fields, peak_megabytes=peak and peak / 1024)


class Peer(NamedTuple):
    """An executable of NeuroDiff or ReluDiff. `variant` is a key of `Case.peers`."""

    variant: str
    path: Path

    @property
    def name(self) -> str:
        return f"{self.variant} ({self.path.name})"

    def command(self, case: Case, limits: Limits) -> list[str] | None:
        if self.variant not in case.peers:
            return None
        number, *rest = case.peers[self.variant]
        return [str(self.path.resolve()), number, *_files(case), *rest]

    def run(self, case: Case, limits: Limits, command: list[str]) -> Outcome:
        reading = 3 * case.a.stat().st_size / _PEER_BYTES_READ_PER_SECOND
        output, log = execute(command, limits, limits.timeout + reading, _PEER_STACK_BYTES)
        outcome = read_peer_log(log, limits.timeout)
        if outcome.verdict == "failed":
            return dataclasses.replace(outcome, reason=(output + log).strip()[-200:] or "crashed")
        if case.command[0] == "bound" and outcome.solved:
            (checked,) = paper_property(int(command[1]), load(case.a)).outputs or ()
            proved = read_peer_bound(log, checked)
            return dataclasses.replace(outcome, verdict="bounded", upper_bound=proved)
        return outcome


def split_peak(output: str) -> tuple[str, int | None]:
    """Part what `MEASURED` printed into the command's own output and the peak memory in kB."""
    report, _, last = output.rstrip().rpartition("\n")
    return (report, int(last)) if last.isdecimal() else (output, None)


def median_seconds(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Run the jobs in turn, so that a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def executable(text: str) -> Path:
    """Read an option that names a peer."""
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"'{text}' is not an executable file")
    return Path(text)


def read_peer_log(log: str, timeout: float) -> Outcome:
    """Read a peer's standard error. A build with DEPTH_VERIFIED prints each closed box's depth."""
    splits = re.search(r"numSplits: (\d+)", log)
    if not splits:
        return Outcome("failed", timeout)
    nodes = 2 * int(splits[1]) + 1
    spent = re.search(r"time: ([\d.]+)", log)
    if not spent or float(spent[1]) > timeout:
        return Outcome("unknown", timeout, "timeout", nodes)
    verdict = "falsified" if "adv found" in log else "verified" if "No adv!" in log else "unknown"
    depths = collections.Counter(map(int, re.findall(r"^\d+$", log, re.MULTILINE)))
    closed = [depths[depth] for depth in range(max(depths, default=-1) + 1)]
    return Outcome(verdict, float(spent[1]), nodes=nodes, closed_at_depth=closed)


def read_peer_bound(log: str, output: int) -> float:
    """Return the bound on abs(B - A) that a peer's run without splits printed."""
    if interval := re.search(r"Output delta interval: \[(.*)\]", log):
        ends = interval[1].split(",")
    else:
        ends = [array.split()[output] for array in re.findall(r"^\[(.*)\]", log, re.MULTILINE)[:2]]
    return max(abs(float(end)) for end in ends)


def execute(command: Arguments, limits: Limits, seconds: float, stack: int = 0) -> tuple[str, str]:
    """Return a program's standard output and error. It gets Ctrl-C after `seconds`."""

    def confine() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-limits.threads :])
        if stack:
            with contextlib.suppress(ValueError, OSError):
                _, ceiling = resource.getrlimit(resource.RLIMIT_STACK)
                resource.setrlimit(resource.RLIMIT_STACK, (stack, ceiling))

    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, errors="replace", preexec_fn=confine
    ) as process:
        try:
            for wait in seconds, 5:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=wait)
                process.send_signal(signal.SIGINT)
        finally:
            process.kill()
        return process.communicate()


def _files(case: Case) -> list[str]:
    return [str(case.a), str(case.b or fp16_copy(case.a))]
