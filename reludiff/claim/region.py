"""The inputs that a claim covers: a box, or a union of boxes, which constraints may cut."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from reludiff.support.arrays import Floats, Indices, bracket, frozen
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.support.text import counted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reludiff.claim.constraints import Halfspace, Polytope
    from reludiff.claim.result import Parameters
    from reludiff.network import Arithmetic, Stage

Amount: TypeAlias = Fraction | float


class Box:
    """Every real x with lower <= x <= upper. The ends are flattened, and `shape` is what they had.

    Where the ends that the user means are not float64 values, `lower` and `upper` are rounded
    outwards, so that a proof covers them, and `inner` holds them rounded inwards, so that a
    counterexample stays inside.
    """

    refit: Callable[[Any], Region] | None = None  # as in a Region

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, inner: tuple[ArrayLike, ArrayLike] | None = None
    ) -> None:
        try:
            self.lower: Floats = frozen(np.ravel(lower))
            self.upper: Floats = frozen(np.ravel(upper))
            self.shape: tuple[int, ...] = max(np.shape(lower), np.shape(upper), key=len)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"a box's ends must be lists of numbers: {error}") from error
        self.inner = (frozen(inner[0]), frozen(inner[1])) if inner else (self.lower, self.upper)
        self._check()

    @classmethod
    def exact(cls, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> Box:
        """Build the box with these rational ends."""
        for i, (low, high) in enumerate(zip(lower, upper, strict=False)):
            if low > high:
                raise _empty(i, low, high)
        try:
            lows, highs = (np.reshape([*map(bracket, ends)], (-1, 2)).T for ends in (lower, upper))
        except OverflowError as error:
            raise InputError("an end of the box is too large for float64") from error
        return cls(lows[0], highs[1], (lows[1], highs[0]))

    @property
    def size(self) -> int:
        return len(self.lower)

    def reshaped(self, shape: Sequence[int]) -> Box:
        """Return the same box, known to be laid out in this shape."""
        return Box(self.lower.reshape(shape), self.upper.reshape(shape), self.inner)

    def where(self, halfspaces: Iterable[Halfspace]) -> Region:
        """Return the part of the box that meets these linear constraints."""
        return Region([self]).where(halfspaces)

    def __repr__(self) -> str:
        return f"Box({self.lower!r}, {self.upper!r})"

    def _check(self) -> None:
        if len(self.lower) != len(self.upper) or not self.size:
            raise InputError(
                "a box needs a lower and an upper end for each input, "
                f"but has {len(self.lower)} and {len(self.upper)}"
            )
        for i in np.flatnonzero(~(np.isfinite(self.lower) & np.isfinite(self.upper))):
            raise InputError(
                f"the box is unbounded: input {i} runs from {self.lower[i]} to {self.upper[i]}"
            )
        for i in np.flatnonzero(self.lower > self.upper):
            raise _empty(int(i), self.lower[i], self.upper[i])


class Region:
    """A union of boxes, with what a report says of it.

    The search splits `roots`, and a *point* is a place in one of them. Here the roots are the boxes
    and a point is an input. In a `Sweep` a point holds parameters, on a grid it counts steps, and
    there are no `boxes`. Nor are there once constraints have cut them.

    Attributes:
        outputs: The outputs that a question checks unless it names others; None means all.
        arithmetic: What a claim must hold in unless it names another, as a spec's types demand.
        has_parameters: A point holds parameters, such as a brightness, that move a sample.
        whole: On a grid, which entries of a point are whole numbers. Others are rounded to them.
        constraints: For each root, the halfspaces that its points lie in. Empty if none has any.
        names: Those of the inputs, if they are known.
        notes: How it was read, where a user may have meant something else.
        refit: If it was given by names, makes it anew for a model's inputs.
        around: The array and the perturbation, if `around` made it. The array may be a batch.
    """

    has_parameters = False
    whole: Indices | None = None
    constraints: tuple[tuple[Halfspace, ...], ...] = ()
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    refit: Callable[[Any], Region] | None = None
    around: tuple[Floats | None, Any] = (None, None)
    _polytopes: tuple[Polytope | None, ...] = ()

    def __init__(
        self,
        boxes: Sequence[Box],
        description: str = "",
        outputs: Sequence[int] | None = None,
        arithmetic: Arithmetic | None = None,
    ) -> None:
        self.boxes = self.roots = tuple(boxes)
        if not self.boxes:
            raise InputError("the region is empty: it has no box")
        if len({box.size for box in self.boxes}) > 1:
            raise InputError("the boxes of a region must have the same number of inputs")
        count = "a box" if len(self.boxes) == 1 else f"a union of {len(self.boxes)} boxes"
        self.description = description or f"{count} of {self.size} inputs"
        self.outputs = None if outputs is None else tuple(outputs)
        self.arithmetic = arithmetic

    @classmethod
    def of(cls, region: Box | Region | Sequence[Box]) -> Region:
        """Accept any of the ways to give a region."""
        if isinstance(region, Region):
            return region
        boxes = list(region) if isinstance(region, Sequence) else [region]
        if not all(isinstance(box, Box) for box in boxes):
            raise InputError("a region is a Box, a list of them, or a Region")
        return cls(boxes)

    def where(self, halfspaces: Iterable[Halfspace]) -> Region:
        """Return the part of the region whose inputs meet these linear constraints."""
        from reludiff.claim.constraints import count_of

        given = list(halfspaces)
        added, earlier = [*map(self.on_points, given)], self.constraints or [()] * len(self.roots)
        region = self.with_constraints([(*own, *added) for own in earlier])
        region.description += f", under {counted(count_of(given), 'constraint')}" * bool(given)
        return region

    def on_points(self, halfspace: Halfspace) -> Halfspace:
        """Return what a constraint on inputs says of points."""
        if self.hulls is not self.roots:
            raise InputError(f"constraints cut boxes of inputs, and not {self.description}")
        return halfspace

    def with_constraints(self, per_root: Sequence[Sequence[Halfspace]]) -> Region:
        """Return the region with these constraints on the points of each root, and no others."""
        from reludiff.claim.constraints import Polytope, check_sizes, normalised

        region = copy.copy(self)
        check_sizes(per_root, self.roots)
        whole = np.zeros(self.roots[0].size, bool) if self.whole is None else self.whole
        constraints = tuple(normalised(own, whole) for own in per_root)
        region.constraints, region._polytopes = (), ()
        if any(constraints):
            vars(region).pop("boxes", None)  # so that nothing takes them for the whole region
            region.constraints = constraints
            region._polytopes = tuple(
                Polytope(box, own, whole) if own else None
                for box, own in zip(self.roots, constraints, strict=True)
            )
        if not any(map(region.has_points, range(len(self.roots)))):
            raise InputError(f"no input of {self.description} was found that meets the constraints")
        return region

    @property
    def hulls(self) -> tuple[Box, ...]:
        """For each root, a box that holds all of its inputs."""
        return self.roots

    @property
    def size(self) -> int:
        return self.hulls[0].size

    @property
    def shapes(self) -> set[tuple[int, ...]]:
        """The layouts in which its inputs were given."""
        return {box.shape for box in self.roots}

    @property
    def lower(self) -> Floats:
        """The lower corner of the smallest box around the region."""
        return np.asarray(np.min([box.lower for box in self.hulls], axis=0))

    @property
    def upper(self) -> Floats:
        """The upper corner of the smallest box around the region."""
        return np.asarray(np.max([box.upper for box in self.hulls], axis=0))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self._sides).all())

    @property
    def point_count(self) -> float:
        """How many points the roots hold, constraints aside. Too many for a float are infinite."""
        with np.errstate(over="ignore"):
            return float(self._sides.prod(axis=1).sum())

    def counted_points(self) -> str:
        """Return words to end a description with."""
        if not self.is_finite:
            return ""
        if self.point_count < 1e15:
            return f" ({counted(int(self.point_count), 'point')})"
        return (
            f" (about 1e{np.logaddexp.reduce(np.log(self._sides).sum(1)) / np.log(10):.0f} points)"
        )

    def nearest(self, points: Floats) -> Floats:
        """Move points onto the grid, if there is one."""
        return points if self.whole is None else np.where(self.whole, np.rint(points), points)

    def values_taken(self) -> Floats | None:
        """On a small grid, return rows that hold in each column all that its input can be."""
        return None

    def stages_before(self) -> tuple[Stage, ...]:
        """Return the stages that `first_stage` reads beside the point."""
        return ()

    def first_stage(self, inputs: Floats) -> tuple[Stage, Floats] | None:
        """If a point is no input: the stage that makes these inputs of it, and its error."""
        return None

    def parts(self) -> Iterator[Region]:
        """Yield the region of each root."""
        return (self._with_constraints_of(k, Region([box])) for k, box in enumerate(self.roots))

    def definition(self) -> list[Any]:
        """Return arrays that tell it from any other region. Files store their hash."""
        boxes = [(box.lower, box.upper, *box.inner) for box in self.roots]
        return [*boxes, *self._definition_of_constraints()]

    def has_points(self, root: int) -> bool:
        """Whether a point of this root is known. Constraints may leave some roots empty."""
        polytope = self._polytope(root)
        return polytope is None or polytope.inner is not None

    def centre(self, root: int) -> Floats:
        """Return a point well inside a root: the middle of its box, unless constraints cut that."""
        box, polytope = self.roots[root], self._polytope(root)
        if polytope is None or polytope.inner is None:
            return np.asarray(box.lower / 2 + box.upper / 2)
        return polytope.inner

    def holds(self, point: Floats, root: int) -> bool:
        """Whether a point of a root's box meets the root's constraints. This is exact."""
        polytope = self._polytope(root)
        return polytope is None or polytope.holds(point)

    def settled(
        self, point: Floats, root: int, snap: Callable[[Floats], Floats] = np.asarray
    ) -> Floats | None:
        """Return a point that `holds`, near one of the root's box and as `snap` rounds it."""
        polytope = self._polytope(root)
        return snap(point) if polytope is None else polytope.settled(point, snap)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw (count, inputs) inputs: a root at random, then a uniform point in it."""
        return self.inputs_at(self.sample_points(count, rng))

    def sample_points(self, count: int, rng: np.random.Generator) -> Floats:
        roots = np.flatnonzero([*map(self.has_points, range(len(self.roots)))])
        chosen = roots[rng.integers(len(roots), size=count)]
        lower, upper = (corners[chosen] for corners in self._corners)
        share = rng.random(lower.shape)
        points = lower * (1 - share) + upper * share
        if self.whole is not None:  # an end is as likely as any other step
            points = self.nearest(points + self.whole * (share - 0.5))
        for root in np.unique(chosen).tolist() if self.constraints else ():
            if polytope := self._polytope(root):
                points[chosen == root] = polytope.sampled(points[chosen == root], rng)
        return np.asarray(np.clip(points, lower, upper))

    def root_of(self, point: Floats) -> int:
        """Return the root that holds a point, which a change of units may have moved a little."""
        lower, upper = self._corners
        with np.errstate(over="ignore"):
            outside = np.maximum(lower - point, point - upper).max(axis=1)
        homes = np.flatnonzero(outside <= 0).tolist() if self.constraints else ()
        return next((root for root in homes if self.holds(point, root)), int(outside.argmin()))

    def inputs_at(self, points: Floats) -> Floats:
        """Return the input at each row of points, but for rounding."""
        return points

    def input_at(self, point: Floats, root: int) -> tuple[Floats, Floats]:
        """Return an input, and its doubt: how far from it the region's own input may lie.

        In a box there is doubt only about inputs that hold no float64, or that an equality gives.
        """
        box = self.roots[root]
        lower, upper = np.where(np.greater(*box.inner), (box.lower, box.upper), 0.0)
        doubt = 2 * (upper - lower)  # twice, in case the subtraction rounds
        polytope = self._polytope(root)
        return point, np.maximum(doubt, polytope.doubt(point) if polytope else 0.0)

    def inputs_of(self, x: Floats) -> tuple[Floats, Floats]:
        """Return what A and B each take of an input, or of rows of them."""
        return x, x

    def parameters_at(self, point: Floats, root: int, x: Floats) -> Parameters | None:
        """Return what a result says of a point beside its input x, if the two differ."""
        return None

    def point_of(self, x: Floats, parameters: Parameters | None) -> tuple[Floats, int]:
        """Return the point and the root that a result's input came of."""
        return x, self.root_of(x)

    def name_of(self, index: int) -> str:
        """Return what an entry of a point is called."""
        return self.names[index] if self.names else f"input {index}"

    def _polytope(self, root: int) -> Polytope | None:
        return self._polytopes[root] if self._polytopes else None

    def _with_constraints_of(self, root: int, part: Region) -> Region:
        if self._polytope(root):
            vars(part).pop("boxes", None)
            part.constraints, part._polytopes = (self.constraints[root],), (self._polytopes[root],)
        return part

    def _definition_of_constraints(self) -> list[Any]:
        text = "|".join(";".join(map(str, own)) for own in self.constraints)
        return [list(text.encode())] if self.constraints else []

    @cached_property
    def _sides(self) -> Floats:
        """How many values each entry of a point takes, in each root."""
        lower, upper = self._corners
        sides = np.where(lower < upper, np.inf, 1.0)
        return sides if self.whole is None else np.where(self.whole, upper - lower + 1, sides)

    @cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        return np.array([b.lower for b in self.roots]), np.array([b.upper for b in self.roots])

    def __repr__(self) -> str:
        return f"<Region: {self.description}>"


