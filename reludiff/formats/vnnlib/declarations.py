"""The networks and variables that a spec declares."""

from __future__ import annotations

import math
import re
from typing import Literal, NamedTuple

from reludiff.formats.vnnlib.syntax import Expression, Form, SpecError
from reludiff.network import Port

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
    """A declared variable of version 2.0, as it was written."""

    name: str
    role: Role
    element_type: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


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

    def ports(self, role: Role) -> list[Port]:
        return [Port(tensor.name, tensor.shape) for tensor in self.tensors if tensor.role == role]


class Declarations:
    """Version 1.0 declares the constants `X_i` and `Y_i`. Version 2.0 declares networks."""

    def __init__(self) -> None:
        self.networks: list[DeclaredNetwork] = []
        self.element_type: str | None = None
        self._constants: dict[str, Variable] = {}
        self._tensors: dict[str, tuple[Tensor, Variable]] = {}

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
        tensors: list[Tensor] = []
        relation = None
        for part in form[2:]:
            if isinstance(part, str):
                raise form.error(f"expected a declaration, but found {part[:40]!r}")
            if part.head not in _RELATIONS:
                tensors.append(self._add_tensor(part, tensors))
            elif relation or part.arguments(1, 1) != [other.name for other in self.networks]:
                raise part.error(f"{part.head} may stand once, and must name the network above")
            else:
                relation = part.head
        if sum(tensor.role == "input" for tensor in tensors) != 1:
            raise form.error(f"network {name[:40]!r} must have exactly one input tensor")
        self.networks.append(DeclaredNetwork(name, tuple(tensors), relation))

    def input_size(self) -> int:
        sizes = [network.input_size for network in self.networks] or [
            1 + max((v.position for v in self._constants.values() if v.role == "input"), default=-1)
        ]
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
        tensor, first = self._tensors[name]
        if len(indices) != len(tensor.shape) or any(map(int.__ge__, indices, tensor.shape)):
            raise form.error(f"{word[:40]!r} is not an element of shape {list(tensor.shape)}")
        offset = 0
        for index, length in zip(indices, tensor.shape, strict=True):
            offset = offset * length + index
        return first._replace(position=first.position + offset)

    def input_name(self, position: int, network: int = 0) -> str:
        """Spell an input as the spec does."""
        if not self.networks:
            return f"X_{position}"
        tensor = next(t for t in self.networks[network].tensors if t.role == "input")
        indices: list[int] = []
        for length in reversed(tensor.shape):
            position, index = divmod(position, length)
            indices.insert(0, index)
        return f"{tensor.name}{indices or ''}"

    def _add_tensor(self, form: Form, earlier: list[Tensor]) -> Tensor:
        if form.head not in _ROLES:
            raise form.error(f"{form.head[:40]!r} is not supported in a network's declaration")
        role = _ROLES[form.head]
        name, typed, *node = _words(form, form.arguments(2, 3))
        element_type, shape = _split_indices(typed)
        self._note_type(form, element_type)
        self._check_new(form, name, mixes_versions=bool(self._constants))
        if node and not node[0].startswith('"'):
            raise form.error(f"expected a shape such as [1, 5], but found {node[0][:40]!r}")
        start = sum(tensor.size for tensor in earlier if tensor.role == role)
        if node and role == "output" and start:
            raise form.error("several outputs that are matched by ONNX name are not supported")
        tensor = Tensor(name, role, element_type, shape)
        self._tensors[name] = tensor, Variable(role, len(self.networks), start)
        return tensor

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
