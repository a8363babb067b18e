"""Pools and resizes, which count towards a layer but may be at fault by themselves."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx

from reludiff.formats.onnx.editor import Graph, label
from reludiff.runtimes import Runtime, RuntimeFailure
from reludiff.runtimes.feeds import feeds_for, flat
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.testing.findings import Comparison, Node
from reludiff.testing.layer_errors import ALWAYS_ROUNDING, ALWAYS_ROUNDING_IN_16_BITS
from reludiff.testing.layer_outputs import GraphSubject, match_layers
from reludiff.testing.metrics import relative_gaps
from reludiff.testing.model import Model

_KINDS = frozenset(
    {"MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"}
    | {"ReduceMean", "ReduceMax", "Resize", "Upsample", "DepthToSpace", "SpaceToDepth"}
)
_SAMPLES = 4


def with_pools_named(
    found: Comparison, sides: Sequence[tuple[Model, Runtime]], x: Floats
) -> Comparison:
    """Name each flagged row for those of its pools that differ on the same input, if any do."""
    graphs = [Graph(m.graph) for m, _ in sides if m.network is None or m.network.model is not None]
    if len(graphs) < 2 or not any(node.op_type in _KINDS for node in graphs[1].steps):
        return found
    rows = list(found.layers)
    # A graph that cannot be cut keeps its layer's name.
    with contextlib.suppress(RuntimeFailure, InputError):
        a, b = (GraphSubject(*side) for side in sides)
        matches = match_layers(a, b, x)
        in_a, in_b = [match.a for match in matches], [match.b for match in matches]
        for k, row in enumerate(rows):
            if row.flagged and row.index in in_a:
                mine, theirs = (
                    [node for node in nodes if node.op_type in _KINDS]
                    for nodes in (a.segment(row.index, in_a), b.segment(row.index_b, in_b))
                )
                pairs = zip(mine, theirs, strict=True) if len(mine) == len(theirs) else ()
                nodes = tuple(_differing(list(pairs), graphs, [r for _, r in sides], x[:_SAMPLES]))
                name = " + ".join(map(str, nodes)) or row.name
                rows[k] = replace(row, name=name, nodes=nodes)
    return replace(found, layers=tuple(rows))


def _differing(
    pairs: Sequence[tuple[onnx.NodeProto, onnx.NodeProto]],
    graphs: Sequence[Graph],
    runtimes: Sequence[Runtime],
    x: Floats,
) -> Iterator[Node]:
    """Yield B's nodes that, on the input of A's, give another output."""
    (a, b), (first, second) = graphs, runtimes
    halves = a.computes_in_16_bits or b.computes_in_16_bits
    for mine, theirs in pairs:
        given, expected = first.tensors(a.model, x, [mine.input[0], mine.output[0]]).values()
        (own,) = second.tensors(b.model, x[:1], theirs.input[:1]).values()
        if own.shape[1:] != given.shape[1:] or {own.dtype.kind, given.dtype.kind} != {"f"}:
            continue
        feeds = {theirs.input[0]: given.astype(own.dtype)}
        alone = b.extract(theirs.output[:1], feeds)
        outputs = flat([expected]), flat(second.run(alone, feeds_for(b.model, x) | feeds))
        if outputs[0].shape == outputs[1].shape and relative_gaps(*outputs).max() > (
            ALWAYS_ROUNDING_IN_16_BITS if halves else ALWAYS_ROUNDING
        ):
            yield Node(theirs.op_type, label(theirs))
