"""Following a tensor through the nodes that compute on it alone, with a form for each result."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import onnx

from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.graph import kind_of
from reludiff.formats.onnx.nodes import normal_axes
from reludiff.formats.onnx.spellings.forms import Form, UnfitError, X, as_form, call
from reludiff.formats.onnx.spellings.web import Web
from reludiff.formats.onnx.tensors import MISFITS, numpy_type

_MOST_VISITS = 48
_MOST_TERMS = 4
_MOST_LETTERS = 400  # of an outline

# No term is scaled by a factor outside these, so none comes near the ends of float32's range.
_LEAST_FACTOR, _MOST_FACTOR = Fraction(1, 32), 8


def traced(web: Web, name: str, x: Signal) -> Iterator[tuple[Form, frozenset[int]]]:
    """Yield each result's form, with the places in the web of the nodes that compute it from x."""
    forms, needs = {name: X}, {name: frozenset[int]()}
    waiting = sorted(web.readers[name])
    for _ in range(_MOST_VISITS):
        if not waiting:
            return
        place = heapq.heappop(waiting)
        node = web.nodes[place]
        result = node.output[0]
        if result in forms or len(node.output) > 1:
            continue
        try:
            forms[result] = _checked(_Step(web, node, x, forms).result())
        except (UnfitError, *MISFITS):  # whatever is wrong with it, the reader will say
            continue
        needs[result] = frozenset({place}.union(*(needs.get(each, ()) for each in node.input)))
        yield forms[result], needs[result]
        waiting = sorted({*waiting, *web.readers[result]})


def mean(form: Form, axes: tuple[int, ...]) -> Form:
    return call("mean", form, axes)


def centred(axes: tuple[int, ...]) -> Form:
    """Return x less its mean, as one atom, so that its square has no like terms."""
    return call("centred", None, axes)


def _checked(form: Form) -> Form:
    """Refuse a form that is out of bounds, and write a centred x or a variance in one way."""
    factors = [abs(c) for atoms, c in form.terms if atoms]
    if not factors or not _LEAST_FACTOR <= min(factors) <= max(factors) <= _MOST_FACTOR:
        raise UnfitError
    if len(form.terms) > _MOST_TERMS or len(form.outline()) > _MOST_LETTERS:
        raise UnfitError
    for axes in {atom.detail for atom in form.atoms("mean")}:
        assert isinstance(axes, tuple)
        c = centred(axes)
        if form == X - mean(X, axes):
            return c
        differences = (mean(v * v, axes) - mean(v, axes) * mean(v, axes) for v in (X, c))
        if form in (*differences, call("relu", mean(c * c, axes))):
            return mean(c * c, axes)
    return form


