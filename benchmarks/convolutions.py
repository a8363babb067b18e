"""Convolutional networks of the kinds that people ship. All parts take about five minutes.

Each run is a whole command in a fresh process, and its seconds leave out reading the files. The
ResNet-18 is downloaded on first use.
"""

from __future__ import annotations

import argparse
import csv
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.command import launch
from benchmarks.networks import box_file, cache_path, reference_file
from benchmarks.resnet import INPUT_SHAPE, resnet18
from benchmarks.tools import MEASURED, Limits, executable, execute, split_peak
from benchmarks.windows import rate_rows, scaling_rows
from reludiff.cli.flags import seconds
from reludiff.cli.printing import print_table, say
from reludiff.formats.networks import load, save
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.transforms.truncate import truncate

Rows = Iterator[tuple[object, ...]]

_PATIENCE = 300.0
_TIGHT = ("cifar_biasfield", "sri_resnet", "tllverifybench")  # these get twice the time
RUN_COLUMNS = ("verdict", "seconds", "boxes", "bound", "found", "bound / found", "peak MB")


class Pair(NamedTuple):
    name: str
    a: Path
    b: Path
    x: Floats
    white: float = 1.0

    def box(self, radius: Floats | float) -> tuple[object, ...]:
        return "--box", box_file(self.name, self.x - radius, self.x + radius)


class Run(NamedTuple):
    verdict: str
    seconds: float | None = None
    boxes: int | None = None
    bound: float | None = None
    found: float | None = None
    looseness: float | None = None
    peak_megabytes: float | None = None


def command(*words: object, threads: int, timeout: float, python: Path | None = None) -> Run:
    program = (python or MEASURED[0], *MEASURED[1:])
    line = (*program, *words, "--threads", threads, "--timeout", timeout, "--json")
    output, errors = execute(list(map(str, line)), Limits(threads, timeout), timeout + _PATIENCE)
    if not output.startswith("{"):
        return Run(f"failed: {errors.strip()[-60:]}")
    report, peak = split_peak(output)
    result = json.loads(report)
    upper, lower = result["upper_bound"], result["lower_bound"]
    verdict = result["verdict"] + (f" ({result['reason']})" if result["reason"] else "")
    looseness = upper / lower if upper and lower else None
    effort = result["seconds"], result["nodes"]
    return Run(verdict, *effort, upper, lower, looseness, peak and peak / 1024)


def tiny(name: str, white: float) -> Pair:
    ends = ".onnx", "_w8.onnx", "_cat.npy"
    a, b, photo = (reference_file(f"deployed/tiny/onnx/{name}{end}") for end in ends)
    return Pair(name, a, b, np.load(photo).astype(float).ravel(), white)


def mnist() -> Pair:
    ends = ".onnx", "_fp16.onnx", "_digits.npy"
    a, b, digits = (reference_file(f"deployed/trained/cnn{end}") for end in ends)
    return Pair("cnn_fp16", a, b, np.load(digits)[0].astype(float).ravel())


def one_pass(against: Path | None) -> Rows:
    pairs = (tiny("resnet8", 255), 0.02), (tiny("mobilenet", 1), 0.001 / 255), (mnist(), 1 / 255)
    for pair, radius in pairs:
        words = "bound", pair.a, pair.b, *pair.box(radius), "--depth", 0
        once = partial(command, *words, timeout=_PATIENCE)
        one, two = once(threads=1), once(threads=2)
        other = once(threads=1, python=against) if against else Run("")
        yield (
            pair.name,
            *(one.seconds, one.bound, one.found, one.peak_megabytes),
            ratio(one.seconds, two.seconds),
            ratio(other.seconds, one.seconds),
            ratio(one.bound, other.bound),
        )


def few_parameters() -> Rows:
    for pair in (tiny("resnet8", 255), tiny("mobilenet", 1)):
        np.save(centre := cache_path(f"{pair.name}.npy"), pair.x)
        around = "bound", pair.a, pair.b, "--center", centre, "--clip", 0, pair.white
        brightness = *around, "--brightness", 20 * pair.white / 255
        yield pair.name, "brightness 20", *command(*brightness, threads=2, timeout=30)
        if pair.name == "resnet8":
            both = command(*brightness, "--contrast", 0.1, threads=2, timeout=15)
            yield pair.name, "and contrast 10%", *both
            radii = np.zeros((3, 32, 32))
            radii[:, 15:17, 15:17] = pair.white
            np.save(patch := cache_path("patch.npy"), radii.ravel())
            free = command(*around, "--radius", patch, threads=2, timeout=15)
            yield pair.name, "a free 2x2 patch", *free


def public(for_each: float | None) -> Rows:
    listing = reference_file("deployed/public/suite.csv")
    for row in csv.DictReader(listing.read_text().splitlines()):
        name, network = row["network"].partition("/")[0], listing.parent / row["network"]
        try:
            save(truncate(load(network)), copy := cache_path(f"{name}_fp16.onnx"))
        except InputError:
            yield name, None, *Run("does not load")
            continue
        timeout = for_each or (20 if name in _TIGHT else 10)
        words = "bound", network, copy, "--vnnlib", listing.parent / row["spec"]
        yield name, timeout, *command(*words, threads=1 if name in _TIGHT else 2, timeout=timeout)


def deep() -> Rows:
    """Any image will do: rounding grows with the weights, and hardly depends on it."""
    x = np.random.default_rng(0).normal(size=INPUT_SHAPE).ravel()
    pair = Pair("resnet18", resnet18(), resnet18(fp16_weights=True), x)
    files, both_cores = (pair.a, pair.b), partial(command, threads=2)
    yield "radius 0.001, 10 s", *both_cores("bound", *files, *pair.box(1e-3), timeout=10)
    np.save(image := cache_path("resnet18_image.npy"), x)
    yield "one image", *both_cores("bound", *files, "--center", image, "--radius", 0, timeout=60)
    yield "within 1e-4?", *both_cores("verify", *files, 1e-4, *pair.box(1e-3), timeout=60)


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def _parts(
    against: Path | None = None, timeout: float | None = None
) -> dict[str, tuple[tuple[str, ...], Callable[[], Rows]]]:
    ratios = "two threads' gain", "times as fast", "bound over the other's"
    return {
        "one-pass": (
            ("pair", "seconds", "bound", "found", "peak MB", *ratios),
            partial(one_pass, against),
        ),
        "rate": (("kernel", "GFLOP/s", "share of dgemm", "share of sgemm"), rate_rows),
        "scaling": (("network", "products", "seconds", "over the first", "bound"), scaling_rows),
        "parameters": (("pair", "region", *RUN_COLUMNS), few_parameters),
        "public": (("against its fp16 weights", "timeout", *RUN_COLUMNS), partial(public, timeout)),
        "resnet18": (("against its fp16 weights", *RUN_COLUMNS), deep),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=_parts(), action="append", help="one part; may be repeated")
    add("--against", type=executable, metavar="PYTHON", help="one with another version of reludiff")
    add("--timeout", type=seconds, metavar="S", help="for each public network (default: 10 or 20)")


def run(args: argparse.Namespace) -> int:
    parts = _parts(args.against, args.timeout)
    for name in args.only or parts:
        header, rows = parts[name]
        say(name)
        print_table(header, list(rows()))
    return 0


if __name__ == "__main__":
    launch("convolutions")
