"""Which layer of B stands for which layer of A.

The structure and the weights decide, and never the layers' outputs: the value of B that is nearest
to A's would be one that comes before B's fault.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reludiff.network.activations import Activation, Clip, Quantize, Round, Rounding, ideal
from reludiff.network.curves import Relu
from reludiff.network.layers import End, Layer, cuts_at_zero
from reludiff.network.stages import Network
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.remembering import remembered

_ALIKE = 0.45  # a relative distance: pruning half of a layer gives 0.27, and unrelated weights 1.4
_ROUNDED = 0.1  # likewise, and above what quantising gives
_CLEARLY_NEARER = 2.0
_SHORTEST_ROW = 4  # with fewer weights, unrelated rows often point the same way


class Counterpart(NamedTuple):
    """A layer of B, and the value of B that is its output where A's layer has its own."""

    layer: int
    value: int


@remembered
def cut_at_layer(a: Network, b: Network, layer: int) -> tuple[Network, Network]:
    """Return A up to its layer, and B up to that layer's counterpart, or refuse if it has none."""
    cut_a = a.up_to_layer(layer)
    try:
        found = _Matching(a.outline, b.outline).counterpart(layer)
    except _NoCounterpart as cause:
        raise InputError(
            f"layer {layer} of {a.name} has no counterpart in {b.name}: {cause}. "
            "'reludiff info' lists the layers of each"
        ) from None
    return cut_a, b.up_to_value(found.value)


def counterparts(a: Sequence[Layer], b: Sequence[Layer]) -> dict[int, Counterpart]:
    """Return the counterpart of each of A's layers that has one."""
    matching, found = _Matching(a, b), {}
    for layer in range(len(a)):
        try:
            found[layer] = matching.counterpart(layer)
        except _NoCounterpart:
            continue
    return found


class _NoCounterpart(Exception):
    """Its text says why."""


class _Matching:
    """Where both have as many layers at each depth, the place decides, and else the weights."""

    def __init__(self, a: Sequence[Layer], b: Sequence[Layer]) -> None:
        self._a, self._b = a, b
        depths = [sorted(one.depth for one in side if not one.is_summand) for side in (a, b)]
        self._by_place = depths[0] == depths[1]

    def counterpart(self, layer: int) -> Counterpart:
        mine = self._a[layer]
        found = self._nearest(mine, self._a, self._b)
        if not found:
            raise _NoCounterpart("their layers are arranged differently, and none has its weights")
        theirs = self._b[found[0]]
        if len(found) > 1 or self._nearest(theirs, self._b, self._a) != [layer]:
            raise _NoCounterpart("the weights do not tell which of several layers it is")
        ends = _candidates(theirs, mine.ends[0])
        end = max(ends, key=lambda end: _agreement(mine.ends[0], end))
        agreed = _agreement(mine.ends[0], end)
        rivals = (_agreement(own, other) for other in ends for own in _candidates(mine, other))
        if max(rivals) > agreed:
            raise _NoCounterpart(
                "a quantiser hides where the layer's activation is; make the float network A"
            )
        skips_step = len(ends) > 1 and end.goes_on > mine.ends[0].goes_on
        skips_step |= isinstance(mine.ends[0].activation, Quantize) and (
            len(mine.ends) > 1 and mine.ends[0].goes_on > end.goes_on
        )
        skips_sum = _lacks_summand(end, mine.ends[0]) or _lacks_summand(mine.ends[0], end)
        if skips_sum or (skips_step and not _same_sums(mine, theirs)):
            raise _NoCounterpart(
                "a quantiser is followed by a step that may or may not belong to the layer"
            )
        if end.is_gate != mine.ends[0].is_gate:
            raise _NoCounterpart("only one of them has its activation spelt out in several nodes")
        if end.size != mine.ends[0].size:
            raise _NoCounterpart(
                f"it has {mine.ends[0].size} neurons, but layer {found[0]} there has {end.size}"
            )
        return Counterpart(found[0], end.value)

    def _nearest(self, layer: Layer, own: Sequence[Layer], others: Sequence[Layer]) -> list[int]:
        """Return the other network's layers that fit one best."""
        found = [k for k, other in enumerate(others) if other.is_summand == layer.is_summand]
        by_place = self._by_place and not layer.is_summand
        if by_place:
            found = [k for k in found if others[k].depth == layer.depth]
            if len(found) == 1:
                return found
        elif _is_deepest(layer, own) and _ends_as_wide(others, layer):
            return [len(others) - 1]
        distances = {k: _distance(layer, others[k], whole=not by_place) for k in found}
        least = min(distances.values(), default=math.inf)
        if least >= (math.inf if by_place else _ALIKE):
            return []
        found = [k for k in found if distances[k] <= _CLEARLY_NEARER * least]
        if least < _ALIKE:  # these are copies of one layer
            found = _narrowed(found, lambda k: others[k].depth == layer.depth)
            found = _narrowed(found, lambda k: others[k].name == layer.name)
        return found


