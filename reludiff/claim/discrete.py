"""Keeping a region to the values that integer, one-hot and category inputs can take.

A network with an encoder is its model's function only at such values. So whatever `restricted`
returns holds no others: a box becomes a grid, and a region that cannot become one is refused.
"""

from __future__ import annotations

import fnmatch
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain

import numpy as np

from reludiff.claim.constraints import Halfspace
from reludiff.claim.grid import SteppedBox
from reludiff.claim.intake import Intake
from reludiff.claim.region import Box, Region, brackets, exactly
from reludiff.claim.steps import MAX_STEPS, steps_within
from reludiff.claim.sweep import Sweep
from reludiff.network import Network
from reludiff.network.features import Feature
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.text import counted, listing

_Values = range | tuple[int, ...]
_WHOLE_IN_FLOAT32 = 1 << 24


def restricted(region: Region, intake: Intake) -> Region:
    """Return the part of a region that the networks take and the rules allow."""
    size = len(region.inputs_of(region.lower)[0])
    if intake.size not in (None, size):
        raise InputError(f"the region has {size} inputs, but {intake.owner} has {intake.size}")
    whole, groups = whole_inputs(intake, size)
    if whole:
        region = _in_whole_values(region, intake._replace(features=whole))
    sums = [Halfspace(tuple((i, Fraction(1)) for i in group), Fraction(1)) for group in groups]
    halfspaces = [*sums, *(each.opposite() for each in sums)]
    if intake.rules.where:
        from reludiff.claim.conditions import halfspaces_of

        halfspaces += [h for text in intake.rules.where for h in halfspaces_of(text, intake, size)]
    if not halfspaces:
        return region
    cut = region.where(halfspaces)
    said = [f"{listing([*map(intake.name_of, group)])} are one-hot" for group in groups]
    cut.description = f"{region.description}, where {' and '.join([*said, *intake.rules.where])}"
    return cut


def whole_inputs(intake: Intake, size: int) -> tuple[dict[int, Feature], list[list[int]]]:
    """Return the inputs that the model or the rules make whole, and the one-hot groups."""
    whole = {i: feature for i, feature in intake.features.items() if feature.is_whole}
    for i in (i for text in intake.rules.integers for i in _chosen(text, intake, size)):
        whole.setdefault(i, Feature(True))
    groups = [sorted(set(_chosen(text, intake, size))) for text in intake.rules.one_hot]
    for group, text in zip(groups, intake.rules.one_hot, strict=True):
        if len(group) < 2 or any(whole.get(i, Feature()).words for i in group):
            raise InputError(f"a one-hot group needs two or more columns of numbers, not {text!r}")
        for i in group:
            accepted = tuple(v for v in (0, 1) if whole.get(i, Feature()).takes(np.array(v)))
            whole[i] = Feature(True, accepted=accepted)
    return dict(sorted(whole.items())), groups


def check_samples(rows: Floats, intake: Intake, source: str) -> None:
    """Refuse (n, inputs) samples that a region would not hold once it is restricted."""
    whole, groups = whole_inputs(intake, rows.shape[1])
    for i, feature in whole.items():
        for k in np.flatnonzero(~feature.takes(rows[:, i])):
            raise InputError(
                f"{source}: sample {k} has {rows[k, i]:.9g} for {intake.name_of(i)}, which takes "
                f"only {feature.in_words()}"
            )
    for group in groups:
        for k in np.flatnonzero(rows[:, group].sum(axis=1) != 1):
            raise InputError(
                f"{source}: in sample {k}, {listing([*map(intake.name_of, group)])} are not "
                "one-hot. If a category was dropped, make them integers whose sum is at most 1"
            )


def _chosen(text: str, intake: Intake, size: int) -> Iterator[int]:
    """Read names, patterns such as `city_*`, and numbers or ranges, with commas between them."""
    for part in [text] if text in intake.names else map(str.strip, text.split(",")):
        ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if part == "all" and part not in intake.names:
            yield from range(size)
        elif ends and part not in intake.names:
            if not int(ends[1]) <= int(ends[2] or ends[1]) < size:
                raise InputError(f"there are no inputs {part}: they run from 0 to {size - 1}")
            yield from range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        elif "*" in part and (found := set(fnmatch.filter(intake.names, part))):
            yield from (i for i, name in enumerate(intake.names) if name in found)
        else:
            yield from intake.find(part, size)


