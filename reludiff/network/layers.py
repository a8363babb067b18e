"""Where each layer ends.

A layer is a stage with weights, and the fixed stages that lead from it to its activation. A float
graph folds them all into one stage. A graph that rounds after every node has a stage for each bias,
BatchNormalization and residual sum, and its quantiser may have taken the activation's place.

A normalisation counts as such a step, unless the value also goes round it. A product does not: each
of its factors may be a layer's output.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reludiff.network.activations import (
    Activation,
    Clip,
    MaxPool,
    Normalise,
    Product,
    Quantize,
    Round,
    Rounding,
)
from reludiff.network.curves import Relu
from reludiff.network.linear import Dense
from reludiff.support.arrays import Floats

if TYPE_CHECKING:
    from reludiff.network.stages import Stage


class End(NamedTuple):
    """A value that may be a layer's output.

    Attributes:
        goes_on: Whether a fixed step, such as a BatchNormalization, changes it before a layer does.
        is_activated_later: Whether one of those steps is an activation.
        joins: How many further values have been added into the layer by then.
        is_added: Whether it is itself only added to another value.
        is_gate: Whether it is a part of an activation that is spelt out, as in x * Sigmoid(x).
    """

    value: int
    size: int
    activation: Activation | None = None
    goes_on: bool = False
    is_activated_later: bool = False
    joins: int = 0
    is_added: bool = False
    is_gate: bool = False


class Layer(NamedTuple):
    """What tells a layer from the others, in this network and in a copy.

    Attributes:
        ends: Its output, and then the other values that a quantiser or a clip leaves room to take
            for it.
        depth: The most layers on a path from the input to it, not counting summands.
        weights: A matrix, with a row per neuron or kernel, for it and for each of its summands.
        is_summand: Whether it is only added into a later layer, as a residual block's shortcut is.
            A float graph makes one layer of the two.
        values: Those that its own stages give, from its sums to its output.
        bias: All that those stages add, if it is known.
    """

    name: str
    ends: tuple[End, ...]
    depth: int
    weights: tuple[Floats, ...]
    is_summand: bool = False
    values: tuple[int, ...] = ()
    bias: Floats | None = None


def find_layers(stages: Sequence[Stage]) -> tuple[Layer, ...]:
    """Return a layer for each stage with weights, in order."""
    flow = _Flow(stages)
    ends: dict[int, int] = {}
    for first in reversed([value for value, stage in flow.stage.items() if stage.is_layer]):
        ends[first] = flow.claim(first)  # where two branches join, the later one takes the join
    added_into = {first: flow.owner_of_reader(end) for first, end in ends.items()}
    weights = {first: _matrices(flow.stage[first]) for first in ends}
    for first in sorted(ends):
        if host := added_into[first]:
            weights[host] += weights[first]
    completes = {end for first, end in ends.items() if not added_into[first]}
    passed = [0]  # for each value, the most layers on a path up to and including it
    for value, stage in flow.stage.items():
        before = max((passed[term.source] for term in stage.terms), default=0)
        passed.append(before + (value in completes))
    own = {first: tuple(v for v in flow.path(first) if v <= end) for first, end in ends.items()}
    return tuple(
        Layer(
            flow.stage[first].name,
            flow.possible_ends(first, end),
            passed[end] - (end in completes),
            weights[first],
            bool(added_into[first]),
            own[first],
            _added(flow.stage[value] for value in own[first]),
        )
        for first, end in sorted(ends.items())
    )


def cuts_at_zero(activation: Activation | None) -> bool:
    """Whether this is a quantiser that does a ReLU's work."""
    return isinstance(activation, Quantize) and bool((activation.lowest >= 0).all())


