"""The inputs of a test: given or drawn, and the choice of the ones that tell most."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from reludiff.claim.region import Box, Region
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.testing.diversity import min_max_scaled, select_diverse
from reludiff.testing.model import Model

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_DRAWN_VALUES = 1 << 27
_PROBES = 128
_PROBE_VALUES = 1 << 20
_LAYER_VALUES = 1 << 22
_SHORTLIST_PER_PICK = 4


def as_samples(inputs: ArrayLike, size: int | None) -> Floats:
    """Return finite (n, ...) samples. One sample may come without the first axis."""
    try:
        x = np.asarray(inputs, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the inputs must be an array of numbers: {error}") from error
    if x.size == size or x.ndim < 2:
        x = x.reshape(-1, 1) if size == 1 else x.reshape(1, -1)
    if not x.size or not np.isfinite(x).all():
        raise InputError("there must be at least one input, and every value must be finite")
    if size not in (None, x[0].size):
        raise InputError(f"the model takes {size} inputs, but the samples have shape {x.shape}")
    return x


def anywhere(model: Model) -> Box:
    """Return [-1, 1] in every input, for when nothing is known of a model's inputs."""
    if model.input_size is None:
        raise InputError(f"{model.name}: the shape of its input is open, so give some inputs")
    return Box(-np.ones(model.input_size), np.ones(model.input_size))


def drawn(region: Region | Box | Sequence[Box], count: int, seed: int) -> Floats:
    """Draw uniform points of a region."""
    region = Region.of(region)
    most = MAX_DRAWN_VALUES // region.size
    if not 1 <= count <= most:
        raise InputError(f"the number of samples must be from 1 to {most:,}, not {count}")
    return region.sample(count, np.random.default_rng(seed))


def probes(gaps: Floats, x: Floats, layer_values: int = 0) -> Indices:
    """Choose the samples on which layers are compared, the one with the widest gap first.

    Half have the widest gaps. The rest are spread evenly, for faults that the outputs hide.
    There are fewer if a sample, or the `layer_values` that come of it, are large.
    """
    room = min(_PROBE_VALUES // x[0].size, _LAYER_VALUES // max(layer_values, 1))
    count = int(np.clip(room, 8, _PROBES))
    widest, others = np.split(np.argsort(-gaps, kind="stable"), [count // 2])
    step = max(1, -(-len(others) // (count // 2)))
    return np.concatenate([widest, np.sort(others)[::step]])


def spread(x: Floats, count: int) -> Floats:
    """Return at most so many samples, evenly spaced."""
    return x[:: -(-len(x) // count)]


def most_revealing(x: Floats, scores: Floats, count: int) -> list[int]:
    """Choose `count` samples by (n, criteria) scores: each criterion's best, then diverse ones.

    The diverse ones come from a shortlist of the next best, so that no two boxes are nearly one.
    """
    ranked = list(dict.fromkeys(np.argsort(-scores, axis=0, kind="stable").ravel().tolist()))
    best = list(dict.fromkeys(scores.argmax(axis=0).tolist()))[:count]
    shortlist = ranked[: _SHORTLIST_PER_PICK * count]
    picks, _ = select_diverse(min_max_scaled(x[shortlist]), min(count, len(shortlist)))
    return list(dict.fromkeys(best + [shortlist[k] for k in picks]))[:count]
