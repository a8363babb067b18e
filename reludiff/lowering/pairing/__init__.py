"""Heuristics that find which neurons of two networks correspond. They affect speed alone."""

from __future__ import annotations

from reludiff.lowering import Joint, Link, Matching, PlainNetwork, join, side_by_side
from reludiff.lowering.pairing.aligned import is_aligned
from reludiff.lowering.pairing.stages import match_by_samples
from reludiff.support.arrays import Floats

__all__ = ["match", "pair", "side_by_side"]


def match(a: PlainNetwork, b: PlainNetwork, lower: Floats, upper: Floats) -> Matching:
    """Match the stages and neurons that behave alike on the box."""
    if is_aligned(a, b):
        return tuple([Link(k, k) for k in range(len(a.stages))])
    return match_by_samples(a, b, lower, upper)


def pair(a: PlainNetwork, b: PlainNetwork, lower: Floats, upper: Floats) -> Joint:
    """Return the joint form of two networks, matched for the box."""
    return join(a, b, match(a, b, lower, upper))
