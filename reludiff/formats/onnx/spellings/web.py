"""A graph's live nodes, as the search for spellings sees them ahead of the reader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import onnx

from reludiff.formats.onnx.graph import names_read
from reludiff.formats.onnx.nodes import Operator
from reludiff.formats.onnx.tensors import Array


class Web:
    """A node's *place* is its position in `nodes`, which are in the order of reading.

    Attributes:
        operator: Gives a node's entry in the table, or raises the reader's refusal.
        constant: Gives a tensor's values, or None unless they can be computed already.
        readers: For each tensor, the places of the nodes that read even its shape or its type.
    """

    def __init__(
        self,
        nodes: Sequence[onnx.NodeProto],
        outputs: Collection[str],
        operator: Callable[[onnx.NodeProto], Operator],
        constant: Callable[[str], Array | None],
    ) -> None:
        self.nodes, self.operator, self.constant = nodes, operator, constant
        self._outputs = set(outputs)
        self.producers = {name: node for node in nodes for name in node.output}
        self.readers: dict[str, set[int]] = defaultdict(set)
        for place, node in enumerate(nodes):
            for name in names_read(node):
                self.readers[name].add(place)

    def settings(self, node: onnx.NodeProto) -> dict[str, Any]:
        """Return a node's attributes, after the checks that the reader would make."""
        operator = self.operator(node)
        operator.check_operands([False] * len(node.input))
        return operator.settings(node)

    def is_private(self, places: Collection[int]) -> bool:
        """Whether only the last of these nodes gives a result that is used elsewhere."""
        inner = (self.nodes[place].output[0] for place in sorted(places)[:-1])
        return all(name not in self._outputs and self.readers[name] <= {*places} for name in inner)

    def only_reader(self, place: int) -> int | None:
        """Return the place of the one node that a node's result is for, if there is one."""
        readers = self.readers[self.nodes[place].output[0]]
        return min(readers) if len(readers) == 1 and self.is_private({place, *readers}) else None
