"""How soon `verify` and `bound` end after their time limit, where one step is a lot of work.

Each case runs twice in a fresh process: as a call that is timed from outside once the files are
read, and as a whole command. The exit code is 1 if a call ends more than a second late, or if a run
gives no result. The ResNet-18 is downloaded on first use.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import reludiff
from benchmarks.command import launch
from benchmarks.networks import box_file, fp16_copy, random_network, reference_file
from benchmarks.resnet import INPUT_SHAPE, resnet18
from benchmarks.tools import MEASURED, Limits, execute, split_peak
from reludiff.cli.flags import at_least, seconds
from reludiff.cli.printing import print_table

HEADER = ("case", "command", "verdict", "after reading", "whole process", "peak MB", "in time")

_LATEST = 1.0  # seconds past the limit


class Pair(NamedTuple):
    a: Path
    b: Path
    box: Path
    epsilon: float


def many_outputs() -> Pair:
    a = random_network([5, 32, 10_000])
    return Pair(a, fp16_copy(a), box_file("corner_5", np.zeros(5), np.full(5, 0.1)), 0.1)


def mobilenet() -> Pair:
    """Every pixel of a photo moves by up to one grey level."""
    a, b, photo = (
        reference_file(f"deployed/tiny/onnx/mobilenet{end}")
        for end in (".onnx", "_qdq.onnx", "_cat.npy")
    )
    x = np.load(photo).ravel()
    return Pair(a, b, box_file("mobilenet", x - 1 / 255, x + 1 / 255), 5.0)


def resnet() -> Pair:
    x = np.random.default_rng(0).normal(size=INPUT_SHAPE).ravel()
    return Pair(
        resnet18(), resnet18(fp16_weights=True), box_file("resnet", x - 1e-3, x + 1e-3), 0.5
    )


PAIRS: dict[str, Callable[[], Pair]] = {
    "10000-outputs": many_outputs,
    "mobilenet-qdq": mobilenet,
    "resnet18": resnet,
}


def timed_call(verb: str, pair: Pair, limits: Limits) -> float:
    function = getattr(reludiff, verb)
    given = reludiff.load(pair.a), reludiff.load(pair.b), reludiff.read_box(pair.box)
    question = [pair.epsilon] if verb == "verify" else []
    started = time.perf_counter()
    function(*given, *question, threads=limits.threads, timeout=limits.timeout)
    return time.perf_counter() - started


def after_reading(verb: str, pair: Pair, limits: Limits, patience: float) -> float | None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(timed_call, (verb, pair, limits)).get(patience)
        except (multiprocessing.TimeoutError, MemoryError):
            return None


def whole_process(
    verb: str, pair: Pair, limits: Limits, patience: float
) -> tuple[str | None, float, float | None]:
    """Return the verdict, the seconds and the peak memory."""
    question = [pair.epsilon] if verb == "verify" else []
    options = "--box", pair.box, "--threads", limits.threads, "--timeout", limits.timeout, "--json"
    command = [str(word) for word in (*MEASURED, verb, pair.a, pair.b, *question, *options)]
    started = time.perf_counter()
    output, _ = execute(command, limits, patience)
    spent = time.perf_counter() - started
    report, peak = split_peak(output)
    result = json.loads(report) if report else {}
    reason = f" ({result['reason']})" if result.get("reason") else ""
    return result["verdict"] + reason if result else None, spent, peak and peak / 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=PAIRS, action="append", help="one case; may be repeated")
    add("--timeout", type=seconds, default=2.0, metavar="S", help="default: %(default)g")
    add("--threads", type=at_least(1), default=2, metavar="N", help="default: %(default)s")
    add("--patience", type=seconds, default=60.0, metavar="S", help="before a run is given up")


def run(args: argparse.Namespace) -> int:
    limits, rows = Limits(args.threads, args.timeout), []
    for name in args.only or PAIRS:
        pair = PAIRS[name]()
        for verb in ("verify", "bound"):
            call = after_reading(verb, pair, limits, args.timeout + args.patience)
            verdict, process, peak = whole_process(verb, pair, limits, args.timeout + args.patience)
            in_time = verdict is not None and call is not None and call <= args.timeout + _LATEST
            rows.append((name, verb, verdict, call, process, peak, in_time))
    print_table(HEADER, rows)
    return 0 if all(row[-1] for row in rows) else 1


if __name__ == "__main__":
    launch("timeouts")
