"""Boxes in JSON, in CSV or as a mapping: the ends of all inputs in order, or of each by name."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reludiff.claim.fitting import by_names, finished
from reludiff.claim.intake import Intake, Rules, left_out
from reludiff.claim.region import Box, Region
from reludiff.claim.values import fraction
from reludiff.network.features import Feature, spans
from reludiff.network.layouts import same_layout
from reludiff.support.arrays import exact
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, read_text
from reludiff.support.floating import in_standard_mode
from reludiff.support.text import listing

if TYPE_CHECKING:
    from reludiff.formats.tables import Row, Table

MAX_BOX_BYTES = 1 << 26
_ENDS = ("lower", "upper")
_FIELDS = (*_ENDS, "step", "values")
_NAME_COLUMNS = ("name", "feature", "column", "input", "tensor", "variable")
_NAME_LISTS = ("columns", "features", "feature_names", "input_names")  # in JSON, beside "names"


class _Range(NamedTuple):
    """What some inputs may be. Each field is text, or nested lists of it."""

    lower: object = None
    upper: object = None
    step: object = None
    values: object = None


class _Given(NamedTuple):
    """A box as it was given: one range for all its inputs, or one for each of its titles."""

    source: str
    description: str
    ranges: list[_Range]
    titles: list[str]
    rules: Rules = Rules()
    is_ordered: bool = True  # whether the titles' order may stand in for a model's names


@in_standard_mode
def read_box(path: PathLike) -> Box | Region:
    """Read a box. Its decimal ends are taken exactly, and rounded outwards.

    If some input has a step, the result is the region of the box's points that lie on the grid.
    A box that names its inputs keeps the names, and they are matched once it meets a model.
    """
    region = _waiting(_read(path))
    if type(region) is not Region or region.constraints:
        return region
    return region.boxes[0]


def box_for(source: PathLike | Mapping[str, Any], intake: Intake) -> Region:
    """Return the box in a file or a mapping, fitted to the networks."""
    if isinstance(source, Mapping):
        return _region(_from_fields(_as_json(source), "the box", "the box"), intake)
    return _region(_read(source), intake)


def _read(path: PathLike) -> _Given:
    name, text = os.fspath(path), read_text(path, MAX_BOX_BYTES)
    is_json = text.lstrip().startswith(("{", "[")) or name.lower().endswith((".json", ".json.gz"))
    if is_json:
        return _from_fields(_parsed(text, name), name, f"the box in {name}")
    return _from_table(text, name)


def _waiting(given: _Given) -> Region:
    """Conditions may name the model's inputs, and a value that has no ends may be a word."""
    if not (given.titles or any(given.rules)):
        return _region(given, Intake())
    may_need_model = any(given.rules) or any(each.lower == each.upper for each in given.ranges)
    return by_names(partial(_region, given), given.description, may_need_model)


def _region(given: _Given, intake: Intake) -> Region:
    source, (places, notes) = given.source, _placed(given, intake)
    shapes = {span: port.shape for port, span in spans(intake.ports)}
    whole = _Exact([], [], [], {})
    for k, span in places:
        words = intake.features.get(len(whole.lower), Feature()).words if span else ()
        try:
            whole.add(given.ranges[k], len(span), words)
            shape = _shape(given.ranges[k].lower, len(span))
            if span and not same_layout(shape, shapes.get(span, shape)):
                raise InputError(f"it has the shape {shape}, and the input {list(shapes[span])}")
        except InputError as error:
            place = f"{source}: {given.titles[k]!r}" if given.titles else source
            raise InputError(f"{place}: {error}") from error
    lower, upper, steps, listed = whole
    if intake.size not in (None, size := len(lower)):
        raise InputError(f"{source} has {size} inputs, but {intake.owner} has {intake.size}")
    if len(given.titles) == size and not any(span for _, span in places):
        intake = intake.with_columns(given.titles, source)
    shape = _shape(given.ranges[places[0][0]].lower, size) if len(places) == 1 else [size]
    try:
        if any(steps) or listed:
            description = given.description.replace("box", "grid", 1)
            from reludiff.claim.grid import SteppedBox

            region: Region = SteppedBox(lower, upper, steps, description, shape, listed)
        else:
            region = Region([Box.exact(lower, upper).reshaped(shape)], given.description)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return finished(region, intake._replace(rules=given.rules.joined(intake.rules)), notes)


