"""Removing the weights or the neurons of least magnitude."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reludiff.formats.networks import Source, load
from reludiff.network import Activation, Dense, Network, Normalise, Stage, Stencil, Term
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.transforms.parameters import change_parameters, chosen_layers


def prune(
    network: Source,
    fraction: float,
    neurons: bool = False,
    layers: Sequence[int] | None = None,
    *,
    example: Any = None,
) -> Network:
    """Return a copy without the smallest weights of each layer, or without its weakest neurons.

    Weights are set to zero, so the shape stays, and so does an ONNX graph. Biases are left alone.

    Args:
        fraction: The share to remove from each layer, from 0 to 1, rounded to the nearest count.
        neurons: Cut out whole neurons of the hidden dense layers, so that the copy is narrower.
            A neuron's strength is the norm of its incoming weights and bias times the norm of its
            outgoing weights. Each layer keeps at least one.
        layers: The affine layers to prune, counted from 0. By default, all that can be.
        example: As for `load`.
    """
    if not 0 <= fraction <= 1:
        raise InputError(f"the fraction to prune must lie between 0 and 1, not {fraction}")
    network = load(network, example)
    chosen = chosen_layers(network, layers)
    name = f"{network.name} (pruned)"
    if not neurons:
        return change_parameters(network, lambda _, t: _zero_smallest(t, fraction), chosen, name)
    fixed = {layer for layer in chosen if not _can_narrow(network, network.layers[layer])}
    if fixed == chosen or (fixed and layers is not None):
        raise InputError(
            f"{network.name}: cannot cut neurons out of layer {min(fixed)}: that takes a hidden "
            "dense layer that only dense layers read; prune its weights instead"
        )
    stages = list(network.stages)
    for position in (network.layers[layer] for layer in chosen - fixed):
        weakest_first = np.argsort(_strengths(network, position), kind="stable")
        cut = min(round(fraction * len(weakest_first)), len(weakest_first) - 1)
        last = _last_position(network, position)
        stages = _keep_neurons(stages, position, last, np.sort(weakest_first[cut:]))
    return replace(network, stages=tuple(stages), name=name, model=None)


def _zero_smallest(tensor: Floats, fraction: float) -> Floats:
    if tensor.ndim == 1:
        return tensor
    smallest = np.argsort(np.abs(tensor), axis=None, kind="stable")[: round(fraction * tensor.size)]
    pruned = tensor.copy()
    pruned.flat[smallest] = 0
    return pruned


def _readers(network: Network, position: int) -> list[Term]:
    return [term for stage in network.stages for term in stage.terms if term.source == position + 1]


def _last_position(network: Network, position: int) -> int:
    """Return where a layer's neurons end: a norm's scale and shift are a stage of their own."""
    stages = network.stages
    if not isinstance(stages[position].activation, Normalise) or position + 1 == len(stages):
        return position
    readers, each = _readers(network, position), np.arange(stages[position].width)[:, None]
    is_scaling = (
        len(readers) == 1
        and tuple(readers) == stages[position + 1].terms
        and isinstance(linear := readers[0].map, Stencil)
        and np.array_equal(linear.taps[linear.taps_of], each)
    )
    return position + is_scaling


def _can_narrow(network: Network, position: int) -> bool:
    last = _last_position(network, position)
    stages, readers = network.stages[position : last + 1], _readers(network, last)
    return (
        bool(readers)
        and all(isinstance(term.map, Dense) for term in (*stages[0].terms, *readers))
        and all(_has_any_width(stage.activation) for stage in stages)
    )


def _has_any_width(activation: Activation | None) -> bool:
    if isinstance(activation, Normalise):
        return len(activation.groups) == 1
    return activation is None or all(np.size(setting) == 1 for setting in vars(activation).values())


def _strengths(network: Network, position: int) -> Floats:
    """The product is the same however a ReLU neuron's scale is shared between its two sides."""
    stage, last = network.stages[position], _last_position(network, position)
    incoming = np.hstack([stage.bias[:, None], *(term.map.weights for term in stage.terms)])
    outgoing = np.vstack([term.map.weights for term in _readers(network, last)])
    scales = _factors(network.stages[last]) if last > position else 1.0
    return np.linalg.norm(incoming, axis=1) * np.linalg.norm(outgoing * scales, axis=0)


def _factors(scaling: Stage) -> Floats:
    return scaling.terms[0].map(np.ones((1, scaling.width)))[0]


def _keep_neurons(stages: list[Stage], position: int, last: int, kept: Indices) -> list[Stage]:
    def reading_kept(term: Term) -> Term:
        if term.source != last + 1:
            return term
        return Term(term.source, Dense(term.map.weights[:, kept]))

    narrowed = [replace(other, terms=tuple(map(reading_kept, other.terms))) for other in stages]
    rows = (Term(source, Dense(linear.weights[kept])) for source, linear in stages[position].terms)
    narrowed[position] = _narrowed(stages[position], tuple(rows), kept)
    if last > position:
        scaling = Term(last, Stencil.identity(len(kept), _factors(stages[last])[kept]))
        narrowed[last] = _narrowed(stages[last], (scaling,), kept)
    return narrowed


def _narrowed(stage: Stage, terms: tuple[Term, ...], kept: Indices) -> Stage:
    activation = stage.activation
    if isinstance(activation, Normalise):
        activation = Normalise([range(len(kept))], activation.epsilon, activation.centred)
    magnitude = None if stage.bias_magnitude is None else stage.bias_magnitude[kept]
    return replace(
        stage, terms=terms, bias=stage.bias[kept], activation=activation, bias_magnitude=magnitude
    )
