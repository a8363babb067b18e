"""What a certificate holds: a claim, and either a proof of it or a witness against it.

Nothing but the claim is taken on trust. A wrong proof or witness can only get itself rejected.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from reludiff.claim.claim import Claim
from reludiff.claim.focus import Focus
from reludiff.claim.result import Counterexample
from reludiff.lowering import Matching
from reludiff.support.arrays import Floats, Indices
from reludiff.support.presenting import presentable

TUNING_FIELDS = 6


class CertificateError(Exception):
    """The certificate is rejected. That says nothing about whether its claim is true."""


class Split(IntEnum):
    """How an inner node is divided between its two children.

    Neurons are counted over the free inputs and then over all stages of the joint form.
    """

    INPUT = 0  # the lower half of an input's range, and the upper half
    NEURON_A = 1  # where a neuron's sum in A is at most 0, and where it is at least 0
    NEURON_B = 2
    CASE = 3  # one case of the question, and all the others


class Hint(NamedTuple):
    """Parameters with which one case was closed at one node.

    Attributes:
        multipliers: One for each of the case's conditions, from 0 up.
        tuning: For each of `neurons`: the slope of the ReLU's lower line in A and in B, from 0 to
            1; the share of the upper and of the lower bound on B - A that comes from the sums'
            difference alone, from 0 to 1; and the multiplier of the sum's sign in A and in B,
            from 0 up.
    """

    node: int
    case: int
    multipliers: Floats
    neurons: Indices
    tuning: Floats


class Proof(NamedTuple):
    """A split tree for each root of the region.

    Attributes:
        matching: Which neurons are paired; None if the networks stand side by side.
        tree: One number per node: 0 for a leaf, else 1 + 4 * index + split. The roots come first.
            Then come the two children of each inner node, in the order of their parents.
            A proof with no tree at all says to evaluate every point of a finite region.
        focus: Which classes the cases of top-1 are about; None for all pairs of classes.
    """

    matching: Matching | None
    tree: Indices
    hints: tuple[Hint, ...]
    focus: Focus | None = None


class Certificate(NamedTuple):
    """`evidence` is a proof, or a point of the region at which the claim is false.

    `empty` is the verifier's reason why the proof says nothing. A warning needs no proof.
    """

    claim: Claim
    evidence: Proof | Floats
    empty: str | None = None


@presentable("confirmation")
class Confirmation(NamedTuple):
    """What `check` confirmed: that `claim` holds ("verified"), or that it does not ("falsified").

    Attributes:
        counterexample: The witness, in the claim's units, and the outputs that replaying it gave.
        leaves: How many leaves the proof has; with no boxes, how many points were evaluated.
        boxes: How many boxes the checker bounded. Of those, `own_boxes` were further tries at
            leaves that missed at first.
        in_words: The claim, as `verify` words it.
        empty: Why the proof says nothing of how close the networks are, if it does not.
        notes: How the files were read, where a user may have meant something else.
        spec: What of the claim was found to be the spec's, if one was given.
    """

    verdict: Literal["verified", "falsified"]
    claim: Claim
    counterexample: Counterexample | None = None
    leaves: int = 0
    boxes: int = 0
    own_boxes: int = 0
    in_words: str = ""
    empty: str | None = None
    notes: tuple[str, ...] = ()
    spec: str | None = None

    @property
    def proves(self) -> bool:
        """Whether the claim holds, and says something."""
        return self.verdict == "verified" and not self.empty

    def __repr__(self) -> str:
        return f"<Confirmation: {self.verdict}, {self.in_words}>"
