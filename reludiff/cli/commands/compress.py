"""Search for the smallest mix of per-layer formats that is proved within epsilon, and write it.

No file is written unless its network was verified. After --timeout or Ctrl-C, the smallest copy
that was proved by then is written.
"""

from __future__ import annotations

import argparse
import os
import tempfile

from reludiff.claim.result import Units
from reludiff.cli import flags
from reludiff.cli.copies import add_copy_arguments, check_target, save_copy
from reludiff.cli.exits import INTERRUPTED, OK, UNKNOWN
from reludiff.cli.flags import name_list, seconds
from reludiff.cli.printing import (
    ProgressBar,
    print_blocks,
    print_json,
    say,
)
from reludiff.formats.networks import format_of, save
from reludiff.network import Network
from reludiff.report.compression import summary
from reludiff.support.errors import InputError
from reludiff.transforms.truncate import truncate
from reludiff.workflows.compress import (
    PROOF_TIMEOUT,
    Attempt,
    compress,
)
from reludiff.workflows.sizing import load_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_copy_arguments(parser)
    flags.add_epsilon(parser, required=True)
    parser.add_argument(
        "--formats",
        type=name_list,
        metavar="F,G",
        help="the formats to choose from (default: fp16, bf16, fp8 and int2 to int16)",
    )
    parser.add_argument(
        "--packed",
        action="store_true",
        help="store the weights in their formats, so that the ONNX file is smaller (default "
        "formats: fp16, int4, int8 and int16)",
    )
    parser.add_argument(
        "--proof-timeout",
        type=seconds,
        default=PROOF_TIMEOUT,
        metavar="S",
        help="the time that each mix gets (default: %(default)g)",
    )
    flags.add_region_arguments(parser)
    flags.add_search_arguments(parser, without=("layer", "depth", "certificate", "checkpoint"))


def run(args: argparse.Namespace) -> int:
    check_target(args.network, args.out)
    network = load_for(args.network, flags.source_from(args))
    if args.packed and format_of(args.out) != ".onnx":
        raise InputError(f"{args.out}: only ONNX can be packed; end the name in .onnx")
    _check_format_fits(network, args.out, args.units)
    tried: list[Attempt] = []
    with ProgressBar("compress", unit="mix") as bar:

        def show(attempt: Attempt) -> None:
            tried.append(attempt)
            bar(len(tried), note=f"{attempt.bits:,} bits: {attempt.result.verdict}")

        found = compress(
            network,
            flags.region_from(args, network),
            args.epsilon,
            formats=args.formats,
            packed=args.packed,
            layers=args.layers,
            proof_timeout=args.proof_timeout,
            on_attempt=show,
            **flags.search_options(args),
        )
    size = None
    try:
        if not args.json:
            print_blocks(summary(found))
    finally:  # a closed pipe must not cost the file
        if found.network:
            save_copy(found.network, args.out)
            size = os.path.getsize(args.out)
    if args.json:
        print_json(found.to_json() | {"file": found.network and args.out, "bytes": size})
    elif found.network:
        say()
        say(f"Wrote {args.out}" + f": {size:,} bytes" * args.packed)
    return INTERRUPTED if found.stopped == "interrupted" else OK if found.best else UNKNOWN


def _check_format_fits(network: Network, out: str, units: Units | None) -> None:
    """Learn that the file cannot hold what is proved before the search, and not after it."""
    if units == "raw" and network.header and format_of(out) == ".onnx":
        raise InputError(
            f"{out}: ONNX would leave out the header that a proof in raw units applies; "
            "write a .nnet file, and convert that with --units raw"
        )
    if network.model is not None and format_of(out) == ".nnet":
        with tempfile.TemporaryDirectory() as folder:
            save(truncate(network, "fp32"), f"{folder}/trial.nnet")
