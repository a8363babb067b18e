"""Plant faults in your training code, and see which of them some test inputs would notice.

THIS RUNS YOUR CODE, and changed copies of it, many times and with your rights. A copy may do what
the original never would, so use a scratch folder if the code writes or deletes files.

FUNCTION takes (inputs, labels, seed) and returns a model: a function of flat inputs, or an object
with `predict`, that gives labels or class scores.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections import Counter

from reludiff.adequacy import TrainingAnalysis, analyse_training
from reludiff.adequacy.relations import RELATIONS
from reludiff.adequacy.training_mutants import MUTANTS, Pair
from reludiff.adequacy.training_runs import Trainer
from reludiff.cli import flags
from reludiff.cli.adequacy_io import task_progress
from reludiff.cli.exits import INTERRUPTED, OK
from reludiff.cli.flags import at_least, number
from reludiff.cli.printing import print_fields, print_json, print_table, say, warn
from reludiff.formats.samples import read_samples
from reludiff.runtimes.base import one_line
from reludiff.runtimes.child import described, named_function
from reludiff.support.errors import InputError
from reludiff.support.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("function", metavar="FILE.py:FUNCTION", help="the training function")
    add("training", metavar="TRAINING", help="inputs with labels: .npz or CSV")
    add("tests", metavar="TESTS", help="inputs with labels: .npz or CSV")
    add("--shifted", action="append", default=[], metavar="FILE", help="more tests, less ordinary")
    add("--count", type=at_least(1), metavar="N", help=f"the most mutants (default: {MUTANTS})")
    add("--runs", type=at_least(2), metavar="N", help="trainings for each score (default: 20)")
    add("--no-relations", action="store_true", help="leave out the metamorphic relations")
    add("--radius", type=number, metavar="R", help="also compare robustness within this distance")
    add("--timeout", type=number, metavar="S", help="for one run (default: 10 times the original)")
    add("--seed", type=at_least(0), metavar="S", help="default: 0")
    flags.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    training, tests = _labelled(args.training), _labelled(args.tests)
    shifted = {path: _labelled(path) for path in args.shifted}
    warn(f"running {args.function}, and changed copies of it, as you")
    train = _function(args.function)
    with task_progress("training") as progress:
        analysis = analyse_training(
            train,
            None,
            training,
            tests,
            shifted=shifted,
            relations=() if args.no_relations else tuple(RELATIONS),
            progress=progress,
            **flags.given(args, ("count", "runs", "radius", "timeout", "seed")),
        )
    if args.json:
        print_json(analysis.to_json())
    else:
        _print(analysis)
    return INTERRUPTED if analysis.interrupted else OK


def _labelled(path: str) -> Pair:
    inputs, labels = read_samples(path)
    if labels is None:
        raise InputError(f"{path}: it needs labels, in an array 'y' or a column 'label'")
    return inputs, labels


def _function(name: str) -> Trainer:
    if ":" not in name:
        raise InputError(f"{name}: name the training function too, as FILE.py:FUNCTION")
    sys.path.insert(0, os.path.dirname(os.path.abspath(name.rpartition(":")[0])))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return named_function(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {name}: {one_line(described(error))}") from error


def _print(analysis: TrainingAnalysis) -> None:
    variants = analysis.variants.values()
    say(f"{counted(len(variants), 'mutant')}, each trained {analysis.runs} times for a score")
    say()
    rows = [
        (
            status,
            f"{comparisons[0].mutant:.2%}" if comparisons else None,
            name,
            analysis.causes.get(name) or ", ".join(separated_by) or None,
        )
        for name, status, separated_by, comparisons in variants
    ]
    print_table(("class", "accuracy", "line: change", "why"), rows)
    say()
    counts = Counter(variant.status for variant in variants)
    scored = [variant.comparisons[0].original for variant in variants if variant.comparisons]
    fields = [("Original", f"{accuracy:.2%}") for accuracy in scored[:1]]
    print_fields([*fields, ("Classes", ", ".join(f"{n} {name}" for name, n in counts.items()))])
