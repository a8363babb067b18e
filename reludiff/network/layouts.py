"""Whether two flattenings mean the same: networks and regions meet entry by entry."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from reludiff.support.errors import InputError


class Port(NamedTuple):
    """One of a model's input or output tensors."""

    name: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name!r} {list(self.shape)}"


def same_layout(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether one shape only joins axes of the other, as [784] does those of [1, 28, 28].

    [3, 32, 32] and [32, 32, 3] have the same size too, but keep a pixel in different places.
    """
    return _nested(accumulate(a, mul, initial=1), accumulate(b, mul, initial=1))


def check_ports(kind: str, names: tuple[str, str], a: Sequence[Port], b: Sequence[Port]) -> None:
    """Refuse two networks' inputs, or outputs, that cannot be meant to pair in their order."""
    if not a or not b:
        return
    if _shared_names(a, b) != _shared_names(b, a) or (kind == "inputs" and _has_moved(a, b)):
        remedy = "list them in the same order"
    elif not _nested(_ends(a), _ends(b)) or not _same_layouts(a, b):
        remedy = (
            "export both with the same order and layout. If only one has the channels of its "
            "images last, name it with --channels-last"
        )
    else:
        return
    of_a, of_b = (", ".join(map(str, ports)) for ports in (a, b))
    raise InputError(
        f"{names[0]} has the {kind} {of_a}, but {names[1]} has {of_b}. "
        f"They are paired entry by entry, so {remedy}"
    )


def _shared_names(ports: Sequence[Port], others: Sequence[Port]) -> list[str]:
    names = {port.name for port in others}
    return [port.name for port in ports if port.name in names]


def _has_moved(a: Sequence[Port], b: Sequence[Port]) -> bool:
    """Whether both have as many tensors, and one of the same name ends in another place."""
    of_a, of_b = (dict(zip((x.name for x in own), _ends(own), strict=True)) for own in (a, b))
    return len(a) == len(b) and any(of_a[name] != of_b[name] for name in of_a.keys() & of_b.keys())


def _ends(ports: Sequence[Port]) -> list[int]:
    return list(accumulate(math.prod(port.shape) for port in ports))


def _same_layouts(a: Sequence[Port], b: Sequence[Port]) -> bool:
    """Compare the tensors that cover the same entries on both sides."""
    of_a, of_b = (
        {(end, math.prod(x.shape)): x.shape for end, x in zip(_ends(ports), ports, strict=True)}
        for ports in (a, b)
    )
    return all(same_layout(of_a[span], of_b[span]) for span in of_a.keys() & of_b.keys())


def _nested(a: Iterable[int], b: Iterable[int]) -> bool:
    cuts_a, cuts_b = set(a), set(b)
    return cuts_a <= cuts_b or cuts_b <= cuts_a
