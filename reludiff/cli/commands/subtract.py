"""Write one network that computes B(x) - A(x) exactly, for tools that take a single network."""

from __future__ import annotations

import argparse
from typing import get_args

from reludiff.claim.result import SCHEMA, Units
from reludiff.claim.units import headers_differ, in_raw_units
from reludiff.cli.copies import add_target_arguments, load_original, save_copy
from reludiff.cli.exits import OK
from reludiff.cli.printing import print_json, print_notes, say
from reludiff.formats.networks import format_of
from reludiff.transforms.subtract import subtract

_AFFINE_NOTE = (
    "The last two layers have no ReLU between them, which a .nnet file can say only in a comment. "
    "A tool that does not expect this layout will compute something else."
)
_HEADER_NOTE = "Only one network states a normalisation. It is left out; --units raw applies it."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the original network")
    parser.add_argument("b", metavar="B", help="the changed network")
    add_target_arguments(parser)
    parser.add_argument(
        "--artifact",
        action="store_true",
        help="use the layout of ReluDiff's artifact, whose last two layers are affine",
    )
    parser.add_argument(
        "--units",
        choices=get_args(Units),
        default="network",
        help="'raw' builds each .nnet header into the result, which then needs ONNX",
    )


def run(args: argparse.Namespace) -> int:
    a, b = (load_original(path, args.out) for path in (args.a, args.b))
    if args.units == "raw":
        a, b = in_raw_units(a), in_raw_units(b)
    save_copy(subtract(a, b, args.artifact), args.out)
    notes = [_AFFINE_NOTE] if args.artifact and format_of(args.out) == ".nnet" else []
    if headers_differ(a, b):
        notes.append(_HEADER_NOTE)
    if args.json:
        form = {"computes": "B - A", "artifact": args.artifact, "units": args.units}
        print_json({"schema": SCHEMA, "file": args.out, **form, "notes": notes})
    else:
        say(f"Wrote {args.out}: it computes B - A ({args.b} minus {args.a}) in {args.units} units.")
        print_notes(notes)
    return OK
