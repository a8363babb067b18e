"""Confirm a certificate that 'verify --certificate' wrote, without trusting the verifier.

It prints the claim that it confirmed: see that this is the claim you want, or name the spec with
--vnnlib. Exit code 0 means that the certificate is confirmed, whether it holds a proof or a
counterexample, and 1 that it is rejected.
"""

from __future__ import annotations

import argparse
from typing import Any

from reludiff.certificate import CertificateError, Confirmation, check
from reludiff.certificate.statement import question_fields, region_statement
from reludiff.claim.result import SCHEMA
from reludiff.cli.exits import FALSIFIED, OK
from reludiff.cli.flags import add_json_argument
from reludiff.cli.printing import ProgressBar, print_blocks, print_json, say
from reludiff.formats.networks import FORMATS, format_of
from reludiff.report.confirmation import summary
from reludiff.support.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="the file that verify wrote")
    parser.add_argument("a", metavar="A", help="the network that was A in that run")
    parser.add_argument("b", metavar="B", nargs="?", help="the network that was B, if any")
    parser.add_argument(
        "--vnnlib", metavar="SPEC", help="reject any claim but that of this VNN-LIB spec"
    )
    add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    if format_of(args.certificate) in FORMATS and format_of(args.b or args.a) not in FORMATS:
        raise InputError("the certificate comes first: reludiff check CERTIFICATE A [B]")
    try:
        with ProgressBar("confirmed", 1.0) as bar:
            confirmed = check(args.certificate, args.a, args.b, bar, vnnlib=args.vnnlib)
    except CertificateError as error:
        if args.json:
            print_json({"schema": SCHEMA, "confirmed": False, "reason": str(error)})
        else:
            say(f"Rejected: {args.certificate}: {error}.")
        return FALSIFIED
    if args.json:
        print_json(_as_json(confirmed))
    else:
        print_blocks(summary(confirmed, (args.a, args.b)))
    return OK


def _as_json(confirmed: Confirmation) -> dict[str, Any]:
    claim = confirmed.claim
    _, fields, arrays = region_statement(claim.region)
    if "grid" in fields:
        region = fields.pop("grid")
    elif "perturbation" in fields:
        region = fields.pop("perturbation") | arrays
    else:
        region = [{"lower": box.lower, "upper": box.upper} for box in claim.region.roots]
    stated = claim._asdict() | {"region": region, "question": question_fields(claim.question)}
    return {"schema": SCHEMA, "confirmed": True} | confirmed._asdict() | {"claim": stated | fields}
