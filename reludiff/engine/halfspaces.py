"""A region's linear constraints in the form that the core takes."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reludiff.support.arrays import Floats, Indices, round_up

if TYPE_CHECKING:
    from reludiff.claim.region import Region


class Halfspaces(NamedTuple):
    """Row r says that offset[r] + sum(weight * x[input]) >= 0, over its entries.

    Root k has the rows from `root_start[k]`, and row r the entries from `row_start[r]`.
    """

    root_start: Indices
    row_start: Indices
    input: Indices
    weight: Floats
    offset: Floats


def halfspaces_of(region: Region, free: Indices) -> Halfspaces | None:
    """Return rows on the free entries of a point that hold on all of the region.

    Each factor is rounded, or dropped with its fixed entry. What that can take from the sum
    anywhere in the root is added to the offset, exactly, and the offset is rounded up.
    """
    if not region.constraints:
        return None
    place = {i: k for k, i in enumerate(free.tolist())}
    rows, offsets = [], []
    for box, halfspaces in zip(region.roots, region.constraints, strict=True):
        for terms, threshold, _ in halfspaces:
            kept, offset = {i: float(c) for i, c in terms if i in place}, -threshold
            for i, factor in terms:
                lost = factor - Fraction(kept.get(i, 0.0))
                offset += lost * Fraction(box.upper[i] if lost > 0 else box.lower[i])
            rows.append([(place[i], weight) for i, weight in kept.items()])
            offsets.append(round_up(offset))
    entries = np.array([entry for row in rows for entry in row]).reshape(-1, 2)
    return Halfspaces(
        root_start=np.cumsum([0, *map(len, region.constraints)], dtype=np.int32),
        row_start=np.cumsum([0, *map(len, rows)], dtype=np.int32),
        input=entries[:, 0].astype(np.int32),
        weight=entries[:, 1].copy(),
        offset=np.array(offsets),
    )
