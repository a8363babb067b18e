"""Replaying an ONNX LSTM or GRU node, which shows no gates and only its last cell state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from reludiff.network import Relu, Sigmoid, Tanh
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    import onnx

    from reludiff.formats.onnx.editor import Graph
    from reludiff.runtimes.feeds import Tensors

_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_WEIGHTS = {"W", "R", "B", "P"}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "sigmoid": Sigmoid(),
    "tanh": Tanh(),
    "relu": Relu(),
}
_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


class Track(NamedTuple):
    """One direction of a node: (inputs, steps, units) arrays in the order of processing.

    The steps past an input's length hold NaN. A GRU's cell is its hidden state, and its update gate
    stands for `forget`: either says how much of the old state stays.
    """

    hidden: Floats
    cell: Floats
    forget: Floats


class _Node(ABC):
    """A recurrent node of a graph, with all its attributes honoured or refused.

    Attributes:
        signals: The fields of a Track that tell something of their own.
        needs: The tensors that `replay` must be given: the node's variable inputs, and its Y.
    """

    signals: ClassVar[tuple[str, ...]]
    _usual_activations: ClassVar[tuple[bytes, ...]]

    def __init__(self, node: onnx.NodeProto, graph: Graph, model_name: str) -> None:
        from onnx.helper import get_attribute_value

        from reludiff.formats.onnx.editor import label

        self._place = f"{model_name}: node {label(node)}"
        self._read({item.name: get_attribute_value(item) for item in node.attribute})
        inputs = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
        self._variables = {role: name for role, name in inputs.items() if name in graph.variables}
        if "X" not in self._variables or not self._variables.keys().isdisjoint(_WEIGHTS):
            raise InputError(f"{self._place}: the replay needs a variable input and fixed weights")
        fixed = inputs.keys() - self._variables.keys()
        self._constants = {role: graph.constant(inputs[role]) for role in fixed}
        self.needs = [*self._variables.values(), node.output[0]]
        self.directions = len(self._backwards)

    def replay(self, tensors: Tensors) -> list[Track]:
        """Return each direction's track, from a runtime's tensors, and check it against its Y."""
        x = self._per_input("X", tensors)
        count, steps = x.shape[:2]
        given = self._variables.keys() | self._constants.keys()
        lengths = self._per_input("sequence_lens", tensors) if "sequence_lens" in given else steps
        lengths = np.reshape(lengths, (-1, 1)).astype(np.int64)
        forwards = np.broadcast_to(np.arange(steps), (count, steps))
        is_real = forwards < lengths
        theirs = tensors[self.needs[-1]].reshape(count, steps, self.directions, -1)
        tracks = []
        for direction, backwards in enumerate(self._backwards):
            order = np.where(is_real & backwards, lengths - 1 - forwards, forwards)[:, :, None]
            own = {r: self._constants[r][direction].astype(np.float64) for r in given & _WEIGHTS}
            for role in given & {"initial_h", "initial_c"}:
                own[role] = self._per_input(role, tensors)[:, direction]
            track = self._run(np.take_along_axis(x, order, axis=1), own, direction)
            in_order = np.take_along_axis(theirs[:, :, direction], order, axis=1)
            self._check(track.hidden[is_real], in_order[is_real])
            for array in track:
                array[~is_real] = np.nan
            tracks.append(track)
        return tracks

    def _read(self, attributes: Mapping[str, Any]) -> None:
        self._batch_first = bool(attributes.get("layout", 0))
        self._coupled = bool(attributes.get("input_forget", 0))
        self._resets_last = bool(attributes.get("linear_before_reset", 0))
        self._clip = attributes.get("clip", np.inf)
        direction = attributes.get("direction", b"forward").decode(errors="replace")
        if direction not in _BACKWARDS:
            raise InputError(f"{self._place}: there is no direction {direction!r}")
        self._backwards = _BACKWARDS[direction]
        usual = self._usual_activations * len(self._backwards)
        names = [n.decode(errors="replace").lower() for n in attributes.get("activations", usual)]
        if len(names) != len(usual) or not set(names) <= set(_ACTIVATIONS):
            raise InputError(
                f"{self._place}: the replay needs {len(self._usual_activations)} of Sigmoid, Tanh "
                f"and Relu per direction, not {names}"
            )
        each = len(self._usual_activations)
        self._activations = [
            [_ACTIVATIONS[name] for name in names[k : k + each]] for k in range(0, len(names), each)
        ]

    def _per_input(self, role: str, tensors: Tensors) -> Floats:
        """Return one of the node's inputs with the samples first, and its own batch axis gone."""
        stacked = (
            tensors[self._variables[role]]
            if role in self._variables
            else self._constants[role][None]
        )
        axis = 1 if self._batch_first or role == "sequence_lens" else 2
        if stacked.shape[axis] != 1:
            raise InputError(
                f"{self._place}: one input gives it {stacked.shape[axis]} sequences; "
                "fix the model's batch dimension to 1, or name it 'batch'"
            )
        return stacked.squeeze(axis).astype(np.float64)

    def _check(self, ours: Floats, theirs: Floats) -> None:
        """Allow a third of the runtime's digits: far above rounding, far below a misreading."""
        gap = np.abs(ours - theirs).max(initial=0)
        if not gap <= np.finfo(theirs.dtype).eps ** (1 / 3) * np.abs(ours).max(initial=1):
            raise InputError(
                f"{self._place}: its replay is {gap:.3g} away from the runtime's output, "
                "so the replayed gates cannot be trusted"
            )

    def _clipped(self, z: Floats) -> Floats:
        return np.clip(z, -self._clip, self._clip)

    @abstractmethod
    def _run(self, x: Floats, own: Mapping[str, Floats], direction: int) -> Track:
        """Run one direction over (inputs, steps, features)."""


