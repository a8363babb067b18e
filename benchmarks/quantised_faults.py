"""How often `difftest` blames a fault in an int8 copy, and how often it blames a sound layer.

A fault changes a tenth of one layer's rows, or kernels, in the float model. onnxruntime then
quantises weights and activations, calibrating on other inputs than are tested. A hit is alone if
no other layer is flagged. Sound layers include those of the copies that have no fault.
"""

from __future__ import annotations

import argparse
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import onnx

from benchmarks.command import launch
from benchmarks.networks import reference_file
from benchmarks.version import CHECKOUT
from nnets.train import read_mnist
from reludiff.cli.printing import print_table
from reludiff.formats.networks import load
from reludiff.formats.onnx import to_model
from reludiff.network import Network
from reludiff.runtimes.feeds import feeds_for
from reludiff.support.arrays import Floats
from reludiff.testing.compare import difftest
from reludiff.transforms.parameters import change_parameters

INPUTS = 32
CALIBRATION = 64
HEADER = ("fault", "scales", "faults", "hits", "alone", "sound layers", "false alarms")

Fault = Callable[[Floats], Floats]
FAULTS: dict[str, Fault] = {
    "scaled by 1.05": lambda rows: 1.05 * rows,
    "scaled by 1.25": lambda rows: 1.25 * rows,
    "reversed": lambda rows: rows[:, ::-1],
}


def quantised(model: onnx.ModelProto, calibration: Floats, per_channel: bool) -> onnx.ModelProto:
    """Return the model as onnxruntime's static quantiser writes it, in QDQ form."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    feeds = feeds_for(model, calibration)
    rows = (dict(zip(feeds, row, strict=True)) for row in zip(*feeds.values(), strict=True))

    class Reader(CalibrationDataReader):
        def get_next(self) -> dict[str, Floats] | None:
            return next(rows, None)

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/float.onnx")
        quantize_static(
            f"{folder}/float.onnx", f"{folder}/int8.onnx", Reader(), per_channel=per_channel
        )
        return onnx.load(f"{folder}/int8.onnx")


def with_fault(network: Network, layer: int, fault: Fault, rng: np.random.Generator) -> Network:
    """Change a tenth of a layer's rows, and at least one, in the network's own graph."""

    def change(_: int, tensor: Floats) -> Floats:
        changed = tensor.copy()
        if tensor.ndim == 2:
            rows = rng.choice(len(tensor), max(1, len(tensor) // 10), replace=False)
            changed[rows] = fault(tensor[rows])
        return changed

    return change_parameters(network, change, {layer}, network.name)


def subjects(rng: np.random.Generator) -> Iterator[tuple[Network, Floats]]:
    """Yield networks, each with its inputs for calibration and then those for the test."""
    count = CALIBRATION + INPUTS
    digits = read_mnist(reference_file("mnist"), "t10k")[0][:count]
    yield load(to_model(load(CHECKOUT / "nnets" / "mnist.nnet"))), digits
    yield load(reference_file("deployed/trained/cnn.onnx")), digits
    controller = load(to_model(load(CHECKOUT / "nnets" / "controller.nnet")))
    for network in controller, load(reference_file("deployed/trained/policy8.onnx")):
        yield network, rng.uniform(-1, 1, (count, network.input_size))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> int:
    logging.disable(logging.WARNING)  # the quantiser's advice on preprocessing
    rng = np.random.default_rng(args.seed)
    tallies: dict[tuple[str, str], Counter[str]] = {}
    for a, x in subjects(rng):
        layers = range(len(a.layers))
        plans = [("none", None), *((name, layer) for name in FAULTS for layer in layers)]
        for scales in ("per tensor", "per channel"):
            for name, layer in plans:
                source = a if layer is None else with_fault(a, layer, FAULTS[name], rng)
                b = quantised(to_model(source), x[:CALIBRATION], scales == "per channel")
                blamed = difftest(a, b, x[CALIBRATION:], epsilon=1e9, verify="never").blamed
                tallies.setdefault((name, scales), Counter()).update(
                    {
                        "faults": int(layer is not None),
                        "hits": int(layer in blamed),
                        "alone": int(blamed == [layer]),
                        "sound layers": len(set(layers) - {layer}),
                        "false alarms": len(set(blamed) - {layer}),
                    }
                )
    rows = sorted(tallies.items())
    print_table(HEADER, [(*key, *(counts[name] for name in HEADER[2:])) for key, counts in rows])
    return 0


if __name__ == "__main__":
    launch("quantised_faults")
