"""The smallest box that holds some samples."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from reludiff.claim.fitting import by_names, finished
from reludiff.claim.grid import SteppedBox
from reludiff.claim.intake import Intake
from reludiff.claim.region import Box, Region, exactly
from reludiff.formats.samples import Found, find_samples
from reludiff.formats.sources import Held, name_of
from reludiff.support.arrays import Floats
from reludiff.support.floating import in_standard_mode
from reludiff.support.text import counted, listing


@in_standard_mode
def range_of(samples: Any) -> Region:
    """Return the smallest box that holds the samples, both as given and rounded to float32.

    Names are kept, and matched once the region meets a model. An input that the model takes as an
    integer or a category then moves in whole values. No other does, even if it looks whole.

    Args:
        samples: An array whose first axis counts them, the path of a `.npy`, `.npz` or CSV file,
            a mapping from the names of columns or tensors to arrays, or a pandas DataFrame.

    Raises:
        InputError: There are no samples, or they are not finite numbers. With named columns that
            shows only beside a model, which may not read them or may take words.
    """
    held = Held.of(samples)
    if held.has_names:
        return by_names(partial(range_for, held), f"the range of {held.name}", may_need_model=True)
    return range_for(held, Intake())


def range_for(samples: Any, intake: Intake) -> Region:
    """Return the range of some samples, fitted to the networks."""
    found, name = find_samples(samples, intake), name_of(samples)
    intake, rows = (
        intake.with_columns(found.columns, name),
        found.inputs.reshape(len(found.inputs), -1),
    )
    whole: dict[int, Any] = {}
    if intake.features or any(intake.rules):
        from reludiff.claim.discrete import check_samples, whole_inputs

        check_samples(rows, intake, name)
        whole = whole_inputs(intake, rows.shape[1])[0]
    box = _box_around(found, list(whole))
    count = counted(len(rows), "sample")
    description = f"the range of {count}" + f" in {name}" * (name != name_of(None))
    region = Region([box], description)
    seen = {i: np.unique(rows[:, i]).astype(int).tolist() for i in whole if whole[i].words}
    if any(len(own) <= own[-1] - own[0] for own in seen.values()):  # words have no order
        lower, upper = ([*map(Fraction, ends.tolist())] for ends in (box.lower, box.upper))
        steps = [Fraction(i in whole) for i in range(box.size)]
        region = SteppedBox(lower, upper, steps, description, box.shape, seen, [box])
    return finished(region, intake, (*found.notes, *_hint(rows, intake, whole)))


def _box_around(found: Found, whole: list[int]) -> Box:
    """Rounding keeps the order of numbers, so that the ends' float32 values are the outermost."""
    ends = np.array([found.inputs.min(axis=0), found.inputs.max(axis=0)]).reshape(2, -1)
    with np.errstate(over="ignore"):
        singles = ends.astype(np.float32).astype(np.float64)
    singles[:, whole] = ends[:, whole]
    singles = np.where(np.isfinite(singles), singles, ends)
    inner = np.minimum(ends[0], singles[0]), np.maximum(ends[1], singles[1])
    if found.is_text:  # a decimal lies within one float64 of what it was read as
        ends = np.where(_is_short(ends), ends, np.nextafter(ends, [[-np.inf], [np.inf]]))
    lower, upper = np.minimum(ends[0], inner[0]), np.maximum(ends[1], inner[1])
    return Box(lower, upper, inner).reshaped(found.inputs.shape[1:])


def _is_short(values: Floats) -> Floats:
    """Return which floats are exactly their shortest decimals, as 0.5 is and 0.1 is not."""
    distinct, places = np.unique(values.ravel(), return_inverse=True)
    is_short = np.array([exactly(value) == value for value in distinct.tolist()])
    return is_short[places].reshape(values.shape)


def _hint(rows: Floats, intake: Intake, whole: dict[int, Any]) -> tuple[str, ...]:
    """Only columns of 0 and 1 get one: between those, a counterexample is likely to be no input."""
    is_binary = np.isin(rows, (0, 1)).all(axis=0) & (np.ptp(rows, axis=0) > 0)
    names = [
        intake.name_of(i)
        for i in np.flatnonzero(is_binary).tolist()
        if intake.names and i not in whole
    ]
    if not names:
        return ()
    return (
        f"The samples have only 0 and 1 for {listing(names)}, and the region has all between. "
        "--integers and --one-hot narrow it.",
    )
