"""The experiments of the ReluDiff and NeuroDiff papers, each network against its fp16 copy."""

from __future__ import annotations

import argparse
import csv
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.model import Arguments, Case, Suite
from benchmarks.networks import acas_name, mnist_network, paper_file, paper_network

METHODS: dict[str, Arguments] = {
    "auto": (),
    "reludiff": ("--method", "reludiff"),
    "reluval": ("--method", "reluval"),
    "deeppoly": ("--method", "deeppoly", "-m", "0"),
}
PEERS = ("NeuroDiff", "ReluDiff")
DIGITS = range(400, 500)
HAR_SAMPLES = range(1000, 1100)
MNIST_SHAPES = ((3, 100), (2, 512), (4, 1024))

_ALL_ACAS = [f"{i}_{j}" for i in range(1, 6) for j in range(1, 10)]
_MOST_ACAS = [network for network in _ALL_ACAS if network not in ("1_7", "1_8", "1_9")]
ACAS_NETWORKS = {
    **{1: _ALL_ACAS, 3: _MOST_ACAS, 4: _MOST_ACAS, 5: ["1_1"], 7: ["1_9"], 8: ["2_9"], 9: ["3_3"]},
    **{10: ["4_5"], 11: ["1_1"], 12: ["3_3"], 13: ["1_1"], 14: ["4_1", "5_1"]},
    **{15: ["4_1", "5_1"], 16: ["1_1"], 26: ["1_1"]},
}


def add_hard_property(parser: argparse.ArgumentParser, default: int) -> None:
    """Declare --prop and --epsilon, for one of the two ACAS Xu instances that take longest."""
    parser.add_argument(
        "--prop", type=int, choices=(7, 8), default=default, help="default: %(default)s"
    )
    parser.add_argument("--epsilon", type=float, default=0.01, help="default: %(default)s")


def hard_network(number: int) -> Path:
    (name,) = ACAS_NETWORKS[number]
    return paper_network(acas_name(name))


def paper_case(
    group: str,
    number: int,
    network: Path,
    epsilon: float,
    flags: Arguments = (),
    peers: Sequence[str] = PEERS,
) -> Case:
    command = ("verify", str(epsilon), "--prop", str(number), *flags)
    arguments = (str(number), str(epsilon), *flags)
    return Case(group, str(number), network, command, peers=dict.fromkeys(peers, arguments))


def acas(epsilon: float, properties: Sequence[int] = tuple(ACAS_NETWORKS)) -> Iterator[Case]:
    """Properties 7 and 8 take nearly all the time, so each is a group of its own."""
    known = _acas_figures()
    for number in properties:
        group = f"property {number}" if number in (7, 8) else "others"
        for network in ACAS_NETWORKS[number]:
            row = known.get((str(number), network), {})
            yield replace(
                paper_case(group, number, paper_network(acas_name(network)), epsilon),
                name=f"{number} on {network}",
                found=float(row.get("largest_difference_found", 0)),
                reference_nodes=_count(row.get(f"probe_nodes_{epsilon}")),
                published_splits=_count(row.get(f"neurodiff_splits_{epsilon}")),
            )


def mnist_global() -> Iterator[Case]:
    for network, p, digit in itertools.product(_mnist_networks(), range(3, 9), DIGITS):
        yield paper_case(f"{label(network)}, p={p}", digit, network, 1, ("-p", str(p)))


def mnist_pixels() -> Iterator[Case]:
    """Each peer has only its own paper's lists of pixels."""
    settings = [(["-t"], "ReluDiff"), *((["-x", str(k)], "NeuroDiff") for k in range(15, 28, 3))]
    for network, (flags, peer), digit in itertools.product(_mnist_networks(), settings, DIGITS):
        group = f"{label(network)}, {flags[1] if flags[1:] else 3} pixels"
        yield paper_case(group, digit, network, 1, flags, [peer])


def har() -> Iterator[Case]:
    for sample in HAR_SAMPLES:
        yield paper_case("HAR", sample, paper_network("HAR"), 0.25, ("-p", "0.1"))


def one_pass() -> Iterator[Case]:
    """A peer stops after one pass if epsilon is huge.

    NeuroDiff adds its extra variables only in a second pass, which a tiny epsilon brings about.
    """
    settings = (mnist_network(3, 100), DIGITS, "3"), (paper_network("HAR"), HAR_SAMPLES, "0.1")
    for network, numbers, p in settings:
        for number in map(str, numbers):
            peers = dict.fromkeys(PEERS, (number, "1e30", "-p", p)) | {
                "NeuroDiff, two passes": (number, "1e-30", "-p", p, "-m", "0")
            }
            command = ("bound", "--prop", number, "-p", p, "-m", "0", "--no-attack")
            yield Case(label(network), number, network, command, peers=peers)


def label(network: Path) -> str:
    return network.stem.removeprefix("mnist_relu_").replace("_", "x", 1).replace("_", " ")


def _mnist_networks() -> list[Path]:
    return [mnist_network(*shape) for shape in MNIST_SHAPES]


def _acas_figures() -> dict[tuple[str, str], dict[str, str]]:
    """Read earlier runs' figures, where the data folder has them."""
    path = paper_file("acas_instances.csv")
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    return {(row["property"], row["network"]): row for row in rows}


def _count(cell: str | None) -> int | None:
    return int(cell) if cell else None


SUITES = {
    **{
        f"acas-{epsilon}": Suite(
            f"the 143 ACAS Xu instances at epsilon {epsilon}",
            partial(acas, epsilon),
            METHODS,
            timeout=1800,
            columns=("nodes / reference", "peak MB"),
        )
        for epsilon in (0.05, 0.01)
    },
    "mnist-global": Suite("MNIST, every pixel moved by 3 to 8", mnist_global, METHODS),
    "mnist-pixels": Suite("MNIST, 3 and 15 to 27 pixels free", mnist_pixels, METHODS),
    "har": Suite("HAR, every feature moved by 0.1", har, METHODS),
    "depth": Suite(
        "the depths at which boxes close on ACAS Xu property 4",
        partial(acas, 0.05, [4]),
        METHODS,
        columns=("closed at depth 0, 1, ...",),
    ),
    "one-pass": Suite(
        "time and bound of one pass on MNIST 3x100 and HAR",
        one_pass,
        METHODS,
        columns=("median bound",),
    ),
}
