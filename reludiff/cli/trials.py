"""What `difftest` and `fuzz` share: the options for inputs and runtimes, and printing findings."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.intake import Intake
from reludiff.claim.region import Region
from reludiff.cli.flags import (
    add_region_arguments,
    at_least,
    given,
    number,
    region_from,
    seconds,
    source_from,
)
from reludiff.cli.printing import warn
from reludiff.formats.samples import Samples, find_samples, labelled, read_named
from reludiff.network import Network, Stage, Stencil, Term
from reludiff.runtimes import NAMES
from reludiff.support.errors import InputError
from reludiff.testing.intake import intake_of
from reludiff.testing.model import Model
from reludiff.testing.named_inputs import input_names, joined
from reludiff.workflows.centres import read_changes
from reludiff.workflows.regions import FORMS, PERTURBATION, RULES, as_one


def add_trial_arguments(parser: argparse.ArgumentParser, samples: int, patience: float) -> None:
    add = parser.add_argument_group("inputs (from a file, or drawn from a region)").add_argument
    add(
        "--inputs",
        metavar="FILE",
        help="samples: .npy, CSV, or .npz with one array or one for each named input",
    )
    add("--labels", metavar="FILE", help="their classes, if that file does not hold them")
    add(
        "--samples",
        type=at_least(1),
        metavar="N",
        help=f"how many to draw (default: {samples}), or to take from the start of --inputs",
    )
    add("--seed", type=at_least(0), default=0, metavar="S", help="for all that is random")
    add_region_arguments(parser)
    add = parser.add_argument_group("runtimes").add_argument
    add(
        "--runtime",
        action="append",
        default=[],
        metavar="NAME",
        help=f"{', '.join(NAMES)}, or your own as FILE.py:FUNCTION; repeat it for several",
    )
    add(
        "--patience",
        type=seconds,
        default=patience,
        metavar="S",
        help=f"a runtime that is silent this long has hung (default: {patience:g})",
    )
    add(
        "--tolerance",
        type=number,
        metavar="T",
        help="the relative gap between runtimes that passes for rounding (default: 0.001; 0.05 "
        "with 16-bit floats)",
    )


class Trial(NamedTuple):
    """What the flags give to test on.

    Attributes:
        models: Samples may have fixed their open axes.
        intake: What they take, with the names of the samples' columns if they have none.
    """

    models: Sequence[Model]
    samples: Samples | None
    region: Region | None
    intake: Intake


def trial_from(args: argparse.Namespace, models: Sequence[Model]) -> Trial:
    """Read --inputs and the region, whose names are matched with the models' and each other's."""
    intake, samples = intake_of(*models), None
    if args.inputs is None and args.labels is not None:
        raise InputError("--labels applies only with --inputs")
    if args.inputs is not None:
        network = models[0].network
        may_fix_axes = (network is None or len(network.inputs) > 1) and not intake.strings
        if may_fix_axes and (named := read_named(args.inputs, input_names(models[0]), args.labels)):
            try:
                (models, inputs), labels = joined(models, named[0]), named[1]
            except InputError as error:
                raise InputError(f"{args.inputs}: {error}") from error
            intake = intake_of(*models)
        else:
            found = find_samples(args.inputs, intake)
            inputs, labels = labelled(found, args.inputs, args.labels)
            intake = intake.with_columns(found.columns, args.inputs)
        samples = Samples(
            inputs[: args.samples], None if labels is None else labels[: args.samples]
        )
    return Trial(models, samples, _region(args, models, intake), intake)


def changes_from(args: argparse.Namespace, intake: Intake) -> dict[str, Any]:
    """Return the arguments of `around` that the flags give, with their files read."""
    changes, notes = read_changes(given(args, PERTURBATION), intake)
    for note in notes:
        warn(note)
    return changes


def _region(args: argparse.Namespace, models: Sequence[Model], intake: Intake) -> Region | None:
    if not given(args, FORMS):
        if args.three_pixels or (args.perturb, args.pixels, args.pixel_seed) != (None,) * 3:
            raise InputError("-p, -t, -x and --pixel-seed apply only with --prop")
        for name in given(args, RULES):
            raise InputError(f"--{name.replace('_', '-')} applies only with a region")
        return None
    network, source = models[0].network or _stand_in(models[0]), source_from(args)
    if args.prop is not None or args.vnnlib is not None:
        return region_from(args, network, models[-1].network if len(models) > 1 else None)
    intake = source.ruled(intake._replace(size=network.input_size))
    return as_one(source.read_for(intake)).region


def _stand_in(model: Model) -> Network:
    """A region only needs the size of the input, which a graph has even if it is no Network."""
    size = model.input_size
    if size is None:
        raise InputError(f"{model.name}: the shape of its input is open, so use --inputs")
    return Network(size, (Stage((Term(0, Stencil.identity(size)),), np.zeros(size)),), model.name)