def _narrowed(layers: list[int], fits: Callable[[int], bool]) -> list[int]:
    return list(filter(fits, layers)) or layers


def _is_deepest(layer: Layer, layers: Sequence[Layer]) -> bool:
    rivals = (other for other in layers if other is not layer and not other.is_summand)
    return not layer.is_summand and all(other.depth < layer.depth for other in rivals)


def _ends_as_wide(layers: Sequence[Layer], layer: Layer) -> bool:
    """Last layers of different widths do not match: one network may be the other's trunk."""
    last = layers[-1:]
    return any(_is_deepest(one, layers) and one.ends[0].size == layer.ends[0].size for one in last)


def _distance(a: Layer, b: Layer, whole: bool) -> float:
    """Return how far the weights are apart. With `whole`, each matrix must have its like."""
    if not (a.weights and b.weights) or (whole and len(a.weights) != len(b.weights)):
        return math.inf
    apart = np.array([[_apart(p, q) for q in b.weights] for p in a.weights])
    return float(max(apart.min(0).max(), apart.min(1).max()) if whole else apart.min())


def _apart(a: Floats, b: Floats) -> float:
    """Rows count up to a factor too, since only one side may have a BatchNormalization in them."""
    if a.shape != b.shape:
        return math.inf
    forms = [(a, b)]
    if a.shape[1] >= _SHORTEST_ROW:
        forms.append((_unit_rows(a), _unit_rows(b)))
    norm = np.linalg.norm
    return min(float(norm(p - q) / (max(norm(p), norm(q)) or 1)) for p, q in forms)


def _lacks_summand(end: End, other: End) -> bool:
    """Whether a quantiser ends a branch just before a sum that the other layer includes."""
    return isinstance(end.activation, Quantize) and end.is_added and end.joins < other.joins


def _same_sums(a: Layer, b: Layer) -> bool:
    """Whether two layers add up nearly the same, so that neither has a step folded in alone."""
    if a.bias is None or b.bias is None:
        return False
    p, q = (
        np.concatenate([*w, bias], axis=None)
        for w, bias in ((a.weights, a.bias), (b.weights, b.bias))
    )
    return p.shape == q.shape and bool(np.linalg.norm(p - q) <= _ROUNDED * np.linalg.norm(p))


def _unit_rows(weights: Floats) -> Floats:
    lengths = np.linalg.norm(weights, axis=1, keepdims=True)
    return np.asarray(weights / np.where(lengths > 0, lengths, 1))


def _candidates(layer: Layer, other: End) -> list[End]:
    """Never stop short of an activation that the other side lacks: it may be the fault."""
    own, *rest = layer.ends
    return [own, *(end for end in rest if other.is_activated_later or not end.is_activated_later)]


def _agreement(a: End, b: End) -> tuple[bool, bool]:
    """Return whether two values follow like activations, and whether like steps follow them."""
    alike = _stands_for(a.activation, b.activation) or _stands_for(b.activation, a.activation)
    return alike, a.goes_on == b.goes_on


def _stands_for(activation: Activation | None, other: Activation | None) -> bool:
    if isinstance(activation, Quantize):
        relu = isinstance(other, Relu) and cuts_at_zero(activation)
        return relu or isinstance(other, Quantize | Clip | Round | None)
    is_alike = type(ideal(activation)) is type(ideal(other))
    return is_alike or (isinstance(activation, Rounding) and other is None)
