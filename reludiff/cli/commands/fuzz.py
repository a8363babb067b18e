"""Mutate a model until runtimes disagree, crash or hang, and shrink each finding to a few nodes.

Each bug is saved as a model and an input, which 'reludiff difftest' replays.

Exit code 0: no bug was found. 1: at least one was. 3: no mutant could be compared.
"""

from __future__ import annotations

import argparse
import os
import shlex

from reludiff.cli.exits import FALSIFIED, INTERRUPTED, OK, UNKNOWN
from reludiff.cli.flags import at_least, given, name_list, seconds
from reludiff.cli.printing import ProgressBar, print_blocks, print_json, print_notes, say
from reludiff.cli.trials import add_trial_arguments, trial_from
from reludiff.report.comparison import finding_summary
from reludiff.support.errors import InputError
from reludiff.support.text import counted, duration
from reludiff.testing.fuzz import PATIENCE, SAMPLES, SECONDS, Campaign, fuzz
from reludiff.testing.model import Model
from reludiff.testing.mutate import OPERATORS
from reludiff.testing.samples import anywhere, drawn
from reludiff.workflows.regions import PERTURBATION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model to start from: .nnet or ONNX")
    add("--out", default="bugs", metavar="FOLDER", help="where bugs are saved (default: bugs)")
    add("--seconds", type=seconds, metavar="S", help=f"the time budget (default: {SECONDS:g})")
    add("--mutants", type=at_least(0), metavar="N", help="stop after this many, to repeat a run")
    add("--unguided", action="store_true", help="draw parents and operators uniformly")
    add(
        "--operators",
        type=name_list,
        default=list(OPERATORS),
        metavar="A,B",
        help=f"some of {', '.join(OPERATORS)} (default: all)",
    )
    add("--json", action="store_true", help="print the bug list as one JSON object")
    add_trial_arguments(parser, SAMPLES, PATIENCE)


def run(args: argparse.Namespace) -> int:
    (model,), samples, region, _ = trial_from(args, [Model.of(args.model)])
    if samples is not None and region is not None:
        raise InputError("give --inputs or a region, and not both")
    if region is None and (strays := given(args, PERTURBATION)):
        raise InputError(f"--{min(strays)} applies only with --center")
    if samples is not None:
        inputs, labels = samples
    else:
        inputs, labels = drawn(region or anywhere(model), args.samples or SAMPLES, args.seed), None
    with ProgressBar("fuzz", 1.0) as bar:

        def show(so_far: Campaign) -> None:
            limit = args.seconds or (float("inf") if args.mutants else SECONDS)
            done = max(so_far.seconds / limit, so_far.mutants / (args.mutants or float("inf")))
            bar(min(done, 1.0), note=_tally(so_far))

        def report(campaign: Campaign) -> None:
            bar.clear()
            print_json(campaign.to_json()) if args.json else _print(campaign, args)

        campaign = fuzz(
            model,
            inputs,
            labels=labels,
            runtimes=args.runtime,
            seconds=args.seconds,
            mutants=args.mutants,
            seed=args.seed,
            guided=not args.unguided,
            operators=args.operators,
            tolerance=args.tolerance,
            patience=args.patience,
            out=args.out,
            progress=show,
            on_end=report,
        )
    if campaign.interrupted:
        return INTERRUPTED
    if campaign.bugs:
        return FALSIFIED
    return OK if campaign.compared or args.mutants == 0 else UNKNOWN


def _tally(campaign: Campaign) -> str:
    return f"{counted(len(campaign.bugs), 'bug')} in {counted(campaign.mutants, 'mutant')}"


def _print(campaign: Campaign, args: argparse.Namespace) -> None:
    names = ", ".join(campaign.runtimes)
    say(f"Found {_tally(campaign)} and {duration(campaign.seconds)}, on {names}.")
    if campaign.compared < max(campaign.mutants, 1):
        say(f"Two runtimes or more gave numbers for {counted(campaign.compared, 'mutant')}.")
    options = [word for name in campaign.runtimes for word in ("--runtime", name)]
    if args.tolerance is not None:
        options += ["--tolerance", str(args.tolerance)]
    for bug in campaign.bugs:
        stem = os.path.join(os.curdir if args.out.startswith("-") else "", args.out, bug.name)
        say()
        print_blocks(finding_summary(bug.name, bug.finding))
        say(f"  seen in {counted(bug.count, 'model')}, first in number {bug.mutant}")
        replay = ["reludiff", "difftest", f"{stem}.onnx", "--inputs", f"{stem}.npy", *options]
        if bug.finding.kind == "hang":
            replay += ["--patience", f"{args.patience:g}"]
        say(f"  $ {shlex.join(replay)}")
    print_notes(campaign.notes)
