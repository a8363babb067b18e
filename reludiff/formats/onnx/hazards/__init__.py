"""Recognising the nodes that a default onnxruntime session computes outside the float32 bounds.

Each rule names a rewrite of onnxruntime's optimiser, or a fault of the kernel that it picks. Where
its exact conditions vary with the version, the rule takes the wider ones: a false alarm costs a
proof, and a miss gives a wrong one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from reludiff.formats.onnx.builder import Tensor
from reludiff.formats.onnx.hazards import constants, halves, layers, quantisers, resizing, spellings
from reludiff.formats.onnx.hazards.wiring import DQ, HALVES, Finding, Q, Wiring, kind
from reludiff.formats.onnx.nodes import Node
from reludiff.formats.onnx.unfusing import DYNAMIC_KERNEL, INTEGER_KERNEL
from reludiff.network import Hazard
from reludiff.support.errors import InputError
from reludiff.support.text import harmless

_ANY = "*"
_RULES: tuple[tuple[str, Callable[[Wiring, Node], Finding | None]], ...] = (
    (Q, quantisers.merged_quantisers),
    (Q, quantisers.quantised_output),
    ("AveragePool", quantisers.overhanging_average),
    ("Add Mul AveragePool", quantisers.overshooting_result),
    ("Conv MatMul", halves.folded_halves),
    (_ANY, halves.unrounded_constant),
    ("Conv ConvTranspose Gemm MatMul", layers.quantised_layer),
    ("Resize Upsample", resizing.interpolation),
    ("Erf Tanh", spellings.almost_gelu),
    ("Sqrt", spellings.unrecognised_norm),
    (_ANY, constants.approximated_constant),
)
# Every hazard in float32 has one of these, or lies in a node on constants.
_SUSPECTS = {DQ, "Resize", "Upsample", "Erf", "Tanh", "Sqrt"}


def find_hazards(
    nodes: Sequence[Node], tensors: Mapping[str, Tensor], outputs: Collection[str]
) -> tuple[Hazard, ...]:
    """Return the hazards among the nodes that were read, in their order."""
    has_halves = any(x.dtype.name in HALVES for x in tensors.values())
    approximates = any(map(constants.may_be_approximated, nodes))
    if not (has_halves or approximates) and _SUSPECTS.isdisjoint(map(kind, nodes)):
        return ()
    wiring = Wiring(nodes, tensors, outputs)
    return tuple(
        _hazard(node, finding)
        for node in nodes
        if node.proto.doc_string != DYNAMIC_KERNEL  # no optimiser sees it, and it is exact
        for kinds, rule in _RULES
        if (kinds == _ANY or kind(node) in kinds.split()) and (finding := rule(wiring, node))
    )


def _hazard(node: Node, finding: Finding) -> Hazard:
    """An integer operator is its kernel. If that is at fault, no setting runs it as it was read."""
    hazard = Hazard(f"{kind(node)} {harmless(node.proto.name or node.proto.output[0])!r}", *finding)
    if node.proto.doc_string == INTEGER_KERNEL:
        raise InputError(f"its integer {hazard.node} {hazard.effect}. {hazard.remedy}")
    return hazard
