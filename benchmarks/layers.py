"""Smooth activations, norms, recurrent layers and attention. All parts take under four minutes.

`radii` bounds each model against its fp16 weights around one sample, and gives the bound over the
largest difference that either method found. `policy` counts the boxes that a tanh policy needs,
against its int8 weights on its whole input box, for a gap of 20% on the largest difference. `bound`
by itself would go on to that gap on each output, and two of the three differ far less.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.command import launch
from benchmarks.networks import reference_file
from reludiff import bound
from reludiff.claim.region import Box
from reludiff.claim.result import Progress, Result
from reludiff.cli.flags import at_least, seconds
from reludiff.cli.printing import print_table, say
from reludiff.formats.networks import load
from reludiff.formats.samples import read_samples
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.transforms.truncate import truncate

Rows = Iterator[tuple[object, ...]]

RADII = (0.001, 0.01, 0.03, 0.1)

_METHODS = ("auto", "deeppoly")
_POLICY_GAP, _POLICY_TIMEOUT = 0.2, 60.0


class Subject(NamedTuple):
    """A radius counts in `unit`s, of which each input has its own."""

    name: str
    network: Network
    sample: Floats
    unit: Floats | float = 1.0


def subjects() -> Iterator[Subject]:
    table = read_samples(reference_file("deployed/trained/table_train.csv")).inputs
    for name in ("table_elu", "table_gelu", "table_silu", "table_ln"):
        yield Subject(name, _trained(name), table[0], table.std(axis=0))
    sequence = np.load(reference_file("deployed/trained/sequences.npy"))[0].astype(float)
    for name in ("lstm", "gru", "transformer"):
        yield Subject(name, _trained(name), sequence)
    robot = load(reference_file("deployed/public/mujoco_playground/go1_policy.onnx"))
    at_rest = -np.eye(robot.input_size)[8]  # all that it senses is gravity
    yield Subject("go1_policy", robot, at_rest)


def radius_rows(timeout: float, threads: int) -> Rows:
    for name, a, sample, unit in subjects():
        b = truncate(a)
        for radius in RADII:
            box = Box(sample - radius * unit, sample + radius * unit)
            results = [
                bound(a, b, box, method=method, timeout=timeout, threads=threads)
                for method in _METHODS
            ]
            found = max(result.lower_bound for result in results)
            ratios = [r.upper_bound / found if r.upper_bound and found else None for r in results]
            yield name, radius, found, results[0].upper_bound, results[0].nodes, *ratios


def policy_rows(threads: int) -> Rows:
    a, b = _trained("policy8"), _trained("policy8_w8")
    box = Box(-np.ones(a.input_size), np.ones(a.input_size))
    result = bound(
        a, b, box, _POLICY_GAP, timeout=_POLICY_TIMEOUT, threads=threads, progress=_stop_at_gap
    )
    ending = "gap reached" if _is_within_gap(result) else result.reason
    yield ending, result.nodes, result.seconds, result.lower_bound, result.upper_bound


def _is_within_gap(ends: Progress | Result) -> bool:
    return ends.upper_bound is not None and ends.upper_bound <= (1 + _POLICY_GAP) * ends.lower_bound


def _stop_at_gap(progress: Progress) -> None:
    if _is_within_gap(progress):
        raise KeyboardInterrupt


def _trained(name: str) -> Network:
    return load(reference_file(f"deployed/trained/{name}.onnx"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=("radii", "policy"), help="one part")
    add("--timeout", type=seconds, default=2.0, help="for each bound of `radii` (default: 2)")
    add("--threads", type=at_least(1), default=1, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    if args.only != "policy":
        say(f"radii: against fp16 weights, {args.timeout:g} s each")
        header = "model", "radius", "found", "bound", "boxes", "bound / found", "with deeppoly"
        print_table(header, list(radius_rows(args.timeout, args.threads)))
    if args.only != "radii":
        say(f"policy: policy8 against policy8_w8, to a gap of {_POLICY_GAP:.0%}")
        header = "ending", "boxes", "seconds", "found", "bound"
        print_table(header, list(policy_rows(args.threads)))
    return 0


if __name__ == "__main__":
    launch("layers")
