"""What `verify` and `bound` share: read the files, ask, and print."""

from __future__ import annotations

import argparse
import contextlib
import math
from typing import TYPE_CHECKING, cast

from reludiff.claim.options import Options
from reludiff.claim.question import Question
from reludiff.claim.result import Result
from reludiff.cli import flags
from reludiff.cli.exits import exit_code, worst
from reludiff.cli.printing import ProgressBar, print_blocks, print_json
from reludiff.cli.progress import shown_on
from reludiff.engine.solve import Answer
from reludiff.report.one_result import summary
from reludiff.support.clock import time_limit
from reludiff.support.errors import InputError
from reludiff.workflows.asking import ask
from reludiff.workflows.regions import region_files
from reludiff.workflows.subjects import Subjects, subjects_of

if TYPE_CHECKING:
    from reludiff.claim.sign_off import SignOff

_LEAST_SECONDS_FOR_FIGURES = 2.0


def add_network_arguments(parser: argparse.ArgumentParser, may_lack_b: bool = False) -> None:
    parser.add_argument("a", metavar="A", help="the original network: .nnet, ONNX or TFLite")
    parser.add_argument(
        "b", metavar="B", nargs="?" if may_lack_b else None, help="the changed network"
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_region_arguments(parser)
    flags.add_search_arguments(parser)
    flags.add_output_arguments(parser)


def compare(args: argparse.Namespace, question: Question | None) -> int:
    """Ask about the region, or about each sample's in turn, and return the exit code.

    With no question, a spec brings its own.
    """
    files = region_files(vars(args))
    flags.check_outputs(args, ("report", "certificate", "checkpoint"), [args.a, args.b, *files])
    subjects = subjects_of(args.a, args.b, None, vars(args))
    whole, certify = _ask(subjects, question, flags.search_options(args))
    last = getattr(whole, "samples", [whole])[-1]
    with contextlib.ExitStack() as after:  # neither a closed pipe nor one file may cost another
        if args.report:
            from reludiff.report.verify_page import write_page_on

            after.enter_context(time_limit(_seconds_for_figures(args.timeout, last)))
            after.callback(write_page_on, args.report, whole, subjects, files)
        after.callback(certify)
        _print(args, whole)
    if whole.failed_writes:
        raise InputError("\n  ".join(whole.failed_writes))
    return worst(map(exit_code, [whole, last]))


def _seconds_for_figures(timeout: float | None, last: Result) -> float:
    """A report runs the networks too, and gets what the time limit has left."""
    left = 0.0 if last.reason == "interrupted" else (timeout or math.inf) - last.seconds
    return max(left, _LEAST_SECONDS_FOR_FIGURES)


def _ask(subjects: Subjects, question: Question | None, options: Options) -> Answer:
    if not subjects.is_many:
        with ProgressBar("proved") as bar:
            return ask(subjects, question, options | {"progress": shown_on(bar)})
    done: list[Result] = []
    with ProgressBar("samples", len(subjects.requests), "sample") as bar:

        def count(result: Result) -> None:
            done.append(result)
            bar(len(done))

        return ask(subjects, question, options | {"progress": shown_on(bar, done)}, count)


def _print(args: argparse.Namespace, result: Result) -> None:
    about = [("Network", args.a)] if args.b is None else [("A", args.a), ("B", args.b)]
    if args.json:
        print_json(result)
    elif type(result) is Result:
        print_blocks(summary(result, about))
    else:
        from reludiff.report import sign_off

        print_blocks(sign_off.summary(cast("SignOff", result), about))
