"""Functions of one whole input, as tables, and the stages that compute them.

The indicator of a key c is relu(1 - 2 relu(x - c - 1/4) - 2 relu(c - x - 1/4)). It is 1 at c and 0
at every other whole x, where no sum is near a kink, so that rounding cannot change it. In between
it is not the model's function. Each input that gets one is therefore marked `is_whole`: a
network refuses to run off such values, and a claim refuses a region that
leaves them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from reludiff.formats.onnx.builder import Builder, Signal
from reludiff.formats.onnx.tensors import Shape
from reludiff.network import Relu
from reludiff.network.features import Feature
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

MAX_KEY = (1 << 24) - 2  # so that float32 tells a key from every other whole number
MAX_CATEGORIES = 1 << 18  # in all of a model's tables

_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Lookup:
    """A table from the values of one input, or with `input` None a constant.

    Attributes:
        default: The result for all other values. None stands for the value itself.
    """

    input: int | None
    table: Mapping[int, Any]
    default: Any = None

    def at(self, value: int) -> Any:
        return self.table.get(value, value if self.default is None else self.default)

    def then(self, table: Mapping[Any, Any], default: Any = None) -> Lookup:
        """Return the lookup of this one's results in another table."""
        second = Lookup(None, table, default)
        if self.default is not None:
            results = {key: second.at(value) for key, value in self.table.items()}
            return Lookup(self.input, results, second.at(self.default))
        if not all(isinstance(key, int | float) and float(key).is_integer() for key in table):
            raise InputError("the categories of a number must be whole numbers")
        keys = dict.fromkeys([*self.table, *map(int, table)])
        return Lookup(self.input, {key: second.at(self.at(key)) for key in keys}, default)


def mark(builder: Builder, index: int, **changes: Any) -> None:
    """Note something about one of the network's inputs."""
    builder.features[index] = feature_of(builder, index)._replace(**changes)


def feature_of(builder: Builder, index: int) -> Feature:
    return builder.features.get(index, Feature())


def as_signal(builder: Builder, lookups: Sequence[Lookup], shape: Shape) -> Signal:
    """Return the float32 tensor of these results."""
    rows = [_terms(builder, lookup) for lookup in lookups]
    keys = list(dict.fromkeys(key for row in rows for key in row if key[1] is not None))
    places = dict(zip(keys, _indicators(builder, keys).tolist(), strict=True)) if keys else {}
    taps = np.full((len(rows), max(1, *map(len, rows))), -1)
    builder.reserve(taps.shape)
    weights = np.zeros(taps.shape)
    for k, row in enumerate(rows):
        taps[k, : len(row)] = [places.get(key, key[0]) for key in row]
        weights[k, : len(row)] = list(row.values())
    offsets = np.array([_single(lookup.default or 0) for lookup in lookups])
    if taps.shape[1] == 1 and (weights == 1).all() and not offsets.any():
        return Signal(taps.ravel(), shape, _FLOAT)
    each = np.arange(len(rows))
    sums = Signal(builder.weighted(weights, taps, each, each), shape, _FLOAT)
    return builder.closed(builder.shifted(sums, offsets.reshape(shape)))


def _terms(builder: Builder, lookup: Lookup) -> dict[tuple[int, int | None], float]:
    """Return the weight of each key's indicator, and under no key that of the input itself."""
    if lookup.input is None:
        return {}
    terms: dict[tuple[int, int | None], float] = {}
    if lookup.default is None:
        if not feature_of(builder, lookup.input).is_whole:
            raise InputError("a cast to int32 or int64 of a float is supported only in an encoder")
        terms[lookup.input, None] = 1.0
    mark(builder, lookup.input, is_whole=True)
    for key, value in lookup.table.items():
        ends = _single(value), key if lookup.default is None else _single(lookup.default)
        if (weight := ends[0] - ends[1]) != Fraction(ends[0]) - Fraction(ends[1]):
            raise InputError(f"its values {ends[0]:g} and {ends[1]:g} are too far apart in size")
        if weight:
            terms[lookup.input, key] = weight
    return terms


def _single(value: Any) -> float:
    if isinstance(value, str) or not np.isfinite(single := np.float32(value)):
        raise InputError(f"it turns {value!r} into a number, which must be finite")
    return float(single)


def _indicators(builder: Builder, pairs: Sequence[tuple[int, int | None]]) -> Indices:
    """Add the two stages, and return the place of each (input, key)'s indicator."""
    inputs, keys = np.array(pairs, np.float64).T
    if np.abs(keys).max() > MAX_KEY:
        raise InputError(f"a category is beyond the limit of {MAX_KEY:,}")
    signs, each = np.array([1.0, -1.0]), np.arange(len(pairs))
    taps = inputs.astype(np.intp)[:, None]
    sides = builder.weighted(signs[:, None], taps, np.arange(2), each[:, None])
    sides = replace(sides, bias=(-keys[:, None] * signs - 0.25).ravel())
    away = builder.places(builder.activated(Signal(sides, (len(pairs), 2), _FLOAT), Relu()))
    near = builder.weighted(np.full((1, 2), -2.0), away, 0 * each, each)
    near = replace(near, bias=np.ones(len(pairs)))
    return builder.places(builder.activated(Signal(near, (len(pairs),), _FLOAT), Relu()))
