"""Nodes on integers and strings, from a model's inputs to the floats that its layers read.

Such a tensor is `Coded`: each entry is a table of one input. Nodes compose the tables, and only
the step to floats makes stages.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reludiff.formats.onnx.builder import Builder, Signal, Tensor
from reludiff.formats.onnx.graph import kind_of
from reludiff.formats.onnx.lookups import MAX_CATEGORIES, Lookup, as_signal, feature_of, mark
from reludiff.formats.onnx.nodes import Node, Operator, normal_axis, operator
from reludiff.formats.onnx.operators.rounding import converted
from reludiff.formats.onnx.tensors import Array, DType, Shape, is_float, numpy_type
from reludiff.formats.onnx.words import text_of
from reludiff.network.features import MOST_WHOLE
from reludiff.support.arrays import Indices
from reludiff.support.errors import InputError

MAX_WHOLE_INPUTS = 1 << 18

_ML = "ai.onnx.ml."
_ENCODERS = _ML + "OneHotEncoder", _ML + "LabelEncoder"
_TAKING_FLOATS = tuple(_ML + kind for kind in ("Scaler", "LinearRegressor", "LinearClassifier"))
_MOVING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "Slice"}
_MOVING |= {"Split", _ML + "ArrayFeatureExtractor"}
_DEFAULTS = {"int64": -1, "float": -0.0, "string": "_Unused"}
_LABEL_ATTRIBUTES: dict[str, Any] = {
    name: object
    for kind in _DEFAULTS
    for name in (f"keys_{kind}s", f"values_{kind}s", f"default_{kind}")
}


class Coded(NamedTuple):
    """An array of `Lookup`s. `element` is its ONNX type, as a NumPy type."""

    entries: Array
    element: DType

    def each(self, change: Callable[[Lookup], Lookup], element: DType) -> Coded:
        return Coded(_array([*map(change, self.entries.flat)], self.entries.shape), element)


Operand: TypeAlias = "Coded | Tensor | None"


def coded_input(
    builder: Builder, places: Indices, shape: Shape, element: DType, words: Sequence[str]
) -> Coded:
    """Return an input of integers, or with `words` of strings."""
    builder.spend(len(places), "integer and string inputs", MAX_WHOLE_INPUTS)
    builder.spend(len(places) * len(words), "categories", MAX_CATEGORIES)
    table, entries = dict(enumerate(words)), []
    for index in places.tolist():
        mark(builder, index, is_whole=True)
        if words:
            mark(builder, index, words=tuple(words), accepted=tuple(table))
        else:
            _narrow(builder, index, element)
        entries.append(Lookup(index, table, words[-1] if words else None))
    return Coded(_array(entries, shape), element)


def is_about_codes(node: Node, operands: Sequence[Operand]) -> bool:
    """Whether `read_codes` is to read a node."""
    kind = kind_of(node.proto)
    if kind in _ENCODERS or any(isinstance(x, Coded) for x in operands):
        return True
    is_cast = kind == "Cast" and numpy_type(node["to"]).name in ("int32", "int64")
    return is_cast and isinstance(x := operands[0], Signal) and _inputs(node, x) is not None


def read_codes(node: Node, entry: Operator, operands: Sequence[Operand]) -> Sequence[Operand]:
    """Return a node's results. `node.inputs` holds None in place of each coded operand."""
    kind = kind_of(node.proto)
    if kind in _RULES:
        return [_RULES[kind](node, *(_coded(node, x) for x in operands))]
    first = _coded(node, operands[0])
    if kind in _TAKING_FLOATS:
        results = entry.read(replace(node, inputs=[_floats(node, first)]))
        return results if isinstance(results, list) else [results]  # type: ignore[list-item]
    if kind not in (*_MOVING, "Shape") or any(isinstance(x, Coded) for x in operands[1:]):
        raise InputError("on integer or string inputs it is not supported: cast them to floats")
    moved: Any = entry.read(replace(node, inputs=[first.entries, *node.inputs[1:]]))
    if kind == "Shape":
        return [moved]
    return [Coded(x, first.element) for x in (moved if isinstance(moved, list) else [moved])]


@operator(
    _ML + "Imputer",
    imputed_value_floats=tuple,
    imputed_value_int64s=list,
    replaced_value_float=0.0,
    replaced_value_int64=0,
)
def imputer(node: Node) -> Signal:
    """On floats. No region holds a NaN, so that it changes nothing."""
    x = node.signal()
    if not math.isnan(node["replaced_value_float"]) or not node["imputed_value_floats"]:
        raise InputError("on floats, it is supported only where NaN marks a missing value")
    if (places := _inputs(node, x)) is not None:
        fills = np.broadcast_to(node["imputed_value_floats"], x.shape)
        for index, fill in zip(places.ravel().tolist(), fills.ravel().tolist(), strict=True):
            is_first = feature_of(node.builder, index).fill in (None, fill)
            mark(node.builder, index, fill=fill if is_first else math.nan)
    return x


