"""Plant small faults in a model, and see which of them some test inputs would notice.

A hypothesis test classes each mutant as killed, stubborn, equivalent or inconclusive. Given a
region and --epsilon or --top1, the verifier then proves each survivor equivalent there, or finds an
input that kills it. --timeout is per survivor, and 10 s by default.
"""

from __future__ import annotations

import argparse

import numpy as np

from reludiff.adequacy import MutationAnalysis, analyse_mutants
from reludiff.adequacy.model_mutants import Outcome
from reludiff.claim.region import Region
from reludiff.cli import flags
from reludiff.cli.adequacy_io import add_saving_arguments, check_out, saving_tests, task_progress
from reludiff.cli.exits import INTERRUPTED, OK
from reludiff.cli.flags import at_least, name_list, number
from reludiff.cli.printing import print_fields, print_json, print_table, say, warn
from reludiff.formats.samples import read_samples
from reludiff.report.one_result import scope
from reludiff.support.errors import InputError
from reludiff.support.text import counted, rounded_down, rounded_up
from reludiff.testing.intake import intake_of
from reludiff.testing.model import Model, running
from reludiff.workflows.regions import REGION_OPTIONS, region_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NET", help="a .nnet or ONNX file")
    parser.add_argument("tests", metavar="TESTS", help="the inputs: .npy, .npz or CSV")
    parser.add_argument("--labels", metavar="FILE", help="the true classes, if TESTS has none")
    parser.add_argument(
        "--shifted", action="append", default=[], metavar="FILE", help="more tests, less ordinary"
    )
    add = parser.add_argument_group("mutants").add_argument
    add("--count", type=at_least(1), default=24, metavar="N", help="default: %(default)s")
    add(
        "--operators",
        type=name_list,
        metavar="A,B",
        help="of GF, WS, NEB, NAI, NS, ARem, ARep, LR, LC, LA, MLA and LS (default: all)",
    )
    add("--fraction", type=number, default=0.3, metavar="F", help="of a layer (default: 0.3)")
    add("--noise", type=number, default=0.1, metavar="S", help="GF's, relative (default: 0.1)")
    add("--seed", type=at_least(0), default=0, metavar="S", help="default: 0")
    add = parser.add_argument_group("what counts as equivalent").add_argument
    add("--epsilon", type=number, metavar="E", help="outputs closer than this")
    add("--top1", action="store_true", help="the same class")
    flags.add_region_arguments(parser)
    without = ("units", "layer", "depth", "certificate", "checkpoint", "scheduler")
    flags.add_search_arguments(parser, without)
    add_saving_arguments(parser, "the verifier's witnesses as new tests")


def run(args: argparse.Namespace) -> int:
    check_out(args.out, args.tests, args.labels, *region_files(vars(args)), *args.shifted)
    with running(args.model) as model, task_progress("mutants") as progress:
        region = _region(args, model)
        tests = read_samples(args.tests, intake_of(model), args.labels)
        analysis = analyse_mutants(
            model,
            *tests,
            shifted={path: read_samples(path, intake_of(model)) for path in args.shifted},
            region=region,
            epsilon=args.epsilon,
            count=args.count,
            operators=args.operators,
            fraction=args.fraction,
            noise=args.noise,
            seed=args.seed,
            options=flags.search_options(args),
            progress=progress,
        )
    arrays = {}
    if analysis.new_tests:
        inputs, outputs = map(np.array, zip(*analysis.new_tests.values(), strict=True))
        arrays = {"x": inputs, "outputs": outputs, "mutant": np.array(list(analysis.new_tests))}
    elif args.out:
        warn(f"the verifier found no witness, so {args.out} was not written")
    with saving_tests(args, **arrays):
        if args.json:
            print_json(analysis.to_json())
        elif analysis.mutants:
            _print(analysis, len(tests.inputs))
    return INTERRUPTED if analysis.interrupted else OK


def _region(args: argparse.Namespace, model: Model) -> Region | None:
    if args.top1 and args.epsilon is not None:
        raise InputError("give --epsilon or --top1, not both")
    if not flags.given(args, REGION_OPTIONS):
        if args.out or flags.search_options(args):
            raise InputError("--out and the verifier's options need a region")
        return None
    if not args.top1 and args.epsilon is None:
        raise InputError("with a region, give --epsilon or --top1: what the verifier should decide")
    if model.network is None:
        raise InputError(f"the verifier cannot take this model: {model.obstacle}")
    return flags.region_from(args, model.network)


def _print(analysis: MutationAnalysis, tests: int) -> None:
    mutants, counts = analysis.mutants, analysis.counts
    passed = mutants[0].comparisons[0].original
    say(f"{counted(len(mutants), 'mutant')}; the original passes {passed:.2%} of {tests:,} tests")
    say()
    header = ("", "operator", "passes", "differs", "p", "class", "verifier", "change")
    print_table(header, (_row(index, mutant) for index, mutant in enumerate(mutants)))
    say()
    classes = ("killed", "stubborn", "equivalent", "inconclusive")
    fields = [("Classes", ", ".join(f"{counts[name]} {name}" for name in classes))]
    if analysis.score is not None:
        fields += [("Score", f"the tests kill {analysis.score:.0%} of those that may differ")]
    for result in [mutant.verification for mutant in mutants if mutant.verification is not None][
        :1
    ]:
        decided = "{verified} proved equivalent, {falsified} killed by a witness, {unknown} unknown"
        fields += [("Verifier", decided.format(**counts)), *scope(result)]
    print_fields(fields)
    for index, mutant in enumerate(mutants):
        if mutant.note:
            say(f"Note: mutant {index} was not verified: {mutant.note}")


def _row(index: int, mutant: Outcome) -> tuple[object, ...]:
    tests = mutant.comparisons[0]
    figures = f"{tests.mutant:.2%}", mutant.differing, f"{tests.p:.2g}"
    return index, mutant.operator, *figures, mutant.status, _verdict(mutant), mutant.description


def _verdict(mutant: Outcome) -> str | None:
    result = mutant.verification
    if result is None:
        return None
    if result.verdict == "unknown":
        return f"unknown ({result.reason})"
    if result.verdict == "verified":
        return f"proved (<= {rounded_up(result.upper_bound)})" if result.epsilon else "proved"
    return f"witness ({rounded_down(result.lower_bound)})" if result.epsilon else "witness"
