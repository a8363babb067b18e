"""A proof's tree and hints, once they are known to be well formed."""

from __future__ import annotations

import numpy as np

from reludiff.certificate.contents import (
    TUNING_FIELDS,
    CertificateError,
    Hint,
    Proof,
    Split,
)
from reludiff.certificate.trusted.cases import Cases
from reludiff.certificate.trusted.layers import Pair
from reludiff.claim.options import MAX_DEPTH

# The largest value of each field of `Hint.tuning`. None may be negative.
_MOST_TUNING = (1.0, 1.0, 1.0, 1.0, np.finfo(np.float32).max, np.finfo(np.float32).max)


class Tree:
    """Every root has a tree, every split has two children, and every hint is in range."""

    def __init__(self, proof: Proof, roots: int, pair: Pair, cases: Cases) -> None:
        self._codes = np.asarray(proof.tree, np.int64)
        self.size = len(self._codes)
        # The children of the k-th inner node are the k-th two after the roots.
        self._ends = roots + 2 * np.cumsum(self._codes != 0)
        self._check_shape(roots)
        self._check_splits(pair.inputs, pair.neurons, len(cases.members))
        self._hints: dict[int, dict[int, Hint]] = {}
        for hint in proof.hints:
            self._check_hint(hint, pair.neurons, cases)
            self._hints.setdefault(hint.node, {})[hint.case] = hint

    @property
    def leaves(self) -> int:
        return self.size - int(np.count_nonzero(self._codes))

    def split_at(self, node: int) -> tuple[Split, int, int] | None:
        """Return an inner node's split, what it splits, and its first child; None for a leaf."""
        if not self._codes[node]:
            return None
        index, split = divmod(int(self._codes[node]) - 1, len(Split))
        return Split(split), index, int(self._ends[node]) - 2

    def hints_at(self, node: int) -> dict[int, Hint]:
        return self._hints.get(node, {})

    def _check_shape(self, roots: int) -> None:
        end = roots  # of the levels so far
        for _ in range(MAX_DEPTH + 1):
            if end > self.size:
                raise CertificateError("the leaves do not cover the region: a node is missing")
            if self._ends[end - 1] == end:
                if end < self.size:
                    raise CertificateError("the tree has a node that no split leads to")
                return
            end = int(self._ends[end - 1])
        raise CertificateError(f"the tree is deeper than the limit of {MAX_DEPTH:,} splits")

    def _check_splits(self, inputs: int, neurons: int, cases: int) -> None:
        index, split = np.divmod(self._codes[self._codes != 0] - 1, len(Split))
        least, end = np.array([[0, inputs, inputs, 0], [inputs, neurons, neurons, cases]])[:, split]
        if not ((least <= index) & (index < end)).all():
            raise CertificateError("the tree splits an input, neuron or case that does not exist")

    def _check_hint(self, hint: Hint, neurons: int, cases: Cases) -> None:
        if not (
            0 <= hint.node < self.size
            and 0 <= hint.case < len(cases.members)
            and hint.multipliers.shape == cases.members.shape[1:]
            and hint.tuning.shape == (len(hint.neurons), TUNING_FIELDS)
            and ((hint.neurons >= 0) & (hint.neurons < neurons)).all()
        ):
            raise CertificateError(f"a hint for node {hint.node} does not fit the networks")
        if not (
            ((hint.multipliers >= 0) & (hint.multipliers < np.inf)).all()
            and ((hint.tuning >= 0) & (hint.tuning <= _MOST_TUNING)).all()
        ):
            raise CertificateError(f"a hint for node {hint.node} has a value that is out of range")
