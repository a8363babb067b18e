"""Whether two flattenings mean the same: networks and regions meet entry by entry."""

from __future__ import annotations

import math
import re
from collections import Counter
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


def plain_name(name: str) -> str:
    """Drop case and signs. skl2onnx writes `_` for a blank or a sign, and before a first digit."""
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()


def spelt_as(ports: Sequence[Port], others: Sequence[Port]) -> list[Port]:
    """Return the ports, each under the name that one of the others has for it, if just one does."""
    own, theirs = ([plain_name(port.name) for port in each] for each in (ports, others))
    counts = Counter(own), Counter(theirs)
    names = dict(zip(theirs, (port.name for port in others), strict=True))
    return [
        port._replace(name=names[name]) if counts[0][name] == counts[1][name] == 1 else port
        for port, name in zip(ports, own, strict=True)
    ]


def order_of(a: Sequence[Port], b: Sequence[Port]) -> list[int] | None:
    """Return where B has each of A's tensors, if it has just those, and in another order."""
    places = {port.name: k for k, port in enumerate(spelt_as(b, a))}
    order = [places.get(port.name, -1) for port in a]
    return order if order != sorted(order) == [*range(len(b))] else None


def check_ports(kind: str, names: tuple[str, str], a: Sequence[Port], b: Sequence[Port]) -> None:
    """Refuse two networks' inputs, or outputs, that cannot be meant to pair in their order."""
    if not a or not b:
        return
    alike = spelt_as(b, a)
    is_shuffled = _shared_names(a, alike) != _shared_names(alike, a)
    if is_shuffled or (kind == "inputs" and _has_moved(a, alike)):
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
