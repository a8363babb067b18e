"""Specialise a plain network to a box: inputs that the box fixes become part of the biases."""

from __future__ import annotations

import numpy as np

from reludiff.lowering import float32
from reludiff.lowering.form import Noise, PlainNetwork, PlainStage
from reludiff.lowering.noise import FLOOR, absolute_map, dot_error, error, in_turn, padded
from reludiff.network import Dense, LinearMap, Stencil, Term
from reludiff.network.stages import is_copy
from reludiff.support.arrays import Floats, Indices
from reludiff.support.remembering import remembered

_FIXED_WIDTH = 2.0**-50  # an input narrower than this share of its size is a few ulps wide


def restrict(plain: PlainNetwork, lower: Floats, upper: Floats) -> tuple[PlainNetwork, Indices]:
    """Return a network of the free inputs alone, valid on the box, and those inputs' indices.

    Which inputs are free depends on the box alone, and at least one is.
    """
    with np.errstate(all="ignore"):
        if plain.stages[0].noise:
            plain = _without_input_rounding(plain, np.maximum(np.abs(lower), np.abs(upper)))
        is_free = upper - lower > _FIXED_WIDTH * np.abs(upper)
        free = is_free.nonzero()[0]
        if len(free) == plain.input_size:
            return plain, free
        if not len(free):
            is_free[0] = True
            free = is_free.nonzero()[0]
        point = np.where(is_free, 0.0, lower)
        width = np.where(is_free, 0.0, upper - lower)
        stages = tuple(_folded(stage, free, point, width) for stage in plain.stages)
    return PlainNetwork(len(free), stages), free


def _folded(stage: PlainStage, free: Indices, point: Floats, width: Floats) -> PlainStage:
    """Move the fixed inputs, which lie within `width` of `point`, into the stage's bias.

    The new bias errs by the rounding of its dot products and by abs(weights) @ width. The terms
    that left still count towards the stage's own noise, through `bias_magnitude`.
    """
    maps = [linear for source, linear in stage.terms if source == 0]
    if not maps:
        return stage
    bias = sum((linear(point[None])[0] for linear in maps), stage.bias)
    sizes = np.stack([padded(np.abs(point) + width), padded(width)])
    size, drift = sum((absolute_map(linear, sizes) for linear in maps), np.zeros((2, 1)))
    rounding = dot_error(sum(linear.fan_in + 1 for linear in maps)) * (size + np.abs(stage.bias))
    noise = error(bias, absolute=padded(rounding + drift))
    if stage.noise:
        magnitude = padded(stage.noise.bias_magnitude + size)
        noise = in_turn(noise, stage.noise._replace(bias_magnitude=magnitude))
    terms = tuple(Term(0, _on_inputs(t.map, free)) if t.source == 0 else t for t in stage.terms)
    return stage._replace(terms=terms, bias=bias, noise=noise)


def _on_inputs(linear: LinearMap, kept: Indices) -> LinearMap:
    if isinstance(linear, Dense):
        return Dense(linear.weights[:, kept])
    position = np.full(linear.input_size + 1, -1)
    position[kept] = np.arange(len(kept))
    taps = position[linear.taps]
    return Stencil(linear.weights, taps, linear.kernel_of, linear.taps_of, len(kept))


def _without_input_rounding(plain: PlainNetwork, sizes: Floats) -> PlainNetwork:
    """Hand the noise of a first stage that only rounds the input to float32 on to its readers.

    That stage is there to catch an input that overflows, which the box now rules out. Coarser
    roundings keep their stage: one error per input is tighter than one per reading neuron.
    """
    first, *rest = plain.stages
    noise = first.noise
    if not (
        noise
        and rest
        and not any(s.starts_product and t.source == 1 for s in rest for t in s.terms)
        and first.kind == "linear"
        and is_copy(first.terms, 0)
        and not first.bias.any()
        and not noise.of_terms
        and noise.of_sum <= 2 * float32.UNIT
        and noise.absolute.max() <= 2 * float32.TINY
        and padded(sizes + noise.bias_magnitude).max() < min(noise.sum_limit, noise.terms_limit)
    ):
        return plain
    return _without_first_stage(plain)


@remembered
def _without_first_stage(plain: PlainNetwork) -> PlainNetwork:
    first, *rest = plain.stages
    assert first.noise
    return plain._replace(stages=tuple(_reading_input(stage, first.noise) for stage in rest))


def _reading_input(stage: PlainStage, rounding: Noise) -> PlainStage:
    """Renumber a stage's sources now that value 1, the rounded input, is gone."""
    noise = stage.noise
    maps = [linear for source, linear in stage.terms if source == 1]
    if maps:
        flushed = sum((absolute_map(m, rounding.absolute[None])[0] for m in maps), np.array(FLOOR))
        inherited = error(stage.bias, of_terms=rounding.of_sum, absolute=padded(flushed))
        noise = in_turn(inherited, noise) if noise else inherited
    terms = tuple(Term(max(source - 1, 0), linear) for source, linear in stage.terms)
    return stage._replace(terms=terms, noise=noise)
