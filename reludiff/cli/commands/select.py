"""Pick K diverse inputs from a pool, or score a set, and estimate the faults that it shows.

Without -k or --subset the whole pool is scored. The features are the last hidden layer of --model,
or with no model the inputs themselves. Faults need --model, with labels or with --other.
"""

from __future__ import annotations

import argparse
import contextlib

from reludiff.adequacy import Selection, select
from reludiff.adequacy.faults import Faults
from reludiff.cli import flags
from reludiff.cli.adequacy_io import add_saving_arguments, check_out, saving_tests, task_progress
from reludiff.cli.exits import OK
from reludiff.cli.flags import at_least
from reludiff.cli.printing import print_fields, print_json, print_table, say
from reludiff.formats.samples import read_samples
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError
from reludiff.support.text import counted
from reludiff.testing.intake import intake_of
from reludiff.testing.model import running

_ROWS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pool", metavar="POOL", help="the inputs: .npy, .npz or CSV")
    which = parser.add_argument_group("the set")
    which.add_argument("-k", "--count", type=at_least(1), metavar="K", help="pick this many")
    which.add_argument("--subset", metavar="FILE", help="score these rows, counted from 0")
    which.add_argument("--ncd", action="store_true", help="also compute NCD (small sets only)")
    features = parser.add_argument_group("features")
    features.add_argument("--extractor", metavar="NET", help="a model whose outputs they are")
    features.add_argument(
        "--layer",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="L",
        help="an affine layer's number, or an ONNX tensor's name, in the extractor or the model",
    )
    features.add_argument("--raw-features", action="store_true", help="the inputs themselves")
    faults = parser.add_argument_group("faults")
    faults.add_argument("--model", metavar="NET", help="the model under test")
    faults.add_argument("--labels", metavar="FILE", help="the true classes, if POOL has none")
    faults.add_argument("--other", metavar="NET", help="a second model, to find disagreements")
    flags.add_epsilon(faults, "they disagree by outputs this far apart")
    faults.add_argument("--seed", type=at_least(0), default=0, metavar="S", help="default: 0")
    add_saving_arguments(parser, "the set, with its labels and row numbers")


def run(args: argparse.Namespace) -> int:
    check_out(args.out, args.pool, args.labels, args.subset)
    with (
        running(args.model) if args.model else contextlib.nullcontext() as model,
        task_progress("select") as progress,
    ):
        pool = read_samples(args.pool, intake_of(model) if model else None, args.labels)
        selection = select(
            pool.inputs,
            args.count,
            subset=None if args.subset is None else _read_rows(args.subset),
            extractor=args.extractor,
            layer=args.layer,
            model=model,
            labels=pool.labels,
            other=args.other,
            epsilon=args.epsilon,
            ncd=args.ncd,
            raw_features=args.raw_features,
            seed=args.seed,
            progress=progress,
        )
    rows = selection.indices
    labels = None if pool.labels is None else pool.labels[rows]
    with saving_tests(args, x=pool.inputs[rows] if args.out else None, y=labels, row=rows):
        if args.json:
            print_json(selection.to_json())
        else:
            _print(selection, "Picked" if args.count else "Scored")
    return OK


def _read_rows(path: str) -> Indices:
    values = read_samples(path).flat
    if 1 not in values.shape or (values % 1).any() or abs(values).max() >= 2**53:
        raise InputError(f"{path}: a subset is one row or one column of whole numbers")
    return values.ravel().astype(int)


def _print(selection: Selection, verb: str) -> None:
    rows = selection.indices
    pool, features = counted(selection.pool, "input"), counted(selection.features, "feature")
    origin = "" if selection.layer is None else f" of layer {selection.layer}"
    say(f"{verb} {len(rows):,} of {pool}, on {features}{origin}")
    fields = {
        "rows": " ".join(map(str, rows[:_ROWS_SHOWN])) + " ..." * (len(rows) > _ROWS_SHOWN),
        "geometric diversity": selection.geometric_diversity,
        "STD": selection.std,
        "NCD": selection.ncd,
    }
    print_fields((label, value) for label, value in fields.items() if value is not None)
    table = [
        (f"{kind}, {where}", counts.inputs, counts.clusters, counts.unclustered, counts.faults)
        for kind, found in selection.failures.items()
        for where, counts in (("set", found.within(rows)), ("pool", Faults.among(found.clusters)))
    ]
    if table:
        say()
        print_table(("failing", "inputs", "clusters", "unclustered", "faults"), table)
    for note in selection.notes:
        say(f"Note: {note}")
