"""The options of the verifier, declared once for every command that runs it."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from typing import Any, cast, get_args

from reludiff.cli.value_types import at_least, output_list, seconds
from reludiff.engine.options import Branching, Options
from reludiff.network import Arithmetic
from reludiff.result import Method, Units


def _option(*flags: str, **details: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
    return flags, details


_GROUPS = {
    "what is compared": {
        "outputs": _option(
            "--outputs",
            type=output_list,
            metavar="all|I,J",
            help="the outputs to check (default: the one that --prop names, else all)",
        ),
        "layer": _option(
            "--layer",
            type=at_least(0),
            metavar="L",
            help="compare the output of this affine layer, counted from 0",
        ),
        "logits": _option(
            "--logits", action="store_true", help="leave off a final Softmax or LogSoftmax"
        ),
        "units": _option(
            "--units",
            choices=get_args(Units),
            help="'raw' applies each .nnet header to inputs and outputs (default: network)",
        ),
        "arithmetic": _option(
            "--arithmetic",
            choices=get_args(Arithmetic),
            help="'float32' covers the networks as a runtime executes them (default: real)",
        ),
    },
    "search": {
        "timeout": _option(
            "--timeout", type=seconds, metavar="S", help="stop then, with the bounds reached"
        ),
        "threads": _option(
            "--threads",
            type=at_least(1),
            metavar="N",
            help="default: the cores that the process may use",
        ),
        "method": _option(
            "--method", choices=get_args(Method), help="the others are baselines (default: auto)"
        ),
        "branching": _option(
            "--branching", choices=get_args(Branching), help="what is split (default: auto)"
        ),
        "depth": _option(
            "-m",
            "--depth",
            type=at_least(0),
            metavar="DEPTH",
            help="split this deep and report the bounds at each depth; 0 is one pass",
        ),
        "attack": _option(
            "--no-attack",
            action="store_false",
            help="look for counterexamples only at the boxes' own points",
        ),
    },
    "proofs and long runs": {
        "certificate": _option(
            "--certificate", metavar="FILE", help="write a proof that 'reludiff check' confirms"
        ),
        "checkpoint": _option(
            "--checkpoint", metavar="FILE", help="save the search there, and resume it from there"
        ),
        "scheduler": _option(
            "--scheduler", metavar="ADDRESS", help="spread the work over a Dask cluster"
        ),
    },
}


def add_search_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Declare the verifier's options, but for those whose names in `Options` are in `without`."""
    for title, options in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name, (flags, details) in options.items():
            if name not in without:
                group.add_argument(*flags, dest=name, default=None, **details)


def search_options(args: argparse.Namespace) -> Options:
    """Return the options that were given, so that the defaults stay the verifier's own."""
    given = {name: getattr(args, name, None) for group in _GROUPS.values() for name in group}
    return cast(Options, {name: value for name, value in given.items() if value is not None})
