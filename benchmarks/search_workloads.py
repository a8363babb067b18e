"""Print the figures of `python -m benchmarks search` as JSON.

It calls public functions only, so that any version can run it.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path

import reludiff
from reludiff import Result, load, read_vnnlib, truncate
from reludiff.question import Avoids, Case, Constraint

Figures = dict[str, object]

ACAS = {1: "2_2 2_4 2_7 3_1 3_6 3_8 4_6 4_7 5_5 5_8", 12: "3_3", 13: "1_1"}
ACAS_ROUNDS = 3

bound, verify = partial(reludiff.bound, threads=1), partial(reludiff.verify, threads=1)


def timed(job: Callable[[], Result]) -> tuple[float, Result]:
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def neuron_splits(folder: Path, timeout: float) -> Figures:
    """No class exceeds class 2 by 0.171."""
    network = load(folder / "resnet_2b.onnx")
    region = read_vnnlib(folder / "prop_0_eps_0.008.vnnlib").region
    leads = [((rival, Fraction(1)), (2, Fraction(-1))) for rival in range(10) if rival != 2]
    question = Avoids(tuple(Case((Constraint(lead, (), Fraction("0.171")),)) for lead in leads))
    seconds, result = timed(
        partial(verify, network, network, region, question=question, timeout=timeout)
    )
    return {
        "resnet_2b: verdict": result.verdict,
        "resnet_2b: CPU seconds": seconds,
        "resnet_2b: boxes a second": result.nodes / seconds,
    }


def unrelated_pair(folder: Path) -> Figures:
    stem = folder / "pairs/retrained/mnist8x8_100_80_60_40_20_10_eps1"
    a, b = load(f"{stem}.onnx"), load(f"{stem}-mirror.onnx")
    box = reludiff.read_box(folder / "cases/unrelated/box.json")
    return {"unrelated pair: first bound": bound(a, b, box, outputs=[7], depth=0).upper_bound}


def lattice(folder: Path, timeout: float) -> Figures:
    network = load(folder / "tllBench_n=2_N=M=32_m=1_instance_3_0.onnx.gz")
    region = read_vnnlib(folder / "property_N=32_0.vnnlib.gz").region
    seconds, result = timed(partial(bound, network, truncate(network), region, timeout=timeout))
    ratio = result.upper_bound and result.lower_bound and result.upper_bound / result.lower_bound
    return {"tllverifybench: bound over found": ratio, "tllverifybench: CPU seconds": seconds}


def acas_xu(folder: Path) -> Figures:
    """The best of a few rounds for each instance, at an epsilon of 0.01."""
    runs = []
    for number, names in ACAS.items():
        for name in names.split():
            a = load(folder / f"ACASXU_run2a_{name}_batch_2000.nnet")
            job = partial(verify, a, truncate(a), reludiff.paper_property(number, a), 0.01)
            runs.append(min((timed(job) for _ in range(ACAS_ROUNDS)), key=lambda run: run[0]))
    return {
        "ACAS Xu: verified": sum(result.verdict == "verified" for _, result in runs),
        "ACAS Xu: CPU seconds": sum(seconds for seconds, _ in runs),
        "ACAS Xu: boxes": sum(result.nodes for _, result in runs),
    }


if __name__ == "__main__":
    reference, networks, limit = Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3])
    figures = neuron_splits(reference / "models/vnncomp21", limit) | unrelated_pair(reference)
    figures |= lattice(reference / "deployed/public/tllverifybench", limit) | acas_xu(networks)
    print(json.dumps(figures))
