"""The arithmetic rate of a backward pass with each kernel, as a share of OpenBLAS's sgemm.

Every neuron is unstable here, so the number of products is known. The pass's time includes all its
other work: intervals, packing and relaxations.
"""

from __future__ import annotations

import argparse
from functools import partial
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.command import launch
from benchmarks.tools import median_seconds
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_table, say
from reludiff.engine._native import kernels
from reludiff.engine.cases import distance_table
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Start
from reludiff.engine.search.local import local_search
from reludiff.lowering import Joint, JointStage, JointTerm
from reludiff.network import Dense

# The layers' sizes, and how many boxes one timing covers.
SHAPES = (((5, 50, 50, 50, 50, 50, 50), 400), ((784, 1024, 1024, 1024), 2))
SGEMM_SIZE = 1536


def unstable_network(sizes: tuple[int, ...], boxes: int) -> Problem:
    """One network on a wide box. Rows that sum to 2 keep neurons from dying."""
    rng = np.random.default_rng(0)
    stages = []
    for source, (inputs, width) in enumerate(pairwise(sizes)):
        weights = rng.normal(size=(width, inputs)) / inputs
        dense = Dense(weights - weights.mean(axis=1, keepdims=True) + 2 / inputs)
        term, bias = JointTerm(source, dense, dense), np.zeros(width)
        stages.append(JointStage((term,), bias, bias, "relu", None, None, shared=True))
    ends = np.ones((boxes, sizes[0]))
    table = distance_table([0])._replace(threshold=1.0)
    return Problem(Joint(sizes[0], tuple(stages)), None, np.arange(sizes[0]), -ends, ends, table)


def operations(sizes: tuple[int, ...]) -> float:
    """Each neuron's two rows go through every matrix before its own."""
    weights = np.cumsum([inputs * width for inputs, width in pairwise(sizes)])
    return float(2 * 2 * np.dot(sizes[2:], weights[:-1]))


def bound_each_box(problem: Problem, settings: Settings) -> None:
    start = Start.at_roots(np.full((len(problem.lower), problem.table.size), np.inf))
    with local_search(problem, settings, start) as search:
        while search.wait(60) != "finished":
            pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=at_least(1), default=5, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    matrix = np.ones((SGEMM_SIZE, SGEMM_SIZE), np.float32)
    variants = {
        f"{kernel}{' with OpenBLAS' * blas}": Settings(
            "backward", depth=0, attack=False, kernel=kernel, blas=blas
        )
        for kernel in kernels()
        for blas in (False, True)
    }
    rows = []
    with threadpool_limits(1):
        for sizes, boxes in SHAPES:
            problem = unstable_network(sizes, boxes)
            jobs = {name: partial(bound_each_box, problem, each) for name, each in variants.items()}
            seconds = median_seconds(
                {**jobs, "sgemm": partial(np.dot, matrix, matrix)}, args.rounds
            )
            sgemm = 2 * SGEMM_SIZE**3 / seconds.pop("sgemm")
            for name, time in seconds.items():
                rate = operations(sizes) * boxes / time
                shape = "-".join(map(str, sizes))
                rows.append((shape, name, rate / 1e9, sgemm / 1e9, f"{rate / sgemm:.0%}"))
    print_table(("layers", "kernel", "GFLOP/s", "sgemm", "share"), rows)
    say(f"OpenBLAS kernels: {threadpool_info()[0]['architecture']}")
    return 0


if __name__ == "__main__":
    launch("kernels")
