"""Tiny ReLU networks on regions that are more than a box, whose worst case a solver can find."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox
from reludiff.claim.region import Box, Region
from reludiff.claim.untied import Untied
from reludiff.network import Network
from tests.campaign.families import pick
from tests.oracles import generators
from tests.oracles.milp import Domain

_ANY = ("epsilon", "epsilon", "bound", "each", "relative", "spec", "top-1")


@dataclass(frozen=True)
class Case:
    """`kind` is what is asked. The limit is left to the trial, which puts it beside the optimum."""

    a: Network
    b: Network
    domain: Domain
    kind: str

    def region(self):
        """The domain, as reludiff takes it."""
        box, whole, of_b, halfspaces = self.domain
        region = Region([box]) if of_b is None else Untied([box], of_b)
        if whole is not None:
            ends = ([*map(Fraction, end)] for end in (box.lower, box.upper, 1.0 * whole))
            region = SteppedBox(*ends)
        return region.where(halfspaces)


def _case(rng, inputs, kind):
    sizes = [inputs, *rng.integers(2, 5, rng.integers(1, 3)), rng.integers(2, 4)]
    a = generators.random_mlp(rng, sizes)
    b = generators.perturbed(rng, a, pick(rng, (0.01, 0.1, 0.5)))
    centre, reach = rng.integers(-8, 9, inputs) / 8, rng.integers(0, 9, inputs) / 8
    return Case(a, b, Domain(Box(centre - reach, centre + reach)), kind)


def _within(case, **fields):
    return replace(case, domain=case.domain._replace(**fields))


def _cuts(rng, box, point, count, may_be_equal=True):
    """Halfspaces with decimal factors that keep the point. Some are strict, some equalities."""
    halfspaces = []
    for _ in range(count):
        chosen = rng.permutation(box.size)[: rng.integers(1, 4)].tolist()
        terms = tuple((i, Fraction(int(pick(rng, (-30, -10, -7, 3, 10, 10))), 10)) for i in chosen)
        value = sum(c * Fraction(point[i]) for i, c in terms)
        if may_be_equal and rng.random() < 0.25:
            halfspaces += [Halfspace(terms, value), Halfspace(terms, value).opposite()]
        else:
            room = Fraction(int(pick(rng, (1, 10, 30))), 100)
            halfspaces.append(Halfspace(terms, value - room, bool(rng.random() < 0.3)))
    return halfspaces


def _inside(rng, box):
    return box.lower + (box.upper - box.lower) * rng.integers(1, 8, box.size) / 8


def constrained(rng):
    case = _case(rng, pick(rng, (2, 3, 3, 4, 9)), pick(rng, (*_ANY, "alone")))
    box = case.domain.box
    return _within(case, halfspaces=_cuts(rng, box, _inside(rng, box), rng.integers(1, 4)))


def untied(rng):
    """Some of B's inputs are its own, and mostly lie above A's or near them. B may be A."""
    case = _case(rng, int(rng.integers(1, 4)), pick(rng, _ANY))
    box, halfspaces = case.domain.box, []
    own = rng.permutation(box.size)[: rng.integers(1, 3)]
    of_b = np.arange(box.size)
    of_b[own] = box.size + np.arange(len(own))
    for i in own.tolist():
        ahead = (int(of_b[i]), Fraction(1)), (i, Fraction(-1))
        above, near = Halfspace(ahead, Fraction(0)), Halfspace(ahead, Fraction(1, 10)).opposite()
        halfspaces += pick(rng, ([], [above], [above], [above, near]))
    joined = Box(*(np.append(end, end[own]) for end in (box.lower, box.upper)))
    case = replace(case, b=case.a) if rng.random() < 0.4 else case
    return _within(case, box=joined, of_b=of_b, halfspaces=halfspaces)


def discrete(rng):
    """Whole inputs among continuous ones, with a one-hot group, other constraints, or neither."""
    group, others = pick(rng, (0, 0, 2, 3, 5)), int(rng.integers(1, 4))
    case = _case(rng, group + others, pick(rng, (*_ANY, "alone")))
    whole = (np.arange(group + others) < group + 1) | (rng.random(group + others) < 0.4)
    lower = np.where(whole, rng.integers(-2, 1, len(whole)), case.domain.box.lower)
    upper = np.where(whole, lower + rng.integers(1, 5, len(whole)), case.domain.box.upper)
    lower[:group], upper[:group] = 0, 1
    box = Box(lower, upper)
    point = np.where(whole, np.rint(_inside(rng, box)), _inside(rng, box))
    point[:group] = np.arange(group) == 0
    is_one = Halfspace(tuple((i, Fraction(1)) for i in range(group)), Fraction(1))
    halfspaces = [is_one, is_one.opposite()] * bool(group)
    halfspaces += _cuts(rng, box, point, rng.integers(2), may_be_equal=False)
    return _within(case, box=box, whole=whole, halfspaces=halfspaces)


def relative(rng):
    return _case(rng, pick(rng, (1, 2, 3, 9)), pick(rng, ("relative", "relative", "each")))


def alone(rng):
    return _case(rng, pick(rng, (1, 2, 3, 9)), "alone")
