"""Hold `bound` against onnxruntime, on MNIST 3x100 as onnxruntime's own tools convert it.

The exit code is 1 if a bound is not finite, or if a sampled or attacked run exceeds it.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from benchmarks.command import launch
from benchmarks.networks import cache_path, mnist_network
from benchmarks.paper_suites import DIGITS
from reludiff.claim.region import Region
from reludiff.cli.flags import at_least, seconds
from reludiff.cli.printing import print_table
from reludiff.engine.api import bound
from reludiff.formats.networks import load, save
from reludiff.paper import paper_property
from reludiff.support.arrays import Floats
from reludiff.support.errors import require

_SAMPLES = 2000
_ATTACK_STEPS = 3000

Function = Callable[[Floats], float]


def convert(original: Path, calibration: Floats) -> dict[str, Path]:
    """Write the fp16 model and the int8 QDQ model."""
    paths = {name: cache_path(f"{original.stem}_runtime_{name}.onnx") for name in ("fp16", "int8")}
    model = onnx.load(original)
    feeds = ({model.graph.input[0].name: row[None]} for row in calibration.astype(np.float32))
    quantization = require("onnxruntime.quantization", "runtimes")
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # With the full range of weights, sums saturate on x86 without VNNI, which no bound covers.
    quantization.quantize_static(
        original, paths["int8"], reader, quantization.QuantFormat.QDQ, reduce_range=True
    )
    float16 = require("onnxruntime.transformers.float16", "runtimes")
    onnx.save(float16.convert_float_to_float16(model, keep_io_types=True), paths["fp16"])
    return paths


def runtime_difference(a: Path, b: Path, output: int, optimised: bool) -> Function:
    """Return abs(B - A) on one output, as onnxruntime computes it."""
    runtime = require("onnxruntime", "runtimes")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimised:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sessions = [runtime.InferenceSession(path, options) for path in (a, b)]
    name = sessions[0].get_inputs()[0].name

    def difference(x: Floats) -> float:
        first, second = (float(s.run(None, {name: x[None]})[0].flat[output]) for s in sessions)
        return abs(second - first)

    return difference


def attack(difference: Function, region: Region, start: Floats | None) -> tuple[float, float]:
    """Return the largest difference among samples, and after climbing from the best point."""
    rng = np.random.default_rng(0)
    lower = np.nextafter(region.lower.astype(np.float32), np.float32(np.inf))
    upper = np.nextafter(region.upper.astype(np.float32), np.float32(-np.inf))
    points = list(np.clip(region.sample(_SAMPLES, rng).astype(np.float32), lower, upper))
    best = max(points, key=difference)
    sampled = difference(best)
    if start is not None:
        best = max(best, np.clip(start.astype(np.float32), lower, upper), key=difference)
    attacked = difference(best)
    for _ in range(_ATTACK_STEPS):
        corner = np.where(rng.random(len(best)) < 0.5, lower, upper)
        moved = np.where(rng.random(len(best)) < 0.02, corner, best)
        if (value := difference(moved)) >= attacked:
            best, attacked = moved, value
    return sampled, attacked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--digits", type=at_least(1), default=5, help="default: %(default)s")
    parser.add_argument("--timeout", type=seconds, default=2.0, help="per bound (default: 2)")


def run(args: argparse.Namespace) -> int:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    network, original = load(mnist_network(3, 100)), cache_path("mnist_relu_3_100.onnx")
    save(network, original)
    regions = {digit: paper_property(digit, network) for digit in DIGITS}
    rows, held = [], True
    for name, copy in convert(original, np.array([r.upper for r in regions.values()])).items():
        a, b = load(original), load(copy)
        for digit in DIGITS[: args.digits]:
            result = bound(a, b, regions[digit], arithmetic="float32", timeout=args.timeout)
            for optimised in False, True:
                difference = runtime_difference(original, copy, result.outputs[0], optimised)
                sampled, attacked = attack(difference, regions[digit], result.worst_input)
                holds = result.upper_bound is not None and attacked <= result.upper_bound
                held &= holds
                rows.append((name, digit, optimised, sampled, attacked, result.upper_bound, holds))
    print_table(("copy", "property", "optimised", "sampled", "attacked", "bound", "holds"), rows)
    return 0 if held else 1


if __name__ == "__main__":
    launch("deployed")
