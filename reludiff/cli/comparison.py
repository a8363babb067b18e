"""What `verify` and `bound` share: read the files, ask about each region, and print."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from reludiff.arguments.region_source import Request
from reludiff.cli.exits import exit_code, worst
from reludiff.cli.output_options import add_output_arguments, check_outputs
from reludiff.cli.printing import ProgressBar, print_json
from reludiff.cli.region_options import add_region_arguments, region_from, requests_from
from reludiff.cli.results import print_result, print_samples, shown_on
from reludiff.cli.search_options import add_search_arguments, search_options
from reludiff.engine.options import Options
from reludiff.errors import InputError
from reludiff.formats.networks import load
from reludiff.network import Network
from reludiff.result import Result
from reludiff.summaries.many_results import combined, tally, worst_first

Ask = Callable[[Network, Network, Request, Options], Result]


def add_network_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the original network: .nnet or ONNX")
    parser.add_argument("b", metavar="B", help="the changed network")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_region_arguments(parser)
    add_search_arguments(parser)
    add_output_arguments(parser)


def compare(args: argparse.Namespace, ask: Ask) -> int:
    """Ask about the region, or about each sample's box in turn, and return the exit code."""
    inputs = [path for path in (args.a, args.b, args.box, args.vnnlib, args.center) if path]
    check_outputs(args, ("report", "certificate", "checkpoint"), inputs)
    a, b = load(args.a), load(args.b)
    requests = requests_from(args, a, other=b)
    if len(requests) > 1 and (args.certificate or args.checkpoint):  # one file, so one search
        requests = [Request(region_from(args, a, other=b))]
    results = _ask_each(partial(ask, a, b), requests, search_options(args))
    whole = results[0] if len(requests) == 1 else combined(results, len(requests))
    try:
        _print(args, whole, results, len(requests))
    finally:  # a closed pipe must not cost the report
        if args.report:
            from reludiff.report import write_report

            write_report(
                args.report,
                whole,
                a,
                b,
                requests[worst_first(results)[0]].region,
                files=inputs[2:],
                samples=results if len(requests) > 1 else (),
            )
    if whole.failed_writes:
        raise InputError("\n  ".join(whole.failed_writes))
    return worst(map(exit_code, [whole, results[-1]]))


def _ask_each(
    ask: Callable[[Request, Options], Result], requests: Sequence[Request], options: Options
) -> list[Result]:
    """Return a result for each request, or for those that were reached before Ctrl-C."""
    if len(requests) == 1:
        with ProgressBar("proved") as bar:
            return [ask(requests[0], options | {"progress": shown_on(bar)})]
    results: list[Result] = []
    with ProgressBar("samples", len(requests), "sample") as bar:
        options = options | {"progress": shown_on(bar, done=results)}
        with contextlib.suppress(KeyboardInterrupt):
            for request in requests:
                results.append(ask(request, options))
                bar(len(results))
                if results[-1].reason == "interrupted":
                    break
    if not results:
        raise KeyboardInterrupt
    return results


def _print(args: argparse.Namespace, whole: Result, results: list[Result], total: int) -> None:
    about = [("A", args.a), ("B", args.b)]
    if args.json:
        samples = {"samples": [result.to_json() for result in results]} if total > 1 else {}
        print_json(whole.to_json() | samples)
    elif total == 1:
        print_result(whole, about)
    else:
        print_samples(results)
        print_result(whole, [*about, ("Samples", tally((r.verdict for r in results), total))])