def _in_whole_values(region: Region, intake: Intake) -> Region:
    """`intake.features` are all whole."""
    if isinstance(region, Sweep):
        result = _of_sweep(region, intake)
    elif isinstance(region, SteppedBox):
        result = _of_grid(region, intake)
    elif type(region) is Region:
        result = _of_boxes(region, intake)
    else:
        for ends in (region.inputs_of(np.array([box.lower, box.upper])) for box in region.hulls):
            for own in ends:
                _check_all_taken(own, intake, dict.fromkeys(intake.features, 0), region)
        result = region
    if result is not region:
        result.outputs, result.arithmetic = region.outputs, region.arithmetic
        result.names, result.notes = region.names, tuple(dict.fromkeys(region.notes + result.notes))
    return result


def _of_boxes(region: Region, intake: Intake) -> Region:
    """A whole number lies between a box's true ends just if it lies between its inner ones."""
    boxes = region.roots
    lower, upper = ([*map(Fraction, ends.tolist())] for ends in (region.lower, region.upper))
    listed = {}
    for i in intake.features:
        spans = {range(math.ceil(b.inner[0][i]), math.floor(b.inner[1][i]) + 1) for b in boxes}
        for span in spans:
            _taken(span, intake, i)
        listed[i] = range(min(s.start for s in spans), max(s.stop for s in spans))
    steps = [Fraction(0)] * region.size
    grid = _grid((lower, upper, steps), listed, region, intake, boxes)
    if not region.constraints:
        return grid
    return grid.with_constraints([[*map(grid.on_points, own)] for own in region.constraints])


def _of_grid(region: SteppedBox, intake: Intake) -> Region:
    lower, upper, steps = region.given.values()
    listed: dict[int, _Values] = dict(region.listed)
    is_changed = False
    for i in intake.features:
        if i not in listed:
            listed[i] = _whole_values(lower[i], upper[i], steps[i])
            count = (upper[i] - lower[i]) / (steps[i] or 1) + 1
            is_changed |= _count(listed[i]) != count or (count > 1 and not steps[i])
        is_changed |= _count(_taken(listed[i], intake, i)) != _count(listed[i])
    if not is_changed:
        return region
    if region.constraints:
        raise InputError(f"{region.description}: make its inputs whole before it is constrained")
    return _grid((lower, upper, steps), listed, region, intake, region.pieces)


def _of_sweep(region: Sweep, intake: Intake) -> Region:
    """A sweep has one step for all inputs, so it serves only if that is whole, or they stay."""
    moves, whole = region.perturbation, list(intake.features)
    shape = region.samples.shape[1:]
    radii = np.broadcast_to(brackets(moves.radius_for(shape))[0], region.size)
    is_radius_alone = not (moves.brightness or moves.contrast or moves.directions is not None)
    is_clipped = moves.ends != (-math.inf, math.inf)
    if moves.step and is_radius_alone and len(region.roots) == 1 and not is_clipped:
        return _of_grid(_as_grid(region, moves.step), intake)
    if too_short := [i for i in whole if 0 < radii[i] < 1]:
        moves = moves.holding_still(too_short, shape)
        region = moves.sweep(region.samples, _uncounted(region))
    directions = moves.directions_for(shape).reshape(-1, region.size)
    is_in_steps = moves.step is not None and moves.step.denominator == 1
    strides = {
        i: int(moves.step or 0) * (is_in_steps and not (moves.contrast or directions[:, i].any()))
        for i in whole
    }
    check_samples(region.samples.reshape(-1, region.size), intake, region.description)
    for box in region.hulls:
        _check_all_taken(np.array([box.lower, box.upper]), intake, strides, region)
    return region


def _as_grid(region: Sweep, step: Fraction) -> SteppedBox:
    """Return the grid of one sample's steps."""
    shape = region.samples.shape[1:]
    radii = np.broadcast_to(np.ravel(region.perturbation.radius_for(shape)), region.size)
    reach = [int(count) * step for count in steps_within(radii.astype(float), float(step))]
    x = [Fraction(exactly(value)) for value in region.samples.ravel()]
    lower, upper = ([v + sign * r for v, r in zip(x, reach, strict=True)] for sign in (-1, 1))
    return SteppedBox(lower, upper, [step] * len(x), _uncounted(region), shape)


