"""Suites beyond the papers': other questions, other pairs, and use of the machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.model import Case, Suite
from benchmarks.networks import acas_name, box_file, mnist_network, random_network, reference_file
from benchmarks.paper_suites import DIGITS, METHODS, acas

_ONE_PASS = ("-m", "0", "--no-attack")
_CIFAR_SPEC = "models/vnncomp21/cifar_deep_kw-img8406-eps0.00392156862745098.vnnlib"

# The passes that a public rerun of VeryDiff took on the pruned pairs that hold.
_VERYDIFF_PASSES = {"1_1": 1591, "1_9": 473, "3_1": 19_931, "5_1": 131_143}


def without_peers(epsilon: float, properties: list[int] | None = None) -> Iterator[Case]:
    for case in acas(epsilon, properties) if properties else acas(epsilon):
        yield replace(case, peers={})


def scaling() -> Iterator[Case]:
    shapes = {
        "base": (100, 100, 4),
        "10 x inputs": (1000, 100, 4),
        "10 x width": (100, 1000, 4),
        "10 x depth": (100, 100, 40),
    }
    for name, (inputs, width, depth) in shapes.items():
        box = box_file(f"box_{inputs}", np.full(inputs, 0.49), np.full(inputs, 0.51))
        network = random_network([inputs, *[width] * depth, 10])
        command = ("bound", "--box", str(box), *_ONE_PASS)
        yield Case(name, f"{inputs} inputs, {depth}x{width}", network, command)


def acas_bounds() -> Iterator[Case]:
    for case in without_peers(0.01, [1, 3, 4, 5, 9]):
        number = case.command[-1]
        command = ("bound", "--prop", number)
        yield replace(case, group=f"property {number}", command=command, reference_nodes=None)


def mnist_bounds() -> Iterator[Case]:
    for digit in map(str, DIGITS):
        yield Case("3x100, p=3", digit, mnist_network(3, 100), ("bound", "--prop", digit))


def pruned_mnist() -> Iterator[Case]:
    a = reference_file("pairs/pruned/mnist_relu_3_100.onnx")
    b = reference_file("pairs/pruned/mnist_relu_3_100_pruned5.onnx")
    for p in "345":
        for digit in map(str, DIGITS):
            yield Case(f"p={p}", digit, a, ("verify", "1", "--prop", digit, "-p", p), b)


def jet_classifier() -> Iterator[Case]:
    a, b, spec = (
        reference_file(f"pairs/pruned/{name}")
        for name in ("2_80-1.onnx", "2_80-1-0.1.onnx", "sigma_0.1.vnnlib")
    )
    for confidence in "0.9", "0.99", "0.999":
        command = ("verify", "--vnnlib", str(spec), "--top1", "--confidence", confidence)
        yield Case("LHC", f"confidence {confidence}", a, command, b)


def changed_acas() -> Iterator[Case]:
    command = ("verify", "0.05", "--vnnlib", str(reference_file("pairs/pruned/prop_1.vnnlib")))
    for network in (f"{i}_{j}" for i in range(1, 6) for j in (1, 9)):
        a = reference_file(f"pairs/isomorphic/onnx/original/{acas_name(network)}.onnx")
        b = reference_file(f"pairs/pruned/{acas_name(network)}_pruned5.onnx")
        yield Case("pruned", network, a, command, b, reference_nodes=_VERYDIFF_PASSES.get(network))
    for kind in "retrain", "student":
        stem = f"pairs/retrained/{acas_name('1_1')}-{kind}"
        a, b = reference_file(f"{stem}.onnx"), reference_file(f"{stem}-mirror.onnx")
        yield Case("retrained", kind, a, command, b)


def small_cnns() -> Iterator[Case]:
    """The CIFAR networks share one spec's box, and the MNIST ones get test digit 0 at p = 1."""
    cifar = ("--vnnlib", str(reference_file(_CIFAR_SPEC)))
    mnist = ("--prop", "400", "-p", "1", "--outputs", "all")
    regions = {
        "marabou/cifar_deep_kw": cifar,
        "vnncomp21/resnet_2b": cifar,
        "vnncomp21/Convnet_avgpool": mnist,
        "marabou/cnn_max_mninst2": mnist,
    }
    for name, region in regions.items():
        network = reference_file(f"models/{name}.onnx")
        yield Case("one pass, fp16", network.stem, network, ("bound", *region, *_ONE_PASS))
    a, b = (reference_file(f"models/marabou/cifar_deep_kw{end}.onnx") for end in ("", "_simp"))
    yield Case("within 1e-3", b.stem, a, ("verify", "1e-3", *cifar), b)


SUITES = {
    "threads": Suite(
        "two threads against one on ACAS Xu property 8",
        partial(without_peers, 0.01, [8]),
        {"two threads": ("--threads", "2"), "one thread": ("--threads", "1")},
        timeout=600,
        threads=2,
        columns=("idle share",),
    ),
    "scaling": Suite(
        "one pass at ten times the inputs, the width and the depth", scaling, columns=("peak MB",)
    ),
    "bound-acas": Suite(
        "bound to a 5% gap on ACAS Xu properties 1, 3, 4, 5 and 9",
        acas_bounds,
        timeout=20,
        columns=("median bound", "median bound / found"),
    ),
    "bound-mnist": Suite(
        "the proved bound over the largest difference found, on MNIST 3x100",
        mnist_bounds,
        timeout=10,
        columns=("median bound", "median bound / found"),
    ),
    "neuron-splits": Suite(
        "pruned MNIST 3x100, with and without splits on neurons",
        pruned_mnist,
        {"auto": (), "inputs": ("--branching", "inputs")},
        timeout=10,
    ),
    "top1": Suite("same class on the LHC jet pair", jet_classifier, timeout=600, each_case=True),
    "changed-acas": Suite(
        "pruned and retrained ACAS Xu pairs; the reference is VeryDiff's passes",
        changed_acas,
        timeout=600,
        columns=("nodes / reference",),
        each_case=True,
    ),
    "small-cnns": Suite(
        "one pass on convolutional networks, beside DeepPoly's",
        small_cnns,
        {name: METHODS[name] for name in ("auto", "deeppoly")},
        timeout=600,
        columns=("peak MB",),
        each_case=True,
    ),
    "float32": Suite(
        "ACAS Xu at epsilon 0.05 as executed in float32, beside the proof over the reals",
        partial(without_peers, 0.05),
        {"real": (), "float32": ("--arithmetic", "float32")},
    ),
}
