"""What may happen to a sample, and the region that this makes of it."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from reludiff.claim.grid import SteppedSweep
from reludiff.claim.region import Amount, Box, Region, box_around, exactly
from reludiff.claim.steps import nearly_one_more, step_of, steps_within
from reludiff.claim.sweep import Sweep
from reludiff.network.layouts import same_layout
from reludiff.support.arrays import Floats, frozen
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode
from reludiff.support.text import counted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_DIRECTIONS = 1024


@in_standard_mode
def around(
    x: ArrayLike,
    radius: ArrayLike | Amount = 0,
    brightness: Amount = 0,
    contrast: Amount = 0,
    directions: ArrayLike | None = None,
    clip: tuple[Amount, Amount] | None = None,
    step: Amount | None = None,
) -> Region:
    """Return the region around an array. `reludiff.around` adds names, and tells the rest."""
    perturbation = Perturbation(radius, brightness, contrast, directions, clip, step)
    sample = _array(x, "the sample")
    region = perturbation.region(sample[None], "the sample")
    region.around = sample, perturbation
    return region


class Perturbation:
    """The arguments of `around`, checked. Amounts are exact, and an open end is infinite."""

    def __init__(
        self,
        radius: ArrayLike | Amount = 0,
        brightness: Amount = 0,
        contrast: Amount = 0,
        directions: ArrayLike | None = None,
        clip: tuple[Amount, Amount] | None = None,
        step: Amount | None = None,
    ) -> None:
        self.radius: Amount | Floats
        if isinstance(radius, list | tuple) or np.ndim(radius):  # type: ignore[arg-type]
            self.radius = _array(radius, "the radius")
            for i in np.flatnonzero(self.radius < 0):
                raise InputError(f"the radius of input {i} is negative: {self.radius.flat[i]:g}")
        else:
            self.radius = _amount(radius, "the radius")
        self.brightness = _amount(brightness, "the brightness")
        self.contrast = _amount(contrast, "the contrast")
        self.directions = None if directions is None else _array(directions, "the directions")
        try:
            low, high = (-math.inf, math.inf) if clip is None else map(exactly, clip)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError("clip must be two numbers: the least value, and the most") from error
        if not low <= high or low == math.inf or high == -math.inf:
            raise InputError(f"clipping to [{float(low)}, {float(high)}] leaves no input")
        self.ends = low, high
        self.step = None if step is None else self._fitting(step_of(step))

    @property
    def has_parameters(self) -> bool:
        """Whether inputs move together or in steps, so that the region is no box."""
        return bool(self.brightness or self.contrast or self.step or self.directions is not None)

    def sweep(self, samples: Floats, description: str) -> Sweep:
        """Return the region of a perturbation that `has_parameters`."""
        return (SteppedSweep if self.step else Sweep)(samples, self, description)

    def region(self, samples: Floats, name: str) -> Region:
        """Return the union over (n, ...) samples, which its description calls `name`."""
        shape, words = samples.shape[1:], self.in_words(name, samples[0].size)
        if self.has_parameters:
            return self.sweep(samples, words)
        radius = self.radius_for(shape)
        boxes = [box_around(Box(x, x), radius, self.ends) for x in samples]
        if len(np.squeeze(samples[0]).shape) < np.ndim(radius):
            boxes = [box.reshaped(np.shape(radius)) for box in boxes]
        return Region(boxes, words)

    def radius_for(self, shape: tuple[int, ...]) -> Any:
        """Return one radius, or an array with one for each input of a sample of this shape."""
        if not isinstance(self.radius, np.ndarray):
            return self.radius
        if not _fits(self.radius.shape, shape):
            raise InputError(
                f"the radii have the shape {list(self.radius.shape)}, but a sample has "
                f"{list(shape)}: give one radius for each input, in the same layout"
            )
        return np.squeeze(self.radius)

    def holding_still(self, inputs: Sequence[int], shape: tuple[int, ...]) -> Perturbation:
        """Return the same changes to samples of this shape, but no radius for some inputs."""
        own = self.radius_for(shape)
        if isinstance(own, Fraction) and exactly(float(own)) != own:  # an array holds decimals
            own = math.nextafter(float(own), math.inf)
        result = copy.copy(self)
        result.radius = np.full(np.shape(own) or math.prod(shape), own, np.float64)
        result.radius.flat[inputs] = 0
        return result

    def directions_for(self, shape: tuple[int, ...]) -> Floats:
        """Return the directions along a first axis, which a single one may have lacked."""
        directions = self.directions
        if directions is None:
            return np.zeros((0, math.prod(shape)))
        if _sides(directions.shape) in (_sides(shape), _sides([math.prod(shape)])):
            return directions[None]
        if not directions.ndim or not _fits(directions.shape[1:], shape):
            raise InputError(
                f"the directions have the shape {list(directions.shape)}, but a sample has "
                f"{list(shape)}: give them one after another, each in the sample's layout"
            )
        if len(directions) > MAX_DIRECTIONS:
            raise InputError(
                f"there are {len(directions):,} directions, and the limit is {MAX_DIRECTIONS:,}: "
                "a proof takes few, and --radius moves every input by itself"
            )
        return directions

    def terms(self) -> dict[str, Any]:
        """Return all but the arrays, as text that `values.fraction` reads back exactly."""
        return {
            "radius": None if isinstance(self.radius, np.ndarray) else _shown(self.radius),
            "brightness": _shown(self.brightness),
            "contrast": _shown(self.contrast),
            "clip": [_shown(end) for end in self.ends],
        } | ({"step": _shown(self.step)} if self.step else {})

    def in_words(self, name: str, size: int) -> str:
        """Describe the region around samples of `size` inputs."""
        low, high = map(_shown, self.ends)
        clipped = "" if self.ends == (-math.inf, math.inf) else f", clipped to [{low}, {high}]"
        clipped = (f", in steps of {_shown(self.step)}" if self.step else "") + clipped
        if isinstance(self.radius, np.ndarray):
            moved = counted(int(np.count_nonzero(self.radius)), "input")
            reach = f"a radius of up to {_shown(exactly(self.radius.max()))} on {moved}"
        else:
            reach = f"a radius of {_shown(self.radius)}" * bool(self.radius)
        count = 0 if self.directions is None else self.directions.size // max(size, 1)
        changes = [
            f"brightness +-{_shown(self.brightness)}" * bool(self.brightness),
            f"contrast +-{_shown(self.contrast)}" * bool(self.contrast),
            counted(count, "direction") * bool(count),
        ]
        if any(changes) or isinstance(self.radius, np.ndarray):
            return f"{name} with {', '.join(filter(None, [*changes, reach]))}{clipped}"
        return f"within {_shown(self.radius)} of {name}{clipped}"

    def _fitting(self, step: Fraction) -> Fraction | None:
        """Refuse a step that something cannot take. Around a single point it means nothing."""
        moves = False
        for name, given in ("radius", self.radius), ("brightness", self.brightness):
            amounts = np.ravel(np.asarray(given, np.float64))
            if (amounts := amounts[amounts > 0]).size:
                moves = True
                _check_steps(name, amounts, step)
        if not moves and (self.contrast or self.directions is not None):
            raise InputError("a step applies to a radius or a brightness, and neither is given")
        return step if moves else None


def _check_steps(name: str, amounts: Floats, step: Fraction) -> None:
    for amount in amounts[nearly_one_more(amounts, float(step))]:
        count = int(steps_within(amount, float(step)))
        raise InputError(
            f"the {name} of {amount:.9g} falls just short of {counted(count + 1, 'step')} of "
            f"{_shown(step)}: write both exactly, such as 8/255 and 1/255"
        )
    if not steps_within(amounts, float(step)).all():
        raise InputError(
            f"the {name} of {amounts.min():g} is less than one step of {_shown(step)}: give both "
            "in the units of the network's inputs"
        )


def _amount(value: Any, name: str) -> Amount:
    try:
        amount = exactly(value)
    except (TypeError, ValueError, OverflowError):
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise InputError(f"{name} must be a finite number, zero or more, not {value}")
    return amount


def _array(values: Any, name: str) -> Floats:
    try:
        array = frozen(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers, and at least one")
    return array


def _fits(shape: tuple[int, ...], sample: tuple[int, ...]) -> bool:
    return math.prod(shape) == math.prod(sample) and same_layout(shape, sample)


def _sides(shape: Any) -> list[int]:
    return [side for side in shape if side != 1]


def _shown(amount: Amount) -> str:
    """Return text that means exactly this amount. 20/255 reads better than 4/51."""
    decimal = repr(float(amount)).removesuffix(".0")
    if not isinstance(amount, Fraction) or Fraction(decimal) == amount:
        return decimal
    return f"{amount * 255}/255" if amount.denominator in (51, 85) else str(amount)
