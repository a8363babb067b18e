"""Regions around samples, whose columns, radii and directions are matched by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from reludiff.claim import perturbation
from reludiff.claim.fitting import by_names, finished
from reludiff.claim.intake import Intake
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.region import Amount, Region
from reludiff.formats.changes import read_values
from reludiff.formats.samples import find_samples
from reludiff.formats.sources import Held, name_of
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import is_path
from reludiff.support.floating import in_standard_mode

_ARRAYS = ("radius", "directions")


@in_standard_mode
def around(
    x: Any,
    radius: Any = 0,
    brightness: Amount = 0,
    contrast: Amount = 0,
    directions: Any = None,
    clip: tuple[Amount, Amount] | None = None,
    step: Amount | None = None,
) -> Region:
    """Return the inputs that one sample can turn into. The changes add up, and the clip is last.

    An amount is a `Fraction`, or a float that stands for its shortest decimal: 0.1 is one tenth.

    Args:
        x: An array. It may also name its columns or tensors, as a mapping or a row of a DataFrame,
            and so may `radius` and `directions`. Names are matched once the region meets a model.
        radius: How far each input may move by itself: one number, or one for each input.
        brightness: One value from `-brightness` to `brightness` is added to every input.
        contrast: Each input's distance from the sample's mean is scaled by one factor from
            `1 - contrast` to `1 + contrast`.
        directions: Arrays of the sample's shape. Each is added, times a factor from -1 to 1.
        clip: The least and the most that an input can be.
        step: The brightness and each input's own offset are whole multiples of this.
    """
    arrays = {"sample": x, "radius": radius, "directions": directions}
    held = {name: Held.of(each, f"the {name}") for name, each in arrays.items() if _has_names(each)}
    if not any(each.has_names for each in held.values()):
        return perturbation.around(x, radius, brightness, contrast, directions, clip, step)
    changes = arrays | held | {"brightness": brightness, "contrast": contrast}
    sample = Held.of(changes.pop("sample"), "the sample")
    refit = partial(_union, sample, changes | {"clip": clip, "step": step})
    return by_names(refit, "the region around the sample", may_need_model=True)


def read_changes(changes: Mapping[str, Any], intake: Intake) -> tuple[dict[str, Any], list[str]]:
    """Return the arguments of a `Perturbation`, with files read and names matched, and notes."""
    given = {name: value for name, value in changes.items() if value is not None}
    notes: list[str] = []
    for name in (
        name for name in _ARRAYS if _has_names(given.get(name)) or is_path(given.get(name))
    ):
        given[name], more = read_values(given[name], intake, f"the {name}")
        notes += more
    return given, notes


class SampleRegions:
    """Builds each region when it is asked for, since it takes four times the sample's memory."""

    def __init__(self, source: Any, changes: Mapping[str, Any], intake: Intake) -> None:
        found, self._name = find_samples(source, intake), name_of(source)
        self.samples, self._intake = found.inputs, intake.with_columns(found.columns, self._name)
        arguments, notes = read_changes(changes, self._intake)
        self._moves, self._notes = Perturbation(**arguments), [*found.notes, *notes]
        flat = self.samples.reshape(len(self.samples), -1)
        if intake.features or any(intake.rules):
            from reludiff.claim.discrete import check_samples

            check_samples(flat, self._intake, self._name)
        # If a clip leaves a region empty, it is likely one of these: refuse it before the run.
        for index in {flat.min(axis=1).argmin(), flat.max(axis=1).argmax()}:
            self.around(int(index))

    def around(self, index: int) -> Region:
        """Return the region around one of the samples."""
        place = self._name if len(self.samples) == 1 else f"sample {index} of {self._name}"
        try:
            return self._region(self.samples[index : index + 1], place)
        except InputError as error:
            raise InputError(f"{place}: {error}") from error

    def union(self) -> Region:
        """Return the regions around all the samples as one."""
        if len(self.samples) == 1:
            return self.around(0)
        name = f"any of the {len(self.samples):,} samples of {self._name}"
        return self._region(self.samples, name)

    def _region(self, samples: Floats, name: str) -> Region:
        return region_around(samples, name, self._moves, self._intake, self._notes)


def region_around(
    samples: Floats, name: str, moves: Perturbation, intake: Intake, notes: Sequence[str] = ()
) -> Region:
    """Return the union around (n, ...) samples, fitted to the networks.

    No word is nearer to a sample's than another, so that a radius cannot move one.
    """
    if intake.strings and np.any(moves.radius != 0):
        moves = moves.holding_still(intake.strings, samples.shape[1:])
    return finished(moves.region(samples, name), intake, notes)


def _union(sample: Held, changes: Mapping[str, Any], intake: Intake) -> Region:
    return SampleRegions(sample, changes, intake).union()


def _has_names(given: Any) -> bool:
    """Whether it is of a kind that may name its parts."""
    is_record = bool(getattr(getattr(given, "dtype", None), "names", None))
    return (
        isinstance(given, Held) or hasattr(given, "items") or hasattr(given, "columns") or is_record
    )
