"""Models that round their activations. All parts take about five minutes.

`finite` settles MLPerf Tiny's TFLite pairs on a photo's brightness, and at a point. `bounds` frees
every pixel of a digit, for one pass and for a short search. `top1` is on the CNN's 100 digits.
`runtime` holds bounds against onnxruntime, on MNIST 3x100 as its own tools convert it.

The exit code is 1 if a bound of that last part is not finite, or if a run exceeds it.
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from benchmarks.command import launch
from benchmarks.convolutions import RUN_COLUMNS, Rows, Run, command, ratio
from benchmarks.networks import box_file, cache_path, mnist_network, reference_file
from benchmarks.paper_suites import DIGITS
from benchmarks.tools import executable
from reludiff import around, bound, verify
from reludiff.claim.region import Region
from reludiff.cli.flags import at_least, seconds
from reludiff.cli.printing import print_table, say
from reludiff.formats.networks import load, save
from reludiff.paper import paper_property
from reludiff.support.arrays import Floats
from reludiff.support.errors import require

_SAMPLES = 2000
_ATTACK_STEPS = 3000
_PATIENCE, _TOP1_SECONDS = 120.0, 1.0
_VERDICTS = "verified", "falsified", "unknown"

# The float file, the int8 file, and one grey level in their units.
_IMAGE_PAIRS = {
    "resnet8": ("pretrainedResnet.tflite", "pretrainedResnet_quant.tflite", Fraction(1)),
    "mobilenet": ("vww_96_float.tflite", "vww_96_int8.tflite", Fraction(1, 255)),
}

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


def converted_mnist() -> tuple[Path, dict[str, Path], list[Region]]:
    """Return MNIST 3x100 as an ONNX file, its copies, and the paper's regions of 3 grey levels."""
    network, original = load(mnist_network(3, 100)), cache_path("mnist_relu_3_100.onnx")
    save(network, original)
    regions = [paper_property(digit, network) for digit in DIGITS]
    return original, convert(original, np.array([region.upper for region in regions])), regions


def cnn_copies() -> tuple[Path, dict[str, Path], list[Region]]:
    """The same for the CNN, with regions of one grey level."""
    folder = reference_file("deployed/trained")
    digits = np.load(folder / "cnn_digits.npy").astype(float)
    regions = [around(digit.ravel(), radius=1 / 255, clip=(0, 1)) for digit in digits]
    copies = {name: folder / f"{name}.onnx" for name in ("cnn_fp16", "cnn_qdq")}
    return folder / "cnn.onnx", copies, regions


def finite(_: argparse.Namespace) -> Rows:
    folder, run = reference_file("deployed/tiny"), partial(command, threads=2, timeout=30)
    for name, (a, b, grey) in _IMAGE_PAIRS.items():
        photo = np.load(folder / f"onnx/{name}_cat.npy").transpose(0, 2, 3, 1)
        np.save(centre := cache_path(f"{name}_nhwc.npy"), photo)
        region = "--center", centre, "--brightness", 20 * grey, "--step", grey
        words = folder / a, folder / b, *region, "--clip", 0, 255 * grey
        yield name, "bound, brightness 20", *run("bound", *words)[:-1]
        yield name, "top-1, brightness 20", *run("verify", "--top1", *words)[:-1]
    np.save(centre := cache_path("ad01.npy"), np.load(folder / "ad01_samples.npy")[0])
    words = folder / "ad01_fp32.tflite", folder / "ad01_int8.tflite", "--center", centre
    yield "ad01", "bound, one point", *run("bound", *words, "--radius", 0)[:-1]


def bounds(args: argparse.Namespace) -> Rows:
    dense, copies, regions = converted_mnist()
    for a, chosen, each in (dense, {"3x100 fp16": copies["fp16"]}, regions), cnn_copies():
        for (name, b), (digit, region) in product(chosen.items(), enumerate(each[: args.digits])):
            box = box_file("rounding", region.lower, region.upper)
            run = partial(command, "bound", a, b, "--box", box, threads=1)
            once, best = _pass_and_search(run, args.timeout)
            row = name, digit, once.bound, best.bound, best.found, best.looseness
            others = Run(""), Run("")
            if args.against:
                others = _pass_and_search(partial(run, python=args.against), args.timeout)
            gains = ratio(others[0].bound, once.bound), ratio(others[1].bound, best.bound)
            yield *row, *(other.bound for other in others), *gains


def _pass_and_search(run: Callable[..., Run], timeout: float) -> tuple[Run, Run]:
    """A pass that outlasts the search's time stands in for it."""
    once = run("--depth", 0, timeout=_PATIENCE)
    return once, (once if (once.seconds or 0) >= timeout else run(timeout=timeout))


def top1(_: argparse.Namespace) -> Rows:
    original, copies, regions = cnn_copies()
    for name, copy in copies.items():
        a, b = load(original), load(copy)
        results = [verify(a, b, region, top1=True, timeout=_TOP1_SECONDS) for region in regions]
        verdicts = Counter(result.verdict for result in results)
        yield name, *(verdicts[each] for each in _VERDICTS), sum(r.seconds for r in results)


def runtime(args: argparse.Namespace) -> Rows:
    original, copies, regions = converted_mnist()
    for (name, copy), (digit, region) in product(copies.items(), enumerate(regions[: args.digits])):
        result = bound(load(original), load(copy), region, arithmetic="float32", timeout=2)
        for optimised in False, True:
            difference = runtime_difference(original, copy, result.outputs[0], optimised)
            sampled, attacked = attack(difference, region, result.worst_input)
            holds = result.upper_bound is not None and attacked <= result.upper_bound
            yield name, digit, optimised, sampled, attacked, result.upper_bound, holds


_OTHER = "the other's pass", "its bound", "gain in one pass", "gain in the search"
_PARTS: dict[str, tuple[Callable[[argparse.Namespace], Rows], tuple[str, ...]]] = {
    "finite": (finite, ("pair", "question", *RUN_COLUMNS[:-1])),
    "bounds": (bounds, ("copy", "digit", "one pass", "bound", "found", "bound / found", *_OTHER)),
    "top1": (top1, ("copy", *_VERDICTS, "seconds")),
    "runtime": (runtime, ("copy", "digit", "optimised", "sampled", "attacked", "bound", "holds")),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=_PARTS, action="append", help="one part; may be repeated")
    add("--against", type=executable, metavar="PYTHON", help="one with another version of reludiff")
    add("--digits", type=at_least(1), default=3, help="for bounds and runtime (default: 3)")
    add("--timeout", type=seconds, default=5.0, help="for each search of bounds (default: 5)")


def run(args: argparse.Namespace) -> int:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    held = True
    for name in args.only or _PARTS:
        part, header = _PARTS[name]
        say(name)
        print_table(header, rows := list(part(args)))
        held &= part is not runtime or all(row[-1] for row in rows)
    return 0 if held else 1


if __name__ == "__main__":
    launch("rounding")
