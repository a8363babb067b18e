"""What regions and samples are fitted to, and how their names find a model's inputs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reludiff.network import Network, Port
from reludiff.network.features import Feature, input_names, shared_features, spans
from reludiff.network.layouts import check_ports, plain_name, spelt_as
from reludiff.support.errors import InputError
from reludiff.support.text import listing

_NUMBERED = r"(.*?)_?(\d{1,9})"
_ENTRY = r"(.+?)\s*\[\s*(\d{1,9})\s*]"
_COUNTED = r"([xX])_?(\d{1,9})"
_NO_REAL_NAME = r"(x|in|input|c|col|column|f|feature)?_?\d+"
_NO_INPUTS = ("", "label")


class Rules(NamedTuple):
    """What a user says of the inputs beside their ranges, as it was given."""

    integers: tuple[str, ...] = ()
    one_hot: tuple[str, ...] = ()
    where: tuple[str, ...] = ()

    @classmethod
    def of(cls, integers: Any = None, one_hot: Any = None, where: Any = None) -> Rules:
        """Take text, or lists of it. A column may be a number, and a one-hot group a list."""
        groups = [text for each in _texts(one_hot, "one_hot") for text in each.split(";")]
        if not any(re.search(r"[,*]|\d-\d", text) for text in groups):  # the columns of one
            groups = [",".join(groups)] if groups else []
        return cls(_texts(integers, "integers"), tuple(groups), _texts(where, "where"))

    def joined(self, other: Rules) -> Rules:
        return Rules(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Intake(NamedTuple):
    """The inputs that a pair of networks takes. With no size, no network is known yet.

    Attributes:
        owner: What names the inputs, for messages.
        columns: What a file calls the inputs, in their order, where the model does not name them.
        pair: A and B themselves, if there are two. `features` is only what they have in common.
    """

    size: int | None = None
    ports: tuple[Port, ...] = ()
    features: Mapping[int, Feature] = {}
    owner: str = "the network"
    columns: tuple[str, ...] = ()
    rules: Rules = Rules()
    pair: tuple[Network, Network] | None = None

    @classmethod
    def of(cls, a: Network | int | None, b: Network | None = None) -> Intake:
        """Return what both networks take, or what any network of this size does."""
        if not isinstance(a, Network):
            return cls(a)
        if b is None or b.input_size != a.input_size:
            return cls(a.input_size, a.inputs, a.features, a.name)
        if a.features or b.features:  # they pair by place, so that a clash there would mislead
            check_ports("inputs", (a.name, b.name), a.inputs, b.inputs)
        named = b if len(a.inputs) < 2 <= len(b.inputs) else a
        return cls(a.input_size, named.inputs, shared_features(a, b), named.name, pair=(a, b))

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each input, if the model or a file has given them."""
        return input_names(self.ports) or self.columns

    @property
    def strings(self) -> list[int]:
        """The inputs that are words."""
        return [index for index, feature in self.features.items() if feature.words]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was paired by its place alone, although it has a name."""
        notes = []
        if self.size and _are_names(self.columns):
            order = listing(self.columns)
            notes.append(f"The model names no columns, and is taken to read, in order: {order}.")
        if renamed := self._renamed():
            pairs = listing([f"{of_b!r} as A's {of_a!r}" for of_b, of_a in renamed.items()])
            notes.append(f"A and B name their inputs differently. By its place, B takes {pairs}.")
        return tuple(notes)

    def name_of(self, index: int) -> str:
        return names[index] if (names := self.names) else f"input {index}"

    def with_columns(self, columns: Sequence[str], source: str) -> Intake:
        """Take the names of a file whose order is the model's, unless there are names already."""
        if self.names or not columns:
            return self
        return self._replace(columns=tuple(columns), owner=source)

    def places(
        self, titles: Sequence[str], source: str, is_tensor: Sequence[bool] = (), words: bool = True
    ) -> dict[int, range] | None:
        """Return the inputs that each title names, or None if the titles must count by position.

        A title names a tensor, or with a number an entry of one. Others are left out.

        Args:
            is_tensor: Which titles have more than one value to a sample.
            words: Whether the inputs that are strings need a title too.
        """
        is_named = bool(self.names)
        finder, missing = _Finder(titles, source), []
        found: dict[int, range] = {}
        for name, span in self._tensors():
            own = finder.named(name)
            # A lone tensor `x` of three entries is not the column `x` beside `y` and `z`.
            is_whole = is_named or len(span) == 1 or len(titles) == 1
            if own is not None and (is_whole or any(is_tensor[own : own + 1])):
                parts = {own: span}
            else:
                entries = finder.entries(name, len(span)) if len(span) > 1 else []
                parts = {k: range(i, i + 1) for k, i in zip(entries, span, strict=False)}
            if not parts and (words or span.start not in self.strings):
                missing.append(name)
            for k in parts.keys() & found.keys():
                raise InputError(f"{source}: {titles[k]!r} may name two inputs of {self.owner}")
            found |= parts
        if not found and not (self._has_a_tensor_a_column and _are_names(titles)):
            return None
        if missing:
            raise InputError(
                f"{source} has no {listing([*map(repr, missing)])}, which {self.owner} "
                f"{'takes' if len(self.ports) > 1 else 'has'}: names are matched, and it has "
                f"{listing([*map(repr, titles)])}"
            )
        for of_b, of_a in self._renamed().items():
            if finder.named(of_b) not in (None, *found):
                raise InputError(
                    f"{source} has both {of_a!r}, which A takes, and {of_b!r}, which B takes in "
                    "its place. Both get one value: if they are the same, remove the second"
                )
        return found

    def by_order(self, titles: Sequence[str], source: str) -> tuple[str, ...]:
        """Return a note for titles that `places` could not match, if the inputs have names."""
        if self.names and _are_names(titles):
            return (f"No name in {source} is one that {self.owner} has, so their order counts.",)
        if self._has_a_tensor_a_column or _are_names(self.columns):
            return (f"With no names in {source}, the order is taken to be {listing(self.names)}.",)
        return ()

    def knows(self, titles: Sequence[str]) -> bool:
        """Whether any of these titles names an input."""
        return not {*map(plain_name, titles)}.isdisjoint(
            map(plain_name, (*self.names, *(port.name for port in self.ports)))
        )

    def find(self, name: str, size: int) -> range:
        """Return the inputs of a name: a tensor's, a column's, `obs[3]`, or `x[3]` of them all."""
        tensors = self._tensors()
        finder = _Finder([each for each, _ in tensors], self.owner)
        if (own := finder.named(name)) is not None:
            return tensors[own][1]
        if entry := re.fullmatch(_ENTRY, name) or (
            None if self.names else re.fullmatch(_COUNTED, name)
        ):
            stem, number = entry[1], int(entry[2])
            own = finder.named(stem)
            span = range(0) if own is None else tensors[own][1]
            is_all = stem in ("x", "X") or [stem] == [port.name for port in self.ports]
            if is_all and len(span) < 2 and number >= len(span):  # a column `x` has only `x[0]`
                span = range(size)
            if number < len(span):
                return span[number : number + 1]
        known = f"; the names are {listing([each for each, _ in tensors])}" * bool(self.names)
        raise InputError(f"no input is called {name!r}: x[0] to x[{size - 1}] count them{known}")

    def _tensors(self) -> list[tuple[str, range]]:
        if self.columns:
            return [(name, range(k, k + 1)) for k, name in enumerate(self.columns)]
        return [(port.name, span) for port, span in spans(self.ports)]

    @property
    def _has_a_tensor_a_column(self) -> bool:
        """Such a model names its columns, so that other names are wrong."""
        return 1 < len(self.ports) == self.size

    def _renamed(self) -> dict[str, str]:
        """Return the columns that only B names, each with A's name for its place."""
        a, b = (network.inputs for network in self.pair) if self.pair else ((), ())
        if not (self._has_a_tensor_a_column and len(a) == len(b)):
            return {}
        pairs = zip(spelt_as(b, a), a, strict=True)
        return {of_b.name: of_a.name for of_b, of_a in pairs if of_b.name != of_a.name}


