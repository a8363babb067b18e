"""Decide a list of instances, and append one JSON line for each to a file.

The list is VNN-COMP's instances.csv, or a CSV file whose header names its columns: a, b, a region
(box, vnnlib, prop or center) and a question (epsilon, top1 or gap). A row with a spec needs no
question, and no b if the spec is about one network. The same command resumes, and a bad row does
not stop it. The exit code is 0 only if every row is verified or bounded.
"""

from __future__ import annotations

import argparse

from reludiff.claim.options import ASKING
from reludiff.cli import exits, flags
from reludiff.cli.printing import ProgressBar, print_json, print_notes, print_table, say, warn
from reludiff.cli.progress import shown_on
from reludiff.report.batch_rows import caveats, tally, verdict_table
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges
from reludiff.workflows.batch import Batch, batch, label_of
from reludiff.workflows.batch.instances import Record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s LIST --out RESULTS.jsonl [options]"
    parser.add_argument("list", metavar="LIST", help="its paths are relative to its own folder")
    parser.add_argument(
        "--out", required=True, metavar="RESULTS.jsonl", help="appended to, and resumed from"
    )
    limits = parser.add_argument_group("for rows that lack them, and ask nothing else")
    flags.add_flags(limits, {name: ASKING[name] for name in ("epsilon", "rtol")})
    flags.add_search_arguments(parser, without=("certificate", "checkpoint"))
    flags.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    flags.check_outputs(args, ("out", "report"), [args.list])
    done: list[Record] = []
    rows = 0
    with ProgressBar("instances", unit="row") as bar:

        def on_record(record: Record, total: int) -> None:
            nonlocal rows
            rows = total
            done.append(record)
            if record["verdict"] == "error":
                bar.clear()
                warn(f"{label_of(record)}: {record['error']}")
            bar(len(done), total)

        options = flags.search_options(args) | {"progress": shown_on(bar, done)}
        try:
            outcome = batch(
                args.list, args.out, args.epsilon, rtol=args.rtol, on_record=on_record, **options
            )
        except InputError:  # a full disk or a lost cluster must not hide the answers so far
            bar.clear()
            if done:
                _print(Batch(args.list, args.out, rows, tuple(done)), args.json, is_saved=False)
            raise
    try:
        _print(outcome, args.json)
    finally:  # a closed pipe must not cost the report
        if args.report:
            from reludiff.report.batch_page import write_batch_report

            write_batch_report(args.report, outcome)
    if len(outcome.records) < outcome.total:
        return exits.INTERRUPTED
    return exits.worst(map(_exit_code, outcome.records))


def _print(outcome: Batch, as_json: bool, is_saved: bool = True) -> None:
    if as_json:
        print_json(outcome.to_json())
        return
    if empty := [record["line"] for record in outcome.records if record.get("empty")]:
        say(
            f"Empty, and so saying nothing: {counted(len(empty), 'proof')} ({index_ranges(empty)})."
        )
        say()
    print_table(*verdict_table("instance", ((label_of(r), r) for r in outcome.records)))
    say()
    verdicts = (record["verdict"] for record in outcome.records)
    place = f" The results are in {outcome.out}." if is_saved else ""
    say(f"{tally(verdicts, outcome.total)}.{place}")
    print_notes(caveats(outcome.records))


def _exit_code(record: Record) -> int:
    if record["verdict"] == "error":
        return exits.INTERNAL_ERROR if record["reason"] == "internal" else exits.BAD_INPUT
    return exits.OF_VERDICT[record["verdict"]]