@operator(_ENCODERS[0], cats_int64s=list, cats_strings=object, zeros=True)
@operator(_ENCODERS[1], **_LABEL_ATTRIBUTES)
def encoder(node: Node) -> Tensor:
    """Their entries give the attributes. `read_codes` reads the nodes."""
    raise InputError("it is supported only on the model's own inputs")


def _one_hot(node: Node, x: Coded) -> Signal:
    categories = _listed(node["cats_strings" if _is_text(x) else "cats_int64s"])
    if not categories or len(set(categories)) < len(categories):
        raise InputError("it must list distinct categories, of its input's type")
    node.builder.spend(x.entries.size * len(categories), "categories", MAX_CATEGORIES)
    numbers, indicators = {category: k for k, category in enumerate(categories)}, []
    for entry in x.entries.flat:
        chosen = entry.then(numbers, -1)
        if not node["zeros"]:
            _accept_only(node.builder, chosen)
        keys = defaultdict(list)
        for key, number in chosen.table.items():
            keys[number].append(key)
        for k in range(len(categories)):
            if k == chosen.default:
                indicators.append(chosen.then({k: 1}, 0))
            else:
                indicators.append(Lookup(chosen.input, dict.fromkeys(keys[k], 1), 0))
    return as_signal(node.builder, indicators, (*x.entries.shape, len(categories)))


def _accept_only(builder: Builder, chosen: Lookup) -> None:
    """Note that the model refuses the values for which no category is chosen."""
    if chosen.input is None:
        raise InputError("it is not supported on constants")
    values = feature_of(builder, chosen.input).accepted
    if values is None and chosen.default >= 0:
        raise InputError("it follows another encoder: give it handle_unknown='ignore'")
    candidates = sorted(chosen.table) if values is None else values
    mark(builder, chosen.input, accepted=tuple(v for v in candidates if chosen.at(v) >= 0))


def _label_encoder(node: Node, x: Coded) -> Coded | Signal:
    of_keys = "string" if _is_text(x) else "float" if is_float(x.element) else "int64"
    kinds = [kind for kind in _DEFAULTS if node[f"values_{kind}s"]]
    if len(kinds) != 1:
        raise InputError("it must have one list of values, as from opset 2 of ai.onnx.ml")
    keys, values = _listed(node[f"keys_{of_keys}s"]), _listed(node[f"values_{kinds[0]}s"])
    if not len(keys) == len(set(keys)) == len(values):
        raise InputError("it must have distinct keys of its input's type, and a value for each")
    node.builder.spend(x.entries.size * len(keys), "categories", MAX_CATEGORIES)
    given = node[f"default_{kinds[0]}"]
    (default,) = [_DEFAULTS[kinds[0]]] if given is None else _listed([given])
    table = {key: value for key, value in zip(keys, values, strict=True) if key == key}  # not NaN
    element = np.dtype({"int64": np.int64, "float": np.float32, "string": object}[kinds[0]])
    y = x.each(lambda entry: entry.then(table, default), element)
    return _floats(node, y) if is_float(element) else y


def _integer_imputer(node: Node, x: Coded) -> Coded:
    if x.element != np.int64 or not node["imputed_value_int64s"]:
        raise InputError("on integers, it needs int64 inputs and imputed_value_int64s")
    missing = node["replaced_value_int64"]
    if abs(missing) > MOST_WHOLE:  # no input is
        return x
    fills = np.broadcast_to(node["imputed_value_int64s"], x.entries.shape).ravel().tolist()
    entries = [e.then({missing: fill}) for e, fill in zip(x.entries.flat, fills, strict=True)]
    return Coded(_array(entries, x.entries.shape), x.element)


