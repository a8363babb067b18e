"""The metamorphic relations of Xie et al. (2011): changes that should leave a prediction alone.

Each takes training data with classes 0 to k - 1, and probes with the labels that a model trained on
that data gives them. It returns the changed case, with the labels that the retrained model owes.
Those that favour one class speak only of the probes that are given that class.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats, Indices

Rng: TypeAlias = "np.random.Generator"
Relation: TypeAlias = Callable[["Case", Rng], "Case"]


class Case(NamedTuple):
    """Training data, and probes that should get the labels `expected`."""

    inputs: Floats
    labels: Indices
    probes: Floats
    expected: Indices

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_favoured(self) -> Floats:
        """Which training samples have the class of the probes, where these all have one."""
        return self.labels == self.expected[0]

    def mapped(self, change: Callable[[Floats], Floats]) -> Case:
        """Change the attributes of training inputs and probes alike."""
        return self._replace(inputs=change(self.inputs), probes=change(self.probes))

    def extended(self, inputs: Floats, labels: Indices) -> Case:
        """Add training samples."""
        more = np.vstack([self.inputs, inputs])
        return self._replace(inputs=more, labels=np.concatenate([self.labels, labels]))

    def reduced(self, keep: Floats) -> Case:
        """Keep the marked training samples."""
        return self._replace(inputs=self.inputs[keep], labels=self.labels[keep])

    def renumbered(self) -> Case:
        """Close the gaps among the class numbers, which many learners cannot take."""
        present, labels = np.unique(self.labels, return_inverse=True)
        return self._replace(labels=labels, expected=np.searchsorted(present, self.expected))


def _affine(case: Case, rng: Rng) -> Case:
    scale, shift = rng.uniform(0.5, 2), rng.uniform(-1, 1) * case.inputs.std()
    return case.mapped(lambda rows: scale * rows + shift)


def _permute_labels(case: Case, rng: Rng) -> Case:
    renamed = rng.permutation(case.classes)
    return case._replace(labels=renamed[case.labels], expected=renamed[case.expected])


def _permute_attributes(case: Case, rng: Rng) -> Case:
    order = rng.permutation(case.inputs.shape[1])
    return case.mapped(lambda rows: rows[:, order])


def _add_constant(case: Case, rng: Rng) -> Case:
    return case.mapped(lambda rows: np.column_stack([rows, np.ones(len(rows))]))


def _add_marker(case: Case, rng: Rng) -> Case:
    marked = np.column_stack([case.inputs, case.is_favoured])
    return _add_constant(case, rng)._replace(inputs=marked)


def _add_probes(case: Case, rng: Rng) -> Case:
    return case.extended(case.probes, case.expected)


def _duplicate_class(case: Case, rng: Rng) -> Case:
    return case.extended(case.inputs[case.is_favoured], case.labels[case.is_favoured])


def _duplicate_others(case: Case, rng: Rng) -> Case:
    others = ~case.is_favoured
    return case.extended(case.inputs[others], case.labels[others] + case.classes).renumbered()


def _relabel_others(case: Case, rng: Rng) -> Case:
    return case._replace(labels=case.labels + case.classes * _some_others(case, rng)).renumbered()


def _remove_class(case: Case, rng: Rng) -> Case:
    others = np.unique(case.labels[~case.is_favoured])
    if len(others) < 2:  # one class would be left, and nothing to learn
        return case
    return case.reduced(case.labels != rng.choice(others)).renumbered()


def _remove_others(case: Case, rng: Rng) -> Case:
    return case.reduced(~_some_others(case, rng)).renumbered()


def _some_others(case: Case, rng: Rng) -> Floats:
    return ~case.is_favoured & (rng.random(len(case.labels)) < 0.3)


def _on_one_class(relation: Relation) -> Relation:
    def focused(case: Case, rng: Rng) -> Case:
        kept = case.expected == rng.choice(case.expected)
        return relation(case._replace(probes=case.probes[kept], expected=case.expected[kept]), rng)

    return focused


RELATIONS: dict[str, Relation] = {
    "affine map": _affine,
    "permuted labels": _permute_labels,
    "permuted attributes": _permute_attributes,
    "constant attribute": _add_constant,
    "marking attribute": _on_one_class(_add_marker),
    "added test points": _on_one_class(_add_probes),
    "duplicated class": _on_one_class(_duplicate_class),
    "duplicated other classes": _on_one_class(_duplicate_others),
    "relabelled other samples": _on_one_class(_relabel_others),
    "removed class": _on_one_class(_remove_class),
    "removed other samples": _on_one_class(_remove_others),
}
