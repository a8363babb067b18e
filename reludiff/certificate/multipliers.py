"""Advice on a region's constraints: their best Lagrange multipliers, by the dual simplex method.

Constraints that share no input are solved apart, and each group for all rows and boxes at once.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from reludiff.certificate.trusted.halfspaces import Halfspaces
from reludiff.support.arrays import Floats, Indices

_ENTRIES_AT_ONCE = 1 << 21  # of the tableaux
_MOST_WORK = 1 << 27  # entries that the steps on one tableau may go through
_STEPS_PER_ROW = 8

# No coarser than the search's, or a thin wedge that it sees into is a mere plane here. Offsets are
# raised as they are in the bound, so an equality has more room than such a shortfall.
_LEAST_PIVOT, _LEAST_SHORTFALL = 1e-12, 2.0**-50
_FAR = 2.0**20  # along a ray that shows a box to be empty, in units of the row's largest value


def best_multipliers(
    halfspaces: Halfspaces, on_inputs: Floats, low: Floats, high: Floats
) -> Floats:
    """Return (rows, boxes, constraints) multipliers that make the bounds of some rows least."""
    weights, offsets = halfspaces.weights, halfspaces.raised_offsets(low, high)
    count, boxes, _ = on_inputs.shape
    multipliers = np.zeros((count * boxes, offsets.shape[1]))
    flat, box_of = on_inputs.reshape(count * boxes, -1), np.tile(np.arange(boxes), count)
    sizes = np.vecdot(np.abs(on_inputs), np.maximum(-low, high)).ravel()
    is_read = weights.any(axis=0)
    for rows, inputs in _groups(is_read.tobytes(), is_read.shape):
        own = weights[:, rows][..., inputs], offsets[:, rows], low[:, inputs], high[:, inputs]
        at_once = 1 + _ENTRIES_AT_ONCE // (len(rows) * (len(rows) + len(inputs)) + 1)
        for first in range(0, len(flat), at_once):
            part = slice(first, first + at_once)
            problems = (array[box_of[part]] for array in own)
            multipliers[part, rows] = _solved(flat[part, inputs], sizes[part], *problems)
    return multipliers.reshape(count, boxes, -1)


@lru_cache(maxsize=4)
def _groups(pattern: bytes, shape: tuple[int, int]) -> list[tuple[Indices, Indices]]:
    """Return the rows and the inputs of each set of constraints that hang together."""
    is_read = np.frombuffer(pattern, bool).reshape(shape)
    labels = np.arange(len(is_read))
    for readers in is_read.T[is_read.sum(axis=0) > 1]:
        labels[np.isin(labels, labels[readers])] = labels[readers].min()
    groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [(rows, np.flatnonzero(is_read[rows].any(axis=0))) for rows in groups]


def _solved(
    gains: Floats, sizes: Floats, weights: Floats, offsets: Floats, low: Floats, high: Floats
) -> Floats:
    """Maximise sum(gain * x) where h = offset + weights * x >= 0, for many problems together.

    The variables are x and then h. Each that is not in the basis stands at the end that its gain
    favours, and the multipliers are the negated gains of h. A step takes a variable that is out of
    its range to the nearer end. In the order in which their gains reach zero, others go to their
    far ends for as long as that is not enough, and the next one enters the basis.
    """
    count, rows, inputs = weights.shape
    is_high = np.hstack([gains > 0, np.zeros((count, rows), bool)])
    values = offsets + np.vecdot(weights, np.where(gains > 0, high, low)[:, None])
    mass = np.abs(offsets) + np.vecdot(np.abs(weights), np.maximum(-low, high)[:, None])
    tolerance = _LEAST_SHORTFALL * mass.max(axis=1)
    low, high = np.hstack([low, 0 * offsets]), np.hstack([high, 0 * offsets + np.inf])
    gains = np.hstack([gains, 0 * offsets])
    # Row r says: basic variable r + sum(entry * variable) over the others is constant.
    tableau = np.concatenate([-weights, np.broadcast_to(np.eye(rows), (count, rows, rows))], axis=2)
    basis = np.tile(inputs + np.arange(rows), (count, 1))

    at = np.arange(count)  # the problems that are not done
    for _ in range(min(_STEPS_PER_ROW * rows, 1 + _MOST_WORK // tableau[0].size)):
        ends = low[at[:, None], basis[at]], high[at[:, None], basis[at]]
        excess = values[at] - np.clip(values[at], *ends)
        row = np.abs(excess).argmax(axis=1)
        excess = excess[np.arange(len(at)), row]
        is_out = np.abs(excess) > tolerance[at]
        at, row, excess = at[is_out], row[is_out], excess[is_out]
        if not len(at):
            break
        each, line, side = np.arange(len(at)), tableau[at, row], np.sign(excess)[:, None]
        moves = np.where(is_high[at], -1.0, 1.0)
        helps = side * moves * line > _LEAST_PIVOT
        helps[each[:, None], basis[at]] = False
        ratios = np.where(helps, np.abs(gains[at] / line), np.inf)
        order = np.argsort(ratios, axis=1)
        widths = np.where(helps, high[at] - low[at], 0.0)
        made_up = np.take_along_axis(np.abs(line) * widths, order, 1).cumsum(axis=1)
        left = np.abs(excess)[:, None] - made_up
        is_enough = left <= tolerance[at, None]

        is_empty = ~is_enough[:, -1]
        far = _FAR * ((sizes[at] + 1) / left[:, -1] + np.where(helps, ratios, 0.0).max(axis=1))
        place = is_enough.argmax(axis=1)
        entering = order[each, place]
        gains[at] += np.where(is_empty, far, ratios[each, entering])[:, None] * side * line
        at, row, excess, line, entering, place, order, steps = (
            array[~is_empty]
            for array in (at, row, excess, line, entering, place, order, moves * widths)
        )

        each, pivots = np.arange(len(at)), line[np.arange(len(at)), entering]
        is_flipped = (np.argsort(order, axis=1) < place[:, None]) & (steps != 0)
        steps = np.where(is_flipped, steps, 0.0)
        steps[each, entering] = (excess - np.vecdot(line, steps)) / pivots
        start = np.where(is_high[at, entering], high[at, entering], low[at, entering])
        values[at] -= np.vecdot(tableau[at], steps[:, None])
        values[at, row] = start + steps[each, entering]
        is_high[at] ^= is_flipped
        is_high[at, basis[at, row]], basis[at, row] = excess > 0, entering
        line /= pivots[:, None]
        tableau[at] -= tableau[at, :, entering][..., None] * line[:, None]
        tableau[at, row] = line
    return np.nan_to_num(-gains[:, inputs:])