def _cast(node: Node, x: Coded) -> Coded | Tensor:
    element = numpy_type(node["to"])
    if _is_text(x) or not (is_float(element) or element.name in ("int32", "int64", "bool")):
        raise InputError(f"a cast of integers or strings to {element.name} is not supported")
    if is_float(element):
        results = [v for e in x.entries.flat for v in (*e.table.values(), e.default or 0)]
        if element.itemsize > 4 and any(_is_beyond_float32(value) for value in results):
            raise InputError("it casts a category's value that float32 cannot hold")
        return converted(replace(node, inputs=[_floats(node, x)]), element)

    def cast(entry: Lookup) -> Lookup:
        if entry.default is None and entry.input is not None:
            if element.name == "bool" and not feature_of(node.builder, entry.input).is_whole:
                raise InputError("a cast of floats to bool is not supported")
            if element.name == "bool":
                return entry.then({0: 0}, 1)
            _narrow(node.builder, entry.input, element)
        values = [*entry.table.values(), entry.default or 0]
        *results, default = map(int, np.array(values, np.int64).astype(element))
        table = dict(zip(entry.table, results, strict=True))
        return Lookup(entry.input, table, None if entry.default is None else default)

    return x.each(cast, element)


def _concat(node: Node, *parts: Coded) -> Coded:
    if len({part.element for part in parts}) > 1:
        raise InputError("its inputs differ in type")
    axis = normal_axis(node["axis"], parts[0].entries.ndim)
    node.builder.reserve((sum(part.entries.size for part in parts),), MAX_WHOLE_INPUTS)
    return Coded(np.concatenate([part.entries for part in parts], axis), parts[0].element)


def _where(node: Node, *parts: Coded) -> Coded:
    """scikit-learn fills in a missing string so."""

    def chosen(mask: Lookup, yes: Lookup, no: Lookup) -> Lookup:
        if mask.default is None or len({mask.input, yes.input, no.input} - {None}) != 1:
            raise InputError("each of its results must depend on one input, through an encoder")
        keys = [*mask.table, *yes.table, *no.table]
        table = {key: (yes if mask.at(key) else no).at(key) for key in keys}
        index = next(each.input for each in (mask, yes, no) if each.input is not None)
        return Lookup(index, table, (yes if mask.default else no).default)

    if len(parts) != 3 or is_float(parts[1].element) or parts[1].element != parts[2].element:
        raise InputError("with such a condition, it is supported on integers and strings only")
    shape = np.broadcast_shapes(*(part.entries.shape for part in parts))
    node.builder.reserve(shape, MAX_WHOLE_INPUTS)
    triples = np.broadcast(*(part.entries for part in parts))
    return Coded(_array([chosen(*triple) for triple in triples], shape), parts[1].element)


_RULES: dict[str, Callable[..., Operand]] = {
    _ENCODERS[0]: _one_hot,
    _ENCODERS[1]: _label_encoder,
    _ML + "Imputer": _integer_imputer,
    "Cast": _cast,
    "Concat": _concat,
    "Where": _where,
}


def _coded(node: Node, x: Operand) -> Coded:
    """Constants and float inputs may meet codes too."""
    if isinstance(x, Coded):
        return x
    if x is None:
        raise InputError("one of its inputs is missing")
    node.builder.reserve(x.shape, MAX_WHOLE_INPUTS)
    if not isinstance(x, Signal):
        return Coded(_array([Lookup(None, {}, v) for v in x.ravel().tolist()], x.shape), x.dtype)
    if (places := _inputs(node, x)) is None:
        raise InputError("it is supported only on the model's own inputs, before any arithmetic")
    return Coded(_array([Lookup(k, {}) for k in places.ravel().tolist()], x.shape), x.dtype)


def _inputs(node: Node, x: Signal) -> Indices | None:
    """Return which of the network's inputs a tensor's entries are, if that is all that they are."""
    if not (isinstance(x.content, np.ndarray) and is_float(x.dtype) and x.size):
        return None
    is_input = x.content.min() >= 0 and x.content.max() < node.builder.input_size
    return x.content.reshape(x.shape) if is_input else None


def _floats(node: Node, x: Coded) -> Signal:
    return as_signal(node.builder, list(x.entries.flat), x.entries.shape)


def _narrow(builder: Builder, index: int, element: DType) -> None:
    """Keep an input to what a type holds, so that a cast to that changes nothing."""
    least, most = (0, 1) if element.kind == "b" else (np.iinfo(element).min, np.iinfo(element).max)
    feature = feature_of(builder, index)
    mark(builder, index, least=max(feature.least, least), most=min(feature.most, most))


def _is_beyond_float32(value: float) -> bool:
    return float(np.float32(value)) != value


def _is_text(x: Coded) -> bool:
    return x.element.kind == "O"


def _listed(attribute: Sequence[Any] | None) -> list[Any]:
    return [text_of(each) if isinstance(each, bytes) else each for each in attribute or ()]


def _array(entries: Sequence[Lookup], shape: Shape) -> Array:
    return np.array(entries, object).reshape(shape)
