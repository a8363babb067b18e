"""Run a benchmark suite, print its tables and draw its cactus plot.

The exit code is 1 if a run failed, or contradicts another or a known difference.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence

from benchmarks import own_suites, paper_suites, tables
from benchmarks.model import Case, Suite
from benchmarks.networks import results_folder
from benchmarks.runs import run_all
from benchmarks.tools import Limits, Own, Peer, executable
from reludiff.cli.flags import at_least, seconds
from reludiff.cli.printing import say, warn
from reludiff.support.errors import InputError

SUITES = paper_suites.SUITES | own_suites.SUITES

QUICK_SAMPLE = 2
QUICK_TIMEOUT = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", choices=SUITES, metavar="SUITE")
    add("--quick", action="store_true", help=f"--sample {QUICK_SAMPLE} --timeout {QUICK_TIMEOUT:g}")
    add("--only", type=_pattern, metavar="REGEX", help="the cases whose 'group: name' matches")
    add("--skip", type=_pattern, metavar="REGEX", help="leave out the cases that match")
    add("--splits", type=int, nargs=2, metavar=("LO", "HI"), help="by NeuroDiff's published count")
    add("--sample", type=at_least(1), metavar="N", help="N evenly spaced cases of each group")
    add("--tools", metavar="A,B", help="which of the suite's ways to run reludiff (default: all)")
    for peer in paper_suites.PEERS:
        about = f"a build of {peer}; may be repeated"
        add(f"--{peer.lower()}", type=executable, action="append", metavar="PATH", help=about)
    add("--threads", type=at_least(1), metavar="N", help="cores per run (default: mostly 1)")
    add("--timeout", type=seconds, metavar="S", help="per run (default: the suite's)")
    add("--fresh", action="store_true", help="measure again, whatever is stored")
    add("--each", action="store_true", help="also print a line for each run")


def run(args: argparse.Namespace) -> int:
    suite = SUITES[args.suite]
    cases = select(list(suite.cases()), args)
    tools = [*_own_tools(suite, args.tools), *_peers(cases, args)]
    timeout = args.timeout or (QUICK_TIMEOUT if args.quick else suite.timeout)
    limits = Limits(args.threads or suite.threads, timeout)
    results_folder().mkdir(parents=True, exist_ok=True)
    results, plot = (results_folder() / f"{args.suite}.{end}" for end in ("jsonl", "png"))
    outcomes = run_all(cases, tools, limits, results, args.fresh)

    title = f"{args.suite}: threads {limits.threads}, time limit {limits.timeout:g} s"
    say(title)
    if args.each or suite.each_case:
        tables.print_cases(cases, outcomes, suite.columns)
        say()
    tables.print_totals(cases, outcomes, suite.columns)
    tables.print_speed_ups(cases, outcomes, tools[0].name)
    faults = list(tables.faults(cases, outcomes))
    for fault in faults:
        warn(fault)
    tables.plot_cactus(cases, outcomes, title, plot)
    say()
    say(f"Wrote {results} and {plot.name}.")
    return 1 if faults else 0


def select(cases: list[Case], args: argparse.Namespace) -> list[Case]:
    """Apply the filters, then take the sample from each group."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        if (
            (not args.only or args.only.search(case.title))
            and not (args.skip and args.skip.search(case.title))
            and (
                not args.splits or args.splits[0] <= (case.published_splits or -1) <= args.splits[1]
            )
        ):
            groups.setdefault(case.group, []).append(case)
    if not groups:
        raise InputError(f"the filters leave no case; their titles are like '{cases[0].title}'")
    most = args.sample or (QUICK_SAMPLE if args.quick else len(cases))
    chosen = []
    for group in groups.values():
        count = min(most, len(group))
        chosen += [group[k * len(group) // count] for k in range(count)]
    return chosen


def _own_tools(suite: Suite, choice: str | None) -> list[Own | Peer]:
    names = choice.split(",") if choice else list(suite.tools)
    if not set(names) <= set(suite.tools):
        raise InputError(f"this suite's tools are {', '.join(suite.tools)}")
    return [Own(name, suite.tools[name]) for name in names]


def _peers(cases: Sequence[Case], args: argparse.Namespace) -> list[Own | Peer]:
    variants = dict.fromkeys(variant for case in cases for variant in case.peers)
    paths = {name: getattr(args, name.partition(",")[0].lower()) or [] for name in variants}
    return [Peer(name, path) for name in variants for path in paths[name]]


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from error
