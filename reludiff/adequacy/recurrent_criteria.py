"""The coverage criteria of LSTMs and GRUs. Every direction of every node adds its own items.

States follow DeepStellar (Du et al., 2019): a recurrent vector becomes a cell of a grid. A sequence
array is (inputs, steps, width), with NaN at the steps past an input's length.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from reludiff.adequacy.criteria import (
    MISS,
    CoverageSettings,
    Criterion,
    interval_of,
    items_where,
    largest,
)
from reludiff.adequacy.data import OnProgress, batches
from reludiff.adequacy.recurrent_replay import CELLS, Track
from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.feeds import flat
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError, require
from reludiff.testing.model import Model

_MEASURES = ("state", "weighted-state", "boundary", "transition", "weighted-transition")
MAX_BOUNDARY_CELLS = 1 << 26
_FLAT = 1e-6  # a principal component with less spread than this is rounding, and is left out


class Recurrence(NamedTuple):
    """What a batch of inputs does in a recurrent model."""

    tracks: list[Track]
    outputs: Floats


class _Signal(NamedTuple):
    """One of a track's three vectors."""

    track: int
    name: str

    def of(self, seen: Recurrence) -> Floats:
        return getattr(seen.tracks[self.track], self.name)


class RecurrentProfile:
    """A graph with LSTM or GRU nodes, and the states that the training inputs take them through."""

    untrained = ("important",)

    def __init__(
        self, model: Model, training: Floats, settings: CoverageSettings, progress: OnProgress
    ) -> None:
        self._training, self._settings, self._progress = training, settings, progress
        graph, exposed = Graph(model.graph), copy.deepcopy(model.graph)
        self._outputs, self._nodes = graph.outputs, []
        for number, node in enumerate(exposed.graph.node):
            if node.op_type in CELLS:
                node.output[:1] = ["".join(node.output[:1]) or f"reludiff/Y{number}"]
                self._nodes.append(CELLS[node.op_type](node, graph, model.name))
        self._exposed = model.with_graph(exposed, model.name)
        if not self._nodes:
            raise InputError(
                f"coverage needs an LSTM, a GRU or a network that loads: {model.obstacle}"
            )
        tracks = [node for node in self._nodes for _ in range(node.directions)]
        self._signals = [_Signal(k, name) for k, node in enumerate(tracks) for name in node.signals]
        kinds = dict.fromkeys(signal.name for signal in self._signals)
        self.names = ("important", *(f"{kind}-{how}" for kind in kinds for how in _MEASURES))
        self._abstraction = cache(self._abstract)

    def observe(self, rows: Floats) -> Recurrence:
        """Run a batch, replay each LSTM node on the inputs that it got, and compare the two."""
        names = [*self._outputs, *(name for node in self._nodes for name in node.needs)]
        tensors = self._exposed.tensors(rows, names)
        tracks = [track for node in self._nodes for track in node.replay(tensors)]
        return Recurrence(tracks, flat(tensors[name] for name in self._outputs))

    def criterion(self, name: str, tests: Floats) -> Criterion:
        """Build a criterion. Important-unit coverage takes the number of steps from the tests."""
        if name == "important":
            tracks = enumerate(self.observe(tests[:1]).tracks)
            return Criterion.joined([self._important(k, *t.hidden.shape[1:]) for k, t in tracks])
        kind, _, measure = name.partition("-")
        signals = [signal for signal in self._projections if signal.name == kind]
        return Criterion.joined([self._on_grid(signal, measure) for signal in signals])

    def _important(self, track: int, steps: int, units: int) -> Criterion:
        def hits(seen: Recurrence) -> Indices:
            hidden = seen.tracks[track].hidden
            pairs = units * np.arange(steps)[:, None] + largest(hidden, self._settings.important)
            return items_where(~np.isnan(hidden[:, :, :1]), pairs).reshape(len(hidden), -1)

        return Criterion(steps * units, hits)

    def _on_grid(self, signal: _Signal, measure: str) -> Criterion:
        of_moves = measure.endswith("transition")
        grid = self._settings.transition_grid if of_moves else self._settings.state_grid
        known, project = self._abstraction(signal, *grid), self._projections[signal]

        def hits(find: Callable[[Floats], Indices]) -> Callable[[Recurrence], Indices]:
            return lambda seen: find(project(signal.of(seen), grid[0]))

        if measure == "boundary":
            cells = known.boundary()
            return Criterion(len(cells), hits(lambda points: known.among(cells, points)))
        counts = known.transition_counts if of_moves else known.state_counts
        weights = counts if measure.startswith("weighted") else None
        return Criterion(
            len(counts), hits(known.transitions if of_moves else known.states), weights
        )

    def _abstract(self, signal: _Signal, components: int, intervals: int) -> Abstraction:
        points = [batch[:, :, :components] for batch in self._projected[signal]]
        return Abstraction(points, intervals, self._settings.boundary_steps)

    @cached_property
    def _projections(self) -> dict[_Signal, Projection]:
        found = {signal: Projection() for signal in self._signals}
        for seen in self._observe_training("fitting principal components"):
            for signal, projection in found.items():
                projection.learn(signal.of(seen))
        return found

    @cached_property
    def _projected(self) -> dict[_Signal, list[Floats]]:
        """The training set a second time: only its projections are small enough to keep."""
        components = max(self._settings.state_grid[0], self._settings.transition_grid[0])
        points: dict[_Signal, list[Floats]] = {signal: [] for signal in self._projections}
        for seen in self._observe_training("profiling states"):
            for signal, project in self._projections.items():
                points[signal].append(project(signal.of(seen), components))
        return points

    def _observe_training(self, task: str) -> Iterator[Recurrence]:
        return map(self.observe, batches(self._training, task, self._progress))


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
