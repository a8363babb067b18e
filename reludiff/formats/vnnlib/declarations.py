"""The networks and variables that a spec declares."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from reludiff.formats.vnnlib.syntax import Expression, Form, SpecError
from reludiff.network import Network, Port

MAX_INPUTS = 1 << 22

Role = Literal["input", "output", "hidden"]

_ROLES: dict[str, Role] = {
    "declare-input": "input",
    "declare-output": "output",
    "declare-hidden": "hidden",
}
_TYPES = ("real", "float32")
_RELATIONS = ("isomorphic-to", "isometric-to", "equal-to")
_INDEXED = re.compile(r"(\w+)(?:\s*\[\s*((?:\d{1,12}\s*,\s*)*\d{1,12})?\s*\])?", re.ASCII)
_CONSTANT = re.compile(r"([XY])_(0|[1-9]\d{0,11})", re.ASCII)


class Variable(NamedTuple):
    """One number: `position` counts through a network's flattened inputs, or its outputs."""

    role: Role
    network: int
    position: int


class Tensor(NamedTuple):
    """A declared variable of version 2.0.

    Attributes:
        node: The name in the model that the spec gives it, if any.
        start: Where it begins in the network's flattened inputs, or its outputs.
    """

    name: str
    role: Role
    element_type: str
    shape: tuple[int, ...]
    node: str | None = None
    start: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def port(self) -> Port:
        return Port(self.node or self.name, self.shape)


class DeclaredNetwork(NamedTuple):
    """`relation` is how it is declared to stand to the other network, such as `equal-to`."""

    name: str
    tensors: tuple[Tensor, ...]
    relation: str | None = None

    @property
    def input_size(self) -> int:
        return sum(tensor.size for tensor in self.tensors if tensor.role == "input")

    @property
    def output_size(self) -> int:
        return sum(tensor.size for tensor in self.tensors if tensor.role == "output")

    def in_order(self, role: Role) -> list[Tensor]:
        """Return the tensors of one role, as they stand in the flat vector."""
        return sorted((t for t in self.tensors if t.role == role), key=lambda t: t.start)


