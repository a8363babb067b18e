"""One network that computes the difference of two, B - A. No form of it rounds anything."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.claim.units import headers_differ
from reludiff.formats.networks import Source, load
from reludiff.network import Dense, Header, Network, Relu, Stage, Stencil, Term
from reludiff.network.layouts import check_ports
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.formats.onnx.editor import Graph


class _Layer(NamedTuple):
    weights: Floats
    bias: Floats


def subtract(a: Source, b: Source, artifact: bool = False, *, example: Any = None) -> Network:
    """Return a network that computes B(x) - A(x), exactly over the reals.

    Two chains of dense ReLU layers give one such chain, which any tool reads, even if they differ
    in width or depth. Other networks are laid side by side, and a last stage subtracts them.

    Args:
        artifact: Use the layout of ReluDiff's artifact, for dense chains: both output layers stay
            as they are, and one more affine layer subtracts them. The sign is still B - A.
        example: As for `load`, for both.
    """
    a, b = load(a, example), load(b, example)
    if (a.input_size, a.output_size) != (b.input_size, b.output_size):
        raise InputError(
            f"{a.name} maps {a.input_size} inputs to {a.output_size} outputs, "
            f"but {b.name} maps {b.input_size} to {b.output_size}"
        )
    for network in (a, b):
        if network.choice:
            raise InputError(f"{network.name} ends in {network.choice}: export its scores instead")
        if network.takes_whole_inputs:
            raise InputError(
                f"{network.name} takes integers or categories, which a difference cannot"
            )
    check_ports("inputs", (a.name, b.name), a.inputs, b.inputs)
    check_ports("outputs", (a.name, b.name), a.outputs, b.outputs)
    name = f"{b.name} - {a.name}"
    if _is_chain(a) and _is_chain(b):
        stages = _subtract_chains(a, b, artifact)
    elif artifact:
        raise InputError("the artifact's form takes two chains of dense ReLU layers")
    elif joined := _subtract_models(a, b, name):
        return joined
    else:
        stages = _subtract_graphs(a, b)
    header, inputs = _shared_header(a, b), a.inputs or b.inputs
    return Network(a.input_size, stages, name, header, inputs=inputs, hazards=a.hazards + b.hazards)


def _shared_header(a: Network, b: Network) -> Header | None:
    """The output's mean cancels in the difference, and the rest stays."""
    if a.header is None or b.header is None:
        return None
    if headers_differ(a, b):
        raise InputError(
            f"{a.name} and {b.name} normalise their inputs or outputs differently, "
            "so subtract them in raw units (--units raw)"
        )
    return a.header._replace(output_mean=0.0)


def _subtract_models(a: Network, b: Network, name: str) -> Network | None:
    """Join the users' own graphs if they fit, since folded constants would need float64."""
    if a.model is None or b.model is None:
        return None
    from onnx import compose, helper

    from reludiff.formats.onnx import from_model, to_model
    from reludiff.formats.onnx.editor import Graph

    sides = Graph(to_model(a)), Graph(to_model(b))
    if _signature(sides[0]) is None or _signature(sides[0]) != _signature(sides[1]):
        return None
    model, other = map(compose.add_prefix, (side.model for side in sides), ("a/", "b/"))
    model.ir_version = max(model.ir_version, other.ir_version)
    graph, second = model.graph, other.graph
    (given,), (repeated,) = Graph(model).inputs, Graph(other).inputs
    graph.node.append(helper.make_node("Identity", [given.name], [repeated.name]))
    second.input.remove(repeated)
    for part in "node", "input", "initializer", "value_info":
        getattr(graph, part).extend(getattr(second, part))
    operands = [second.output[0].name, graph.output[0].name]
    graph.node.append(helper.make_node("Sub", operands, ["difference"]))
    graph.output[0].name = "difference"
    return from_model(model, name)


