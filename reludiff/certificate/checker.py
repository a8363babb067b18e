"""Confirm a certificate against its networks, or reject it."""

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
from reludiff.certificate.limits import refuse_many_constraints, refuse_padding, refuse_unsupported
from reludiff.certificate.specs import as_in_spec, read_spec
from reludiff.certificate.storage import read_certificate
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.goals import Goals
from reludiff.certificate.trusted.halfspaces import halfspaces_of
from reludiff.certificate.trusted.layers import pair_of
from reludiff.certificate.walk import Effort, walk
from reludiff.claim.claim import Claim
from reludiff.claim.emptiness import why_empty
from reludiff.claim.options import Options
from reludiff.claim.query import Query, digest_of, make_query
from reludiff.claim.question import Avoids, HowFar
from reludiff.claim.region import Region
from reludiff.claim.result import Counterexample
from reludiff.exact import violating_outputs
from reludiff.exact.points import (
    Points,
    count_between,
    is_checked_by_points,
    note_on_ties,
    points_at_once,
    points_between,
)
from reludiff.formats.file_notes import notes_on_files
from reludiff.formats.networks import Source, in_order_of, load_to_fit, matched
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
    b: Source | None = None,
    progress: Callable[[float], None] | None = None,
    *,
    vnnlib: PathLike | None = None,
) -> Confirmation:
    """Confirm a certificate without the verifier, and return the claim that it settles.

    The claim is the certificate's own, so see that it is the one you want, or give `vnnlib`.

    Args:
        certificate: A file that `verify` wrote.
        b: None if the certificate is about one network: against its spec, or against itself.
        progress: Called now and then with the share of the region that is confirmed.
        vnnlib: Reject any claim but that of this spec. For two networks, a spec about one states
            the region alone.

    Raises:
        CertificateError: The certificate is rejected.
        InputError: The file cannot be read, is no certificate, or takes more or fewer networks.
    """
    if not isinstance(certificate, Certificate):
        certificate = read_certificate(certificate)
    claim, evidence, empty = certificate
    is_twice = b is None and not claim.alone and len(set(claim.digests)) == 1
    if claim.alone != (b is None) and not is_twice:
        about = "one network, and two are" if claim.alone else "two networks, and one is"
        raise InputError(f"the certificate is about {about} given")
    a, b = load_to_fit(a, claim.region), None if b is None else load_to_fit(b, claim.region)
    b = a if is_twice else b
    b = in_order_of(a, b) if b and vnnlib is None else b
    spec = None if vnnlib is None else read_spec(vnnlib, a, b, claim.region)
    if is_twice and spec and spec.question is None:
        raise CertificateError(f"it compares {a.name} with itself, and not with {spec.name}")
    try:
        with np.errstate(all="ignore"):
            query = _query_of(claim, a, b and matched(a, b, claim.channels_last))
            found = Confirmation(
                "verified",
                query.claim._replace(digests=claim.digests),
                in_words=query.in_words(),
                notes=tuple(notes_on_files(query)),
                spec=spec and spec.in_words(),
            )
            exact = as_in_spec(query, spec) if spec else query
            if not isinstance(evidence, Proof):
                witness = _replayed(exact, evidence)
                return found._replace(verdict="falsified", counterexample=witness)
            if hazards := query.hazards_in_words():
                raise CertificateError(
                    f"its claim is not about the graphs as written. {hazards[0]}"
                )
            return found._replace(
                **_check_proof(query, evidence, progress)._asdict(),
                empty=empty or why_empty(query, _holds_at_sight),
                notes=tuple(filter(None, (*found.notes, note_on_ties(query)))),
            )
    except InputError as error:  # the networks are sound, so the fault is the certificate's
        raise CertificateError(str(error)) from error