@in_standard_mode
def box_around(
    center: Box, radius: Amount | Floats, clip: tuple[Amount, Amount] | None = None
) -> Box:
    """Return the points within `radius` of `center` in every input, and between the `clip` ends.

    The radius and the ends stand for their shortest decimals: 0.1 is one tenth. A point is the box
    `Box(x, x)`.
    """
    low, high = clip or (-math.inf, math.inf)
    if not np.all((radius >= 0) & (radius < math.inf)):
        raise InputError(f"the radius must be a finite number, zero or more, not {radius}")
    if not low <= high:
        raise InputError(f"clipping to [{low}, {high}] leaves no input")
    radii, lows, highs = brackets(radius), brackets(low), brackets(high)
    lower = np.maximum(add_down(center.lower, -radii[1]), lows[0])
    upper = np.minimum(add_up(center.upper, radii[1]), highs[1])
    for i in np.flatnonzero(lower > upper):
        raise InputError(
            f"input {i} is {center.lower[i]:g}, more than the radius outside "
            f"[{lows[0]:g}, {highs[1]:g}]"
        )
    inner_lower = np.maximum(add_up(center.inner[0], -radii[0]), lows[1])
    inner_upper = np.minimum(add_down(center.inner[1], radii[0]), highs[0])
    return Box(lower, upper, (inner_lower, inner_upper)).reshaped(center.shape)


