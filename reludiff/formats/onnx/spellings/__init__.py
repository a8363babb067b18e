"""Recognising the groups of nodes that exporters write for one activation or block.

A group counts only if its inner results are used nowhere else. Any other is read node by node.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

import onnx
from onnx import helper

from reludiff.formats.onnx.builder import Signal, Tensor
from reludiff.formats.onnx.nodes import Node, Operator
from reludiff.formats.onnx.spellings import curves, norms
from reludiff.formats.onnx.spellings.forms import Form
from reludiff.formats.onnx.spellings.masks import as_masking
from reludiff.formats.onnx.spellings.tracing import traced
from reludiff.formats.onnx.spellings.web import Web
from reludiff.formats.onnx.tensors import is_float

__all__ = ["Spellings", "Web"]

_FREE = ("Identity", "Cast")  # in a form, these do nothing
_ROUNDS_ONCE = ["Greater", "Softplus", "Where"]


class Spellings:
    """The groups found so far. A group's last node gives way to one that reads the whole group."""

    def __init__(self, web: Web) -> None:
        self._web = web
        self._inner: set[int] = set()
        self._stand_ins: dict[int, tuple[onnx.NodeProto, Operator]] = {}

    def follow(self, name: str, x: Tensor) -> int:
        """Look for a group that starts at a tensor. Return how many readings of it that saves."""
        web = self._web
        if not isinstance(x, Signal) or not is_float(x.dtype):
            return 0
        for form, places in traced(web, name, x):
            if web.is_private(places) and (block := self._block(form, places, x)):
                read = Operator(partial(_read, block), 1, "first", False, {})
                self._replace(places, name, "Block", read)
                return sum([*web.nodes[place].input].count(name) for place in places) - 1
        return 0

    def is_skipped(self, place: int) -> bool:
        """Whether the node that is next to be read is an inner one of a group."""
        web, node = self._web, self._web.nodes[place]
        is_free = place not in self._inner and place not in self._stand_ins
        then = web.only_reader(place) if is_free else None
        if then is not None and (masking := as_masking(node, web.nodes[then], web)):
            (source, read), kind = masking, web.nodes[then].op_type
            self._replace(
                {place, then},
                source,
                kind,
                web.operator(web.nodes[then])._replace(read=read, varying="first"),
            )
        return place in self._inner

    def stand_in(self, place: int) -> tuple[onnx.NodeProto, Operator] | None:
        """Return what is read instead of a group's last node."""
        return self._stand_ins.get(place)

    def _block(self, form: Form, places: Collection[int], x: Signal) -> curves.Block | None:
        kinds = [self._web.nodes[place].op_type for place in places]
        count = sum(kind not in _FREE for kind in kinds)
        if x.dtype.itemsize == 2 and sorted(kinds) != _ROUNDS_ONCE:
            return None  # each node rounds, so the group is no one function
        if count <= curves.MOST_NODES and (block := curves.as_curve(form)):
            return block
        return norms.as_norm(form, self._web) if count <= norms.MOST_NODES else None

    def _replace(self, places: Collection[int], source: str, kind: str, read: Operator) -> None:
        *inner, place = sorted(places)
        last = self._web.nodes[place]
        node = helper.make_node(kind, [source], last.output, last.name)
        node.attribute.extend(last.attribute if kind == last.op_type else ())
        self._inner.update(inner)
        self._stand_ins[place] = node, read


def _read(block: curves.Block, node: Node) -> Signal:
    return block(node.builder, node.signal())
