"""Confirm a certificate against the two networks, or reject it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from reludiff.arrays import Floats
from reludiff.certificate.contents import (
    Certificate,
    CertificateError,
    Claim,
    Confirmation,
    Proof,
    digest_of,
)
from reludiff.certificate.limits import refuse_padding, refuse_unsupported
from reludiff.certificate.storage import read_certificate
from reludiff.certificate.trusted.cases import cases_of
from reludiff.certificate.trusted.goals import Goals
from reludiff.certificate.trusted.layers import pair_of
from reludiff.certificate.walk import walk
from reludiff.errors import InputError
from reludiff.exact import violating_outputs
from reludiff.files import PathLike
from reludiff.floating import in_standard_mode
from reludiff.lowering import join, lower, restrict, side_by_side
from reludiff.network import Network
from reludiff.question import SameClass
from reludiff.result import Counterexample
from reludiff.transforms.claimed import check_logits, claimed_pair


@in_standard_mode
def check(
    certificate: PathLike | Certificate,
    a: Network,
    b: Network,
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
    if not (isinstance(a, Network) and isinstance(b, Network)):
        raise InputError("A and B must be networks: read files with reludiff.load")
    if not isinstance(certificate, Certificate):
        certificate = read_certificate(certificate)
    claim, evidence = certificate
    try:
        with np.errstate(all="ignore"):
            a, b = _networks_of(claim, a, b)
            if isinstance(evidence, Proof):
                return _check_proof(claim, evidence, a, b, progress)
            return _check_witness(claim, evidence, a, b)
    except InputError as error:  # the networks are sound, so the fault is the certificate's
        raise CertificateError(str(error)) from error


def _networks_of(claim: Claim, a: Network, b: Network) -> tuple[Network, Network]:
    digests = digest_of(a, claim.units), digest_of(b, claim.units)
    for name, network, digest, stated in zip("AB", (a, b), digests, claim.digests, strict=True):
        if digest != stated:
            advice = " (A and B are swapped)" if digests[::-1] == claim.digests else ""
            raise CertificateError(f"it was made for another {name} than {network.name}{advice}")
    if isinstance(claim.question, SameClass) and (claim.layer is not None or not claim.logits):
        raise CertificateError("top-1 is a claim about the last layer's logits")
    cut_a, cut_b = claimed_pair(a, b, claim.layer, claim.logits, claim.units, claim.region)
    chosen = set(claim.outputs)
    if not (0 < len(chosen) == len(claim.outputs) and chosen <= set(range(cut_a.output_size))):
        raise CertificateError("its outputs are not a choice of the networks' outputs")
    if claim.logits and claim.layer is None:
        check_logits(a, b, claim.question, claim.outputs)
    return cut_a, cut_b


def _check_proof(
    claim: Claim, proof: Proof, a: Network, b: Network, progress: Callable[[float], None] | None
) -> Confirmation:
    region = claim.region
    plain_a, free = restrict(lower(a, claim.arithmetic), region.lower, region.upper)
    plain_b, _ = restrict(lower(b, claim.arithmetic), region.lower, region.upper)
    if proof.matching is None:
        joint = side_by_side(plain_a, plain_b)
    else:
        refuse_padding(proof.matching, plain_a, plain_b)
        joint = join(plain_a, plain_b, proof.matching)
    refuse_unsupported(joint)
    cases = cases_of(claim.question, claim.outputs, a.output_size)
    boxes = [(box.lower[free], box.upper[free]) for box in region.boxes]
    goals = Goals(pair_of(joint), cases, boxes)
    effort = walk(goals, proof, progress)
    if len(goals):
        raise CertificateError("a part of the region was left unproved")
    return Confirmation("verified", claim, None, *effort)


def _check_witness(claim: Claim, x: Floats, a: Network, b: Network) -> Confirmation:
    if x.shape != (a.input_size,) or not any(
        ((box.lower <= x) & (x <= box.upper)).all() for box in claim.region.boxes
    ):
        raise CertificateError("the witness lies outside the region")
    outputs = violating_outputs(a, b, x, claim.question, claim.outputs, claim.arithmetic)
    if outputs is None:
        raise CertificateError("the witness does not violate the claim when it is replayed")
    return Confirmation("falsified", claim, Counterexample(x, *outputs))
