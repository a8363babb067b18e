"""The choices that the rules leave open. Bad answers cost speed or the proof, never soundness."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from reludiff.certificate.trusted.halfspaces import Halfspaces
from reludiff.certificate.trusted.layers import Layer
from reludiff.certificate.trusted.lines import Choices, Relaxation
from reludiff.certificate.trusted.ranges import Ranges
from reludiff.support.arrays import Floats, Indices

# Chooses other lines for each row, given some neurons' numbers and their usual relaxation.
Tuner = Callable[[Indices, Relaxation], Choices]


class Advice(Protocol):
    """For one batch of boxes. It must not write to the arrays that it is shown."""

    has_hint: Indices  # (boxes, cases): worth a second try, with `hints`
    has_forms: bool  # whether a forward pass narrows the ranges before any row does

    def births(self, k: int, sums: Ranges, errors: Floats, swings: Floats) -> Iterable[Indices]:
        """Choose which of layer k's (2, neurons) errors become generators, on one box.

        Each bundle is given as indices into the flattened errors.
        """

    def wanted(self, layer: Layer, sums: Ranges, quantity: int) -> Indices:
        """Return a (boxes, neurons) mask of the ranges to narrow by substitution."""

    def choices(self, relaxation: Relaxation, sums: Ranges) -> Choices:
        """Choose a layer's usual lines."""

    def hints(self, cases: Indices) -> tuple[Floats, Tuner]:
        """Return multipliers and lines for (rows, boxes) cases."""

    def multipliers(
        self, halfspaces: Halfspaces, on_inputs: Floats, low: Floats, high: Floats
    ) -> Floats:
        """Weigh the region's constraints, for (rows, boxes, inputs) coefficients."""

    def observe(self, on_inputs: Floats, radii: Floats) -> None:
        """Take note of rows that have reached the input."""