class _Finder:
    """Finds titles by a name, first as it is written and then as an exporter may have spelt it."""

    def __init__(self, titles: Sequence[str], source: str) -> None:
        self._titles, self._source = titles, source
        self._alike: dict[str, list[int]] = defaultdict(list)
        self._numbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for k, title in enumerate(map(plain_name, titles)):
            self._alike[title].append(k)
            if entry := re.fullmatch(_NUMBERED, title):
                self._numbered[entry[1]].append((int(entry[2]), k))

    def named(self, name: str) -> int | None:
        alike = self._alike.get(plain_name(name), [])
        found = [k for k in alike if self._titles[k] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self._source}: more than one column is named {name!r}")
        return found[0] if found else None

    def entries(self, name: str, count: int) -> list[int]:
        """Return the titles that number all of a tensor's entries, from 0 or from 1."""
        numbered = sorted(self._numbered.get(plain_name(name), ()))
        is_complete = [number for number, _ in numbered] in ([*range(k, k + count)] for k in (0, 1))
        return [k for _, k in numbered] if numbered and is_complete else []


def left_out(titles: Sequence[str], source: str, owner: str) -> tuple[str, ...]:
    """Return a note on the titles that name no input."""
    if not (names := [repr(title) for title in titles if title.lower() not in _NO_INPUTS]):
        return ()
    return (f"Left out of {source}, since {owner} has no such input: {listing(names)}.",)


def _texts(given: Any, what: str) -> tuple[str, ...]:
    def text(item: Any, may_be_list: bool) -> str:
        if isinstance(item, str) or (hasattr(item, "__index__") and not hasattr(item, "__len__")):
            return str(item)
        if not (may_be_list and isinstance(item, Iterable)):
            raise InputError(f"{what} must be text, or a list of it, not {item!r:.40}")
        return ",".join(text(each, False) for each in item)

    if given is None or isinstance(given, bool):
        return ("all",) if given and what == "integers" else ()
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(text(item, what != "where") for item in (given if is_list else [given]))


def _are_names(titles: Sequence[str]) -> bool:
    own = (title for title in map(plain_name, titles) if title not in _NO_INPUTS)
    return not all(re.fullmatch(_NO_REAL_NAME, name) for name in own)
