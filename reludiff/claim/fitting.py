"""Fitting a region to the networks: its names find their inputs, and integers move in whole values.

Every claim's region passes through `fitted`, which leaves alone one that fits already.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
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
        if region.constraints and region.constraints != region.refit(Intake()).constraints:
            raise InputError(f"{region.description} is matched by name: constrain it with `where=`")
        return region.refit(intake)
    if any(box.refit for box in region.roots):
        region = _of_named_boxes(region, intake)
    return finished(region, intake.with_columns(region.names, region.description))


def finished(region: Region, intake: Intake, notes: Sequence[str] = ()) -> Region:
    """Finish a region whose inputs are in the networks' order: whole values, names and notes."""
    if (intake.names and not region.names and len(intake.names) == region.size) or notes:
        region = copy.copy(region)
        region.names = intake.names if len(intake.names) == region.size else ()
        region.notes += tuple(notes)
    if not (intake.features or any(intake.rules)):
        return region
    from reludiff.claim.discrete import restricted

    return restricted(region, intake)


def by_names(refit: Callable[[Intake], Region], description: str, may_need_model: bool) -> Region:
    """Return a region that `refit` makes anew once the networks are known.

    Until then its inputs are in the order in which they were given.
    """
    try:
        region = refit(Intake())
    except InputError as error:
        if not may_need_model:
            raise
        region = _Unfitted(description, str(error))
    region.refit = refit
    return region


class _Unfitted(Region):
    """It has columns, such as words, that mean nothing without a model."""

    def __init__(self, description: str, cause: str) -> None:
        self.description, self._cause = description, cause
        self.outputs, self.arithmetic = None, None

    @property
    def roots(self) -> NoReturn:  # type: ignore[override]
        raise InputError(f"{self.description} has no ends until it meets a model: {self._cause}")

    boxes: Any = roots


def _of_named_boxes(region: Region, intake: Intake) -> Region:
    bare = intake._replace(rules=Rules(), features={})
    parts: list[Region] = []
    for box in region.roots:
        parts.append(box.refit(bare) if box.refit else Region([box]))
        bare = bare.with_columns(parts[-1].names, parts[-1].description)
    boxes = [part.boxes[0] for part in parts]
    if region.constraints or type(region) is not Region:
        raise InputError(f"{region.description} is matched by name: constrain it with `where=`")
    is_default = region.description == Region(region.roots).description
    description = "" if is_default else region.description
    result = Region(boxes, description, region.outputs, region.arithmetic)
    result.names = bare.names
    result.notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return result
