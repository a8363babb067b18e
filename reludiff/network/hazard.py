"""A place where a runtime is known to compute something that the float32 bounds do not cover."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from reludiff.text import counted

_OTHERS = "other node"


class Hazard(NamedTuple):
    """`node` is an operator with its name, `effect` what the runtime does, `remedy` what helps."""

    node: str
    effect: str
    remedy: str


def described(hazards: Iterable[Hazard]) -> list[str]:
    """Return words for each kind of hazard, which name its first node."""
    nodes: dict[tuple[str, str], list[str]] = {}
    for node, effect, remedy in hazards:
        nodes.setdefault((effect, remedy), []).append(node)
    return [
        f"at {first}{f' and {counted(len(rest), _OTHERS)}' if rest else ''}, "
        f"a default onnxruntime session {effect}. {remedy}."
        for (effect, remedy), (first, *rest) in nodes.items()
    ]