def _check_all_taken(
    ends: Floats, intake: Intake, strides: Mapping[int, int], region: Region
) -> None:
    """Refuse a region unless each whole input stays at a valid value, or strides between such."""
    for i, feature in intake.features.items():
        low, high = ends[:, i]
        is_whole = feature.takes(ends[:, i]).all() and (low == high or strides[i])
        values = range(int(low), int(high) + 1)
        if not is_whole or _count(_taken(values, intake, i)) != _count(values):
            raise InputError(
                f"{intake.name_of(i)} takes only {feature.in_words()}, but {region.description} "
                f"moves it from {low:g} to {high:g}: hold it still, or give the region as a box"
            )


def _grid(
    given: tuple[Sequence[Fraction], ...],
    listed: Mapping[int, _Values],
    region: Region,
    intake: Intake,
    pieces: Sequence[Box],
) -> SteppedBox:
    """Return the grid of these ends and steps, where each listed input keeps its valid values."""
    (lower, upper, steps), lists, notes, moving = map(list, given), {}, [], []
    for i, offered in listed.items():
        values = _taken(offered, intake, i) if i in intake.features else offered
        if _count(values) > MAX_STEPS:
            raise InputError(
                f"{intake.name_of(i)} runs from {values[0]} to {values[-1]}, past the limit of "
                f"{MAX_STEPS:,} whole values: split the region"
            )
        if max(-values[0], values[-1]) > _WHOLE_IN_FLOAT32:
            notes.append(
                f"{intake.name_of(i)} goes beyond {_WHOLE_IN_FLOAT32:,}, where float32 skips whole "
                "numbers. Only --arithmetic float32 covers that rounding."
            )
        if isinstance(values, range):
            lower[i], upper[i], steps[i] = map(Fraction, (values[0], values[-1], values.step))
        else:
            lists[i] = values
        moving += [i] * (_count(values) > 1 and i in intake.features)
        if _count(values) < _count(offered):
            taken = intake.features[i].in_words(lists.get(i))
            notes.append(f"In this region, {intake.name_of(i)} is only {taken}: no other is valid.")
    names = (
        listing([*map(intake.name_of, moving)]) if intake.names else counted(len(moving), "input")
    )
    description = _uncounted(region) + f", with {names} in whole values" * bool(moving)
    shape = max(region.shapes, key=len)
    grid = SteppedBox(lower, upper, steps, description, shape, lists, pieces)
    grid.names, grid.notes = region.names, tuple(notes)
    return grid


def _whole_values(lower: Fraction, upper: Fraction, step: Fraction) -> range:
    """Return the whole numbers among lower + k * step, or with no step all between the ends."""
    if not step:
        return range(math.ceil(lower), math.floor(upper) + 1)
    start = lower * step.denominator
    if start.denominator != 1:
        return range(0)
    first = lower + step * (
        -int(start) * pow(step.numerator, -1, step.denominator) % step.denominator
    )
    return range(int(first), math.floor(upper) + 1, step.numerator)


def _taken(values: _Values, intake: Intake, index: int) -> _Values:
    """Return those of these values that an input takes. There must be some."""
    feature = intake.features[index]
    if intake.pair:
        _check_b_takes(values, *intake.pair, index, intake.name_of(index))
    if not (values := _valid(values, feature)):
        raise InputError(
            f"the region leaves no value for {intake.name_of(index)}, which takes only "
            f"{feature.in_words()}"
        )
    return values


def _check_b_takes(values: _Values, a: Network, b: Network, index: int, name: str) -> None:
    """Where A answers and B fails, the two are not alike. So no region may drop such a value."""
    of_a, of_b = (network.features.get(index, Feature()) for network in (a, b))
    answered = _valid(values, of_a)
    shared = _valid(answered, of_b)
    if _count(shared) < _count(answered):
        lost = next(value for value in chain(answered[-1:], answered) if value not in shared)
        shown = of_a.words[lost] if of_a.words else lost
        raise InputError(
            f"A takes {shown!r} for {name}, but B takes only {of_b.in_words()}. To compare them on "
            'those, give a box that lists its "values"'
        )


def _valid(values: _Values, feature: Feature) -> _Values:
    if feature.accepted is not None:
        return tuple(value for value in feature.accepted if value in values)
    if isinstance(values, range):
        values = values[max(0, -((values.start - feature.least) // values.step)) :]
        return range(values.start, min(values.stop, feature.most + 1), values.step)
    return tuple(value for value in values if feature.least <= value <= feature.most)


def _count(values: _Values) -> int:
    """`len` fails on a long range."""
    if isinstance(values, range):
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def _uncounted(region: Region) -> str:
    return region.description.removesuffix(region.counted_points())
