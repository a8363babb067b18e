"""Confirm a certificate that 'verify --certificate' wrote, without trusting the verifier.

It prints the claim that it confirmed: see that this is the claim you want. Exit code 0 means that
the certificate is confirmed, whether it holds a proof or a counterexample, and 1 that it is
rejected.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from reludiff.certificate import CertificateError, Confirmation, check
from reludiff.claim.grid import SteppedBox
from reludiff.claim.question import serialised
from reludiff.claim.region import Region
from reludiff.claim.result import SCHEMA
from reludiff.claim.sweep import Sweep
from reludiff.cli.exits import FALSIFIED, OK
from reludiff.cli.flags import add_json_argument
from reludiff.cli.printing import ProgressBar, print_fields, print_json, print_notes, say
from reludiff.formats.networks import FORMATS, format_of
from reludiff.report.one_result import parameters_in_words
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges

_MOST_BOXES, _MOST_INPUTS = 4, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="the file that verify wrote")
    parser.add_argument("a", metavar="A", help="the network that was A in that run")
    parser.add_argument("b", metavar="B", help="the network that was B")
    add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    if format_of(args.certificate) in FORMATS and format_of(args.b) not in FORMATS:
        raise InputError("the certificate comes first: reludiff check CERTIFICATE A B")
    try:
        with ProgressBar("confirmed", 1.0) as bar:
            confirmed = check(args.certificate, args.a, args.b, bar)
    except CertificateError as error:
        if args.json:
            print_json({"schema": SCHEMA, "confirmed": False, "reason": str(error)})
        else:
            say(f"Rejected: {args.certificate}: {error}.")
        return FALSIFIED
    if args.json:
        print_json(_as_json(confirmed))
    else:
        _print(confirmed, (args.a, args.b))
    return OK


def _as_json(confirmed: Confirmation) -> dict[str, Any]:
    claim = confirmed.claim
    question = serialised(claim.question)[1]
    stated = claim._asdict() | {"region": _region_json(claim.region), "question": question}
    return {"schema": SCHEMA, "confirmed": True} | confirmed._asdict() | {"claim": stated}


def _region_json(region: Region) -> object:
    if isinstance(region, SteppedBox):
        return region.terms()
    if isinstance(region, Sweep):
        return region.perturbation.terms() | region.arrays()
    return [{"lower": box.lower, "upper": box.upper} for box in region.boxes]


def _print(confirmed: Confirmation, paths: tuple[str, str]) -> None:
    claim, witness = confirmed.claim, confirmed.counterexample
    if witness is None:
        holds = "Confirmed: the claim holds for every input in the region."
        say(f"Confirmed, but empty: {confirmed.empty}." if confirmed.empty else holds)
        boxes = counted(confirmed.boxes, "box", "boxes")
        evidence = [("Proof", f"{counted(confirmed.leaves, 'leaf', 'leaves')}, {boxes} bounded")]
        if not confirmed.boxes:
            evidence = [("Proof", f"{counted(confirmed.leaves, 'point')} evaluated")]
    else:
        say("Confirmed: the claim is FALSE at an input in the region.")
        vectors = zip(("Input", "A gives", "B gives"), witness[:3], strict=True)
        evidence = [(label, _listed(list(map(repr, x.tolist())))) for label, x in vectors]
        if witness.parameters:
            evidence.insert(0, ("Parameters", parameters_in_words(witness.parameters)))
    say()
    networks = zip("AB", paths, claim.digests, strict=True)
    layer = "" if claim.layer is None else f" of layer {claim.layer}"
    logits = ", before any final Softmax" if claim.logits else ""
    print_fields(
        [
            *((name, f"{path} (digest {digest[:16]})") for name, path, digest in networks),
            ("Claim", confirmed.in_words),
            *_region_fields(claim.region),
            ("Outputs", index_ranges(claim.outputs) + layer + logits),
            ("Units", claim.units),
            ("Arithmetic", claim.arithmetic),
            *evidence,
        ]
    )
    print_notes(confirmed.notes)


def _region_fields(region: Region) -> Iterator[tuple[str, str]]:
    """The label is whatever the file says, so the boxes themselves are shown, with every digit."""
    yield "Region", f"labelled '{region.description}'; what was checked is"
    if isinstance(region, SteppedBox):
        terms = zip(*region.terms().values(), strict=True)
        sides = [f"[{low}, {high}]" + f" by {step}" * (step != "0") for low, high, step in terms]
        yield "", _listed(sides, " x ")
        return
    if isinstance(region, Sweep):
        yield "", region.perturbation.in_words(counted(len(region.roots), "sample"), region.size)
        for name, rows in region.arrays().items():
            for k, row in enumerate(rows.reshape(-1, region.size)[:_MOST_BOXES]):
                yield "", f"{name}[{k}] = {_listed(list(map(repr, row.tolist())))}"
        return
    for box in region.boxes[:_MOST_BOXES]:
        ends = zip(box.lower.tolist(), box.upper.tolist(), strict=True)
        yield "", _listed([f"[{low!r}, {high!r}]" for low, high in ends], " x ")
    if len(region.boxes) > _MOST_BOXES:
        yield "", f"... (--json gives all {len(region.boxes):,} boxes)"


def _listed(items: list[str], separator: str = ", ") -> str:
    rest = [f"... (--json gives all {len(items):,})"] if len(items) > _MOST_INPUTS else []
    return separator.join(items[:_MOST_INPUTS] + rest)
