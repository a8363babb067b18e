"""Guided against unguided mutation, on onnxruntime and a copy of it with six planted faults.

Each run makes the same number of mutants, so the figures do not depend on the machine's speed.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Sequence

import onnx

from benchmarks import planted
from benchmarks.command import launch
from reludiff.cli.printing import print_table
from reludiff.runtimes import opened
from reludiff.runtimes.adapters import Session, load_onnxruntime
from reludiff.testing.fuzz import Campaign, fuzz

FAULTY = "benchmarks.fuzzing:load_faulty"
MODELS = {
    "dense": planted.dense_model,
    "convolutional": planted.convolutional_model,
    "LSTM": planted.lstm_model,
}
HEADER = (
    "model",
    "search",
    "faults found",
    "range",
    "mutants to the first",
    "commonest bug",
    "others",
)


def load_faulty(model: onnx.ModelProto) -> Session:
    return load_onnxruntime(planted.misread(model))


def summary(runs: Sequence[Campaign]) -> tuple[object, ...]:
    """`others` counts bugs that are at no planted fault, and so would be false alarms."""
    found, firsts, others = [], [], 0
    for run in runs:
        places = [{node.operator for node in bug.finding.nodes} for bug in run.bugs]
        found.append(len(planted.RUNTIME_FAULTS.keys() & set().union(*places)))
        others += sum(place.isdisjoint(planted.RUNTIME_FAULTS) for place in places)
        firsts.append(min((bug.mutant for bug in run.bugs), default=float("inf")))
    showing = statistics.mean(
        max((b.count for b in run.bugs), default=0) / run.mutants for run in runs
    )
    return (
        f"{statistics.mean(found):.1f}",
        f"{min(found)} to {max(found)}",
        f"{statistics.median(firsts):g}",
        f"{showing:.0%}",
        others,
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--mutants", type=int, default=60)


def run(args: argparse.Namespace) -> int:
    rows = []
    with opened(["onnxruntime", FAULTY]) as runtimes:
        for name, build in MODELS.items():
            for guided in (True, False):
                runs = [
                    fuzz(build(), runtimes=runtimes, mutants=args.mutants, seed=seed, guided=guided)
                    for seed in range(args.seeds)
                ]
                rows.append((name, "guided" if guided else "unguided", *summary(runs)))
    print_table(HEADER, rows)
    return 0


if __name__ == "__main__":
    launch("fuzzing")
