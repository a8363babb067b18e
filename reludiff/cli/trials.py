"""What `difftest` and `fuzz` share: the options for inputs and runtimes, and printing findings."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import numpy as np

from reludiff.claim.region import Region
from reludiff.cli.flags import add_region_arguments, at_least, number, region_from, seconds
from reludiff.formats.samples import Samples, read_named, read_samples
from reludiff.network import Network, Stage, Stencil, Term
from reludiff.runtimes import NAMES
from reludiff.support.errors import InputError
from reludiff.testing.model import Model
from reludiff.testing.named_inputs import input_names, joined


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


def samples_from(
    args: argparse.Namespace, models: Sequence[Model]
) -> tuple[Sequence[Model], Samples | None]:
    """Return the samples of --inputs, and the models, whose open axes they may have fixed."""
    if args.inputs is None:
        if args.labels is not None:
            raise InputError("--labels applies only with --inputs")
        return models, None
    first = models[0]
    has_names = first.network is None or len(first.network.inputs) > 1
    if has_names and (named := read_named(args.inputs, input_names(first), args.labels)):
        try:
            (models, inputs), labels = joined(models, named[0]), named[1]
        except InputError as error:
            raise InputError(f"{args.inputs}: {error}") from error
    else:
        inputs, labels = read_samples(args.inputs, first.input_size, args.labels)
    count = args.samples
    return models, Samples(inputs[:count], None if labels is None else labels[:count])


def optional_region(args: argparse.Namespace, model: Model, other: Model | None) -> Region | None:
    if all(form is None for form in (args.box, args.vnnlib, args.center, args.prop)):
        if args.three_pixels or (args.perturb, args.pixels, args.pixel_seed) != (None,) * 3:
            raise InputError("-p, -t, -x and --pixel-seed apply only with --prop")
        return None
    return region_from(args, model.network or _stand_in(model), other.network if other else None)


def _stand_in(model: Model) -> Network:
    """A region only needs the size of the input, which a graph has even if it is no Network."""
    size = model.input_size
    if size is None:
        raise InputError(f"{model.name}: the shape of its input is open, so use --inputs")
    return Network(size, (Stage((Term(0, Stencil.identity(size)),), np.zeros(size)),), model.name)
