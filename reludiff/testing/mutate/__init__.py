"""The twelve mutation operators of LEMON (Wang et al., 2020), on ONNX models."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reludiff.support.errors import InputError
from reludiff.testing.mutate import structure, weights
from reludiff.testing.mutate.mutation import Mutation, NoPlace

if TYPE_CHECKING:
    import onnx

__all__ = ["OPERATORS", "Mutant", "check_operators", "mutate"]

# An operator edits the graph and returns what it did, in words.
OPERATORS: dict[str, Callable[[Mutation], str]] = {
    "GF": weights.add_noise,
    "WS": weights.shuffle,
    "NEB": weights.block,
    "NAI": weights.negate,
    "NS": weights.switch,
    "ARem": structure.remove_activation,
    "ARep": structure.replace_activation,
    "LR": structure.remove_layer,
    "LC": structure.copy_layer,
    "LA": structure.add_layer,
    "MLA": structure.add_layers,
    "LS": structure.switch_layers,
}


class Mutant(NamedTuple):
    model: onnx.ModelProto
    operator: str
    description: str


def check_operators(names: Iterable[str]) -> None:
    """Refuse a name that is no operator's."""
    for name in names:
        if name not in OPERATORS:
            raise InputError(f"there is no operator {name!r}: choose from {', '.join(OPERATORS)}")


def mutate(
    model: onnx.ModelProto,
    operator: str,
    rng: np.random.Generator,
    *,
    fraction: float = 0.3,
    noise: float = 0.1,
) -> Mutant | None:
    """Return a mutated copy with the same inputs and outputs, or None if the operator has no place.

    Args:
        fraction: The share of a layer that GF, WS, NEB and NAI change: rounded down, at least one.
        noise: GF's standard deviation, as a share of that of the layer's weights.
    """
    check_operators([operator])
    if not (0 < fraction <= 1 and 0 < noise < np.inf):
        raise InputError("a mutation needs a fraction above 0 and at most 1, and a positive noise")
    edit = Mutation(model, rng, fraction, noise)
    try:
        description = OPERATORS[operator](edit)
    except NoPlace:
        return None
    return Mutant(edit.finished(), operator, description)
