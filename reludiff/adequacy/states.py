"""DeepStellar's abstraction (Du et al., 2019): a recurrent vector becomes a cell of a grid.

A sequence array is (inputs, steps, width), with NaN at the steps past an input's length.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reludiff.adequacy.criteria import MISS, interval_of, items_where
from reludiff.arrays import Floats, Indices
from reludiff.errors import InputError, require

MAX_BOUNDARY_CELLS = 1 << 26
_FLAT = 1e-6  # a principal component with less spread than this is rounding, and is left out


class Projection:
    """Principal components, fitted a batch at a time."""

    def __init__(self) -> None:
        self._pca = require("sklearn.decomposition", "adequacy").IncrementalPCA()

    def learn(self, sequences: Floats) -> None:
        vectors = sequences[~np.isnan(sequences[:, :, 0])]
        if len(vectors):
            with np.errstate(all="ignore"):  # constant vectors have no shares of variance
                self._pca.partial_fit(vectors)

    def __call__(self, sequences: Floats, count: int) -> Floats:
        """Project on the first `count` components that vary, or to 0 if none does."""
        if not hasattr(self._pca, "components_"):
            raise InputError("every training sequence has length 0")
        varies = self._pca.explained_variance_ > _FLAT**2
        axes = self._pca.components_[varies][:count] if varies.any() else self._pca.mean_[None] * 0
        return (sequences - self._pca.mean_) @ axes.T


class Abstraction:
    """The states and transitions of projected training sequences.

    Attributes:
        state_counts, transition_counts: How often training met each.
    """

    def __init__(self, training: Sequence[Floats], intervals: int, reach: int) -> None:
        points = np.concatenate(training)
        self._low, self._high = np.nanmin(points, axis=(0, 1)), np.nanmax(points, axis=(0, 1))
        self._intervals, self._reach = intervals, reach
        # A cell's key has one digit per coordinate. All coordinates more than `reach` outside the
        # grid share the end digits, as no state or boundary cell lies there.
        radix, components = intervals + 2 * reach + 2, points.shape[2]
        if radix**components >= 2**63:
            raise InputError(f"a grid of {components} components by {intervals} is too fine")
        self._places = radix ** np.arange(components)
        cells = np.concatenate([self._cells(batch) for batch in training])
        self._states, self.state_counts = np.unique(cells[cells != MISS], return_counts=True)
        moves = self._moves(_find(self._states, cells))
        self._transitions, self.transition_counts = np.unique(
            moves[moves != MISS], return_counts=True
        )

    def states(self, points: Floats) -> Indices:
        """Return the training state that each step is in, or MISS."""
        return _find(self._states, self._cells(points))

    def transitions(self, points: Floats) -> Indices:
        """Return the training transition that each step makes, or MISS."""
        return _find(self._transitions, self._moves(self.states(points)))

    def boundary(self) -> Indices:
        """Return the cells that are no training state, but are within `reach` steps of one."""
        near = self._states
        steps = np.concatenate([[0], self._places, -self._places])
        for _ in range(self._reach):
            if len(near) * len(steps) > MAX_BOUNDARY_CELLS:
                raise InputError("the boundary is too large: take fewer steps or a coarser grid")
            near = np.unique(near[:, None] + steps)
        return np.setdiff1d(near, self._states)

    def among(self, cells: Indices, points: Floats) -> Indices:
        """Return which of the given cells each step is in, or MISS."""
        return _find(cells, self._cells(points))

    def _cells(self, points: Floats) -> Indices:
        coordinates = interval_of(np.nan_to_num(points), self._low, self._high, self._intervals)
        digits = np.clip(coordinates + self._reach + 1, 0, self._intervals + 2 * self._reach + 1)
        return items_where(~np.isnan(points[:, :, 0]), digits.astype(np.int64) @ self._places)

    def _moves(self, states: Indices) -> Indices:
        start = len(self._states)
        before = np.hstack([np.full((len(states), 1), start), states[:, :-1]])
        return items_where((before != MISS) & (states != MISS), before * start + states)


def _find(known: Indices, keys: Indices) -> Indices:
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return items_where(known[places] == keys, places)
