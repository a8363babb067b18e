"""Find the layers where two models, or one model on several runtimes, part ways.

With A and B, a layer stands out if its error exceeds what its number formats explain. A proof
follows: on the region, or else within --radius (default: 0) of the most revealing --inputs.
Tests and proofs share --timeout; without it, the proofs get 30 s.
With A alone, a runtime whose output rounding cannot explain is named, with the node at fault.

Exit code 0: no difference was found, which is a test unless it says "proved".
1: a difference, fault, crash or hang. 3: undecided.
"""

from __future__ import annotations

import argparse
from typing import get_args

from reludiff.cli import flags
from reludiff.cli.exits import FALSIFIED, INTERRUPTED, OK, UNKNOWN
from reludiff.cli.flags import at_least, number
from reludiff.cli.printing import (
    ProgressBar,
    print_blocks,
    print_json,
)
from reludiff.cli.progress import shown_on
from reludiff.cli.trials import add_trial_arguments, changes_from, trial_from
from reludiff.report.comparison import summary
from reludiff.runtimes import PATIENCE
from reludiff.support.errors import InputError
from reludiff.testing.compare import BUDGET, SAMPLES, difftest
from reludiff.testing.model import Model
from reludiff.testing.plan import LEFT_OUT, When
from reludiff.workflows.regions import region_files

_EXIT_CODES = {"same": OK, "different": FALSIFIED, "undecided": UNKNOWN}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the original model: .nnet, ONNX or TFLite")
    add("b", metavar="B", nargs="?", help="the changed model; leave it out to compare runtimes")
    add("--epsilon", type=number, metavar="E", help="the difference at the outputs that counts")
    add("--top1", action="store_true", help="in place of epsilon: B must pick A's class")
    add("--argmin", action="store_true", help="with --top1, the lowest score wins")
    add(
        "--budget",
        type=at_least(1),
        default=BUDGET,
        metavar="K",
        help=f"verify around this many revealing and diverse inputs (default: {BUDGET})",
    )
    add(
        "--verify",
        choices=get_args(When),
        default="flagged",
        help="when to run the verifier (default: flagged)",
    )
    add_trial_arguments(parser, SAMPLES, PATIENCE)
    flags.add_search_arguments(parser, without=LEFT_OUT)
    flags.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    files = (args.a, args.b, args.inputs, args.labels, *region_files(vars(args)))
    flags.check_outputs(args, ("report",), files)
    if args.b is not None and args.epsilon is None and not args.top1:
        raise InputError("comparing two models needs --epsilon or --top1")
    given = [Model.of(path) for path in files[:2] if path is not None]
    models, samples, region, intake = trial_from(args, given)
    a, b = models[0], None if args.b is None else models[1]
    if samples is None and region is None:
        raise InputError(
            "give --inputs, or a region: --prop, --box, --vnnlib, --range-of or --center"
        )
    with ProgressBar("difftest", 1.0) as bar:
        comparison = difftest(
            a,
            b,
            samples.inputs if samples else None,
            epsilon=args.epsilon,
            top1=args.top1,
            argmin=args.argmin,
            labels=samples.labels if samples else None,
            region=region,
            samples=args.samples or SAMPLES,
            seed=args.seed,
            **({} if region else changes_from(args, intake)),
            budget=args.budget,
            verify=args.verify,
            runtimes=args.runtime,
            patience=args.patience,
            tolerance=args.tolerance,
            status=lambda step: bar(0, note=step),
            **(flags.search_options(args) | {"progress": shown_on(bar)}),
        )
    try:
        print_json(comparison.to_json()) if args.json else print_blocks(summary(comparison))
    finally:  # a closed pipe must not cost the report
        if args.report:
            from reludiff.report.difftest_page import write_difftest_report

            write_difftest_report(args.report, comparison, files=[f for f in files[2:] if f])
    return INTERRUPTED if comparison.interrupted else _EXIT_CODES[comparison.verdict]
