"""Check the certificates of ACAS Xu, the isomorphic pairs, two CNNs and some smooth networks.

Times are this process's CPU time on one thread, without reading the networks. Solving is timed
without a certificate. The exit code is 1 if an instance is undecided or a certificate is rejected.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.command import launch
from benchmarks.layers import subjects
from benchmarks.networks import acas_name, paper_network, reference_file
from benchmarks.paper_suites import ACAS_NETWORKS
from benchmarks.vnncomp.runs import listed_in
from reludiff import around, bound, verify
from reludiff.certificate import CertificateError, check
from reludiff.claim.region import Box, Region
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_table, warn
from reludiff.formats.networks import load
from reludiff.network import Network
from reludiff.paper import paper_property
from reludiff.question import Question, SameClass, Within
from reludiff.transforms.truncate import truncate

COLUMNS = ("suite", "confirmed", "nodes", "checked", "own", "kB", "solve s", "check s", "ratio")


class Instance(NamedTuple):
    name: str
    a: Network
    b: Network
    region: Region
    question: Question | None


class Figures(NamedTuple):
    nodes: int
    boxes: int
    own_boxes: int
    kilobytes: float
    solving: float
    checking: float


def acas() -> Iterator[Instance]:
    """Epsilon 0.05, without properties 7 and 8."""
    for number, names in ACAS_NETWORKS.items():
        for name in names if number not in (7, 8) else ():
            a = load(paper_network(acas_name(name)))
            region = paper_property(number, a)
            yield Instance(f"{number} on {name}", a, truncate(a), region, Within(0.05))


def isomorphic() -> Iterator[Instance]:
    folder = reference_file("pairs/isomorphic")
    for number, row in enumerate(listed_in(folder)):
        _, (a, b), region, question = row.read()
        yield Instance(f"pair {number}", a, b, region, question)


def resnet8() -> Iterator[Instance]:
    """Top-1 against int8 weights, while a photo's brightness moves by 20 grey levels either way."""
    folder = reference_file("deployed/tiny/onnx")
    a, b = load(folder / "resnet8.onnx"), load(folder / "resnet8_w8.onnx")
    region = around(np.load(folder / "resnet8_cat.npy"), brightness=20, clip=(0, 255))
    yield Instance("the cat", a, b, region, SameClass())


def cnn() -> Iterator[Instance]:
    """Epsilon 0.02 against fp16 weights, with every pixel of ten digits free by one grey level."""
    folder = reference_file("deployed/trained")
    a, b = load(folder / "cnn.onnx"), load(folder / "cnn_w16.onnx")
    for number, digit in enumerate(np.load(folder / "cnn_digits.npy")[:10]):
        yield Instance(f"digit {number}", a, b, around(digit, 1 / 255, clip=(0, 1)), Within(0.02))


def policy() -> Iterator[Instance]:
    """Epsilon 0.02 for a tanh policy against its int8 weights, on its whole input box."""
    folder = reference_file("deployed/trained")
    a, b = load(folder / "policy8.onnx"), load(folder / "policy8_w8.onnx")
    ends = np.ones(a.input_size)
    yield Instance("the whole box", a, b, Region([Box(-ends, ends)]), Within(0.02))


def layers() -> Iterator[Instance]:
    """Against fp16 weights at radius 0.01, with an epsilon 1% above the bound of a single pass."""
    for name, a, sample, unit in subjects():
        b, region = truncate(a), Region([Box(sample - 0.01 * unit, sample + 0.01 * unit)])
        upper = bound(a, b, region, depth=0, threads=1).upper_bound
        assert upper is not None
        yield Instance(name, a, b, region, Within(1.01 * upper))


SUITES: dict[str, Callable[[], Iterator[Instance]]] = {
    suite.__name__: suite for suite in (acas, isomorphic, resnet8, cnn, policy, layers)
}


def measure(instance: Instance, path: Path) -> Figures:
    _, a, b, region, question = instance
    solve = partial(verify, a, b, region, question=question, threads=1)
    started = time.process_time()
    result = solve()
    solving = time.process_time() - started
    if solve(certificate=path).verdict == "unknown":
        raise CertificateError("nothing was decided")
    started = time.process_time()
    confirmed = check(path, a, b)
    checking = time.process_time() - started
    if confirmed.verdict != result.verdict:
        raise CertificateError(f"it says {confirmed.verdict}, and the search {result.verdict}")
    size = path.stat().st_size / 1000
    return Figures(result.nodes, confirmed.boxes, confirmed.own_boxes, size, solving, checking)


def run_suite(instances: list[Instance], path: Path) -> list[Figures]:
    figures = []
    for instance in instances:
        try:
            figures.append(measure(instance, path))
        except CertificateError as error:
            warn(f"{instance.name}: {error}")
    return figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", choices=SUITES, help="default: all")
    parser.add_argument("--every", type=at_least(1), default=1, metavar="N", help="skip the rest")


def run(args: argparse.Namespace) -> int:
    rows, failures = [], 0
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for name in [args.suite] if args.suite else SUITES:
            instances = list(islice(SUITES[name](), 0, None, args.every))
            figures = run_suite(instances, Path(scratch, "proof"))
            failures += len(instances) - len(figures)
            if figures:
                total = Figures(*map(sum, zip(*figures, strict=True)))
                count = f"{len(figures)} of {len(instances)}"
                rows.append((name, count, *total, total.checking / total.solving))
    print_table(COLUMNS, rows)
    return 1 if failures else 0


if __name__ == "__main__":
    launch("certificates")
