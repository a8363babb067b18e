"""Numbering the words of a model's string inputs, so that a sample is all numbers."""

from __future__ import annotations

from collections import defaultdict

import onnx

from reludiff.formats.onnx.graph import live_nodes

_KEYS = {"OneHotEncoder": "cats_strings", "LabelEncoder": "keys_strings"}
_OTHER = "(other)"


def words_of(graph: onnx.GraphProto) -> dict[str, tuple[str, ...]]:
    """Return, for each string input, the words that its encoders list, and then one that none does.

    An encoder tells strings apart by its list alone, so the last word stands for all others.
    """
    strings = (v for v in graph.input if v.type.tensor_type.elem_type == onnx.TensorProto.STRING)
    inputs = [value.name for value in strings]
    if not inputs:
        return {}
    listed: dict[str, set[str]] = defaultdict(set)
    for number in reversed(live_nodes(graph, [value.name for value in graph.output])):
        node = graph.node[number]
        if node.op_type in _KEYS:
            keys = (each.strings for each in node.attribute if each.name == _KEYS[node.op_type])
            words = {text_of(key) for each in keys for key in each}
        else:
            words = set().union(*(listed[name] for name in node.output))
        for name in node.input:
            listed[name] |= words
    other = _OTHER
    while any(other in words for words in listed.values()):
        other += "'"
    return {name: (*sorted(listed[name]), other) for name in inputs}


def text_of(stored: bytes) -> str:
    """ONNX's strings are UTF-8. A file with others is refused, by a ValueError."""
    return stored.decode()
