"""Linear constraints between inputs, and points that meet them exactly."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.support.arrays import Floats, Indices, round_up
from reludiff.support.clock import check_time
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.claim.region import Box

MAX_CUT_BOXES = 1024  # in one region
MAX_HALFSPACES, MAX_TERMS = 1 << 14, 1 << 18  # in all of its boxes
MAX_SOLVING = 1 << 17  # products of fractions, to solve one box's equalities

_LARGEST = 1e100
_SWEEPS = 4  # over the constrained entries, to draw a sample
_MOST_PROGRAMS = 1000  # linear ones, to find whole entries that meet the constraints

# The shares of the way to an inner point that are tried, to bring a point inside.
_SHARES = (2.0**-50, 2.0**-40, 2.0**-30, 2.0**-22, 2.0**-16, 2.0**-10, 2.0**-5, 0.25, 0.5)


class Halfspace(NamedTuple):
    """sum(c * x[i] for i, c in terms) >= threshold, or > if strict. An equality is two of them."""

    terms: tuple[tuple[int, Fraction], ...]
    threshold: Fraction
    strict: bool = False

    def __str__(self) -> str:
        terms = " + ".join(f"{c}*x[{i}]" for i, c in self.terms)
        return f"{terms or 0} {'>' if self.strict else '>='} {self.threshold}"

    def opposite(self) -> Halfspace:
        """Return the one with <= in place of >=."""
        return Halfspace(tuple((i, -c) for i, c in self.terms), -self.threshold, self.strict)


def normalised(halfspaces: Iterable[Halfspace], whole: Indices) -> tuple[Halfspace, ...]:
    """Return the same set of points, with each entry named once and a largest factor of 1.

    A sum of whole entries is a multiple of some unit, and so its threshold rises to one too.
    """
    found = []
    for terms, threshold, strict in halfspaces:
        factors: dict[int, Fraction] = defaultdict(Fraction)
        for i, factor in terms:
            if not 0 <= i < len(whole):
                raise InputError(f"a constraint names input {i}, but there are {len(whole)}")
            factors[int(i)] += _rational(factor)
        own, least = sorted(item for item in factors.items() if item[1]), _rational(threshold)
        if own and all(whole[i] for i, _ in own):
            multiple = math.lcm(*(c.denominator for _, c in own))
            unit = Fraction(math.gcd(*(int(c * multiple) for _, c in own)), multiple)
            least = unit * (math.floor(least / unit) + 1 if strict else math.ceil(least / unit))
            strict = False
        scale = max((abs(c) for _, c in own), default=Fraction(1))
        if abs(least / scale) > _LARGEST:
            raise InputError(f"a constraint's constant is over {_LARGEST:g} times its factors")
        if own or least > 0 or (strict and least == 0):  # any other always holds
            own = [(i, c / scale) for i, c in own]
            found.append(Halfspace(tuple(own), least / scale, bool(strict)))
    return tuple(dict.fromkeys(found))


def check_sizes(per_root: Sequence[Sequence[Halfspace]], roots: Sequence[Box]) -> None:
    halfspaces = [each for own in per_root for each in own]
    if (
        sum(map(bool, per_root)) > MAX_CUT_BOXES
        or len(halfspaces) > MAX_HALFSPACES
        or sum(len(each.terms) for each in halfspaces) > MAX_TERMS
    ):
        raise InputError(
            f"the region has too many constraints: the limits are {MAX_CUT_BOXES:,} boxes that "
            f"have any, {MAX_HALFSPACES:,} inequalities and {MAX_TERMS:,} terms"
        )
    if max(np.abs([box.lower, box.upper]).max() for box in roots) > _LARGEST:
        raise InputError(f"the ends of a box with constraints must be below {_LARGEST:g}")


def count_of(halfspaces: Iterable[Halfspace]) -> int:
    """How many constraints a person would count: an equality is one."""
    return len({min(each, each.opposite()) for each in halfspaces})


class _Sum(NamedTuple):
    """constant + sum(c * x[i] for i, c in factors.items())."""

    factors: dict[int, Fraction]
    constant: Fraction

    def given(self, solved: dict[int, _Sum]) -> _Sum:
        """Return it with these entries put in."""
        factors, constant = defaultdict[int, Fraction](Fraction), self.constant
        for i, c in self.factors.items():
            own = solved.get(i) or _Sum({i: Fraction(1)}, Fraction(0))
            constant += c * own.constant
            for j, d in own.factors.items():
                factors[j] += c * d
        return _Sum({i: c for i, c in factors.items() if c}, constant)


class Polytope:
    """The points of a box that lie in some normalised halfspaces, and are whole where they must be.

    Floats seldom meet an equality. So each equality is solved for one entry, a *pivot*, and a point
    stands for the true one that has the same other entries. Its own pivots are those, rounded.
    """

    def __init__(self, box: Box, halfspaces: Sequence[Halfspace], whole: Indices) -> None:
        self._box, self._halfspaces, self._whole = box, halfspaces, whole
        # An entry whose range holds no float64, such as one fixed at 0.1, is known only roughly.
        self._is_vague = np.greater(*box.inner)
        self._lower, self._upper = np.where(self._is_vague, (box.lower, box.upper), box.inner)
        self._widths = np.where(self._is_vague, 0.0, self._upper - self._lower)
        known = set(halfspaces)
        self._equalities = {h for h in halfspaces if not h.strict and h.opposite() in known}
        self._pivots: dict[int, _Sum] = {}
        self._work = 0
        for each in halfspaces:
            if each in self._equalities and each < each.opposite():
                self._solve(self._reduced(each))
        self._rows = [(self._reduced(each), each.strict) for each in halfspaces]
        for i, (factors, constant) in self._pivots.items():
            negated = {j: -c for j, c in factors.items()}
            self._rows.append((_Sum(factors, constant - Fraction(self._lower[i])), False))
            self._rows.append((_Sum(negated, Fraction(self._upper[i]) - constant), False))

    @cached_property
    def inner(self) -> Floats | None:
        """A point far from every face, or None if none at all was found."""
        return self._deepest(self._lower, self._upper)

    def holds(self, point: Floats) -> bool:
        """Whether the point stands for one of the polytope."""
        completed = self._completed(point)
        return completed is not None and np.array_equal(completed, point)

    def doubt(self, point: Floats) -> Floats:
        """Return how far each entry lies from that of the true point, at most."""
        doubt = np.zeros(len(point))
        for i, own in self._pivots.items():
            doubt[i] = round_up(
                max(abs(end - Fraction(point[i])) for end in self._ends(own, point))
            )
        return doubt

    def settled(self, point: Floats, snap: Callable[[Floats], Floats]) -> Floats | None:
        """Return a point near this one that holds, of those that `snap` gives but for pivots."""
        candidates = (self._completed(snap(each)) for each in self._inwards(point))
        return next((each for each in candidates if each is not None), None)

    def sampled(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Draw the constrained entries anew, so that the points lie inside but for rounding.

        From the inner point, each entry in turn goes anywhere that the others leave it room for.
        """
        assert self.inner is not None
        columns: dict[int, list[tuple[int, float]]] = defaultdict(list)
        for r, (row, _) in enumerate(self._rows):
            for i, c in row.factors.items():
                columns[i].append((r, float(c)))
        points, used = points.copy(), [*columns, *self._pivots]
        points[:, used] = self.inner[used]
        slack = np.column_stack([_values(row, points) for row, _ in self._rows])
        for i in rng.permutation([i for i in columns if self._widths[i]] * _SWEEPS).tolist():
            rows, factors = map(np.array, zip(*columns[i], strict=True))
            with np.errstate(all="ignore"):
                room = points[:, i, None] - np.maximum(slack[:, rows], 0) / factors
            low = room.max(axis=1, where=factors > 0, initial=self._lower[i])
            high = room.min(axis=1, where=factors < 0, initial=self._upper[i])
            if self._whole[i]:
                low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9) + 1
            drawn = low + (high - low) * rng.random(len(points))
            drawn = np.floor(drawn) if self._whole[i] else drawn
            slack[:, rows] += (drawn - points[:, i])[:, None] * factors
            points[:, i] = drawn
        for i, own in self._pivots.items():
            points[:, i] = _values(own, points)
        points[(np.abs(points - np.rint(points))[:, self._whole] > 1e-9).any(axis=1)] = self.inner
        return np.clip(np.where(self._whole, np.rint(points), points), self._lower, self._upper)

    def _reduced(self, halfspace: Halfspace) -> _Sum:
        """Return the sum that must not be negative, in the entries that are no pivots."""
        return self._counted(_Sum(dict(halfspace.terms), -halfspace.threshold), self._pivots)

    def _counted(self, row: _Sum, solved: dict[int, _Sum]) -> _Sum:
        check_time()
        self._work += sum(len(solved[i].factors) for i in row.factors if i in solved)
        if self._work > MAX_SOLVING:
            raise InputError(
                f"the region's equalities take more than the limit of {MAX_SOLVING:,} products "
                "to solve"
            )
        return row.given(solved)

    def _solve(self, zero: _Sum) -> None:
        """Solve for the entry that can make up for most. A whole one seldom can, unless by 1s."""

        def merit(i: int) -> tuple[bool, Fraction]:
            size = abs(zero.factors[i])
            return (False, -size) if self._whole[i] else (True, size * Fraction(self._widths[i]))

        pivot = max((i for i in zero.factors if self._widths[i]), key=merit, default=None)
        if pivot is None:
            return
        scale = -1 / zero.factors[pivot]
        own = {i: c * scale for i, c in zero.factors.items() if i != pivot}
        solved = {pivot: _Sum(own, zero.constant * scale)}
        for i, earlier in self._pivots.items():
            if pivot in earlier.factors:
                self._pivots[i] = self._counted(earlier, solved)
        self._pivots |= solved

    def _ends(self, row: _Sum, point: Floats) -> tuple[Fraction, Fraction]:
        """Return the least and the most that a sum can be at the true point."""
        least = most = row.constant
        for i, c in row.factors.items():
            ends = {self._lower[i], self._upper[i]} if self._is_vague[i] else {point[i]}
            products = [c * Fraction(end) for end in ends]
            least, most = least + min(products), most + max(products)
        return least, most

    def _completed(self, point: Floats) -> Floats | None:
        """Return the point with its pivots set, if it then holds. This check is exact."""
        point = np.array(point, np.float64)
        point[list(self._pivots)] = self._lower[list(self._pivots)]
        is_in_box = (self._lower <= point) & (point <= self._upper)
        if not (is_in_box.all() and (point == np.rint(point))[self._whole].all()):
            return None
        for row, strict in self._rows:
            if (least := self._ends(row, point)[0]) < 0 or (strict and least == 0):
                return None
        for i, own in self._pivots.items():
            least, most = self._ends(own, point)
            if self._whole[i] and (least != most or least.denominator != 1):
                return None
            point[i] = float((least + most) / 2)
        return point

    def _inwards(self, point: Floats) -> Iterator[Floats]:
        """Yield the point, then ones ever nearer an inner point that has the same whole entries."""
        point = np.clip(np.where(self._whole, np.rint(point), point), self._lower, self._upper)
        yield point
        if self._whole.all():
            return
        ends = np.where(self._whole, point, (self._lower, self._upper))
        inner = self._deepest(*ends) if self._whole.any() else self.inner
        if inner is not None:
            inner = np.where(np.isin(range(len(point)), self._used), inner, point)
            for share in _SHARES:
                yield np.clip(point + share * (inner - point), self._lower, self._upper)
            yield inner

    @cached_property
    def _used(self) -> list[int]:
        return sorted({i for each in self._halfspaces for i, _ in each.terms})

    def _deepest(self, lower: Floats, upper: Floats) -> Floats | None:
        """A solver in floats proposes the point, so all that it can get wrong is to find none."""
        from scipy import sparse

        point, used = np.where(self._whole, lower, lower / 2 + upper / 2), self._used
        place = {i: k for k, i in enumerate(used)}
        moves = ~self._whole[used] & (self._widths[used] > 0)
        units = np.where(moves, self._widths[used], 1.0)  # a variable counts these from `lower`
        tops = np.where(self._whole[used], (upper - lower)[used], moves)
        depth, count = len(used), len(self._halfspaces)  # the last variable is the depth
        matrix, least = sparse.lil_array((count + 2 * depth, depth + 1)), np.zeros(count)
        for r, each in enumerate(self._halfspaces):
            at = [place[i] for i, _ in each.terms]
            row = np.array([float(c) for _, c in each.terms]) * units[at] * (tops[at] > 0)
            scale = np.abs(row).max(initial=0.0) or 1.0
            matrix[r, at] = row / scale
            matrix[r, depth] = (
                -np.abs(row[moves[at]]).sum() / scale * (each not in self._equalities)
            )
            least[r] = (each.threshold - sum(c * Fraction(lower[i]) for i, c in each.terms)) / scale
        for k in np.flatnonzero(moves).tolist():
            matrix[count + k, [k, depth]], matrix[count + depth + k, [k, depth]] = (1, -1), (-1, -1)
        floors = np.concatenate([least, np.zeros(depth), -np.ones(depth)])
        found = _highest(matrix.tocsr(), floors, np.append(tops, 0.5), self._whole[used])
        if found is None:
            return None
        steps = np.where(moves, found[:depth], np.rint(found[:depth]))
        point[used] = np.clip(lower[used] + steps * units, lower[used], upper[used])
        return self._completed(point)