def _placed(given: _Given, intake: Intake) -> tuple[list[tuple[int, range]], tuple[str, ...]]:
    """Return which ranges count, in order, and notes. Each has its inputs, if they are named."""
    source, titles = given.source, given.titles
    is_tensor = [isinstance(each.lower, list) for each in given.ranges]
    if titles and (places := intake.places(titles, source, is_tensor)):
        extra = [title for k, title in enumerate(titles) if k not in places]
        if extra and given.is_ordered and any(len(span) > 1 for span in places.values()):
            raise InputError(f"{source}: {intake.owner} has no input {extra[0]!r}")
        in_order = sorted(places.items(), key=lambda item: item[1].start)
        return in_order, left_out(extra, source, intake.owner)
    if titles and len(intake.ports) > 1 and not given.is_ordered:
        ports = ", ".join(map(str, intake.ports))
        raise InputError(f"{source} names none of the inputs of {intake.owner}: {ports}")
    for i in intake.strings[:1]:
        raise InputError(f"{source} must name its inputs, since {intake.name_of(i)} takes words")
    return [(k, range(0)) for k in range(len(given.ranges))], intake.by_order(titles, source)


class _Exact(NamedTuple):
    """The ends and steps of the inputs so far, and the values of those that list theirs."""

    lower: list[Fraction]
    upper: list[Fraction]
    steps: list[Fraction]
    listed: dict[int, list[int]]

    def add(self, given: _Range, size: int, words: Sequence[str]) -> None:
        """Add `size` inputs, for which one end may stand. With 0, add one for each end."""
        values = _listed(given, words) if given.values is not None or words else []
        given = _Range(str(values[0]), str(values[-1])) if values else given
        ends = (_exact_ends(_flatten(given[k], f'"{end}"'), end) for k, end in enumerate(_ENDS))
        lower, upper = (each * size if size and len(each) == 1 else each for each in ends)
        counts = f"has {len(lower)} and {len(upper)}"
        if size and not len(lower) == len(upper) == size:
            raise InputError(f"it {counts} ends, for {size} inputs")
        if len(lower) != len(upper):
            raise InputError(f"a box needs two ends for each input, but {counts}")
        for i in (i for i in range(size) if lower[i] > upper[i]):
            raise InputError(f"the box is empty: its lower end {lower[i]} is above {upper[i]}")
        steps = _exact_steps(given.step, len(lower))
        if any(steps) and len(steps) != len(lower):
            raise InputError(f"the box has {len(lower)} inputs, but {len(steps)} steps")
        if values:
            self.listed.update({len(self.lower) + i: values for i in range(len(lower))})
        self.lower.extend(lower)
        self.upper.extend(upper)
        self.steps.extend(steps if any(steps) else [Fraction(0)] * len(lower))


def _listed(given: _Range, words: Sequence[str]) -> list[int]:
    """Return a list of whole numbers, or the numbers of some words."""
    if given.values is None and given.lower != given.upper:
        raise InputError('it takes words, which have no order: list them as "values"')
    texts = _flatten(given.lower if given.values is None else given.values, '"values"')
    if words:
        for text in (text for text in texts if text not in words):
            raise InputError(f"{text[:40]!r} is none of its words: {listing([*map(repr, words)])}")
        values = {Fraction(words.index(text)) for text in texts}
    else:
        values = set(_exact_ends(texts, "listed"))
    if not values or any(value.denominator != 1 for value in values):
        raise InputError('"values" must list whole numbers or words, and at least one')
    return sorted(map(int, values))


def _exact_steps(given: object, size: int) -> list[Fraction]:
    """One step may stand for all. An empty cell, a null or a 0 is none."""
    texts = _flatten(given, '"step"', "0") if isinstance(given, list) else [given or "0"] * size
    steps: list[Fraction] = []
    for text in map(str, texts):
        try:
            step = fraction(text) if "/" in text else exact(text)
        except (ValueError, InputError) as error:
            raise InputError(f"the step of input {len(steps)}: {error}") from error
        if step < 0:
            raise InputError(f"the step of input {len(steps)} is negative: {text}")
        steps.append(Fraction(step))
    return steps


