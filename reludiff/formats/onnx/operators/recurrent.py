"""LSTM, GRU and RNN, unrolled over their steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from reludiff.formats.onnx.affine import Affine, Factors, Use
from reludiff.formats.onnx.bilinear import entrywise_product
from reludiff.formats.onnx.builder import Signal
from reludiff.formats.onnx.nodes import Node, operator
from reludiff.formats.onnx.operators.gates import hard_sigmoid_of
from reludiff.formats.onnx.operators.rounding import rounded_to_type
from reludiff.formats.onnx.tensors import Array, Shape
from reludiff.network import Relu, Sigmoid, Softsign, Tanh
from reludiff.support.errors import InputError

MAX_STEPS = 2048  # in one model, over all its layers and directions

_X, _W, _R, _B, _LENGTHS, _FIRST_STATE, _PEEPHOLES = 0, 1, 2, 3, 4, 5, 7
_CURVES = {curve.name.lower(): curve for curve in (Relu, Sigmoid, Softsign, Tanh)}
_DIRECTIONS = {"forward": (1,), "reverse": (-1,), "bidirectional": (1, -1)}
_COMMON: dict[str, Any] = {
    "activation_alpha": tuple,
    "activation_beta": tuple,
    "activations": object,
    "direction": "forward",
    "hidden_size": int,
    "layout": False,
}

Function: TypeAlias = Callable[[Signal], Signal]
States: TypeAlias = tuple[Signal, ...]  # each (batch, hidden): h, and for an LSTM also c


@dataclass(frozen=True)
class _Cell:
    """One direction of a node. Each array has a first axis for the gates, in ONNX's order.

    In 16 bits, a kernel may store any gate or state in its type. So each sum that is activated is
    rounded, as is each activation and each state. The bounds let a runtime skip any rounding.
    """

    node: Node
    functions: Sequence[Function]
    input_weights: Array
    state_weights: Array
    input_biases: Array
    state_biases: Array
    peepholes: Array

    def sums(self, gates: Sequence[int], x: Signal, h: Signal) -> Signal:
        """Return W x + R h and both biases, as (gates, batch, hidden)."""
        from_x = self.affine(x, self.input_weights[gates], self.input_biases[gates])
        return self.plus(
            from_x, self.affine(h, self.state_weights[gates], self.state_biases[gates])
        )

    def affine(self, x: Signal, weights: Array, biases: Array) -> Signal:
        builder, (gates, hidden, width) = self.node.builder, weights.shape
        taps = builder.places(x).reshape(-1, width)
        shape = (gates, len(taps), hidden)
        sums = Affine((), np.zeros(math.prod(shape)), builder.name)
        if not _is_zero(x):
            kernel_of = np.arange(gates * hidden).reshape(gates, 1, hidden)
            taps_of = np.arange(len(taps))[:, None]
            use = Use("weights", self.node.number, _W)  # a matrix is made only of a layer's weights
            sums = builder.weighted(weights.reshape(-1, width), taps, kernel_of, taps_of, use)
        return builder.shifted(Signal(replace(sums, uses=()), shape, x.dtype), biases[:, None])

    def plus(self, a: Signal, b: Signal) -> Signal:
        """Add two tensors of one size."""
        if _is_zero(b):
            return a
        return Signal(self.node.builder.sums(a).plus(self.node.builder.sums(b)), a.shape, a.dtype)

    def times(self, a: Signal, b: Signal) -> Signal:
        return entrywise_product(self.node.builder, a, b)

    def activated(self, function: int, sums: Signal) -> Signal:
        return self.stored(self.functions[function](rounded_to_type(self.node.builder, sums)))

    def stored(self, x: Signal) -> Signal:
        return self.node.builder.closed(rounded_to_type(self.node.builder, x))

    def parts(self, x: Signal) -> list[Signal]:
        """Split a tensor along its first axis."""
        places = self.node.builder.places(x)
        return [replace(x, content=part.ravel(), shape=part.shape) for part in places]

    def stacked(self, *parts: Signal) -> Signal:
        places = np.stack([self.node.builder.places(x).ravel() for x in parts])
        return Signal(places.ravel(), (len(parts), *parts[0].shape[-2:]), parts[0].dtype)


Step: TypeAlias = Callable[[_Cell, Signal, States], States]


@operator("RNN", 6, "any", **_COMMON)
def rnn(node: Node) -> list[Signal]:
    return _unrolled(node, _rnn_step, gates=1, states=1, functions=["tanh"])


@operator("GRU", 6, "any", linear_before_reset=0, **_COMMON)
def gru(node: Node) -> list[Signal]:
    return _unrolled(node, _gru_step, gates=3, states=1, functions=["sigmoid", "tanh"])


@operator("LSTM", 8, "any", input_forget=False, **_COMMON)
def lstm(node: Node) -> list[Signal]:
    if node["input_forget"]:
        raise InputError("its attribute 'input_forget' is not supported")
    return _unrolled(node, _lstm_step, gates=4, states=2, functions=["sigmoid", "tanh", "tanh"])


def _rnn_step(cell: _Cell, x: Signal, states: States) -> States:
    return (cell.activated(0, cell.sums([0], x, *states)),)


def _gru_step(cell: _Cell, x: Signal, states: States) -> States:
    (h,), builder = states, cell.node.builder
    keep, reset = cell.parts(cell.activated(0, cell.sums([0, 1], x, h)))
    if cell.node["linear_before_reset"]:
        biases = cell.state_biases[2:]
        if _is_zero(h):
            recalled = builder.scaled(reset, Factors(biases))
        else:
            recalled = cell.times(
                reset, cell.stored(cell.affine(h, cell.state_weights[2:], biases))
            )
        sums = cell.plus(cell.affine(x, cell.input_weights[2:], cell.input_biases[2:]), recalled)
    else:
        sums = cell.sums([2], x, cell.stored(cell.times(reset, h)))
    new = cell.activated(1, sums)
    take = builder.shifted(builder.scaled(keep, Factors(np.array(-1))), np.array(1.0))
    shares = cell.times(cell.stacked(take, keep), cell.stacked(new, h))
    return (cell.stored(cell.plus(*cell.parts(shares))),)


def _lstm_step(cell: _Cell, x: Signal, states: States) -> States:
    h, c = states

    def gates(numbers: list[int], seen: Signal) -> list[Signal]:
        sums = cell.sums(numbers, x, h)
        if cell.peepholes.any() and not _is_zero(seen):
            peeped = cell.node.builder.scaled(seen, Factors(cell.peepholes[numbers, None]))
            sums = cell.plus(sums, peeped)
        return cell.parts(cell.activated(0, sums))

    # Only through a peephole does the output gate see the new cell.
    admit, keep, *show = gates([0, 2] if cell.peepholes.any() else [0, 2, 1], c)
    new = cell.activated(1, cell.sums([3], x, h))
    shares = cell.times(cell.stacked(admit, keep), cell.stacked(new, c))
    c = cell.stored(cell.plus(*cell.parts(shares)))
    (shown,) = show or gates([1], c)
    return cell.stored(cell.times(shown, cell.activated(2, c))), c


def _unrolled(
    node: Node, step: Step, gates: int, states: int, functions: list[str]
) -> list[Signal]:
    """Return Y, and the last value of each state."""
    builder, x = node.builder, node.signal(_X)
    if node["direction"] not in _DIRECTIONS:
        raise InputError(f"its direction {node['direction']!r} is not supported")
    if x.ndim != 3 or x.size == 0:
        raise InputError(f"it needs an input of three axes, and gets the shape {list(x.shape)}")
    directions = _DIRECTIONS[node["direction"]]
    sequence = _layout_zero(node, builder.places(x))
    steps, batch, width = sequence.shape
    builder.spend(steps * len(directions), "recurrent steps", MAX_STEPS)
    if node.has(_LENGTHS) and node.integers(_LENGTHS) != [steps] * batch:
        raise InputError(f"its sequence_lens must all be the number of steps, {steps}")
    cells = _cells(node, len(directions), gates, width, functions)
    shape = (len(cells), batch, cells[0].state_weights.shape[-1])
    first = [_first_state(node, _FIRST_STATE + k, shape) for k in range(states)]

    every, last = np.empty((steps, *shape), int), np.empty((states, *shape), int)
    for side, (cell, direction) in enumerate(zip(cells, directions, strict=True)):
        state = tuple(cell.parts(each)[side] for each in first)
        for t in range(steps)[::direction]:
            state = step(cell, Signal(sequence[t].ravel(), (batch, width), x.dtype), state)
            every[t, side] = builder.places(state[0])
        last[:, side] = [builder.places(each).reshape(shape[1:]) for each in state]
    every = every.transpose(2, 0, 1, 3) if node["layout"] else every
    return _as_layer(node, [every, *(_layout_zero(node, each) for each in last)])


def _as_layer(node: Node, results: list[Array]) -> list[Signal]:
    """Make Y a stage, which stands for the whole node as a layer. Y_h is read from it too."""
    dtype = node.signal().dtype
    grid = dtype.name if dtype.itemsize == 2 else None
    outputs = [Signal(places.ravel(), places.shape, dtype, grid) for places in results]
    uses = [Use("weights", node.number, slot, 1) for slot in (_W, _R)]
    uses += [Use("bias", node.number, _B)] * node.has(_B)
    sums = replace(node.builder.sums(outputs[0]), uses=tuple(uses))
    y = node.builder.closed(replace(outputs[0], content=sums))
    copy_of = dict(zip(results[0].flat, node.builder.places(y).flat, strict=True))
    last = np.array([copy_of[place] for place in results[1].flat])
    return [y, replace(outputs[1], content=last), *outputs[2:]]


def _cells(node: Node, count: int, gates: int, width: int, functions: list[str]) -> list[_Cell]:
    hidden = node.constant(_R).shape[-1] if node["hidden_size"] is None else node["hidden_size"]
    rows = gates * hidden
    arrays = [
        _parameter(node, _W, "W", (count, rows, width)).reshape(count, gates, hidden, width),
        _parameter(node, _R, "R", (count, rows, hidden)).reshape(count, gates, hidden, hidden),
        *_parameter(node, _B, "B", (count, 2 * rows)).reshape(count, 2, gates, -1).swapaxes(0, 1),
        _parameter(node, _PEEPHOLES, "P", (count, 3 * hidden)).reshape(count, 3, hidden),
    ]
    chosen, each = _functions(node, functions * count), len(functions)
    return [
        _Cell(node, chosen[k * each : (k + 1) * each], *(array[k] for array in arrays))
        for k in range(count)
    ]


def _parameter(node: Node, slot: int, role: str, shape: Shape) -> Array:
    if slot > _R and not node.has(slot):
        return np.zeros(shape)
    if node.constant(slot).shape != shape:
        raise InputError(f"its input {role} must have the shape {list(shape)}")
    return node.reals(slot)


def _functions(node: Node, defaults: list[str]) -> list[Function]:
    """Return the activations. Runtimes differ on missing and spare alphas, so none may be."""
    given = node["activations"]
    names = (
        defaults if given is None else [bytes.decode(n, errors="replace").lower() for n in given]
    )
    if len(names) != len(defaults):
        raise InputError(f"it must have {len(defaults)} activations, and has {len(names)}")
    known = {*_CURVES, *["hardsigmoid"] * (node.proto.op_type != "RNN")}
    if unknown := sorted(set(names) - known):
        raise InputError(f"its activation {unknown[0]!r} is not supported")
    alphas, betas = (list(node[f"activation_{name}"] or ()) for name in ("alpha", "beta"))
    if not len(alphas) == len(betas) == names.count("hardsigmoid"):
        raise InputError("it needs one activation_alpha and activation_beta for each HardSigmoid")
    return [
        partial(node.builder.activated, activation=_CURVES[name]())
        if name in _CURVES
        else partial(hard_sigmoid_of, node.builder, alpha=alphas.pop(0), beta=betas.pop(0))
        for name in names
    ]


def _first_state(node: Node, slot: int, shape: Shape) -> Signal:
    zeros = Signal(np.full(shape, -1).ravel(), shape, node.signal().dtype)
    if not node.has(slot):
        return zeros
    given = node.tensor(slot)
    entries = node.builder.places(given) if isinstance(given, Signal) else node.reals(slot)
    if entries.ndim != 3 or (entries := _layout_zero(node, entries)).shape != shape:
        raise InputError(f"its initial state has the wrong shape, {list(given.shape)}")
    if isinstance(given, Signal):
        return replace(zeros, content=entries.ravel())
    return node.builder.closed(node.builder.shifted(zeros, entries))


def _layout_zero(node: Node, entries: Array) -> Array:
    """Swap between the node's layout of an input or a state, and the one with the batch second."""
    return entries.swapaxes(0, 1) if node["layout"] else entries


def _is_zero(x: Signal) -> bool:
    return isinstance(x.content, np.ndarray) and bool((x.content < 0).all())