def _signature(side: Graph) -> object:
    """Return what two graphs must share to be joined, or None if this one cannot be."""
    model, graph = side.model, side.model.graph
    if (
        (len(side.inputs), len(graph.output)) != (1, 1)
        or model.functions
        or graph.sparse_initializer
    ):
        return None
    versions = {entry.domain: entry.version for entry in model.opset_import}
    return versions, side.inputs[0].type, graph.output[0].type


def _subtract_graphs(a: Network, b: Network) -> tuple[Stage, ...]:
    shift, size = len(a.stages), a.output_size
    shifted = [
        replace(stage, terms=tuple(Term(k and k + shift, linear) for k, linear in stage.terms))
        for stage in b.stages
    ]
    terms = (
        Term(shift, Stencil.identity(size, -1.0)),
        Term(shift + len(b.stages), Stencil.identity(size)),
    )
    return (*a.stages, *shifted, Stage(terms, np.zeros(size), name="difference", is_layer=False))


def _is_chain(network: Network) -> bool:
    *hidden, last = network.stages
    return (
        last.activation is None
        and all(isinstance(stage.activation, Relu) for stage in hidden)
        and all(
            [(term.source, type(term.map)) for term in stage.terms] == [(k, Dense)]
            and not stage.tolerance
            for k, stage in enumerate(network.stages)
        )
    )


def _subtract_chains(a: Network, b: Network, artifact: bool) -> tuple[Stage, ...]:
    depth = max(2, len(a.stages), len(b.stages))
    pairs = list(zip(_layers(a, depth), _layers(b, depth), strict=True))
    layers = [_side_by_side(*pair, share_input=k == 0) for k, pair in enumerate(pairs)]
    if artifact:
        identity = np.eye(a.output_size)
        layers.append(_Layer(np.hstack([0 - identity, identity]), np.zeros(a.output_size)))
    else:
        layers[-2:] = _merged_ending(layers[-2], *pairs[-1])
    return tuple(
        Stage((Term(k, Dense(weights)),), bias, Relu() if k + 1 < depth else None)
        for k, (weights, bias) in enumerate(layers)
    )


def _layers(network: Network, depth: int) -> list[_Layer]:
    """Deepen a chain with layers that change nothing: relu(x) - relu(-x) = x, and relu(h) = h."""
    *hidden, last = (_Layer(stage.terms[0].map.weights, stage.bias) for stage in network.stages)
    if not hidden:
        identity = np.eye(network.output_size)
        hidden = [_Layer(np.vstack([last.weights, -last.weights]), np.r_[last.bias, -last.bias])]
        last = _Layer(np.hstack([identity, 0 - identity]), np.zeros(network.output_size))
    width = len(hidden[-1].bias)
    copies = [_Layer(np.eye(width), np.zeros(width)) for _ in range(depth - 1 - len(hidden))]
    return [*hidden, *copies, last]


def _side_by_side(a: _Layer, b: _Layer, share_input: bool) -> _Layer:
    before, after = (0, 0) if share_input else (a.weights.shape[1], b.weights.shape[1])
    rows = np.pad(a.weights, ((0, 0), (0, after))), np.pad(b.weights, ((0, 0), (before, 0)))
    return _Layer(np.vstack(rows), np.r_[a.bias, b.bias])


def _merged_ending(hidden: _Layer, a: _Layer, b: _Layer) -> list[_Layer]:
    """Subtract within the output layer.

    Where the biases' difference is no float32, A's bias hangs on a new neuron that is always 1.
    """
    weights = np.hstack([-a.weights, b.weights])
    with np.errstate(over="ignore"):
        bias = (b.bias - a.bias).astype(np.float32).astype(np.float64)
    # If the subtraction rounded, undoing it from the side of the larger operand is exact and
    # shows the loss (Dekker's Fast2Sum).
    if np.array_equal(bias + a.bias, b.bias) and np.array_equal(b.bias - bias, a.bias):
        return [hidden, _Layer(weights, bias)]
    with_one = _Layer(np.pad(hidden.weights, ((0, 1), (0, 0))), np.r_[hidden.bias, 1.0])
    return [with_one, _Layer(np.column_stack([weights, -a.bias]), b.bias)]
