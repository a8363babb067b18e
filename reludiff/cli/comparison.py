"""What `verify` and `bound` share: read the files, ask about each region, and print."""

from __future__ import annotations

import argparse
import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from reludiff.claim.options import Options
from reludiff.claim.query import make_query
from reludiff.claim.question import HowFar, Question
from reludiff.claim.result import Result
from reludiff.cli import flags
from reludiff.cli.exits import exit_code, worst
from reludiff.cli.printing import ProgressBar, print_json
from reludiff.cli.results import print_result, print_samples, shown_on
from reludiff.engine.solve import Answer, solve
from reludiff.formats.networks import matched
from reludiff.network import Network
from reludiff.report.many_results import combined, tally, worst_first
from reludiff.support.clock import time_limit
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.support.remembering import remembering
from reludiff.workflows.regions import Request, region_files
from reludiff.workflows.sizing import load_for

_LEAST_SECONDS_FOR_FIGURES = 2.0


def add_network_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the original network: .nnet or ONNX")
    parser.add_argument("b", metavar="B", help="the changed network")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_region_arguments(parser)
    flags.add_search_arguments(parser)
    flags.add_output_arguments(parser)


def compare(args: argparse.Namespace, question: Question | None) -> int:
    """Ask about the region, or about each sample's in turn, and return the exit code.

    With no question, a two-network spec brings its own.
    """
    inputs = [args.a, args.b, *region_files(vars(args))]
    flags.check_outputs(args, ("report", "certificate", "checkpoint"), inputs)
    a, b = (load_for(path, flags.source_from(args)) for path in (args.a, args.b))
    b = matched(a, b, args.channels_last)
    requests = flags.requests_from(args, a, other=b)
    if len(requests) > 1 and (args.certificate or args.checkpoint):  # one file, so one search
        requests = [Request(flags.region_from(args, a, other=b))]
    answers = _ask_each(partial(_ask, a, b, question), requests, flags.search_options(args))
    results = [answer.result for answer in answers]
    whole = results[0] if len(requests) == 1 else combined(results, len(requests))
    with contextlib.ExitStack() as files:  # neither a closed pipe nor one file may cost another
        if args.report:
            from reludiff.report.verify_page import write_report

            region = requests[worst_first(results)[0]].region
            samples = results if len(requests) > 1 else ()
            files.enter_context(time_limit(_seconds_for_figures(args.timeout, results)))
            files.callback(
                write_report, args.report, whole, a, b, region, files=inputs[2:], samples=samples
            )
        files.callback(answers[0].certify)
        _print(args, whole, results, len(requests))
    if whole.failed_writes:
        raise InputError("\n  ".join(whole.failed_writes))
    return worst(map(exit_code, [whole, results[-1]]))


def _seconds_for_figures(timeout: float | None, results: Sequence[Result]) -> float:
    """A report runs the networks too, and gets what the time limit has left."""
    is_cut = results[-1].reason == "interrupted"
    left = 0.0 if is_cut else (timeout or math.inf) - results[-1].seconds
    return max(left, _LEAST_SECONDS_FOR_FIGURES)


@in_standard_mode
def _ask(
    a: Network, b: Network, question: Question | None, request: Request, options: Options
) -> Answer:
    asked = question or request.question
    if asked is None:
        raise InputError(
            "give EPSILON or --top1; 'reludiff bound' tells how large the difference gets"
        )
    answer = solve(make_query(a, b, request.region, asked, options), options)
    if request.question is None or asked is request.question or isinstance(asked, HowFar):
        return answer
    note = f"Only {request.region.description} was used, and not its own question."
    return answer._replace(result=replace(answer.result, notes=(*answer.result.notes, note)))


def _ask_each(
    ask: Callable[[Request, Options], Answer], requests: Sequence[Request], options: Options
) -> list[Answer]:
    """Return an answer for each request, or for those that were reached before Ctrl-C."""
    if len(requests) == 1:
        with ProgressBar("proved") as bar:
            return [ask(requests[0], options | {"progress": shown_on(bar)})]
    answers: list[Answer] = []
    with ProgressBar("samples", len(requests), "sample") as bar, remembering():
        options = options | {"progress": shown_on(bar, done=answers)}
        with contextlib.suppress(KeyboardInterrupt):
            for request in requests:
                answers.append(ask(request, options))
                bar(len(answers))
                if answers[-1].result.reason == "interrupted":
                    break
    if not answers:
        raise KeyboardInterrupt
    return answers


def _print(args: argparse.Namespace, whole: Result, results: list[Result], total: int) -> None:
    about = [("A", args.a), ("B", args.b)]
    if args.json:
        samples = {"samples": [result.to_json() for result in results]} if total > 1 else {}
        print_json(whole.to_json() | samples)
    elif total == 1:
        print_result(whole, about)
    else:
        print_result(whole, [*about, ("Samples", tally((r.verdict for r in results), total))])
        print_samples(results)
