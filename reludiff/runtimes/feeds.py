"""Between rows of samples and the named tensors that a graph takes and gives."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import onnx

from reludiff.formats.onnx.editor import Graph, TensorType
from reludiff.formats.onnx.words import words_of
from reludiff.network import Port
from reludiff.network.features import Feature, codes_of, spans
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Each array is (n, *shape): for each of n samples, the tensor just as the graph sees it.
Tensors: TypeAlias = dict[str, Floats]


def feeds_for(model: onnx.ModelProto, samples: ArrayLike) -> Tensors:
    """Shape (n, ...) samples as the model's inputs, with a batch dimension of 1.

    If the model has several inputs, a sample holds them all, one after the other.
    """
    x = np.asarray(samples)
    inputs = Graph(model).inputs
    if not inputs or not all(value.type.HasField("tensor_type") for value in inputs):
        raise InputError("the graph must have an input, and each input must be a tensor")
    if x.ndim < 1 or not x.size:
        raise InputError("there are no samples to run")
    types = [TensorType.of(value) for value in inputs]
    if len(inputs) > 1:
        shapes = [_closed(kind.shape) for kind in types]
    elif inputs[0].type.tensor_type.HasField("shape"):
        shapes = [fitted(types[0].shape, x.shape[1:])]
    else:
        shapes = [(1, *x.shape[1:])]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if ends[-1] != x[0].size:
        wanted = " and ".join(str(list(kind.shape)) for kind in types)
        raise InputError(f"the model takes {wanted}, but a sample has shape {list(x.shape[1:])}")
    parts = np.split(x.reshape(len(x), -1), ends[:-1], axis=1)
    words, feeds = words_of(model.graph), {}
    for value, kind, shape, part in zip(inputs, types, shapes, parts, strict=True):
        if value.name in words:
            typed = _as_words(part, words[value.name], value.name)
        else:
            typed = _as_element(part, kind.element, value.name)
        feeds[value.name] = typed.reshape(len(x), *shape)
    return feeds


def words_by_input(model: onnx.ModelProto) -> dict[int, Feature]:
    """Return the strings among a graph's inputs, by their place in a flat sample."""
    words, ports = words_of(model.graph), ports_of(model)
    return {
        index: Feature(True, accepted=tuple(range(len(own))), words=own)
        for port, span in spans(ports)
        if (own := words.get(port.name))
        for index in span
    }


def ports_of(model: onnx.ModelProto) -> tuple[Port, ...]:
    """Return a graph's inputs, with each open size as 1."""
    return tuple(Port(v.name, _closed(TensorType.of(v).shape)) for v in Graph(model).inputs)


def samples_in(model: onnx.ModelProto, feeds: Tensors) -> Floats:
    """Undo `feeds_for`: return flat samples, with a number for each string."""
    words = words_of(model.graph)
    names = [value.name for value in Graph(model).inputs]
    return flat(codes_of(feeds[k], words[k]) if k in words else feeds[k] for k in names)


def flat(tensors: Iterable[Floats]) -> Floats:
    """Return (n, values) in float64: each sample's tensors, one after the other."""
    return np.concatenate([t.reshape(len(t), -1) for t in tensors], axis=1, dtype=np.float64)


def _closed(shape: tuple[int | str, ...]) -> tuple[int, ...]:
    return tuple(d if isinstance(d, int) else 1 for d in shape)


def fitted(shape: tuple[int | str, ...], sample: tuple[int, ...]) -> tuple[int, ...]:
    """Fill in open dimensions, such as a sequence's length, from one sample's shape."""
    free = [k for k, d in enumerate(shape) if isinstance(d, str)]
    named = [k for k in free if "batch" in str(shape[k]).lower()]
    ones = [k for k, d in enumerate(shape) if d == 1]
    batches = (*named, *ones, *free)
    for guess in (*((*sample[:k], 1, *sample[k:]) for k in batches), sample):
        if len(guess) == len(shape) and all(
            isinstance(d, str) or d == g for d, g in zip(shape, guess, strict=True)
        ):
            return guess
    closed = list(_closed(shape))
    lengths = [k for k in free if k not in named and (k > 0 or named or ones)]
    if lengths:
        closed[lengths[-1]] = max(1, math.prod(sample) // math.prod(closed))
    return tuple(closed)


def _as_words(codes: Floats, words: tuple[str, ...], name: str) -> Floats:
    if not np.isin(codes, range(len(words))).all():
        raise InputError(f"the input {name!r} takes words, numbered from 0 to {len(words) - 1}")
    return np.array(words)[codes.astype(np.intp)]


def _as_element(values: Floats, element: int, name: str) -> Floats:
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    except KeyError:
        raise InputError(f"the input {name!r} has no known element type") from None
    if dtype.kind not in "fiub":
        raise InputError(f"the input {name!r} has type {dtype}, which samples cannot be given as")
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if not (np.isfinite(cast).all() if dtype.kind == "f" else np.array_equal(cast, values)):
        raise InputError(f"the input {name!r} has type {dtype}, which cannot hold the samples")
    return cast
