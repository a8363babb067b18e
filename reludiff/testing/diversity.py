"""How diverse a set of feature vectors is, and the greedy choice of a diverse subset.

The scores and the selection take rows that `min_max_scaled` has scaled over the whole pool, so that
the scores of different subsets can be compared.
"""

from __future__ import annotations

import bz2
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RIDGE = 1e-6  # keeps the determinant positive for duplicates, and for more rows than features
MAX_NCD_BYTES = 1 << 30  # how much one NCD may compress in all: a few minutes' work
_LEAST_GAIN = 1000 * RIDGE  # a row that gains less adds no dimension of its own
_SHORTLIST_SHARE = 32  # the greedy steps look at one row in this many


def min_max_scaled(features: ArrayLike) -> Floats:
    """Return a copy, one flat row per item, with each column scaled to [0, 1], or 0 if constant."""
    rows = np.array(features, dtype=np.float64)
    if rows.ndim < 2 or not rows.size:
        raise InputError(f"features must be one row of numbers per input, not shape {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    low = rows.min(axis=0)
    with np.errstate(all="ignore"):
        span = rows.max(axis=0) - low
    for column in np.flatnonzero(~np.isfinite(span)):
        raise InputError(f"feature {column} is NaN, infinite or too large for some input")
    rows -= low
    rows /= np.where(span > 0, span, 1)
    return rows


def geometric_diversity(rows: Floats) -> float:
    """Return log det(V V' + RIDGE * I): twice the logarithm of the volume that the rows span."""
    squares = np.linalg.svd(rows, compute_uv=False) ** 2
    return float(np.log(squares + RIDGE).sum() + (len(rows) - len(squares)) * np.log(RIDGE))


def deviation_norm(rows: Floats) -> float:
    """Return STD: the Euclidean norm of the columns' population standard deviations."""
    return float(np.linalg.norm(rows.std(axis=0)))


def compression_distance(rows: Floats, progress: Callable[[int, int], None] | None = None) -> float:
    """Return the multiset NCD of the rows, at one byte per feature, under bzip2. One row gives 0.

    The cost is cubic in the number of rows.
    """
    if rows.size * len(rows) ** 2 // 3 > MAX_NCD_BYTES:
        most = int((3 * MAX_NCD_BYTES / rows.shape[1]) ** (1 / 3))
        raise InputError(
            f"NCD takes at most {most} rows of {rows.shape[1]} features, not {len(rows)}: "
            "its cost is cubic in the rows"
        )
    items = [row.tobytes() for row in np.rint(255 * rows).astype(np.uint8)]
    alone = {item: _compressed([item]) for item in items}
    whole, largest = _compressed(items), 0.0
    while len(items) >= 2:
        without = [_compressed(items[:i] + items[i + 1 :]) for i in range(len(items))]
        largest = max(largest, (whole - min(alone[item] for item in items)) / max(without))
        whole = max(without)
        del items[without.index(whole)]
        if progress:
            progress(len(rows) - len(items), len(rows) - 1)
    return largest


def select_diverse(
    rows: Floats, count: int, progress: Callable[[int, int], None] | None = None
) -> tuple[Indices, int]:
    """Pick `count` rows. Return their indices, and how many of them each added a dimension.

    Past the rank of the rows no pick adds volume, so each is the farthest from those before it.
    """
    if not 1 <= count <= len(rows):
        raise InputError(f"cannot select {count} inputs from a pool of {len(rows)}")
    picked = _by_volume(rows, min(count, rows.shape[1]), progress)
    rank = len(picked)
    squares, distances = np.einsum("ij,ij->i", rows, rows), np.full(len(rows), np.inf)
    for k in range(count if rank < count else 0):
        if k == len(picked):
            distances[picked] = -np.inf
            picked.append(int(distances.argmax()))
        last = picked[k]
        distances = np.minimum(distances, squares - 2 * (rows @ rows[last]) + squares[last])
        if progress:
            progress(k + 1, count)
    return np.array(picked), rank


def _by_volume(rows: Floats, count: int, progress: Callable[[int, int], None] | None) -> list[int]:
    """Pick up to `count` rows, each the one that raises `geometric_diversity` most.

    With S the rows picked so far and L the Cholesky factor of S S' + RIDGE * I, adding row v
    multiplies the determinant by its gain, |v|^2 + RIDGE - |B v|^2, where B = inverse(L) S. Each
    pick adds one row to L and so to B. Only B is kept, so that memory beyond the pool is
    `count` rows, and time is linear in the pool.

    Gains only fall. So while the best gain on a shortlist beats every stale gain off it, the rest
    of the pool can wait, and is then brought up to date by one matrix product.
    """
    gains = np.einsum("ij,ij->i", rows, rows) + RIDGE
    basis = np.empty((count, rows.shape[1]))
    picked: list[int] = []
    while len(picked) < count and gains.max() >= _LEAST_GAIN:
        start = len(picked)
        unpicked = np.argsort(-gains, kind="stable")[: len(rows) - start]
        shortlist, others = np.split(unpicked, [1 + len(rows) // _SHORTLIST_SHARE])
        bar = gains[others].max(initial=_LEAST_GAIN)
        picked += shortlist[_pick(rows[shortlist], gains[shortlist], bar, basis, start)].tolist()
        shares = rows @ basis[start : len(picked)].T
        gains = np.maximum(gains - np.einsum("ij,ij->i", shares, shares), RIDGE)
        gains[picked] = -np.inf
        if progress:
            progress(len(picked), count)
    return picked


def _pick(rows: Floats, gains: Floats, bar: float, basis: Floats, filled: int) -> list[int]:
    """Pick rows while the best gain is at least `bar`, filling `basis` from row `filled` on."""
    picked: list[int] = []
    for step in range(filled, min(len(basis), filled + len(rows))):
        best = int(gains.argmax())
        if gains[best] < bar:
            break
        earlier = basis[:step]
        basis[step] = (rows[best] - (earlier @ rows[best]) @ earlier) / np.sqrt(gains[best])
        picked.append(best)
        gains = np.maximum(gains - (rows @ basis[step]) ** 2, RIDGE)
        gains[picked] = -np.inf
    return picked


def _compressed(items: Sequence[bytes]) -> int:
    return len(bz2.compress(b"".join(items)))
