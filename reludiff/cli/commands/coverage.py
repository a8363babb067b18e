"""Measure how much of a network, or of an LSTM or a GRU, some inputs exercise.

Most criteria compare the tests with --training. --generate makes new inputs within --radius of the
tests, and exits with 1 if one changes the prediction or splits the model from --other.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

import numpy as np

from reludiff.adequacy import Coverage, CoverageSettings, Generation, Profile, generate
from reludiff.cli import flags
from reludiff.cli.adequacy_io import add_saving_arguments, check_out, saving_tests, task_progress
from reludiff.cli.exits import FALSIFIED, INTERRUPTED, OK
from reludiff.cli.flags import at_least, name_list, number
from reludiff.cli.printing import print_fields, print_json, print_table, say
from reludiff.formats.samples import read_samples
from reludiff.support.errors import InputError
from reludiff.support.text import counted
from reludiff.testing.intake import intake_of
from reludiff.testing.model import running

_FINDINGS_SHOWN = 10
_SURPRISES_SHOWN = 5
_CRITERION_OF = {"lsa": "lsc", "dsa": "dsc"}
_GENERATION_OPTIONS = ("radius", "tries", "clip", "other", "epsilon", "seed")
_SETTINGS: dict[str, tuple[Callable[[str], object], str | tuple[str, str], str]] = {
    "threshold": (number, "T", "NC: a neuron is active above this, on a scale of 0 to 1"),
    "sections": (int, "K", "KMNC: the sections of each neuron's range"),
    "top": (int, "K", "TKNC: how many neurons of a layer are on top"),
    "layer": (int, "L", "LSC, DSC: the affine layer to read (default: the last hidden one)"),
    "buckets": (int, "N", "LSC, DSC: the buckets"),
    "lsa_upper": (number, "U", "LSC: where the last bucket ends"),
    "dsa_upper": (number, "U", "DSC: where the last bucket ends"),
    "important": (int, "Q", "recurrent: how many units are important at each step"),
    "state_grid": (int, ("K", "M"), "recurrent: K principal components of M intervals, for states"),
    "transition_grid": (int, ("K", "M"), "recurrent: the same for transitions"),
    "boundary_steps": (int, "N", "recurrent: how many cells wide the boundary is"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NET", help="a .nnet or ONNX file")
    parser.add_argument("tests", metavar="TESTS", help="the inputs: .npy, .npz or CSV")
    parser.add_argument("--training", metavar="FILE", help="the inputs that it was trained on")
    parser.add_argument(
        "--criteria",
        type=lambda text: name_list(text.lower()),
        metavar="A,B",
        help="default: all that apply",
    )
    settings = parser.add_argument_group("criteria")
    for name, (kind, metavar, text) in _SETTINGS.items():
        default = getattr(CoverageSettings(), name)
        settings.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            nargs=2 if isinstance(metavar, tuple) else None,
            default=default,
            metavar=metavar,
            help=text if default is None else f"{text} (default: %(default)s)",
        )
    new = parser.add_argument_group("new inputs")
    new.add_argument(
        "--generate", type=str.lower, metavar="CRITERION", help="what guides them, or 'random'"
    )
    new.add_argument("--radius", type=number, metavar="R", help="how far each value may move")
    new.add_argument("--clip", type=number, nargs=2, metavar=("LO", "HI"), help="the values' range")
    new.add_argument("--tries", type=at_least(1), metavar="N", help="default: 10,000")
    new.add_argument("--other", metavar="NET", help="a second model, to be split from the first")
    flags.add_epsilon(new, "split means this far apart")
    new.add_argument("--labels", metavar="FILE", help="the tests' classes, if TESTS has none")
    new.add_argument("--seed", type=at_least(0), metavar="S", help="default: 0")
    add_saving_arguments(parser, "the new inputs")


def run(args: argparse.Namespace) -> int:
    given = flags.given(args, _GENERATION_OPTIONS)
    for name in flags.given(args, (*given, "labels", "out")) if args.generate is None else ():
        raise InputError(f"--{name} needs --generate")
    if args.generate is not None and args.radius is None:
        raise InputError("--generate needs --radius")
    check_out(args.out, args.tests, args.training, args.labels)
    settings = CoverageSettings(**flags.given(args, _SETTINGS))
    with running(args.model) as model, task_progress("coverage") as progress:
        tests, labels = read_samples(args.tests, intake_of(model), args.labels)
        training = args.training and read_samples(args.training, intake_of(model)).inputs
        profile = Profile(model, training, settings, progress)
        result = (
            profile.measure(tests, args.criteria)
            if args.generate is None
            else generate(
                profile, tests, args.generate, criteria=args.criteria, labels=labels, **given
            )
        )
    arrays = {}
    if isinstance(result, Generation):
        failing = np.unique([finding.row for finding in result.findings]).astype(int)
        inputs = result.inputs.reshape(-1, *tests.shape[1:])
        arrays = {"x": inputs, "y": result.labels, "origin": result.origins, "failing": failing}
    with saving_tests(args, **arrays):
        if args.json:
            print_json(result.to_json())
        elif isinstance(result, Generation):
            _print_scores(result.before, result.after)
            _print_generation(result, args)
        else:
            _print_scores(result)
            _print_surprise(result)
    if isinstance(result, Coverage):
        return OK
    return INTERRUPTED if result.interrupted else FALSIFIED if result.findings else OK


def _print_scores(before: Coverage, after: Coverage | None = None) -> None:
    say(f"Coverage of {counted(before.inputs, 'input')}")
    stages = {"coverage": before} if after is None else {"before": before, "after": after}
    rows = [
        (name, *(_percent(s.scores[name].share) for s in stages.values()), last.covered, last.total)
        for name, last in (after or before).scores.items()
    ]
    print_table(("criterion", *stages, "covered", "of"), rows)
    for name, score in before.scores.items():
        if score.note:
            say(f"{name} is {'undefined' if score.share is None else 'doubtful'}: {score.note}")


def _print_surprise(result: Coverage) -> None:
    fields = []
    for measure, values in result.surprise.items():
        if result.scores[_CRITERION_OF[measure]].share is not None:
            rows = np.argsort(-values, kind="stable")[:_SURPRISES_SHOWN]
            fields.append((measure.upper(), ", ".join(f"{r} ({values[r]:.3g})" for r in rows)))
    if fields:
        say()
        say("The most surprising rows (--json has them all)")
        print_fields(fields)


def _print_generation(result: Generation, args: argparse.Namespace) -> None:
    kinds = [finding.kind for finding in result.findings]
    say()
    say(f"Tried {counted(result.tried, 'input')} within {result.radius:g} of the tests")
    fields = {
        "guide": result.guide,
        "kept": len(result.inputs),
        "prediction changed": f"near {counted(kinds.count('changed'), 'test')}",
        "models split": args.other and f"near {counted(kinds.count('split'), 'test')}",
    }
    print_fields((label, value) for label, value in fields.items() if value is not None)
    if kinds:
        say()
        rows = [(f.kind, f.row, f.origin, "{} and {}".format(*f.classes)) for f in result.findings]
        print_table(("finding", "new input", "near test", "classes"), rows[:_FINDINGS_SHOWN])
    if len(kinds) > _FINDINGS_SHOWN:
        say(f"and {len(kinds) - _FINDINGS_SHOWN:,} more, which --json lists")


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"