def exactly(amount: Any) -> Amount:
    """Return what an amount stands for: a float's shortest decimal, if it is finite."""
    if isinstance(amount, Fraction):
        float(amount)  # raises OverflowError for one that is too large
        return amount
    value = float(amount)
    return Fraction(repr(value)) if math.isfinite(value) else value


def brackets(amounts: Amount | Floats) -> tuple[Any, Any]:
    """Return the float64 values on either side of an amount, or of each entry of an array."""
    if isinstance(amounts, np.ndarray):
        values, places = np.unique(amounts.ravel(), return_inverse=True)
        below, above = np.array([*map(brackets, values.tolist())]).T
        return below[places], above[places]
    amount = exactly(amounts)
    return bracket(amount) if isinstance(amount, Fraction) else (amount, amount)


def add_down(a: Floats, b: Floats | float) -> Floats:
    """The largest float64 at most a + b. Knuth's two-sum gives the rounding error exactly."""
    with np.errstate(all="ignore"):
        total = a + b
        b_part = total - a
        error = (a - (total - b_part)) + (b - b_part)
        return np.where(error >= 0, total, np.nextafter(total, -np.inf))


def add_up(a: Floats, b: Floats | float) -> Floats:
    return 0.0 - add_down(-a, -b)


def _empty(index: int, lower: object, upper: object) -> InputError:
    return InputError(f"the box is empty: input {index} has lower end {lower} above upper {upper}")
