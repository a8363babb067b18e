"""See that a certificate's claim is the very one that a VNN-LIB spec makes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reludiff.certificate.contents import CertificateError
from reludiff.certificate.statement import region_statement, stated
from reludiff.claim.query import Query
from reludiff.claim.question import Avoids
from reludiff.claim.region import Region
from reludiff.network import Network
from reludiff.support.files import PathLike

# Any other value gives a spec's numbers another meaning.
_USUAL = {"units": "network", "layer": None, "logits": False, "channels_last": None}


class Demand(NamedTuple):
    """What a spec says of some networks. Of two, a spec about one states the region alone."""

    name: str
    region: Region
    question: Avoids | None

    def in_words(self) -> str:
        if self.question:
            return f"the region and the question are those of {self.name}"
        return f"the region is that of {self.name}, which asks nothing of two networks"


def read_spec(path: PathLike, a: Network, b: Network | None, stored: Region) -> Demand:
    """One network's spec may be put in two ways, and the `stored` region says in which."""
    from reludiff.formats.vnnlib import read_vnnlib

    spec = read_vnnlib(path, a, b)
    if b is not None:
        return Demand(spec.name, spec.region, spec.question)
    region, question = spec.posed()
    if _is_same(stored, spec.region) and not _is_same(stored, region):
        region, question = spec.region, spec.requirement()
    return Demand(spec.name, region, question)


def as_in_spec(query: Query, spec: Demand) -> Query:
    """Raise CertificateError unless the claim is the spec's. Return it with the spec's own numbers.

    A file has its boxes and its epsilon rounded so that a proof covers the spec's. A witness must
    meet the spec's themselves.
    """
    claim = query.claim
    if not _is_same(claim.region, spec.region):
        raise CertificateError(f"its region is not that of {spec.name}")
    if spec.region.arithmetic not in (None, claim.arithmetic):
        raise CertificateError(
            f"its arithmetic is {claim.arithmetic}, and {spec.name} calls for "
            f"{spec.region.arithmetic}"
        )
    if spec.question and claim.question != stated(spec.question):
        raise CertificateError(f"its question is not that of {spec.name}")
    for name, usual in _USUAL.items():
        if (given := getattr(claim, name)) != usual and (spec.question or name == "units"):
            raise CertificateError(f"it has the numbers of {spec.name}, but with {name} = {given}")
    if spec.question and set(claim.outputs) != _outputs_read(spec.question):
        raise CertificateError(f"its outputs are not those of {spec.name}")
    return query.with_claim(region=spec.region, question=spec.question or claim.question)


def _outputs_read(question: Avoids) -> set[int]:
    constraints = [each for case in question.cases for each in case.constraints]
    return {output for each in constraints for output, _ in (*each.a, *each.b)}


def _is_same(first: Region, second: Region) -> bool:
    (_, fields, arrays), (_, other_fields, others) = map(region_statement, (first, second))
    is_alike = fields == other_fields and arrays.keys() == others.keys()
    return is_alike and all(np.array_equal(arrays[name], others[name]) for name in arrays)