def _exact_ends(decimals: list[str], end: str) -> list[Fraction]:
    ends: list[Fraction] = []
    try:
        for decimal in decimals:
            ends.append(exact(decimal))
    except ValueError as error:
        raise InputError(f"the {end} end of input {len(ends)}: {error}") from error
    return ends


def _parsed(text: str, name: str) -> object:
    """Numbers stay text, and objects become tuples of pairs so that a repeated key shows."""
    try:
        return json.loads(
            text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: bad JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply") from error


def _as_json(given: Any, depth: int = 0) -> object:
    """Return what `_parsed` would. A float is its shortest decimal, and an array's is itself."""
    if depth > 64:
        raise InputError("the box is nested too deeply")
    if isinstance(given, Box):
        given = {
            "lower": given.lower.reshape(given.shape),
            "upper": given.upper.reshape(given.shape),
        }
    if hasattr(given, "items"):
        return tuple((str(key), _as_json(value, depth + 1)) for key, value in given.items())
    if hasattr(given, "tolist"):
        array = np.asarray(given.tolist(), object)
        texts = [
            f"{Decimal(v):f}" if isinstance(v, float) else _as_json(v, depth + 1)
            for v in array.flat
        ]
        return np.array(texts, object).reshape(array.shape).tolist()
    if isinstance(given, list | tuple | set | range):
        return [_as_json(each, depth + 1) for each in given]
    return given if given is None else str(int(given) if isinstance(given, bool) else given)


def _from_fields(fields: object, source: str, description: str) -> _Given:
    pairs = fields if isinstance(fields, tuple) else ()
    rules = Rules.of(**{key: _field(pairs, key, source) for key in Rules._fields})
    own = _Range(*(_field(pairs, key, source) for key in _FIELDS[:3]))
    if own.lower is None and own.upper is None:
        named = [(key, value) for key, value in pairs if key.lower() not in Rules._fields]
        ranges = [_range_in(value, f"{source}: {key!r}") for key, value in named]
        titles = [key for key, _ in named]
        if named and any(isinstance(value, tuple | list) for _, value in named):
            return _Given(source, description, ranges, titles, rules, is_ordered=False)
    for end in (end for end, value in zip(_ENDS, own, strict=False) if value is None):
        raise InputError(f'{source}: expected one "{end}" in {{"lower": [...], "upper": [...]}}')
    if isinstance(own.lower, tuple):
        titles = [key for key, _ in own.lower]
        if not isinstance(own.upper, tuple) or sorted(titles) != sorted(k for k, _ in own.upper):
            raise InputError(f'{source}: "lower" and "upper" must have the same names')
        steps = dict(own.step) if isinstance(own.step, tuple) else dict.fromkeys(titles, own.step)
        for title in steps.keys() - set(titles):
            raise InputError(f'{source}: "step" names {title!r}, which has no ends')
        uppers = dict(own.upper)
        ranges = [_Range(low, uppers[title], steps.get(title)) for title, low in own.lower]
        return _Given(source, description, ranges, titles, rules, is_ordered=False)
    lists = [value for key, value in pairs if key.lower() in _NAME_LISTS and _are_words(value)]
    if (names := _field(pairs, "names", source) or next(iter(lists), None)) is None:
        return _Given(source, description, [own], [], rules)
    titles, ends = _flatten(names, f'{source}: "names"'), [_flatten(x, source) for x in own[:2]]
    each = (
        _flatten(own.step, source, "0") if isinstance(own.step, list) else [own.step] * len(titles)
    )
    if {len(column) for column in (*ends, each)} != {len(titles)}:
        raise InputError(f'{source}: "names" must have a name for each end')
    return _Given(source, description, [*map(_Range, *ends, each)], titles, rules)


def _are_words(given: object) -> bool:
    return isinstance(given, list) and all(isinstance(each, str) for each in given)


def _field(pairs: Sequence[tuple[str, object]], key: str, source: str) -> Any:
    found = [value for name, value in pairs if name.lower() == key]
    if len(found) > 1:
        raise InputError(f'{source}: expected {"one" if key in _ENDS else "at most one"} "{key}"')
    return found[0] if found else None


def _range_in(value: object, place: str) -> _Range:
    """Read an object with the ends, a pair of them, a list of words, or one value."""
    from reludiff.formats.tables import is_number

    if isinstance(value, tuple):
        own = _Range(*(_field(value, key, place) for key in _FIELDS))
        for key in (key for key, _ in value if key.lower() not in _FIELDS):
            raise InputError(f"{place}: there is no field {key!r}; try {', '.join(_FIELDS)}")
        if [own.lower, own.upper].count(None) != (0 if own.values is None else 2):
            raise InputError(f'{place}: expected "lower" and "upper", or else "values"')
        return own
    if not isinstance(value, list):
        return _Range(value, value)
    if all(isinstance(each, str) for each in value) and not all(map(is_number, value)):
        return _Range(values=value)
    if len(value) != 2:
        raise InputError(f'{place}: expected a pair of ends, or an object with "lower" and "upper"')
    return _Range(*value)


def _flatten(nested: object, place: str, null: str | None = None) -> list[str]:
    flat, waiting = [], [nested]
    while waiting:
        item = waiting.pop()
        item = null if item is None else item
        if isinstance(item, list):
            waiting += reversed(item)
        elif isinstance(item, str):
            flat.append(item)
        else:
            raise InputError(f"{place}: entry {len(flat)} is not a finite number")
    return flat


def _shape(nested: object, size: int) -> list[int]:
    """Return the lengths of nested lists, apart from any of 1. Ragged lists count as flat."""
    lengths = []
    while isinstance(nested, list) and nested:
        lengths.append(len(nested))
        nested = nested[0]
    return [n for n in lengths if n > 1] if math.prod(lengths) == size else [size]


def _from_table(text: str, name: str) -> _Given:
    from reludiff.formats.tables import Table

    table = Table(text.split("\n"), name)
    columns = [column for end in _ENDS if (column := table.find(end)) is not None]
    if len(columns) != len(_ENDS):
        raise InputError(f"{name}: expected a header row with the columns 'lower' and 'upper'")
    rows, steps, lists = list(table.rows(columns)), table.find("step"), table.find("values")
    columns += [] if steps is None else [steps]
    values = [None if lists is None else row.cells[lists] or None for row in rows]
    for row, own in zip(rows, values, strict=True):
        if own and any(row.cells[k] for k in columns):
            raise table.error(row.line, "give either ends or values")
        for k in columns if own else columns[2:]:
            row.cells[k] = row.cells[k] or "0"
    titles = _titles(table, rows, [*columns, lists])
    ends = [[*row.cells, None][:3] for row in table.decimals(rows, columns)]
    description = f"the box in {name}"
    if not titles and not any(values):
        lower, upper, each = map(list, zip(*ends, strict=True)) if ends else ([], [], [])
        return _Given(name, description, [_Range(lower, upper, each)], [])
    ranges = [
        _Range(values=[each.strip() for each in own.split("|")]) if own else _Range(*cells)
        for own, cells in zip(values, ends, strict=True)
    ]
    return _Given(name, description, ranges, titles)


def _titles(table: Table, rows: list[Row], used: Sequence[int | None]) -> list[str]:
    """Return the rows' names, if a column has them. Rows that are numbered must be in order."""
    from reludiff.formats.tables import INDEX_NAMES, first_out_of_order, is_number

    named: dict[str, list[str]] = {}
    for column, title in enumerate(table.columns or ()):
        is_index = title in (*INDEX_NAMES, "i", "input", "dim", "dimension", "feature")
        cells = [row.cells[column] for row in rows]
        if column in used:
            continue
        if k := first_out_of_order(cells, is_index):
            raise table.error(
                rows[k].line,
                f"input {cells[k]} comes after {cells[k - 1]}: put the rows in the network's "
                "order, and remove the column of input numbers if they already are",
            )
        is_title = is_index or title in _NAME_COLUMNS or len(set(cells)) == len(cells)
        if is_title and all(cells) and not any(map(is_number, cells)):
            named[title] = cells
    return next((named[t] for t in (*_NAME_COLUMNS, *INDEX_NAMES, *named) if t in named), [])
