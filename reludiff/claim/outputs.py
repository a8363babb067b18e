"""Which outputs a claim is about, and which epsilon goes with each."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from reludiff.claim.claim import Claim
from reludiff.claim.question import Avoids, Question, SameClass, Within
from reludiff.network import Network
from reludiff.network.features import spans
from reludiff.support.errors import InputError
from reludiff.support.text import counted


def settled_outputs(
    claim: Claim, a: Network, b: Network, chosen: Any
) -> tuple[tuple[int, ...], Question]:
    """Return the outputs as indices, and the question with one epsilon for all, or for each.

    Args:
        a, b: The networks as claimed.
        chosen: The option `outputs`: indices, names of tensors, "all" or None.
    """
    question = claim.question
    if isinstance(question, Avoids):
        if chosen is not None:
            raise InputError("the spec names its own outputs, so none can be chosen")
        constraints = [each for case in question.cases for each in case.constraints]
        chosen = sorted({j for each in constraints for j, _ in (*each.a, *each.b)})
    elif isinstance(question, Within) and question.names:
        return _by_name(question, a, b, chosen)
    elif chosen is None and claim.layer is None and not isinstance(question, SameClass):
        chosen = claim.region.outputs
    groups = _groups(chosen, a, b)
    if isinstance(question, Within) and isinstance(question.epsilon, tuple):
        if isinstance(chosen, set | frozenset):
            raise InputError(
                "with an epsilon for each output, list the outputs: a set has no order"
            )
        return _spread(question, groups)
    return tuple(dict.fromkeys(itertools.chain(*groups))), question


def _by_name(
    question: Within, a: Network, b: Network, chosen: Any
) -> tuple[tuple[int, ...], Within]:
    """A tensor that has no epsilon is left out only on request."""
    groups = [_tensor(name, a, b) for name in question.names]
    if set(itertools.chain(*groups)) != set(itertools.chain(*_groups(chosen, a, b))):
        raise InputError(
            f"there are epsilons for {', '.join(map(repr, question.names))}, but other outputs are "
            f"compared: give one for each, or choose with outputs={list(question.names)}"
        )
    return _spread(question, groups)


def _groups(chosen: Any, a: Network, b: Network) -> list[Sequence[int]]:
    """Return the indices of each thing that is chosen: an output, or a tensor of them."""
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return [span for _, span in _tensors(a)] or [range(a.output_size)]
    try:
        groups: list[Sequence[int]] = [
            _tensor(each, a, b) if isinstance(each, str) else [operator.index(each)]
            for each in ([chosen] if isinstance(chosen, str) else chosen)
        ]
    except TypeError as error:
        raise InputError(
            f"outputs must be 'all', names or a list of indices, not {chosen!r}"
        ) from error
    if not groups:
        raise InputError("no output is chosen")
    for output in itertools.chain(*groups):
        if not 0 <= output < a.output_size:
            raise InputError(f"there is no output {output}: they run from 0 to {a.output_size - 1}")
    return groups


def _tensors(network: Network) -> list[tuple[str, range]]:
    """A graph may list one tensor twice among its outputs, so a name is no key."""
    tensors = [(port.name, span) for port, span in spans(network.outputs)]
    return tensors if sum(len(span) for _, span in tensors) == network.output_size else []


def _tensor(name: str, a: Network, b: Network) -> range:
    """Either network may name it, since converters rename tensors."""
    tensors = _tensors(a) + _tensors(b)
    places = {span for own, span in tensors if own == name}
    if len(places) > 1:
        raise InputError(f"{a.name} and {b.name} have the output {name!r} in different places")
    if not places:
        names = ", ".join(map(repr, dict(tensors)))
        known = f"the outputs are {names}" if names else "none has a name here, so give indices"
        raise InputError(f"there is no output {name!r}: {known}")
    return places.pop()


def _spread(question: Within, groups: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], Within]:
    outputs, given = tuple(itertools.chain(*groups)), question.epsilons(1)
    if len(set(outputs)) < len(outputs):
        raise InputError("an output is chosen twice, and so would have two epsilons")
    if len(given) == len(groups):
        given = tuple(epsilon for epsilon, own in zip(given, groups, strict=True) for _ in own)
    if len(given) != len(outputs):
        tensors = f" in {len(groups)} tensors" * (1 < len(groups) < len(outputs))
        raise InputError(
            f"there are {counted(len(given), 'epsilon')} for {counted(len(outputs), 'output')}"
            f"{tensors}: give one for all, or one for each"
        )
    return outputs, Within(given[0] if len(set(given)) == 1 else given, question.rtol)
