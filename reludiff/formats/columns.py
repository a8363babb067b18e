"""Samples whose columns or tensors have names, put in the order of a model's inputs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from reludiff.claim.intake import Intake, left_out
from reludiff.formats.tables import MISSING, Row, Table, is_number
from reludiff.network.features import Feature, codes_of, spans
from reludiff.network.layouts import same_layout
from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.text import counted, listing

_NO_WORD = ("nan", "")  # what pandas feeds for a missing string, and what an imputer looks for


class Matched(NamedTuple):
    """(n, ...) samples in a model's order, and what was left out or filled in on the way."""

    inputs: Floats
    notes: tuple[str, ...]


def arrays_in(given: Any, source: str) -> dict[str, Floats]:
    """Return copies of what Python holds by name: in a mapping, a DataFrame, a Series or records.

    Anything else is one array, whose name is empty.
    """
    fields = getattr(getattr(given, "dtype", None), "names", None)
    if fields or (hasattr(given, "columns") and not hasattr(given, "items")):
        titles = fields or getattr(given, "column_names", given.columns)
        items = [(title, given[title]) for title in titles]
    else:
        items = list(given.items()) if hasattr(given, "items") else []
    if [title for title, _ in items] == [*range(len(items))] and not isinstance(given, Mapping):
        items = [("", given)]  # pandas numbers the columns that have no names
    arrays = {
        str(title): _array(values, f"{source}: {title!r}" if title else source)
        for title, values in items
    }
    if len(arrays) < len(items):
        raise InputError(f"{source}: two of its columns have the same name")
    if not arrays:
        raise InputError(f"{source}: it holds no samples")
    return arrays


def as_numbers(array: Floats, place: str) -> Floats:
    """Return float64 values, with NaN for None."""
    try:
        if array.dtype.kind not in "biufOU":
            raise TypeError(f"it holds {array.dtype.name}")
        if array.dtype.kind == "O":  # pandas' own mark of a missing value is no number
            array = np.where(np.char.equal(array.astype(str), "<NA>"), np.nan, array)
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place} must hold numbers: {error}") from error


def from_table(
    table: Table, places: Mapping[int, range], intake: Intake, rows: Iterator[Row]
) -> Matched:
    """Read the columns that name inputs. Others may hold anything."""
    features = {k: intake.features.get(span.start, Feature()) for k, span in places.items()}
    texts: dict[int, list[str]] = {k: [] for k in places if features[k].words}
    gaps: dict[int, list[int]] = {k: [] for k in places if features[k].fill is not None}

    def with_numbers() -> Iterator[Row]:
        for number, row in enumerate(rows):
            for k, cells in texts.items():
                cells.append(row.cells[k])
                row.cells[k] = "0"
            for k in (k for k in gaps if row.cells[k].lower() in MISSING):
                gaps[k].append(number)
                row.cells[k] = "0"
            yield row

    values = table.numbers(with_numbers(), list(places))
    columns: dict[int, Floats] = dict(zip(places, values.T, strict=True))
    for k, numbers in gaps.items():
        columns[k][numbers] = np.nan
    columns |= {k: np.array(cells, object) for k, cells in texts.items()}
    titles = table.titles or [f"column {k + 1}" if k in places else "" for k in range(table.width)]
    return joined(titles, columns, places, intake, table.name)