def _highest(matrix: Any, floors: Floats, tops: Floats, whole: Indices) -> Floats | None:
    """Find 0 <= x <= tops with matrix @ x >= floors, these entries whole, and the last one high.

    SciPy's own search for whole numbers prints to the standard output, so this one dives.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    objective, waiting = -np.eye(1, len(tops), len(whole))[0], [np.stack([0 * tops, tops])]
    for _ in range(_MOST_PROGRAMS):
        if not waiting:
            break
        check_time()
        ends = waiting.pop()
        x = milp(objective, constraints=LinearConstraint(matrix, floors), bounds=Bounds(*ends)).x
        if x is None:
            continue
        misses = np.append(whole, False) * (x - np.rint(x))
        if abs(misses[k := np.abs(misses).argmax()]) < 1e-9:
            return np.asarray(x)
        below, above = ends.copy(), ends.copy()
        below[1, k], above[0, k] = np.floor(x[k]), np.ceil(x[k])
        halves = (above, below) if misses[k] > 0 else (below, above)  # the nearer one goes first
        waiting += [half for half in halves if half[0, k] <= half[1, k]]
    return None


def _values(row: _Sum, points: Floats) -> Floats:
    factors = np.array([*map(float, row.factors.values())])
    return np.asarray(points[:, list(row.factors)] @ factors + float(row.constant))


def _rational(number: Fraction | float) -> Fraction:
    """A float stands for its shortest decimal, as a radius does."""
    try:
        return number if isinstance(number, Fraction) else Fraction(str(number))
    except ValueError:
        raise InputError(f"a constraint needs finite numbers, not {number!r}") from None
