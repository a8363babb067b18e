"""The operators that change one layer's weights and leave the graph's structure."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from reludiff.formats.onnx.layers import RECURRENT, GraphLayer
from reludiff.support.arrays import Floats
from reludiff.support.text import counted
from reludiff.testing.mutate.mutation import Mutation

_FILTER_AXES = {"Conv": 0, "ConvTranspose": 1}


class Slot:
    """A constant operand of a node. `rows` is a writable view of it with one row per neuron."""

    def __init__(self, edit: Mutation, node: onnx.NodeProto, position: int, axis: int) -> None:
        self._edit, self._node, self._position = edit, node, position
        self._values = np.array(edit.graph.constant(node.input[position]), order="C", ndmin=1)
        view = self._values
        if node.op_type in RECURRENT:  # a unit has a row in each gate's block, in each direction
            units = edit.graph.constant(node.input[2]).shape[-1]
            view, axis = view.reshape(len(view), -1, units, *view.shape[2:]), 2
        self.rows: Floats = np.moveaxis(view, axis, 0)

    def store(self) -> None:
        """Give the node a constant of its own, since other nodes may share the old one."""
        self._node.input[self._position] = self._edit.constant(self._values)


class Neurons(NamedTuple):
    layer: GraphLayer
    weights: list[Slot]
    biases: list[Slot]

    @property
    def width(self) -> int:
        return len(self.weights[0].rows)

    @property
    def slots(self) -> list[Slot]:
        return self.weights + self.biases


def add_noise(edit: Mutation) -> str:
    neurons = _pick(edit)
    for slot in neurons.weights:
        chosen = edit.some(slot.rows.size)
        spread = edit.noise * float(slot.rows.std(dtype=np.float64))
        slot.rows[np.unravel_index(chosen, slot.rows.shape)] += edit.rng.normal(
            0, spread, len(chosen)
        )
        slot.store()
    return f"added noise to weights of {neurons.layer.name}"


def shuffle(edit: Mutation) -> str:
    neurons = _pick(edit)
    chosen = edit.some(neurons.width)
    for slot in neurons.weights:
        rows = slot.rows[chosen]
        mixed = edit.rng.permuted(rows.reshape(len(rows), -1), axis=1)
        slot.rows[chosen] = mixed.reshape(rows.shape)
        slot.store()
    return f"shuffled the weights of {counted(len(chosen), 'neuron')} of {neurons.layer.name}"


def block(edit: Mutation) -> str:
    """Zero the outgoing weights; where no dense layer reads the neurons directly, the incoming."""
    neurons = _pick(edit)
    chosen = edit.some(neurons.width)
    for slot in _outgoing(edit, neurons) or neurons.slots:
        slot.rows[chosen] = 0
        slot.store()
    return f"blocked {counted(len(chosen), 'neuron')} of {neurons.layer.name}"


def negate(edit: Mutation) -> str:
    neurons = _pick(edit)
    chosen = edit.some(neurons.width)
    for slot in neurons.slots:
        slot.rows[chosen] *= -1
        slot.store()
    return f"negated {counted(len(chosen), 'neuron')} of {neurons.layer.name}"


def switch(edit: Mutation) -> str:
    neurons = _pick(edit, least=2)
    pair = edit.rng.choice(neurons.width, 2, replace=False)
    for slot in neurons.slots:
        slot.rows[pair] = slot.rows[pair[::-1]]
        slot.store()
    return f"swapped neurons {pair[0]} and {pair[1]} of {neurons.layer.name}"


def _pick(edit: Mutation, least: int = 1) -> Neurons:
    found = [_neurons(edit, layer) for layer in edit.layers]
    return edit.pick([n for n in found if n.weights and n.width >= least])


def _neurons(edit: Mutation, layer: GraphLayer) -> Neurons:
    node = layer.nodes[0]
    fixed = set(edit.graph.constant_slots(node))
    if node.op_type in RECURRENT:
        weights = [Slot(edit, node, k, 0) for k in (1, 2) if fixed >= {1, 2}]
        return Neurons(layer, weights, [Slot(edit, node, 3, 0)] if fixed >= {2, 3} else [])
    if node.op_type not in ("Gemm", "MatMul", *_FILTER_AXES):
        return Neurons(layer, [], [])
    position = min(fixed)
    if edit.graph.constant(node.input[position]).ndim < 2:
        return Neurons(layer, [], [])
    axis = _FILTER_AXES.get(node.op_type, _matrix_axes(node, position)[0])
    slot = Slot(edit, node, position, axis)
    places = [(node, 2)] if 2 in fixed else []
    for following in layer.nodes[1:2]:
        if following.op_type == "Add":
            places += [(following, k) for k in edit.graph.constant_slots(following)]
    biases = []
    for owner, k in places:
        shape = edit.graph.constant(owner.input[k]).shape
        if shape and max(shape) == np.prod(shape) == len(slot.rows):
            biases.append(Slot(edit, owner, k, int(np.argmax(shape))))
    return Neurons(layer, [slot] if slot.rows.dtype.kind == "f" else [], biases)


def _outgoing(edit: Mutation, neurons: Neurons) -> list[Slot]:
    dense = ("Gemm", "MatMul")
    readers = edit.graph.consumers[neurons.layer.output]
    slots = []
    for node in readers:
        fixed = set(edit.graph.constant_slots(node)) - {2}
        if node.op_type not in dense or neurons.layer.nodes[0].op_type not in dense or not fixed:
            return []
        if edit.graph.constant(node.input[min(fixed)]).ndim < 2:
            return []
        slots.append(Slot(edit, node, min(fixed), _matrix_axes(node, min(fixed))[1]))
    return slots if all(len(slot.rows) == neurons.width for slot in slots) else []


def _matrix_axes(node: onnx.NodeProto, position: int) -> tuple[int, int]:
    """Return which axes of a Gemm's or MatMul's operand run over its outputs and its inputs."""
    flag = ("transA", "transB")[position]
    transposed = any(attribute.name == flag and attribute.i for attribute in node.attribute)
    return (-1, -2) if (position == 1) != transposed else (-2, -1)
