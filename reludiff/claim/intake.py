"""What regions and samples are fitted to, and how their names find a model's inputs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reludiff.network import Network, Port
from reludiff.network.features import Feature, input_names, listing, shared_features, spans
from reludiff.support.errors import InputError

_NUMBERED = re.compile(r"(.*?)_?(\d{1,9})")
_NO_REAL_NAME = re.compile(r"(x|in|input|c|col|column|f|feature)?_?\d+")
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
        columns: What a file calls the inputs, in their order. A model's own names come first.
    """

    size: int | None = None
    ports: tuple[Port, ...] = ()
    features: Mapping[int, Feature] = {}
    owner: str = "the network"
    columns: tuple[str, ...] = ()
    rules: Rules = Rules()

    @classmethod
    def of(cls, a: Network | int | None, b: Network | None = None) -> Intake:
        """Return what both networks take, or what any network of this size does."""
        if not isinstance(a, Network):
            return cls(a)
        names_more = b and len(a.inputs) < 2 <= len(b.inputs) and b.input_size == a.input_size
        named = b if b and names_more else a
        return cls(a.input_size, named.inputs, shared_features(a, b or a), named.name)

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each input, if the model or a file has given them."""
        return input_names(self.ports) or self.columns

    @property
    def strings(self) -> list[int]:
        """The inputs that are words."""
        return [index for index, feature in self.features.items() if feature.words]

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
        is_named = len(self.ports) > 1 or bool(self.columns)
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
        if not found and not self._insists(titles):
            return None
        if missing:
            raise InputError(
                f"{source} has no {listing([*map(repr, missing)])}, which {self.owner} "
                f"{'takes' if len(self.ports) > 1 else 'has'}: names are matched, and it has "
                f"{listing([*map(repr, titles)])}"
            )
        return found

    def by_order(self, titles: Sequence[str], source: str) -> tuple[str, ...]:
        """Return a note for titles that `places` could not match, if both sides have names."""
        if not (self.names and _are_names(titles)):
            return ()
        return (f"No name in {source} is one that {self.owner} has, so their order counts.",)

    def knows(self, titles: Sequence[str]) -> bool:
        """Whether any of these titles names an input."""
        return not {*map(_plain, titles)}.isdisjoint(
            map(_plain, (*self.names, *(port.name for port in self.ports)))
        )

    def find(self, name: str, size: int) -> range:
        """Return the inputs of a name: a tensor's, a column's, `obs[3]`, or `x[3]` of them all."""
        tensors = self._tensors()
        finder = _Finder([each for each, _ in tensors], self.owner)
        if (own := finder.named(name)) is not None:
            return tensors[own][1]
        if entry := re.fullmatch(r"(.+?)\s*\[\s*(\d{1,9})\s*]|([xX])_?(\d{1,9})", name):
            stem, number = entry[1] or entry[3], int(entry[2] or entry[4])
            own, aliases = finder.named(stem), ["x", *(port.name for port in self.ports[:1])]
            if own is not None and len(tensors[own][1]) > 1 and entry[1]:
                span = tensors[own][1]
            else:
                span = range(size * (stem in ("X", *aliases[: 1 + (len(self.ports) == 1)])))
            if number < len(span) and (entry[1] or not self.names):
                return span[number : number + 1]
        known = f"; the names are {listing([each for each, _ in tensors])}" * bool(self.names)
        raise InputError(f"no input is called {name!r}: x[0] to x[{size - 1}] count them{known}")

    def _tensors(self) -> list[tuple[str, range]]:
        if self.columns:
            return [(name, range(k, k + 1)) for k, name in enumerate(self.columns)]
        return [(port.name, span) for port, span in spans(self.ports)]

    def _insists(self, titles: Sequence[str]) -> bool:
        """A model with a tensor for each column names its columns, so that others are wrong."""
        return _are_names(titles) and 1 < len(self.ports) == self.size


class _Finder:
    """Finds titles by a name, first as it is written and then as an exporter may have spelt it."""

    def __init__(self, titles: Sequence[str], source: str) -> None:
        self._titles, self._source = titles, source
        self._alike: dict[str, list[int]] = defaultdict(list)
        self._numbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for k, title in enumerate(map(_plain, titles)):
            self._alike[title].append(k)
            if entry := _NUMBERED.fullmatch(title):
                self._numbered[entry[1]].append((int(entry[2]), k))

    def named(self, name: str) -> int | None:
        alike = self._alike.get(_plain(name), [])
        found = [k for k in alike if self._titles[k] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self._source}: more than one column is named {name!r}")
        return found[0] if found else None

    def entries(self, name: str, count: int) -> list[int]:
        """Return the titles that number all of a tensor's entries, from 0 or from 1."""
        numbered = sorted(self._numbered.get(_plain(name), ()))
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
    own = (title for title in map(_plain, titles) if title not in _NO_INPUTS)
    return not all(map(_NO_REAL_NAME.fullmatch, own))


def _plain(name: str) -> str:
    """skl2onnx writes `_` for a blank or a sign, and puts one before a leading digit."""
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()
