"""The coverage criteria of ONNX LSTMs. Every direction of every node adds its own items."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from reludiff.adequacy.criteria import CoverageSettings, Criterion, items_where, largest
from reludiff.adequacy.data import OnProgress, batches
from reludiff.adequacy.lstm import Lstm, Track
from reludiff.adequacy.models import Running
from reludiff.adequacy.states import Abstraction, Projection
from reludiff.arrays import Floats, Indices
from reludiff.errors import InputError

_MEASURES = ("state", "weighted-state", "boundary", "transition", "weighted-transition")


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


class LstmProfile:
    """A graph with LSTM nodes, and the states that the training inputs take them through."""

    names = ("important", *(f"{signal}-{how}" for signal in Track._fields for how in _MEASURES))
    untrained = ("important",)

    def __init__(
        self, model: Running, training: Floats, settings: CoverageSettings, progress: OnProgress
    ) -> None:
        self._model, self._training = model, training
        self._settings, self._progress = settings, progress
        self._exposed = copy.deepcopy(model.graph.model)
        self._nodes = []
        for number, node in enumerate(self._exposed.graph.node):
            if node.op_type == "LSTM":
                node.output[:1] = ["".join(node.output[:1]) or f"reludiff/Y{number}"]
                self._nodes.append(Lstm(node, model.graph, model.name))
        if not self._nodes:
            raise InputError(f"coverage needs an LSTM, or a network that loads: {model.refusal}")
        self._abstraction = cache(self._abstract)

    def observe(self, rows: Floats) -> Recurrence:
        """Run a batch, replay each LSTM node on the inputs that it got, and compare the two."""
        from reludiff.graphs import flat

        outputs = self._model.graph.outputs
        names = [*outputs, *(name for node in self._nodes for name in node.needs)]
        tensors = self._model.tensors(self._exposed, rows, names)
        tracks = [track for node in self._nodes for track in node.replay(tensors)]
        return Recurrence(tracks, flat(tensors[name] for name in outputs))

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
        tracks = sum(node.directions for node in self._nodes)
        found = {_Signal(k, name): Projection() for k in range(tracks) for name in Track._fields}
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
