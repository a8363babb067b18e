"""Where the benchmarks' files are, and the networks that they make for themselves."""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.version import CHECKOUT, code_version, digest_of
from nnets.train import Schedule, train_classifier
from reludiff.formats.networks import load, save
from reludiff.network import Network
from reludiff.paper import data_file, data_folder
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import write_bytes
from reludiff.transforms.truncate import truncate

# Small initial weights, as PyTorch draws them. With larger ones the bounds of every tool are
# tens of times wider than on the paper's networks, and nothing closes at the paper's epsilon.
_STAND_IN_SCHEDULE = Schedule(epochs=1, rate=1e-3, variance=1 / 3)


def results_folder() -> Path:
    return Path(os.environ.get("RELUDIFF_RESULTS") or CHECKOUT / "benchmarks" / "results")


def paper_file(name: str) -> Path:
    return Path(data_folder(), name)


def paper_network(name: str) -> Path:
    return Path(data_file(f"nnet/{name}.nnet"))


def reference_file(name: str) -> Path:
    """Find a file of the reference data: MNIST, other tools' pairs, and ONNX models."""
    folder = Path(os.environ.get("RELUDIFF_REFERENCE") or CHECKOUT.parent / "shared")
    if not (folder / name).exists():
        raise InputError(f"{folder / name} is missing: benchmarks/README.md says what to provide")
    return folder / name


def acas_name(network: str) -> str:
    return f"ACASXU_run2a_{network}_batch_2000"


def mnist_network(layers: int, width: int) -> Path:
    """Return the paper's network of this shape, or else a stand-in, whose name says so."""
    name = f"mnist_relu_{layers}_{width}"
    if paper_file(f"nnet/{name}.nnet").exists() or (layers, width) == (3, 100):
        return paper_network(name)
    return cached(
        f"{name}_stand-in.nnet",
        lambda: train_classifier(reference_file("mnist"), [width] * layers, _STAND_IN_SCHEDULE),
    )


def random_network(sizes: Sequence[int]) -> Path:
    def build() -> Network:
        rng = np.random.default_rng(0)
        pairs = list(itertools.pairwise(sizes))
        weights = [rng.normal(0, n**-0.5, (m, n)).astype(np.float32) for n, m in pairs]
        return Network.dense(weights, [rng.normal(0, 0.1, m).astype(np.float32) for _, m in pairs])

    return cached(f"random_{sizes[0]}_{len(sizes) - 2}x{sizes[1]}_{sizes[-1]}.nnet", build)


def fp16_copy(path: Path) -> Path:
    return cached(f"{path.stem}_fp16{path.suffix}", lambda: truncate(load(path)), made_from=path)


def box_file(name: str, lower: Floats, upper: Floats) -> Path:
    path = cache_path(f"{name}.json")
    write_bytes(path, json.dumps({"lower": lower.tolist(), "upper": upper.tolist()}).encode())
    return path


def cache_path(name: str) -> Path:
    folder = results_folder() / "networks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def cached(name: str, build: Callable[[], Network], made_from: Path | None = None) -> Path:
    """Return the file of a network, and build it first unless this code has, from the same file."""
    path, stamp = cache_path(name), cache_path(f"{name}.version")
    version = f"{code_version()} {made_from and digest_of(made_from)}".encode()
    if not (path.exists() and stamp.exists() and stamp.read_bytes() == version):
        print(f"making {name}", file=sys.stderr)
        save(build(), path)
        write_bytes(stamp, version)
    return path