class Declarations:
    """Version 1.0 declares the constants `X_i` and `Y_i`. Version 2.0 declares networks.

    Tensors stand in the order of their declarations. Where the spec gives their names in ONNX and
    the `models` are known, they stand in the models' order.
    """

    def __init__(self, models: Sequence[Network] = ()) -> None:
        self.models = tuple(models)
        self.networks: list[DeclaredNetwork] = []
        self.element_type: str | None = None
        self._constants: dict[str, Variable] = {}
        self._tensors: dict[str, tuple[Tensor, int]] = {}  # each with its network

    def add_constant(self, form: Form) -> None:
        if form.head == "declare-fun" and len(form) == 4 and form[2] == []:
            del form[2]
        name, sort = _words(form, form.arguments(2, 2))
        match = _CONSTANT.fullmatch(name)
        if not match:
            raise form.error(f"{name[:40]!r} is neither an input X_i nor an output Y_i")
        self._note_type(form, sort)
        self._check_new(form, name, mixes_versions=bool(self.networks))
        self._constants[name] = Variable("input" if match[1] == "X" else "output", 0, int(match[2]))

    def add_network(self, form: Form) -> None:
        (name,) = _words(form, form.arguments(1)[:1])
        if len(self.networks) == 2:
            raise form.error("a third network is declared: only one or two are supported")
        if any(name == other.name for other in self.networks):
            raise form.error(f"the network {name[:40]!r} is declared twice")
        tensors: list[Tensor] = []
        relation = None
        for part in form[2:]:
            if isinstance(part, str):
                raise form.error(f"expected a declaration, but found {part[:40]!r}")
            if part.head not in _RELATIONS:
                tensors.append(self._add_tensor(part))
            elif relation or part.arguments(1, 1) != [other.name for other in self.networks]:
                raise part.error(f"{part.head} may stand once, and must name the network above")
            else:
                relation = part.head
        if not any(tensor.role == "input" for tensor in tensors):
            raise form.error(f"network {name[:40]!r} declares no input")
        for role in _ROLES.values():
            self._place([tensor for tensor in tensors if tensor.role == role])
        placed = tuple(self._tensors[tensor.name][0] for tensor in tensors)
        self.networks.append(DeclaredNetwork(name, placed, relation))

    @property
    def is_of_one_model(self) -> bool:
        """Whether one file is all that the spec needs."""
        return len(self.networks) < 2 or self.networks[1].relation == "equal-to"

    def check_placed(self, role: Role) -> None:
        """Refuse to guess the order of tensors that are matched by name."""
        for network in self.networks[len(self.models) :]:
            tensors = network.in_order(role)
            if len(tensors) > 1 and any(tensor.node for tensor in tensors):
                raise SpecError(
                    f"its {role}s are matched by their names in ONNX, so read_vnnlib needs the "
                    "networks too"
                )

    def output_size(self, network: int) -> int:
        return self.networks[network].output_size if self.networks else self._counted("output")

    def input_size(self) -> int:
        sizes = [network.input_size for network in self.networks] or [self._counted("input")]
        if sizes[0] != sizes[-1]:
            raise SpecError(f"its networks have {sizes[0]} and {sizes[1]} inputs: they must agree")
        if not sizes[0]:
            raise SpecError("it declares no input")
        if sizes[0] > MAX_INPUTS:
            raise SpecError(f"it declares more than the limit of {MAX_INPUTS:,} inputs")
        return sizes[0]

    def variable(self, word: str, form: Form) -> Variable:
        """Look up `X_3` or `X[0, 3]`."""
        if word in self._constants:
            return self._constants[word]
        name, indices = _split_indices(word)
        if name not in self._tensors:
            raise form.error(f"{word[:40]!r} is neither a number nor a declared variable")
        tensor, network = self._tensors[name]
        if len(indices) != len(tensor.shape) or any(map(int.__ge__, indices, tensor.shape)):
            raise form.error(f"{word[:40]!r} is not an element of shape {list(tensor.shape)}")
        offset = 0
        for index, length in zip(indices, tensor.shape, strict=True):
            offset = offset * length + index
        return Variable(tensor.role, network, tensor.start + offset)

    def input_name(self, position: int, network: int = 0) -> str:
        """Spell an input as the spec does."""
        if not self.networks:
            return f"X_{position}"
        inputs = self.networks[network].in_order("input")
        tensor = next(t for t in inputs if 0 <= position - t.start < t.size)
        position -= tensor.start
        indices: list[int] = []
        for length in reversed(tensor.shape):
            position, index = divmod(position, length)
            indices.insert(0, index)
        return f"{tensor.name}{indices or ''}"

    def _counted(self, role: Role) -> int:
        return 1 + max((v.position for v in self._constants.values() if v.role == role), default=-1)

    def _add_tensor(self, form: Form) -> Tensor:
        if form.head not in _ROLES:
            raise form.error(f"{form.head[:40]!r} is not supported in a network's declaration")
        role = _ROLES[form.head]
        name, typed, *node = _words(form, form.arguments(2, 3))
        element_type, shape = _split_indices(typed)
        self._note_type(form, element_type)
        self._check_new(form, name, mixes_versions=bool(self._constants))
        if node == ["initialized"]:
            raise form.error("inputs that are 'initialized' are not supported: leave them out")
        if node and not node[0].startswith('"'):
            raise form.error(f"expected a shape such as [1, 5], but found {node[0][:40]!r}")
        tensor = Tensor(name, role, element_type, shape, node[0].strip('"') if node else None)
        self._tensors[name] = tensor, len(self.networks)
        return tensor

    def _place(self, tensors: list[Tensor]) -> None:
        """Lay out the tensors of one role. `fitting` refuses names that do not end up in place."""
        network, start = len(self.networks), 0
        if tensors and network < len(self.models):
            model = self.models[network]
            ports = model.inputs if tensors[0].role == "input" else model.outputs
            places: dict[str | None, int] = {port.name: k for k, port in enumerate(ports)}
            if all(tensor.node in places for tensor in tensors):
                tensors = sorted(tensors, key=lambda tensor: places[tensor.node])
        for tensor in tensors:
            self._tensors[tensor.name] = tensor._replace(start=start), network
            start += tensor.size

    def _note_type(self, form: Form, element_type: str) -> None:
        """An answer must be sound for the declared type, so a proof in another would be none."""
        if element_type.lower() not in _TYPES:
            raise form.error(
                f"variables of type {element_type[:40]!r} are not supported: a proof covers real "
                "or float32 arithmetic, so declare the one that you mean"
            )
        if self.element_type not in (None, element_type.lower()):
            raise form.error("it mixes real with float32 variables: a proof covers one arithmetic")
        self.element_type = element_type.lower()

    def _check_new(self, form: Form, name: str, mixes_versions: bool) -> None:
        if mixes_versions:
            raise form.error("it mixes declare-const (version 1.0) with declare-network (2.0)")
        if name in self._constants or name in self._tensors:
            raise form.error(f"{name[:40]!r} is declared twice")


def _words(form: Form, arguments: list[Expression]) -> list[str]:
    words = [argument for argument in arguments if isinstance(argument, str)]
    if len(words) < len(arguments):
        raise form.error(f"{form.head} takes a name here, not a form in parentheses")
    return words


def _split_indices(word: str) -> tuple[str, tuple[int, ...]]:
    match = _INDEXED.fullmatch(word) if len(word) < 1000 else None
    if not match:
        return word, ()
    return match[1], tuple(map(int, match[2].split(","))) if match[2] else ()