class _Step:
    """One node, whose operands must each have a form or be a constant."""

    def __init__(self, web: Web, node: onnx.NodeProto, x: Signal, forms: dict[str, Form]) -> None:
        self._web, self._node, self._x, self._forms = web, node, x, forms

    def result(self) -> Form:
        kind = kind_of(self._node)
        if kind not in _RULES:
            raise UnfitError
        self.settings: dict[str, Any] = self._web.settings(self._node)
        if self.settings.get("broadcast"):  # aligns axes in another way, before opset 7
            raise UnfitError
        return _RULES[kind](self)

    def __getitem__(self, slot: int) -> Form:
        """Return an operand. A constant must leave x's shape and type as they are."""
        name = self._node.input[slot]
        if name in self._forms:
            return self._forms[name]
        values, x = self._web.constant(name), self._x
        if values is None or np.broadcast_shapes(values.shape, x.shape) != x.shape:
            raise UnfitError
        is_exponent = self._node.op_type == "Pow" and slot == 1
        if (values.dtype != x.dtype and not is_exponent) or not np.isfinite(values).all():
            raise UnfitError
        return as_form(Fraction(values.item())) if values.size == 1 else call("vector", None, name)

    def has(self, slot: int) -> bool:
        return any(self._node.input[slot : slot + 1])

    def quotient(self) -> Form:
        divisor = self[1]
        for total in self[0].atoms("channel sums"):
            count = self._x.size // self._x.shape[1]
            if total.argument and (self[0], divisor) == (call(*total), as_form(count)):
                return call("channels", mean(total.argument, self._across_channels()))
        is_number = not divisor.outline()
        return self[0] * (1 / divisor.number() if is_number else call("inverse", divisor))

    def power(self) -> Form:
        base, exponent = self[0], self[1].number()
        if exponent in (2, 3):
            return base * base * (base if exponent == 3 else 1)
        if abs(exponent) != Fraction(1, 2):
            raise UnfitError
        return call("sqrt", base) if exponent > 0 else call("inverse", call("sqrt", base))

    def odd(self) -> Form:
        sign = 1 if self[0].coefficients()[0] > 0 else -1
        return call(self._node.op_type.lower(), self[0] * sign) * sign

    def cast(self) -> Form:
        if numpy_type(self.settings["to"]) != self._x.dtype:
            raise UnfitError
        return self[0]

    def hard_sigmoid(self) -> Form:
        alpha, beta = (Fraction(self.settings[name]) for name in ("alpha", "beta"))
        return call("ramp", _checked(self[0] * alpha) + beta)

    def clip(self) -> Form:
        lower, upper = (self._end(*end) for end in ((1, "min", -math.inf), (2, "max", math.inf)))
        if lower != 0 or not upper > 0:
            raise UnfitError
        if upper == math.inf:
            return call("relu", self[0])
        return call("ramp", self[0] * (1 / Fraction(upper))) * Fraction(upper)

    def maximum(self) -> Form:
        if self.has(2) or as_form(0) not in (self[0], self[1]):
            raise UnfitError
        return call("relu", self[0] + self[1])

    def reduced(self) -> Form:
        if self._node.op_type == "GlobalAveragePool":
            return mean(self[0], tuple(range(2, self._x.ndim)))
        if not self.settings["keepdims"]:
            raise UnfitError
        return mean(self[0], self._axes())

    def per_channel(self) -> Form:
        """A vector with an entry per channel, from which Keras makes a BatchNormalization."""
        if self._axes() != self._across_channels() or self.settings.get("keepdims"):
            raise UnfitError
        if self._node.op_type == "Squeeze":
            return call("channels", self[0])
        return call("channel sums", self[0] * self[0])

    def batch_normalization(self) -> Form:
        axes, settings = self._across_channels(), self.settings
        c = centred(axes)
        statistics = [call("channels", mean(each, axes)) for each in (X, c * c)]
        scale, bias = (self._web.constant(name) for name in self._node.input[1:3])
        if scale is None or bias is None or [self[0], self[3], self[4]] != [X, *statistics]:
            raise UnfitError
        ones = np.ones(self._x.shape[1])
        is_plain = np.array_equal(scale, ones) and np.array_equal(bias, 0 * ones)
        if not is_plain or settings["training_mode"] or not settings["spatial"]:
            raise UnfitError
        return c * call("inverse", call("sqrt", mean(c * c, axes) + Fraction(settings["epsilon"])))

    def where(self) -> Form:
        """A Softplus that is left out above a threshold, times a factor."""
        (test,), (factor,) = self[0].atoms("above"), self[2].coefficients()
        assert test.argument
        expected = call(*test), test.argument * factor, call("softplus", test.argument) * factor
        if (self[0], self[1], self[2]) != expected:
            raise UnfitError
        return call("cut softplus", test.argument, test.detail) * factor

    def _axes(self) -> tuple[int, ...]:
        axes = self._web.constant(self._node.input[1]) if self.has(1) else self.settings["axes"]
        if axes is None or not len(axes):
            raise UnfitError
        return tuple(sorted(normal_axes(np.ravel(axes).tolist(), self._x.ndim)))

    def _across_channels(self) -> tuple[int, ...]:
        return (0, *range(2, self._x.ndim))

    def _end(self, slot: int, attribute: str, default: float) -> Fraction | float:
        if self.has(slot):
            return self[slot].number()
        return default if self.settings[attribute] is None else float(self.settings[attribute])


def _unary(name: str) -> Callable[[_Step], Form]:
    return lambda step: call(name, step[0])


_RULES: dict[str, Callable[[_Step], Form]] = {
    "Add": lambda step: step[0] + step[1],
    "Sub": lambda step: step[0] - step[1],
    "Mul": lambda step: step[0] * step[1],
    "Neg": lambda step: step[0] * -1,
    "Div": _Step.quotient,
    "Pow": _Step.power,
    "Identity": lambda step: step[0],
    "Cast": _Step.cast,
    "Erf": _Step.odd,
    "Tanh": _Step.odd,
    "Reciprocal": _unary("inverse"),
    **{kind: _unary(kind.lower()) for kind in ("Abs", "Relu", "Sigmoid", "Softplus", "Sqrt")},
    "HardSigmoid": _Step.hard_sigmoid,
    "Clip": _Step.clip,
    "Max": _Step.maximum,
    "ReduceMean": _Step.reduced,
    "GlobalAveragePool": _Step.reduced,
    "Squeeze": _Step.per_channel,
    "ReduceSumSquare": _Step.per_channel,
    "BatchNormalization": _Step.batch_normalization,
    "Greater": lambda step: call("above", step[0], step[1].number()),
    "Where": _Step.where,
}
