"""Decide a list of instances, and append one JSON line for each to a file.

The list is VNN-COMP's instances.csv, or a CSV file whose header names its columns: a, b, a region
(box, vnnlib, prop or center) and a question (epsilon, top1 or gap). The same command resumes, and
a bad row does not stop it. The exit code is 0 only if every row is verified or bounded.
"""

from __future__ import annotations

import argparse

from reludiff.batches.instances import Record
from reludiff.batches.runs import Batch, batch, label_of
from reludiff.cli import exits
from reludiff.cli.output_options import add_output_arguments, check_outputs
from reludiff.cli.printing import ProgressBar, print_json, print_table, say, warn
from reludiff.cli.results import print_notes, shown_on
from reludiff.cli.search_options import add_search_arguments, search_options
from reludiff.cli.value_types import number
from reludiff.summaries.many_results import caveats, tally, verdict_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s LIST --out RESULTS.jsonl [options]"
    parser.add_argument("list", metavar="LIST", help="its paths are relative to its own folder")
    parser.add_argument(
        "--out", required=True, metavar="RESULTS.jsonl", help="appended to, and resumed from"
    )
    parser.add_argument(
        "--epsilon", type=number, metavar="E", help="for rows with no question in their columns"
    )
    add_search_arguments(parser, without=("certificate", "checkpoint"))
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_outputs(args, ("out", "report"), [args.list])
    done: list[Record] = []
    with ProgressBar("instances", unit="row") as bar:

        def on_record(record: Record, total: int) -> None:
            done.append(record)
            if record["verdict"] == "error":
                bar.clear()
                warn(f"{label_of(record)}: {record['error']}")
            bar(len(done), total)

        options = search_options(args) | {"progress": shown_on(bar, done)}
        outcome = batch(args.list, args.out, args.epsilon, on_record=on_record, **options)
    if args.report:
        from reludiff.report import write_batch_report

        write_batch_report(args.report, outcome)
    _print(outcome, args.json)
    if len(outcome.records) < outcome.total:
        return exits.INTERRUPTED
    return exits.worst(map(_exit_code, outcome.records))


def _print(outcome: Batch, as_json: bool) -> None:
    if as_json:
        print_json(outcome.to_json())
        return
    print_table(*verdict_table("instance", ((label_of(r), r) for r in outcome.records)))
    say()
    verdicts = (record["verdict"] for record in outcome.records)
    say(f"{tally(verdicts, outcome.total)}. The results are in {outcome.out}.")
    print_notes(caveats(outcome.records))


def _exit_code(record: Record) -> int:
    if record["verdict"] == "error":
        return exits.INTERNAL_ERROR if record["reason"] == "internal" else exits.BAD_INPUT
    return exits.OF_VERDICT[record["verdict"]]
