"""Recognise stages that only pick entries of earlier values."""

from __future__ import annotations

import numpy as np

from reludiff.network import Clip, MaxPool, Relu, Stage, Stencil, Term
from reludiff.support.arrays import Indices


def selection(terms: tuple[Term, ...]) -> Indices | None:
    """Return which of its source's entries each sum is (-1: zero), if the terms only select."""
    if len(terms) != 1 or not isinstance(linear := terms[0].map, Stencil):
        return None
    if linear.fan_in != 1 or (linear.weights != 1).any():
        return None
    return linear.taps[linear.taps_of, 0]


def is_copy(terms: tuple[Term, ...], value: int) -> bool:
    """Whether the terms add up to just this value."""
    chosen = selection(terms)
    return (
        chosen is not None
        and terms[0].source == value
        and np.array_equal(chosen, np.arange(terms[0].map.input_size))
    )


def only_selects(stage: Stage) -> bool:
    """Whether a stage may just pass entries on. Pad and Concat put constants in its bias."""
    return isinstance(stage.activation, Relu | Clip | MaxPool | None) and all(
        selection((term,)) is not None for term in stage.terms
    )
