"""Fitting a region to the networks: its names find their inputs, and integers move in whole values.

Every claim's region passes through `fitted`, which leaves alone one that fits already. A region
that was made of named data before the networks were known has a `refit`, which reads that data
again for an `Intake`. So has its box, if it is just one, since users take boxes out of regions.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from reludiff.claim.intake import Intake, Rules
from reludiff.claim.region import Box, Region
from reludiff.network import Network
from reludiff.support.errors import InputError


def fitted(region: Box | Region | Sequence[Box], a: Network, b: Network | None = None) -> Region:
    """Return the region as these networks take it.

    Raises:
        InputError: A name is missing, or an input is left with no value that both networks take.
    """
    return fitted_to(Region.of(region), Intake.of(a, b))


def fitted_to(region: Region, intake: Intake) -> Region:
    """Return the region as an intake takes it, and under that intake's rules."""
    if region.refit:
        result = _read_again(region, region.refit, intake)
    elif any(box.refit for box in region.roots):
        result = _of_named_boxes(region, intake)
    else:
        return finished(region, intake.with_columns(region.names, region.description))
    result.outputs, result.arithmetic = region.outputs, region.arithmetic
    return result


def fitted_together(regions: Iterable[Region], intake: Intake) -> list[Region]:
    """Fit regions to the same networks. If those name no inputs, the first region to do so does."""
    parts = []
    for region in regions:
        parts.append(part := fitted_to(region, intake))
        intake = intake.with_columns(part.names, part.description)
    return parts


def finished(region: Region, intake: Intake, notes: Sequence[str] = ()) -> Region:
    """Finish a region whose inputs are in the networks' order: whole values, names and notes."""
    names = intake.names if len(intake.names) == region.size else region.names
    notes = tuple(dict.fromkeys((*region.notes, *notes, *intake.notes)))
    if (names, notes) != (region.names, region.notes):
        region = copy.copy(region)
        region.names, region.notes = names, notes
    if not (intake.features or any(intake.rules)):
        return region
    from reludiff.claim.discrete import restricted

    return restricted(region, intake)


def by_names(refit: Callable[[Intake], Region], description: str, may_need_model: bool) -> Region:
    """Return a region that `refit` makes anew once the networks are known.

    Until then its inputs are in the order in which they were given.

    Args:
        may_need_model: A model may mend an error in the data, as by taking a column of words.
    """
    try:
        region = refit(Intake())
    except InputError as error:
        if not may_need_model:
            raise
        return _Unfitted(refit, description, str(error))
    region.refit = refit
    if type(region) is Region and len(region.roots) == 1 and not region.constraints:
        region.roots[0].refit = refit
    return region


class _Unfitted(Region):
    """It has columns, such as words, that mean nothing without a model. All it can do is refit."""

    def __init__(self, refit: Callable[[Intake], Region], description: str, cause: str) -> None:
        self.refit, self.description, self._cause = refit, description, cause
        self.outputs, self.arithmetic = None, None

    @property
    def roots(self) -> NoReturn:  # type: ignore[override]
        raise InputError(f"{self.description} has no ends until it meets a model: {self._cause}")

    boxes: Any = roots


def _read_again(region: Region, refit: Callable[[Intake], Region], intake: Intake) -> Region:
    if region.constraints and region.constraints != refit(Intake()).constraints:
        raise _constrained_by_place(region)
    return refit(intake)


def _of_named_boxes(region: Region, intake: Intake) -> Region:
    """Each box is put in the networks' order, and then their union is made whole and is cut."""
    if region.constraints or type(region) is not Region:
        raise _constrained_by_place(region)
    first, *others = region.roots
    is_labelled = region.description != Region(region.roots).description
    if first.refit and not others:
        result = first.refit(intake)
        result.description = region.description if is_labelled else result.description
        return result
    for i in intake.strings[:1]:
        raise InputError(
            f"{intake.name_of(i)} takes words, which a union of boxes cannot hold: ask about each"
        )
    bare = intake._replace(rules=Rules(), features={})
    parts = fitted_together((Region([box]) for box in region.roots), bare)
    result = Region([part.boxes[0] for part in parts], region.description * is_labelled)
    for part in parts:
        intake = intake.with_columns(part.names, part.description)
    return finished(result, intake, [note for part in parts for note in part.notes])


def _constrained_by_place(region: Region) -> InputError:
    return InputError(f"{region.description} is matched by name: constrain it with `where=`")
