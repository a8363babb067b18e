"""Confirm a certificate against the two networks, or reject it."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from reludiff.certificate.contents import (
    Certificate,
    CertificateError,
    Confirmation,
    Proof,
)
from reludiff.certificate.limits import refuse_padding, refuse_unsupported
from reludiff.certificate.storage import read_certificate
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.goals import Goals
from reludiff.certificate.trusted.layers import pair_of
from reludiff.certificate.walk import Effort, walk
from reludiff.claim.claim import Claim
from reludiff.claim.emptiness import why_empty
from reludiff.claim.options import Options
from reludiff.claim.query import Query, digest_of, make_query
from reludiff.claim.question import SameClass, Within
from reludiff.claim.result import Counterexample
from reludiff.exact import violating_outputs
from reludiff.exact.points import (
    Points,
    count_between,
    is_checked_by_points,
    points_at_once,
    points_between,
)
from reludiff.formats.file_notes import notes_on_files
from reludiff.formats.networks import Source, load_to_fit, matched
from reludiff.lowering.claims import lower_query
from reludiff.network import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike
from reludiff.support.floating import in_standard_mode


@in_standard_mode
def check(
    certificate: PathLike | Certificate,
    a: Source,
    b: Source,
    progress: Callable[[float], None] | None = None,
) -> Confirmation:
    """Confirm a certificate without the verifier, and return the claim that it settles.

    The claim is the certificate's own, so see that it is the one you want.

    Args:
        certificate: A file that `verify` wrote.
        progress: Called now and then with the share of the region that is confirmed.

    Raises:
        CertificateError: The certificate is rejected.
        InputError: The file cannot be read, or is no certificate.
    """
    if not isinstance(certificate, Certificate):
        certificate = read_certificate(certificate)
    claim, evidence, empty = certificate
    a, b = load_to_fit(a, claim.region), load_to_fit(b, claim.region)
    try:
        with np.errstate(all="ignore"):
            query = _query_of(claim, a, matched(a, b, claim.channels_last))
            claim, words = query.claim._replace(digests=claim.digests), query.in_words()
            notes = tuple(notes_on_files(query))
            if not isinstance(evidence, Proof):
                witness = _replayed(query, evidence)
                return Confirmation("falsified", claim, witness, in_words=words, notes=notes)
            if hazards := query.hazards_in_words():
                raise CertificateError(
                    f"its claim is not about the graphs as written. {hazards[0]}"
                )
            effort = _check_proof(query, evidence, progress)
            empty = empty or why_empty(query, _holds_at_sight)
            return Confirmation("verified", claim, None, *effort, words, empty, notes)
    except InputError as error:  # the networks are sound, so the fault is the certificate's
        raise CertificateError(str(error)) from error


def _query_of(claim: Claim, a: Network, b: Network) -> Query:
    """Put the claim to these networks in the very way that `verify` does."""
    digests = digest_of(a, claim.units), digest_of(b, claim.units)
    for name, network, digest, stated in zip("AB", (a, b), digests, claim.digests, strict=True):
        if digest != stated:
            advice = " (A and B are swapped)" if digests[::-1] == claim.digests else ""
            raise CertificateError(f"it was made for another {name} than {network.name}{advice}")
    options = {name: term for name, term in claim.terms().items() if name != "question"}
    query = make_query(a, b, claim.region, claim.question, cast(Options, options))
    if query.claim.outputs != claim.outputs:
        raise CertificateError("its outputs are not a choice of the networks' outputs")
    return query


def _check_proof(
    query: Query, proof: Proof, progress: Callable[[float], None] | None = None
) -> Effort:
    if not len(proof.tree) and is_checked_by_points(query):
        return _check_points(query, progress)
    lowered = lower_query(query)
    if proof.matching is not None:
        refuse_padding(proof.matching, lowered.a, lowered.b)
    joint, free, question = lowered.joint(proof.matching), lowered.free, lowered.question
    refuse_unsupported(joint, question)
    assert isinstance(question, Within | SameClass)
    boxes = [(box.lower[free], box.upper[free]) for box in query.claim.region.roots]
    cases = cases_of(question, query.claim.outputs, query.a.output_size, len(boxes), proof.focus)
    whole = query.claim.region.whole
    goals = Goals(pair_of(joint), cases, boxes, None if whole is None else whole[free])
    effort = walk(goals, proof, progress)
    if len(goals):
        raise CertificateError("a part of the region was left unproved")
    return effort


def _check_points(query: Query, progress: Callable[[float], None] | None) -> Effort:
    region, done, at_once = query.claim.region, 0, points_at_once(query)
    for root, box in enumerate(region.roots):
        places = range(count_between(box.lower, box.upper))
        for first in places[::at_once]:
            points = points_between(box.lower, box.upper, places[first : first + at_once])
            if Points(query, root, points).judge(query).answer != "holds":
                raise CertificateError("evaluation does not confirm the claim at every point")
            done += len(points)
            if progress:
                progress(done / region.point_count)
    return Effort(done, 0, 0)


def _holds_at_sight(query: Query) -> bool:
    """Whether the checker's own few tries prove a claim about one box."""
    try:
        _check_proof(query, Proof(None, np.zeros(1, np.uint32), ()))
    except (CertificateError, InputError):
        return False
    return True


def _replayed(query: Query, point: Floats) -> Counterexample:
    (_, _, a, b), claim, region = query, query.claim, query.claim.region
    homes = [
        root
        for root, (lower, upper) in enumerate(box.inner for box in region.roots)
        if point.shape == lower.shape and ((lower <= point) & (point <= upper)).all()
    ]
    if not homes:
        raise CertificateError("the witness lies outside the region")
    root = homes[0]
    x, doubt = region.input_at(point, root)
    asked = claim.question, claim.outputs, claim.arithmetic
    if (outputs := violating_outputs(a, b, x, *asked, root, doubt)) is None:
        raise CertificateError("the witness does not violate the claim when it is replayed")
    return Counterexample(x, *outputs).with_parameters(region.parameters_at(point, root, x))