def _query_of(claim: Claim, a: Network, b: Network | None) -> Query:
    """Put the claim to these networks in the very way that `verify` does."""
    sides = {"network": a} if b is None else {"A": a, "B": b}
    digests = tuple(digest_of(network, claim.units) for network in sides.values())
    for (name, network), digest, stated in zip(sides.items(), digests, claim.digests, strict=True):
        if digest != stated:
            advice = " (A and B are swapped)" if digests[::-1] == claim.digests else ""
            raise CertificateError(f"it was made for another {name} than {network.name}{advice}")
    no_options = {"question", "alone"} | (
        {"outputs"} if isinstance(claim.question, Avoids) else set()
    )
    options = {name: term for name, term in claim.terms().items() if name not in no_options}
    query = make_query(a, b, claim.region, claim.question, cast(Options, options))
    if query.claim.outputs != claim.outputs:
        raise CertificateError("its outputs are not a choice of the networks' outputs")
    return query


def _check_proof(
    query: Query, proof: Proof, progress: Callable[[float], None] | None = None
) -> Effort:
    if not len(proof.tree) and is_checked_by_points(query):
        return _check_points(query, progress)
    lowered, region = lower_query(query), query.claim.region
    if proof.matching is not None:
        refuse_padding(proof.matching, lowered.a, lowered.b or lowered.a)
    joint, free, question = lowered.joint(proof.matching), lowered.free, lowered.question
    refuse_unsupported(joint, question, region)
    assert not isinstance(question, HowFar)
    boxes = [(box.lower[free], box.upper[free]) for box in region.roots]
    cases = cases_of(question, query.claim.outputs, query.a.output_size, len(boxes), proof.focus)
    whole = None if region.whole is None else region.whole[free]
    goals = Goals(pair_of(joint), cases, boxes, whole, halfspaces_of(region, free))
    effort = walk(goals, proof, progress)
    if len(goals):
        raise CertificateError("a part of the region was left unproved")
    return effort


def _check_points(query: Query, progress: Callable[[float], None] | None) -> Effort:
    region, done, evaluated, at_once = query.claim.region, 0, 0, points_at_once(query)
    refuse_many_constraints(region, region.roots[0].size)
    halfspaces = halfspaces_of(region, np.arange(region.roots[0].size))
    for root, box in enumerate(region.roots):
        places = range(count_between(box.lower, box.upper))
        for first in places[::at_once]:
            points = points_between(box.lower, box.upper, places[first : first + at_once])
            done += len(points)
            if halfspaces:
                points = points[~halfspaces.of([root]).excludes(points)]
            if not _holds_at(query, root, points):  # some may break a constraint by a hair
                points = points[[region.holds(point, root) for point in points]]
                if not _holds_at(query, root, points):
                    raise CertificateError("evaluation does not confirm the claim at every point")
            evaluated += len(points)
            if progress:
                progress(done / region.point_count)
    return Effort(evaluated, 0, 0)


def _holds_at(query: Query, root: int, points: Floats) -> bool:
    return not len(points) or Points(query, root, points).judge(query).answer == "holds"


def _holds_at_sight(query: Query) -> bool:
    """Whether the checker's own few tries prove a claim about one box."""
    try:
        _check_proof(query, Proof(None, np.zeros(1, np.uint32), ()))
    except (CertificateError, InputError):
        return False
    return True


def _replayed(query: Query, point: Floats) -> Counterexample:
    """Boxes may overlap, and a case may concern only one of those that hold the point."""
    (_, _, a, b), claim, region = query, query.claim, query.claim.region
    homes = [root for root in range(len(region.roots)) if _lies_in(region, root, point)]
    if not homes:
        raise CertificateError("the witness lies outside the region")
    asked = claim.question, claim.outputs, claim.arithmetic
    for root in homes:
        x, doubt = region.input_at(point, root)
        if outputs := violating_outputs(a, b, x, *asked, root, doubt):
            found = Counterexample(region.inputs_of(x)[0], *outputs)
            return found.noting(parameters=region.parameters_at(point, root, x), alone=claim.alone)
    raise CertificateError("the witness does not violate the claim when it is replayed")


def _lies_in(region: Region, root: int, point: Floats) -> bool:
    """Where a range holds no float64, either end stands for it, and `input_at` gives the doubt."""
    box = region.roots[root]
    lower, upper = np.where(np.greater(*box.inner), (box.lower, box.upper), box.inner)
    is_in_box = point.shape == lower.shape and ((lower <= point) & (point <= upper)).all()
    return bool(is_in_box) and region.holds(point, root)
