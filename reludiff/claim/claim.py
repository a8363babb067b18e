"""The claim: all that a verdict depends on, apart from the networks themselves."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from reludiff.claim.question import Question, serialised
from reludiff.claim.region import Region
from reludiff.claim.result import Units
from reludiff.network import Arithmetic

Side = Literal["A", "B"]


class Claim(NamedTuple):
    """The question, on every input of the region.

    Attributes:
        digests: Those of its networks, in a claim that is stored. Otherwise there are none.
        outputs: The ones that are compared, or the classes that compete.
        layer: Whose output is compared, by A's numbering; None for the networks' own.
        logits: A final Softmax is left off: on request, or where that changes no class.
        as_written: The user promises that no runtime rewrites the graphs.
        channels_last: The one network that has its channels last. B is taken in A's layout.
        alone: There is no B: the question is one network's own spec.
    """

    digests: tuple[str, ...]
    region: Region
    question: Question
    outputs: tuple[int, ...]
    layer: int | None = None
    logits: bool = False
    units: Units = "network"
    arithmetic: Arithmetic = "real"
    as_written: bool = False
    channels_last: Side | None = None
    alone: bool = False

    def terms(self) -> dict[str, Any]:
        """Return all but the digests and the region, in the form that files and keys hold."""
        terms = self._asdict() | {"question": serialised(self.question)}
        del terms["digests"], terms["region"]
        for newer in ("as_written", "channels_last", "alone"):
            if not terms[newer]:
                del terms[newer]
        return terms
