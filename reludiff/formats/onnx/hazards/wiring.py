"""Which nodes are neighbours once an optimiser has dropped or moved what stands between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.tensors import Array

Test: TypeAlias = Callable[[Node], bool]
Finding: TypeAlias = tuple[str, str]  # the effect and the remedy

Q, DQ = "QuantizeLinear", "DequantizeLinear"
BYTES = ("int8", "uint8")
HALVES = ("float16", "bfloat16")
TAKES_AS_BIAS = (("MatMul", "Add"), ("Gemm", "Sum"))

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_LONGEST_PATH = 64  # keeps the work linear in the size of the graph


def kind(node: Node | None) -> str:
    return node.proto.op_type if node else ""


def one_of(*kinds: str) -> Test:
    return lambda node: kind(node) in kinds


_none = one_of()
# The optimiser moves a quantiser across these.
moves = one_of("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "MaxPool")


def data_slot(node: Node) -> int:
    """Return which operand is the first to depend on the network's input, or else 0."""
    return next((k for k, x in enumerate(node.inputs) if isinstance(x, Signal)), 0)


class Wiring:
    """The nodes that were read, and the tensors between them."""

    def __init__(
        self, nodes: Sequence[Node], tensors: Mapping[str, Tensor], outputs: Collection[str]
    ) -> None:
        self._tensors = tensors
        self._outputs = set(outputs)
        self._producer = {name: node for node in nodes for name in node.proto.output}
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if kind(node) not in ("Shape", "Size"):  # these are folded away
                for name in set(node.proto.input):
                    self._readers[name].append(node)
        self._shown = {path[0].number for name in outputs if (path := self._back(name, _none))}

    def is_output(self, node: Node) -> bool:
        """Whether a node's result is one of the graph's outputs."""
        return node.number in self._shown

    def result(self, node: Node) -> Tensor:
        return self._tensors[node.proto.output[0]]

    def results(self, node: Node) -> list[Tensor]:
        """Return those of a node's results that are modelled."""
        return [self._tensors[name] for name in node.proto.output if name in self._tensors]

    def before(self, node: Node, slot: int, through: Test = _none) -> list[Node]:
        """Return the path back from an operand, up to the first node that is not passed through.

        Nodes that do nothing are left out. A path that reaches an input or a stored tensor ends.
        """
        return self._back(node.proto.input[slot], through)

    def source(self, node: Node, slot: int, wanted: str, through: Test = _none) -> Node | None:
        """Return the node at the end of `before`, if it is of the wanted kind."""
        path = self.before(node, slot, through)
        return path[-1] if path and kind(path[-1]) == wanted else None

    def after(self, node: Node, through: Test = _none) -> list[Node]:
        """Return the nodes that alone read each other's results, as `before` does backwards.

        Readers that are all alike count as one, since an optimiser merges them.
        """
        path: list[Node] = []
        for _ in range(_LONGEST_PATH):
            readers = self._readers[node.proto.output[0]]
            if len({kind(reader) for reader in readers}) != 1:
                break
            node = readers[0]
            if not self._does_nothing(node):
                path.append(node)
                if not through(node):
                    break
        return path

    def _back(self, name: str, through: Test) -> list[Node]:
        path = []
        for _ in range(_LONGEST_PATH):
            if name not in self._producer:
                break
            node = self._producer[name]
            if not self._does_nothing(node):
                path.append(node)
                if not through(node):
                    break
            name = node.proto.input[data_slot(node)]
        return path

    def _does_nothing(self, node: Node) -> bool:
        if kind(node) in ("Identity", "Dropout"):
            return True
        if kind(node) not in ("Cast", "CastLike", "Expand", "Slice", *_NEUTRAL):
            return False
        if node.proto.output[0] in self._outputs and self._readers[node.proto.output[0]]:
            return False  # the optimiser has to keep it
        slot = data_slot(node)
        x, y = node.tensor(slot), self.result(node)
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            return False
        if kind(node) == "Slice":
            return min(node.integers(4) or [1]) > 0
        if kind(node) not in _NEUTRAL:
            return True
        other = node.tensor(1 - slot)
        if isinstance(other, Signal) or (slot and kind(node) in ("Sub", "Div")):
            return False
        return other.size == 1 and other.item() == _NEUTRAL[kind(node)]


def is_requantised(wiring: Wiring, node: Node) -> bool:
    """Whether a quantiser follows, past all that the optimiser drops or folds into the node."""

    def vanishes(other: Node) -> bool:
        pair = kind(node), kind(other)
        folds = (
            (kind(node) == "Conv" and is_per_channel(other))
            or (pair in TAKES_AS_BIAS and constant_operand(other) is not None)
            or pair == ("MatMul", "BatchNormalization")
        )
        return folds or moves(other) or kind(other) in ("Relu", "Clip")

    path = wiring.after(node, vanishes)
    return bool(path) and kind(path[-1]) == Q


def constant_operand(node: Node) -> Array | None:
    constants = [x for x in node.inputs if x is not None and not isinstance(x, Signal)]
    return constants[0] if len(constants) == 1 and len(node.inputs) == 2 else None


def is_per_channel(node: Node) -> bool:
    if kind(node) == "BatchNormalization":
        return True
    constant = constant_operand(node)
    if kind(node) not in ("Add", "Mul") or constant is None:
        return False
    spatial = node.tensor(data_slot(node)).ndim - 2
    return all(size == 1 for size in constant.shape[-spatial:])
