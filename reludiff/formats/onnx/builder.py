"""Building stages from tensors that depend on the input.

The network's input and all stages' outputs are numbered in one row of *places*. A tensor is either
an array of places, where -1 stands for zero, or affine sums that later nodes may still be folded
into. A change of layout only rearranges places or sums, so it costs no stage.
"""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from reludiff.formats.onnx.affine import Affine, Factors, Use
from reludiff.formats.onnx.tensors import (
    MAX_ENTRIES,
    MAX_NEURONS,
    MAX_TOTAL_ENTRIES,
    Array,
    DType,
    Shape,
    check_size,
)
from reludiff.network import Activation, Curve, Dense, LinearMap, Normalise, Power, Stencil, Term
from reludiff.network.features import Feature
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

_TERM_COST = 256  # what a term counts for in the limits, beyond its arrays
_DENSE_SHARE = 16  # a matrix that reads less than one in this many of a value stays a stencil


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor that depends on the network's input.

    Attributes:
        content: Its entries in row-major order, as places or as open sums.
        grid: Names a rounding that is known to leave every entry as it is.
    """

    content: Indices | Affine
    shape: Shape
    dtype: DType
    grid: Hashable = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Tensor: TypeAlias = "Signal | Array"


class Builder:
    """The stages made so far. `name` is that of the node being read."""

    def __init__(self, input_size: int) -> None:
        self.stages: list[tuple[Affine, Activation | None]] = []
        self.name = ""
        self.input_size = input_size
        self.features: dict[int, Feature] = {}
        self._starts = [0, input_size]  # value k has the places from _starts[k] to _starts[k + 1]
        self._closed: dict[Affine, Indices] = {}
        self._entries = 0
        self._spent: Counter[str] = Counter()

    def reserve(self, shape: Shape, limit: int = MAX_ENTRIES) -> None:
        """Count an array against the limits, before it is made."""
        self._entries += check_size(shape, limit)
        if self._entries > MAX_TOTAL_ENTRIES:
            raise InputError(f"the graph is larger than the limit of {MAX_TOTAL_ENTRIES:,} entries")

    def spend(self, count: int, things: str, limit: int) -> None:
        """Count things against a limit of their own on the whole model, before they are made."""
        self._spent[things] += count
        if self._spent[things] > limit:
            raise InputError(f"it takes the model past the limit of {limit:,} {things}")

    def places(self, x: Signal) -> Indices:
        """Return the places of a tensor's entries, in its shape. This closes open sums."""
        if not isinstance(x.content, Affine):
            return x.content.reshape(x.shape)
        if x.content not in self._closed:
            self._closed[x.content] = self._append(x.content, None)
        return self._closed[x.content].reshape(x.shape)

    def closed(self, x: Signal) -> Signal:
        """Return the tensor in a form that nothing more is folded into."""
        return replace(x, content=self.places(x).ravel())

    def value_of(self, x: Signal) -> int | None:
        """Return which of the network's values a tensor is, entry for entry, if it is one."""
        places = self._closed.get(x.content) if isinstance(x.content, Affine) else x.content
        if places is None or places.size == 0 or places[0] < 0:
            return None
        value = self._value_at(places[0])
        whole = np.arange(self._starts[value], self._starts[value + 1])
        return value if np.array_equal(places, whole) else None

    def sums(self, x: Signal) -> Affine:
        """Return a tensor as open sums."""
        return x.content if isinstance(x.content, Affine) else self._selection(x.content, 1.0)

    def weighted(
        self,
        weights: Array,
        taps: Indices,
        kernel_of: Indices,
        taps_of: Indices,
        use: Use | None = None,
    ) -> Affine:
        """Return the sums of a stencil whose taps are places: one term for each value it reads.

        `kernel_of` and `taps_of` broadcast to the result's shape.
        """
        width = check_size(np.broadcast_shapes(kernel_of.shape, taps_of.shape), MAX_NEURONS)
        if width == 0 or taps.size == 0:
            raise InputError("it computes on an empty tensor")
        kernel_of, taps_of = (a.ravel() for a in np.broadcast_arrays(kernel_of, taps_of))
        sources = self._sources(taps)
        each = _TERM_COST + 3 * width + taps.size + weights.size
        self.reserve((len(sources), each), MAX_TOTAL_ENTRIES)
        terms = []
        for source in sources:
            start, end = self._starts[source : source + 2]
            own = np.where((start <= taps) & (taps < end), taps - start, -1)
            used = (own >= 0).any(axis=0) if len(sources) > 1 else slice(None)
            stencil = Stencil(weights[:, used], own[:, used], kernel_of, taps_of, end - start)
            terms.append(Term(source, _simplest(stencil) if use else stencil))
        return Affine(tuple(terms), np.zeros(width), self.name, (use,) if use else ())

    def rearranged(self, x: Signal, rearrange: Callable[[Indices], Indices]) -> Signal:
        """Apply a function that moves, repeats or drops entries, and writes -1 for zero."""
        if isinstance(x.content, Affine):
            same = np.arange(x.size)
            moved = np.asarray(rearrange(same.reshape(x.shape)))
            if np.array_equal(moved.ravel(), same):
                return replace(x, shape=moved.shape)
            if moved.size == x.size and np.array_equal(np.sort(moved, axis=None), same):
                sums = self._copying(x.content).reordered(moved.ravel())
                return replace(x, content=sums, shape=moved.shape)
        moved = np.asarray(rearrange(self.places(x)))
        check_size(moved.shape, MAX_NEURONS)
        return replace(x, content=moved.ravel(), shape=moved.shape)

    def broadcast(self, x: Signal, shape: Shape) -> Signal:
        """Repeat a tensor so that it broadcasts against `shape`."""
        full = np.broadcast_shapes(x.shape, shape)
        if check_size(full, MAX_NEURONS) == x.size:
            return replace(x, shape=full)
        return self.rearranged(x, lambda places: np.broadcast_to(places, full))

    def shifted(self, x: Signal, offsets: Array, use: Use | None = None) -> Signal:
        """Return x + offsets."""
        x = self.broadcast(x, offsets.shape)
        if not isinstance(x.content, Affine) and not offsets.any():
            return x
        constant = Affine((), spread(offsets, x.shape), self.name, (use,) if use else ())
        return Signal(self.sums(x).plus(constant), x.shape, x.dtype)

    def scaled(self, x: Signal, factors: Factors) -> Signal:
        """Return x * factors, folded into x's sums where that is safe."""
        x = self.broadcast(x, factors.values.shape)
        flat = spread(factors.values, x.shape)
        if not factors.inexact and np.all(flat == 1):
            return x
        if not factors.inexact and np.all(flat == -1):
            return Signal(self._copying(self.sums(x)).negated(), x.shape, x.dtype)
        factors = factors._replace(values=flat)
        if isinstance(x.content, Affine):
            sums = self._copying(x.content).scaled(factors) or self._after(x.content, factors)
        else:
            sums = self._selection(x.content, flat)
            sums = replace(sums, inexact=factors.inexact, roundings=factors.roundings)
        return Signal(sums, x.shape, x.dtype)

    def activated(self, x: Signal, activation: Activation, grid: Hashable = None) -> Signal:
        """Close a tensor's sums with an activation. One that pools gives a flat tensor."""
        sums = self.sums(x)
        if _has_domain(activation):  # its stage takes this node's name, for an error to give
            sums = replace(self.sums(self.closed(x)) if sums.is_layer else sums, name=self.name)
        places = self._append(sums, activation)
        return Signal(places, x.shape if places.size == x.size else places.shape, x.dtype, grid)

    def selected(self, places: Indices, activation: Activation) -> Indices:
        """Apply an activation to a flat list of places, and return the places of its results."""
        return self._append(self._selection(places, 1.0), activation)

    def _append(self, sums: Affine, activation: Activation | None) -> Indices:
        width = len(sums.bias)
        start = self._starts[-1]
        self.stages.append((sums, activation))
        self._starts.append(start + (activation.output_size(width) if activation else width))
        return np.arange(start, self._starts[-1])

    def _after(self, sums: Affine, factors: Factors) -> Affine:
        """Scale sums in a stage of their own, allowing for a runtime that fuses the two anyway.

        It would round each weight times its factor, and take later constants through all the
        additions of the dot product.
        """
        closed = self._append(replace(sums, roundings=sums.roundings + factors.roundings + 1), None)
        additions = sum(term.map.fan_in for term in sums.terms) + sums.roundings
        scaling = self._selection(closed, factors.values)
        return replace(scaling, inexact=factors.inexact, roundings=factors.roundings + additions)

    def _selection(self, places: Indices, factors: Floats | float) -> Affine:
        weights = np.reshape(factors, (-1, 1))
        rows = np.arange(places.size)
        return self.weighted(weights, places[:, None], rows if len(weights) > 1 else 0 * rows, rows)

    def _copying(self, sums: Affine) -> Affine:
        """Count sums against the limits once more, before a changed copy is made."""
        self.reserve((sum(term.map.weights.size + len(sums.bias) for term in sums.terms),))
        return sums

    def _value_at(self, place: int) -> int:
        return bisect.bisect_right(self._starts, place) - 1

    def _sources(self, taps: Indices) -> list[int]:
        read = taps[taps >= 0]
        if read.size == 0:
            return [0]
        sources = [self._value_at(read.min())]
        if sources[0] != self._value_at(read.max()):
            read = np.unique(read)
            while (k := np.searchsorted(read, self._starts[sources[-1] + 1])) < read.size:
                sources.append(self._value_at(read[k]))
        return sources


def spread(values: Array, shape: Shape) -> Floats:
    """Return a constant as one float64 per entry of a tensor."""
    return np.broadcast_to(values.astype(np.float64), shape).ravel()


def _has_domain(activation: Activation) -> bool:
    if isinstance(activation, Normalise):
        return activation.epsilon == 0
    return isinstance(activation, Curve | Power) and activation.domain != "any"


def _simplest(stencil: Stencil) -> LinearMap:
    """Return a matrix if all outputs read the same inputs, each of them once."""
    if len(stencil.taps) > 1 or stencil.fan_in * _DENSE_SHARE < stencil.input_size:
        return stencil
    taps = stencil.taps[0]
    if np.array_equal(taps, np.arange(stencil.input_size)):
        return Dense(stencil.weights[stencil.kernel_of])
    repeats = np.bincount(taps[taps >= 0], minlength=1).max() > 1
    if repeats or stencil.output_size * stencil.input_size > MAX_ENTRIES:
        return stencil
    matrix = np.zeros((stencil.output_size, stencil.input_size + 1))
    matrix[:, taps] = stencil.weights[stencil.kernel_of]
    return Dense(matrix[:, :-1])
