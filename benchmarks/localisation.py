"""How often `difftest` blames the layer with a planted fault, and how often it blames a sound one.

A fault scales a tenth of one layer's rows in a rounded copy. It is a hit if that layer is flagged.
A silent fault changes no value at any of the inputs; it counts like the others. The last column
shows how often the highest change rate, by which LEMON blames, is at the right layer.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.command import launch
from benchmarks.networks import acas_name, paper_file, paper_network, reference_file
from benchmarks.planted import with_scaled_rows
from benchmarks.version import CHECKOUT
from nnets.train import read_mnist
from reludiff.cli.printing import print_table
from reludiff.formats.networks import load
from reludiff.formats.samples import read_samples
from reludiff.network import Network
from reludiff.paper import paper_property
from reludiff.support.arrays import Floats
from reludiff.testing.compare import difftest
from reludiff.testing.findings import Comparison
from reludiff.transforms.truncate import truncate

INPUTS = 100
HEADER = (
    "networks",
    "faults",
    "silent",
    "hits",
    "pairs",
    "both hit",
    "sound layers",
    "false alarms",
    "top change rate",
)

Subjects = list[tuple[Network, Floats]]


def groups(rng: np.random.Generator) -> Iterator[tuple[str, Subjects, int]]:
    """Yield networks with their inputs, and how many faults to plant in each layer."""
    digits = read_mnist(reference_file("mnist"), "t10k")[0][:INPUTS]
    har = load(paper_network("HAR"))
    dense = [
        (load(CHECKOUT / "nnets" / "mnist.nnet"), digits),
        (load(paper_network("mnist_relu_3_100")), digits),
        (har, read_samples(paper_file("har_test_100.csv"), har.input_size).inputs),
    ]
    yield "MNIST and HAR", dense, 10
    acas = [load(paper_network(acas_name(f"{i}_{j}"))) for i in range(1, 6) for j in range(1, 10)]
    yield "ACAS Xu", [(n, paper_property(1, n).sample(INPUTS, rng)) for n in acas], 1
    files = (
        "marabou/cnn_max_mninst2",
        "vnncomp21/Convnet_avgpool",
        "marabou/cifar_deep_kw",
        "vnncomp21/resnet_2b",
    )
    images = [digits[:16]] * 2 + [rng.normal(size=(16, 3072))] * 2
    networks = [load(reference_file(f"models/{name}.onnx")) for name in files]
    yield "convolutional", list(zip(networks, images, strict=True)), 2


def tally(
    a: Network, x: Floats, repeats: int, args: argparse.Namespace, rng: np.random.Generator
) -> Counter[str]:
    def test(b: Network) -> Comparison:
        return difftest(a, b, x, epsilon=1.0, verify="never")

    copy, layers = truncate(a, args.format), len(a.layers)
    counts = Counter({"sound layers": layers, "false alarms": len(test(copy).blamed)})
    unchanged = copy.trace(x)
    plans = [[layer] for layer in range(layers)] * repeats
    plans += [rng.choice(layers, 2, replace=False).tolist() for _ in range(repeats)]
    for faulty in plans:
        b, silent = copy, False
        for layer in faulty:
            seed, end = rng.integers(1 << 32), a.layer_output(layer)
            alone, b = (
                with_scaled_rows(n, layer, np.random.default_rng(seed), args.by) for n in (copy, b)
            )
            silent |= np.array_equal(alone.trace(x)[end], unchanged[end])
        found = test(b)
        hit = set(faulty) <= set(found.blamed)
        counts["sound layers"] += layers - len(faulty)
        counts["false alarms"] += len(set(found.blamed) - set(faulty))
        if len(faulty) == 1:
            top = max(found.layers, key=lambda row: row.change_rate).index
            counts.update(faults=1, silent=int(silent), hits=int(hit))
            counts["top change rate"] += top == faulty[0]
        else:
            counts.update({"pairs": 1, "both hit": int(hit)})
    return counts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", type=float, default=0.05, help="the fault's size (default: 0.05)")
    parser.add_argument("--format", default="fp16", help="the copy's format (default: fp16)")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> int:
    rng = np.random.default_rng(args.seed)
    rows = []
    for name, subjects, repeats in groups(rng):
        counts = sum((tally(a, x, repeats, args, rng) for a, x in subjects), Counter[str]())
        rows.append((name, *(counts[column] for column in HEADER[1:])))
    print_table(HEADER, rows)
    return 0


if __name__ == "__main__":
    launch("localisation")