def joined(
    titles: list[str],
    columns: Mapping[int, Floats],
    places: Mapping[int, range],
    intake: Intake,
    source: str,
) -> Matched:
    """Put each title's (n, ...) array, or its single sample, at its inputs."""
    shapes = {span: port.shape for port, span in spans(intake.ports)}
    notes = [*left_out([t for k, t in enumerate(titles) if k not in places], source, intake.owner)]
    parts = {}
    for k, span in places.items():
        place = f"{source}: {titles[k]!r}"
        rows = _rows(columns[k], len(span), shapes.get(span), place)
        flat = rows.reshape(len(rows), -1)
        features = [
            intake.features.get(i, Feature()) for i in (span if intake.features else span[:1])
        ]
        if features[0].words:
            parts[k] = _codes(flat, features[0], place, notes)
        else:
            parts[k] = filled(as_numbers(flat, place), features, place, notes)
    if len({len(part) for part in parts.values()}) > 1:
        counts = listing([f"{titles[k]} has {len(part):,}" for k, part in parts.items()])
        raise InputError(f"{source}: the arrays' first axes count the samples, but {counts}")
    inputs = np.zeros((len(rows), intake.size or len(intake.columns)))
    for k, part in parts.items():
        inputs[:, places[k].start : places[k].stop] = part
    is_one_tensor = len(places) == 1 and rows[0].size == inputs.shape[1] > 1
    return Matched(inputs.reshape(rows.shape) if is_one_tensor else inputs, tuple(notes))


def filled(rows: Floats, features: list[Feature], place: str, notes: list[str]) -> Floats:
    """Return (n, inputs) finite values. A NaN counts as what the models put in its place."""
    fills = np.array([math.nan if each.fill is None else each.fill for each in features])
    is_missing = np.isnan(rows)
    rows = np.where(is_missing, fills, rows) if is_missing.any() else rows
    for sample, _ in np.argwhere(~np.isfinite(rows))[:1]:
        raise InputError(f"{place}: sample {sample} holds a NaN or an infinite value")
    if count := int(is_missing.sum()):
        notes.append(f"{place} lacks {counted(count, 'value')}, taken as the model fills them in.")
    return rows


def _codes(texts: Floats, feature: Feature, place: str, notes: list[str]) -> Floats:
    """A table's cells have lost the blanks around them, which a model's words may have."""
    words = feature.words
    bare = [word if word.strip() in words else word.strip() for word in words]
    codes = codes_of(texts, words)
    if len(set(bare)) == len(bare):
        codes = np.minimum(codes, codes_of(texts, bare))
    meanings = {_meaning(word): word for word in words[:-1]}
    missing = [word for word in _NO_WORD if word in words]
    taken_as = defaultdict(list)
    for text in sorted({*map(str, texts[codes == len(words) - 1])}):
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise InputError(f"{place} has {text!r}, which is not UTF-8: save the file as that")
        word = meanings.get(_meaning(text), words[-1])
        if word != words[-1] and [word] != missing:
            raise InputError(
                f"{place} has {text!r}, which the model does not list, and may be its {word!r} "
                "as a program saved it: write it as the model is fed it"
            )
        if not feature.takes(np.array(words.index(word))):
            raise InputError(f"{place} has {text!r}, but takes only {feature.in_words()}")
        taken_as[word].append(repr(text))
        if word != words[-1]:
            codes[texts.astype(str) == text] = words.index(word)
    for word, own in taken_as.items():
        notes.append(f"{place} has {listing(own)}, which the model takes as {word!r}.")
    return codes


def _meaning(text: str) -> str | float:
    """Return what is left of a word once pandas, Excel or R has read it and saved it again."""
    bare = text.strip().lower()
    if bare in MISSING:
        return ""
    if is_number(bare):
        return float(bare.replace(",", "."))
    return bare if bare in ("true", "false") else text


def _rows(array: Floats, size: int, shape: tuple[int, ...] | None, place: str) -> Floats:
    if not (array.ndim and math.prod(array.shape[1:]) == size):
        array = array[None]
    sample = array.shape[1:]
    misfit = f"{place} has the shape {list(sample)}, but that input takes {list(shape or [size])}"
    if not array.size or math.prod(sample) != size:
        raise InputError(misfit)
    if not same_layout(sample, shape or sample):
        raise InputError(
            f"{misfit}: transpose them, or flatten them if their entries are in the model's order"
        )
    return array


def _array(values: Any, place: str) -> Floats:
    try:
        return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} must be an array: {error}") from error
