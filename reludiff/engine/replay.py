"""Turn a point that the search suspects into a counterexample, but only if it certainly is one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reludiff.arrays import Floats
from reludiff.exact import difference_reached, violating_outputs
from reludiff.network import Arithmetic, Network
from reludiff.question import Question
from reludiff.region import Box
from reludiff.result import Counterexample

__all__ = ["difference_reached", "doubt_in", "replay", "witness_candidates"]


def replay(
    a: Network,
    b: Network,
    x: Floats,
    question: Question,
    outputs: Sequence[int],
    arithmetic: Arithmetic,
    box_index: int = 0,
    doubt: Floats | float = 0.0,
) -> Counterexample | None:
    """Run both networks at x, a point of the region's box `box_index`."""
    x = np.array(x, np.float64).ravel()
    found = violating_outputs(a, b, x, question, outputs, arithmetic, box_index, doubt)
    return None if found is None else Counterexample(x, *found)


def doubt_in(box: Box) -> Floats:
    """Bound how far a witness lies from the box, in the inputs that hold no float64."""
    lower, upper = np.where(np.greater(*box.inner), (box.lower, box.upper), 0.0)
    return np.asarray(2 * (upper - lower))  # twice, in case the subtraction rounds


def witness_candidates(x: Floats, box: Box) -> list[Floats]:
    """Return points of the box near x: first one in float32 as far as the box allows, then x's own.

    A runtime can replay a float32 witness as it stands. An input that holds no float64, such as
    one fixed at 0.1, takes one of the two on either side.
    """
    lower, upper = np.where(np.greater(*box.inner), (box.lower, box.upper), box.inner)
    nearest = np.minimum(np.maximum(np.asarray(x, np.float64), lower), upper)
    with np.errstate(over="ignore"):
        single = nearest.astype(np.float32)
        inwards = np.where(single < lower, np.inf, np.where(single > upper, -np.inf, single))
        single = np.nextafter(single, inwards.astype(np.float32))
    short = np.where((lower <= single) & (single <= upper), single, nearest)
    return [nearest] if (short == nearest).all() else [short, nearest]
