"""How far a float32 execution can stray from a network's exact outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from reludiff.engine.cases import distance_table
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search.local import bound_once
from reludiff.lowering import Link, PlainStage, join, lower
from reludiff.lowering.balance import balanced, measure, multiplies, sample_points
from reludiff.network import Network, Stencil, Term
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time
from reludiff.support.floating import in_standard_mode

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@in_standard_mode
def envelope(network: Network, x: ArrayLike) -> tuple[Floats, Floats]:
    """Return (n, outputs) lower and upper ends that hold every float32 execution on the rows of x.

    An end is infinite where an execution may overflow, or leave a function's domain.
    """
    points = np.asarray(x, np.float64).reshape(-1, network.input_size)
    size, plain = network.output_size, lower(network, "float32")
    # The core gives ranges of sums, so a last stage turns the outputs into sums.
    copy = Term(len(plain.stages), Stencil.identity(size))
    plain = plain._replace(
        stages=(*plain.stages, PlainStage((copy,), np.zeros(size), "linear", None))
    )
    matching = tuple(Link(k, k) for k in range(len(plain.stages)))
    free, table = np.arange(network.input_size), distance_table([0])
    joint = join(plain, plain, matching)

    ends = np.full((len(points), size, 2), (-np.inf, np.inf))
    for row in np.flatnonzero(np.isfinite(points).all(axis=1)):
        check_time()
        point = points[row : row + 1]
        if multiplies(plain):
            with np.errstate(all="ignore"):
                frames = measure(plain, sample_points(point[0], point[0]))
                own = balanced(plain, frames, point[0], point[0])
            joint = join(own, own, matching)
        problem = Problem(joint, matching, free, point, point, table)
        ranges, _ = bound_once(problem, Settings(precise=True, depth=0), 0)
        ends[row] = ranges[-size:, 0]
    return ends[..., 0], ends[..., 1]
