"""What a model says of its inputs beyond their number: names, whole values and categories."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.network.layouts import Port
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.text import listing

if TYPE_CHECKING:
    from reludiff.network.stages import Network

MOST_WHOLE = 1 << 53  # float64 holds every whole number up to here


class Feature(NamedTuple):
    """One input that a model takes as an integer or a category, or fills in where it is missing.

    Attributes:
        is_whole: The network's stages are the model's function only at the values that it `takes`.
        least, most: What its type holds.
        accepted: In order, the only values that the model does not refuse.
        words: Of a string, what each value stands for. The last is any word that is not listed.
        fill: What the model puts in place of a NaN.
    """

    is_whole: bool = False
    least: int = -MOST_WHOLE
    most: int = MOST_WHOLE
    accepted: tuple[int, ...] | None = None
    words: tuple[str, ...] = ()
    fill: float | None = None

    def takes(self, values: Floats) -> Indices:
        """Return which of these values are valid."""
        if not self.is_whole:
            return np.ones(np.shape(values), bool)
        if self.accepted is not None:
            return np.isin(values, self.accepted)
        return np.asarray(
            (values == np.rint(values)) & (self.least <= values) & (values <= self.most)
        )

    def shown(self, value: float) -> float | int | str:
        """Return a value as the model is fed it."""
        if not (self.is_whole and self.takes(np.array(value))):
            return float(value)
        return self.words[int(value)] if self.words else int(value)

    def in_words(self, values: Sequence[int] | None = None) -> str:
        """Describe the valid values, or some of them."""
        values = self.accepted if values is None else values
        if values is not None:
            return listing([repr(self.shown(value)) for value in values])
        is_wide = self.most == MOST_WHOLE == -self.least
        return "whole numbers" + f" from {self.least} to {self.most}" * (not is_wide)


def codes_of(texts: Floats, words: Sequence[str]) -> Floats:
    """Return the values that stand for an array of strings."""
    known = {word: code for code, word in enumerate(words)}
    codes = [known.get(str(text), len(words) - 1) for text in texts.flat]
    return np.array(codes, np.float64).reshape(texts.shape)


def spans(ports: Sequence[Port]) -> Iterator[tuple[Port, range]]:
    """Yield each tensor with its entries of the flat vector."""
    start = 0
    for port in ports:
        yield port, range(start, start := start + math.prod(port.shape))


def input_names(ports: Sequence[Port]) -> tuple[str, ...]:
    """Return `age` or `obs[3]` for each entry, if the model has several inputs."""
    return tuple(
        port.name if len(span) == 1 else f"{port.name}[{k}]"
        for port, span in spans(ports if len(ports) > 1 else ())
        for k in range(len(span))
    )


def input_name(ports: Sequence[Port], index: int) -> str:
    """Return what a message calls one entry."""
    return input_names(ports)[index] if len(ports) > 1 else f"input {index}"


def check_values(network: Network, rows: Floats) -> None:
    """Refuse (n, inputs) values at which the stages are not the model's function."""
    for index, feature in network.features.items():
        for value in rows[~feature.takes(rows[:, index]), index]:
            codes = f", as their numbers {listing([*map(str, feature.accepted or ())])}"
            raise InputError(
                f"{network.name} cannot take {value:.9g} for {input_name(network.inputs, index)}: "
                f"it takes {feature.in_words()}{codes * bool(feature.words)}"
            )


def shared_features(a: Network, b: Network) -> Mapping[int, Feature]:
    """Return what both networks can take. Their sizes must agree."""
    shared = {}
    for index in sorted(a.features.keys() | b.features.keys()):
        x, y = (network.features.get(index, Feature()) for network in (a, b))
        name = input_name(a.inputs, index)
        if x.words != y.words:
            odd = sorted({*x.words} ^ {*y.words}) if x.words and y.words else []
            raise InputError(
                f"{a.name} and {b.name} do not know the same words for {name}: only one has "
                f"{listing([*map(repr, odd)]) or 'it as a string'}"
            )
        lists = [each.accepted for each in (x, y) if each.accepted is not None]
        accepted = (
            tuple(v for v in lists[0] if (x.takes(np.array(v)) & y.takes(np.array(v))))
            if lists
            else None
        )
        limits = max(x.least, y.least), min(x.most, y.most)
        fill = x.fill if x.fill == y.fill else None
        shared[index] = Feature(x.is_whole or y.is_whole, *limits, accepted, x.words, fill)
    return shared


def by_name(network: Network, x: Floats, names: Sequence[str] = ()) -> dict[str, Any] | None:
    """Return a flat input as the model is fed it, if the model or `names` name its parts.

    A tensor of several entries is a flat list.
    """
    if (
        len(network.inputs) < 2
        and not names
        and not any(f.words for f in network.features.values())
    ):
        return None
    features = network.features
    values = [features[i].shown(v) if i in features else v for i, v in enumerate(x.tolist())]
    if len(network.inputs) < 2 and names:
        return dict(zip(names, values, strict=True))
    return {
        port.name: values[span.start] if len(span) == 1 else values[span.start : span.stop]
        for port, span in spans(network.inputs)
    }
