"""What a classifier's outputs are, and when its logits can stand for them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reludiff.claim.question import Scores
from reludiff.claim.region import Region
from reludiff.network import (
    Arithmetic,
    Clip,
    Erf,
    Exp,
    LogSoftmax,
    Network,
    Power,
    Product,
    Reciprocal,
    Sigmoid,
    Softmax,
    Softsign,
    Stage,
    Tanh,
)
from reludiff.network.activations import Activation
from reludiff.network.linear import LinearMap
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.remembering import once

# Outputs look like one distribution if they are this close to one, at every sample.
_NEARLY = 0.02

# What a probability can be written with.
_MAY_SQUASH = Clip | Tanh | Erf | Softsign | Exp | Reciprocal | Power | Product


def final_softmax(network: Network) -> tuple[Softmax | LogSoftmax | None, tuple[Stage, ...]]:
    """Return what `Network.logits` leaves off: the Softmax, and the stages that pass it on."""
    end = len(network.logits().stages)
    last = network.stages[end - 1].activation
    return (last, network.stages[end:]) if isinstance(last, Softmax | LogSoftmax) else (None, ())


def keeps_order(network: Network, arithmetic: Arithmetic) -> bool:
    """Whether the outputs rank exactly as the logits do. Rounding after a Softmax makes ties."""
    softmax, after = final_softmax(network)
    rounds = arithmetic != "real" or any(stage.activation or stage.tolerance for stage in after)
    return softmax is None or not rounds


def has_other_classes(network: Network, classes: Sequence[int]) -> bool:
    """Whether a final Softmax shares its probability with outputs beyond these."""
    softmax, _ = final_softmax(network)
    return softmax is not None and softmax.groups.shape[1] > len(classes)


def check_one_softmax(network: Network, classes: Sequence[int]) -> None:
    """Refuse classes whose scores come of separate Softmaxes, and so do not compete."""
    softmax, _ = final_softmax(network)
    if softmax and not any(set(classes) <= set(group) for group in softmax.groups.tolist()):
        raise InputError(
            f"{network.name} ends in {len(softmax.groups)} separate Softmaxes: "
            "for top-1, choose the outputs of one"
        )


def check_has_logits(network: Network) -> None:
    """Refuse to pass off as logits what a Softmax has made. Attention's is no head."""
    if final_softmax(network)[0] is None:
        for stage in _outside_attention(network):
            if isinstance(stage.activation, Softmax | LogSoftmax):
                raise InputError(
                    f"{network.name}: its {type(stage.activation).__name__} cannot be left off, "
                    "since it is not the whole output: for logits, export it without that"
                )


def _outside_attention(network: Network) -> list[Stage]:
    """Return the stages that reach the output other than through a product and then a layer."""
    paths = {(len(network.stages), False)}  # a value, and whether a layer comes after it
    found = []
    for value, stage in reversed(list(enumerate(network.stages, 1))):
        for before_layer in (False, True):
            if (value, before_layer) in paths:
                found.append(stage)
                is_weighed = before_layer or stage.is_layer
                if not (is_weighed and isinstance(stage.activation, Product)):
                    paths.update((term.source, is_weighed) for term in stage.terms)
    return found


def scores_of(
    network: Network, region: Region, classes: Sequence[int], stated: Scores | None
) -> Scores:
    """Tell what a network's outputs are, from its last stages and from some of its values.

    Probabilities must never pass for logits: their own softmax is never confident, so that any
    claim about where A is confident would hold. Where signs disagree, the user has to say.
    """
    softmax, _ = final_softmax(network)
    if softmax:
        known: Scores = "probabilities" if isinstance(softmax, Softmax) else "log-probabilities"
        if stated not in (None, known):
            raise InputError(
                f"{network.name} ends in {type(softmax).__name__}, so its scores are {known}, "
                f"and not {stated}"
            )
        return known
    if stated:
        return stated
    head = _head(network, classes)
    squashes = any(isinstance(step, Sigmoid | Softmax | LogSoftmax) for step in head)
    rows, rng = network.affordable_rows(256), np.random.default_rng(0)
    y = once((scores_of, network), lambda: network(region.sample(rows, rng)))
    adds_up = _is_distribution(y) or _is_distribution(y[:, classes])
    if isinstance(head[0], Sigmoid) or (squashes and adds_up):
        return "probabilities"
    if squashes:
        doubt = "are made from a Sigmoid or a Softmax"
    elif adds_up:
        doubt = "add up to 1 with no Softmax"
    elif any(isinstance(step, _MAY_SQUASH) for step in head) and _are_shares(y[:, classes]):
        doubt = "are made from a Clip, a Tanh or the like, and lie between 0 and 1"
    else:
        return "logits"
    raise InputError(
        f"{network.name}: a confidence needs to know what its outputs are, and they {doubt}: "
        "give --scores probabilities, log-probabilities or logits"
    )


def _head(network: Network, classes: Sequence[int]) -> list[Activation | None]:
    """Return the activations from these outputs back to the last layer of each branch."""
    last = network.stages[-1]
    terms = () if last.is_layer else last.terms
    if last.activation is None:  # it may join the outputs of several heads
        terms = tuple(term for term in terms if _reaches(term.map, classes))
    head, sources = [last.activation], {term.source for term in terms}
    for value, stage in reversed(list(enumerate(network.stages, 1))):
        if value in sources:
            head.append(stage.activation)
            sources.update(term.source for term in stage.terms if not stage.is_layer)
    return head


def _reaches(linear: LinearMap, outputs: Sequence[int]) -> bool:
    return linear.fan_in > 1 or bool(linear(np.ones((1, linear.input_size)))[:, outputs].any())


def _are_shares(y: Floats) -> bool:
    return bool(y.min() > -_NEARLY and y.max() < 1 + _NEARLY)


def _is_distribution(y: Floats) -> bool:
    return bool(y.min() > -_NEARLY and np.abs(y.sum(axis=1) - 1).max() < _NEARLY)