class _Lstm(_Node):
    signals = Track._fields
    _usual_activations = (b"sigmoid", b"tanh", b"tanh")

    def _run(self, x: Floats, own: Mapping[str, Floats], direction: int) -> Track:
        """ONNX orders the gates i, o, f, c."""
        gate, squash, emit = self._activations[direction]
        units = own["R"].shape[1]
        driven = x @ own["W"].T + own.get("B", np.zeros(8 * units)).reshape(2, -1).sum(axis=0)
        peep_i, peep_o, peep_f = own.get("P", np.zeros(3 * units)).reshape(3, units)
        h, c = (own.get(role, np.zeros((len(x), units))) for role in ("initial_h", "initial_c"))
        track = Track(*np.empty((3, *x.shape[:2], units)))
        for step in range(x.shape[1]):
            z_i, z_o, z_f, z_c = np.split(driven[:, step] + h @ own["R"].T, 4, axis=1)
            i = gate(self._clipped(z_i + peep_i * c))
            f = 1 - i if self._coupled else gate(self._clipped(z_f + peep_f * c))
            c = f * c + i * squash(self._clipped(z_c))
            h = gate(self._clipped(z_o + peep_o * c)) * emit(c)
            track.hidden[:, step], track.cell[:, step], track.forget[:, step] = h, c, f
        return track


class _Gru(_Node):
    signals = ("hidden", "forget")
    _usual_activations = (b"sigmoid", b"tanh")

    def _run(self, x: Floats, own: Mapping[str, Floats], direction: int) -> Track:
        """ONNX orders the gates z, r, h."""
        gate, squash = self._activations[direction]
        units = own["R"].shape[1]
        biases = own.get("B", np.zeros(6 * units)).reshape(2, -1)
        driven = x @ own["W"].T + biases[0]
        h = own.get("initial_h", np.zeros((len(x), units)))
        track = Track(*np.empty((3, *x.shape[:2], units)))

        def fed_back(state: Floats) -> list[Floats]:
            return np.split(state @ own["R"].T + biases[1], 3, axis=1)

        for step in range(x.shape[1]):
            (x_z, x_r, x_h), (h_z, h_r, h_h) = np.split(driven[:, step], 3, axis=1), fed_back(h)
            z, r = gate(self._clipped(x_z + h_z)), gate(self._clipped(x_r + h_r))
            kept = r * h_h if self._resets_last else fed_back(r * h)[2]
            h = (1 - z) * squash(self._clipped(x_h + kept)) + z * h
            track.hidden[:, step], track.cell[:, step], track.forget[:, step] = h, h, z
        return track


CELLS: dict[str, type[_Lstm | _Gru]] = {"LSTM": _Lstm, "GRU": _Gru}
