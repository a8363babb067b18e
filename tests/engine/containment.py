"""One pass's ranges and bounds against rational evaluation of the joint form."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from reludiff.engine.search.local import bound_once
from tests.oracles import exact

ON_INPUT, ON_A, ON_B = range(3)

_SMOOTH_ORACLE_ERROR = 1e-85


class Truth(NamedTuple):
    """Exact values at one point, each as the two float64 values around it.

    `sums` is (neurons, 3, 2) like a pass's ranges, and `rows` is (rows, 2).
    """

    sums: np.ndarray
    rows: np.ndarray


def decision(index, split, side):
    return int(index) << 3 | int(split) << 1 | int(side)


def truth_at(problem, x, rng=None):
    """With `rng`, each noise takes one end of its range. Raises OverflowError past its limits."""
    shares = []
    for _ in range(2 if rng else 0):
        signs = [rng.choice([-1, 1], len(stage.bias_a)).tolist() for stage in problem.joint.stages]
        shares.append(lambda k, i, signs=signs: signs[k][i])
    a, b = exact.trace_joint(problem.joint, x, *shares, as_stated=True)
    sums_a, sums_b = (
        [*exact.fractions(x), *(z for layer in side for z in layer.sums)] for side in (a, b)
    )
    sums = [[_around(p), _around(q), _around(q - p)] for p, q in zip(sums_a, sums_b, strict=True)]
    rows = rows_at(problem.table, a[-1].values, b[-1].values)
    return Truth(np.array(sums), np.array([_around(row) for row in rows]))


def meets(truth, path, lower, upper):
    """Whether a point lies in the box that a path cuts from the root [lower, upper]."""
    ends = np.array([lower, upper])
    for step in path:
        index, split, side = step >> 3, step >> 1 & 3, step & 1
        edge = 0.5 * ends[0, index] + 0.5 * ends[1, index] if split == ON_INPUT else 0
        if split == ON_INPUT:
            ends[1 - side, index] = edge
        below, above = truth.sums[index, int(split == ON_B)]
        if below < edge if side else above > edge:
            return False
    return True


def path_to(rng, problem, truth, depth):
    """Random splits of inputs and of ReLUs, each on the side where the point lies."""
    kinds = [stage.kind for stage in problem.joint.stages for _ in stage.bias_a]
    inputs = problem.joint.input_size
    relus = inputs + np.flatnonzero(np.array(kinds) == "relu")
    candidates = [*product(range(inputs), [ON_INPUT] * 3), *product(relus, (ON_A, ON_B))]
    path = ()
    for index, split in rng.permutation(candidates)[:depth]:
        sides = [(*path, decision(index, split, side)) for side in rng.permutation(2)]
        path = next(p for p in sides if meets(truth, p, problem.lower[0], problem.upper[0]))
    return path


def assert_encloses(problem, settings, truths, path=(), root=0):
    """Make one pass, check it at each of the points, and return its ranges and bounds."""
    ranges, bounds = bound_once(problem, settings, root, path)
    table = problem.table
    is_smooth = any(stage.kind not in ("linear", "relu") for stage in problem.joint.stages)
    slack = _SMOOTH_ORACLE_ERROR * is_smooth
    for sums, rows in truths:
        holds = (ranges[..., 0] - slack <= sums[..., 0]) & (sums[..., 1] <= ranges[..., 1] + slack)
        assert holds.all(), (settings, path, np.argwhere(~holds), ranges[~holds], sums[~holds])
        if table.is_about_distance:
            assert (rows[:, 1] <= bounds + slack).all(), (settings, path, rows, bounds)
        else:
            assert (bounds[cases_met(table, rows[:, 0])] >= 0).all(), (settings, path, bounds)
    return ranges, bounds


def _around(value):
    nearest = float(value)
    return (
        nearest if nearest <= value else np.nextafter(nearest, -np.inf),
        nearest if nearest >= value else np.nextafter(nearest, np.inf),
    )


def rows_at(table, a, b):
    terms = [
        Fraction(on_a) * a[output] + Fraction(on_delta) * (b[output] - a[output])
        for output, on_a, on_delta in zip(table.output, table.on_a, table.on_delta, strict=True)
    ]
    spans = zip(table.offset, table.row_start, table.row_start[1:], strict=False)
    return [Fraction(offset) + sum(terms[start:end]) for offset, start, end in spans]


def cases_met(table, rows):
    members = np.split(np.arange(len(table.member_row)), table.case_start[1:-1])
    values, soft = rows[table.member_row], table.member_is_soft.astype(bool)
    return [
        (values[case] >= 0).all() and np.exp(-values[case][soft[case]]).sum() <= 1
        for case in members
    ]