class _Flow:
    """The stages by the value that each gives, and the layer that each belongs to so far."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stage = dict(enumerate(stages, 1))
        self._owner = {value: value for value, stage in self.stage.items() if stage.is_layer}
        self._readers: dict[int, list[int]] = defaultdict(list)
        for value, stage in self.stage.items():
            for source in dict.fromkeys(term.source for term in stage.terms):
                self._readers[source].append(value)

    def claim(self, first: int) -> int:
        """Give a layer its stages, and return its output."""
        path = self.path(first)
        end = path[-1]
        for k, value in enumerate(path):
            if self._may_be_relu(value, path):
                steps = [later for later in path[k + 1 :] if self._changes(later)]
                if not (steps and _activates(self.stage[steps[-1]])):
                    end = value
                    break
        self._owner.update((value, first) for value in path if value <= end)
        return end

    def possible_ends(self, first: int, end: int) -> tuple[End, ...]:
        path = self.path(first)
        others = [
            value
            for value in reversed(path)
            if value == path[-1] or isinstance(self.stage[value].activation, Quantize)
            if value != end and not self._awaits_bias(value, path)
        ]
        if isinstance(self.stage[end].activation, Clip):  # it may only guard the activation's input
            others += self._later_activations(end, first)[:1]
        return tuple(self._end(value, first) for value in (end, *others))

    def owner_of_reader(self, value: int) -> int | None:
        """Return the layer that a value with no activation is only added into, if there is one."""
        stage, readers = self.stage[value], self._readers[value]
        if len(readers) != 1 or _activates(stage) or cuts_at_zero(stage.activation):
            return None
        return None if self.stage[readers[0]].is_layer else self._owner.get(readers[0])

    def _end(self, value: int, first: int) -> End:
        stage = self.stage[value]
        steps = (later for later in self._after(value, first) if self._changes(later))
        goes_on = any(_is_entrywise(self.stage[later]) for later in islice(steps, 1))
        is_activated = bool(self._later_activations(value, first))
        joins = sum(len(self.stage[own].terms) - 1 for own in self.path(first) if own <= value)
        readers = [self.stage[reader] for reader in self._readers[value]]
        is_added = len(readers) == 1 and not readers[0].is_layer and len(readers[0].terms) > 1
        place = self._as_stored(value), stage.output_size, stage.activation
        return End(*place, goes_on, is_activated, joins, is_added, self._is_gate(value, first))

    def _is_gate(self, value: int, first: int) -> bool:
        """Whether a product reads an earlier value of the layer, other than through this one."""
        earlier = {own for own in self.path(first) if own < value}
        seen, waiting = {value, *earlier}, list(earlier)
        while waiting:
            for reader in set(self._readers[waiting.pop()]) - seen:
                stage = self.stage[reader]
                if isinstance(stage.activation, Product):
                    return True
                seen.add(reader)
                waiting += [reader] * (not stage.is_layer)
        return False

    def _later_activations(self, value: int, first: int) -> list[int]:
        steps = takewhile(lambda later: _is_entrywise(self.stage[later]), self._after(value, first))
        return [later for later in steps if _activates(self.stage[later]) and self._changes(later)]

    def _as_stored(self, value: int) -> int:
        """Return an activation's result after its rounding: a float16 graph has no other."""
        readers = self._readers[value]
        if len(readers) != 1 or not _activates(self.stage[value]) or self._changes(readers[0]):
            return value
        stage = self.stage[readers[0]]
        if stage.is_layer or not isinstance(stage.activation, Round):
            return value
        places = np.arange(float(self.stage[value].output_size))[None]
        return readers[0] if np.array_equal(stage.terms[0].map(places), places) else value

    def path(self, first: int) -> list[int]:
        """Return the values from a layer's sums to the first activation that is no rounding."""
        path = [first]
        for value in self._after(first, first):
            last = self.stage[path[-1]]
            pools = not _is_entrywise(self.stage[value])
            if _activates(last) or (pools and cuts_at_zero(last.activation)):
                break
            path.append(value)
        return path

    def _after(self, value: int, first: int) -> Iterator[int]:
        """Yield the fixed stages that carry a value on, up to one that another layer has."""
        while following := [r for r in self._readers[value] if self._carries(r, value, first)]:
            value = following[0]
            yield value

    def _carries(self, reader: int, value: int, first: int) -> bool:
        stage, is_only = self.stage[reader], len(self._readers[value]) == 1
        if isinstance(stage.activation, Product) or _is_recurrent_step(stage):
            return False
        return (
            self._owner.get(reader, first) == first
            and self.stage[value].output_size == stage.output_size
            and (is_only or (len(stage.terms) == 1 and not isinstance(stage.activation, Normalise)))
        )

    def _changes(self, value: int) -> bool:
        """Whether a stage does more than round, or repeat a quantiser's cut at zero."""
        stage = self.stage[value]
        if not _copies(stage) or stage.bias.any() or isinstance(stage.activation, Normalise):
            return True
        if isinstance(stage.activation, Relu):
            return not cuts_at_zero(self.stage[stage.terms[0].source].activation)
        return _activates(stage)

    def _may_be_relu(self, value: int, path: list[int]) -> bool:
        return cuts_at_zero(self.stage[value].activation) and not self._awaits_bias(value, path)

    def _awaits_bias(self, value: int, path: list[int]) -> bool:
        """Whether a value is a bare product, whose bias is the next step."""
        k = path.index(value)
        if value == path[-1] or any(self.stage[v].bias.any() for v in path[: k + 1]):
            return False
        following = self.stage[path[k + 1]]
        return _copies(following) and bool(following.bias.any())


def _added(stages: Iterable[Stage]) -> Floats:
    first, *rest = stages
    return sum((stage.bias for stage in rest if stage.width == first.width), first.bias)


def _activates(stage: Stage) -> bool:
    return not isinstance(stage.activation, Rounding | Normalise | None)


def _is_recurrent_step(stage: Stage) -> bool:
    """Its weights are learned, though the layer is the stage that gathers all steps."""
    wide = (term.map.weights for term in stage.terms if term.map.fan_in > 2)
    return not stage.is_layer and any(weights.min() < 0 < weights.max() for weights in wide)


def _is_entrywise(stage: Stage) -> bool:
    pools = isinstance(stage.activation, MaxPool)
    return not pools and all(term.map.fan_in == 1 for term in stage.terms)


def _copies(stage: Stage) -> bool:
    """Whether a stage's sums are one value's entries, plus the bias."""
    maps = [term.map for term in stage.terms]
    return len(maps) == 1 and maps[0].fan_in == 1 and bool((maps[0].weights == 1).all())


def _matrices(stage: Stage) -> tuple[Floats, ...]:
    """Return a stage's weights, without the factor of a value that is only added in."""
    maps = [term.map for term in stage.terms]
    learned = [m for m in maps if isinstance(m, Dense) or m.fan_in > 1] or maps
    return tuple(linear.weights for linear in learned)
