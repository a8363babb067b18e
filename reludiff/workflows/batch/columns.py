"""The columns of a list, and the instance that a row's cells stand for."""

from __future__ import annotations

import os
from difflib import get_close_matches
from typing import Any, cast

from reludiff.claim.options import ASKING, OPTIONS, Option, Options, question_of
from reludiff.support.errors import InputError
from reludiff.workflows.batch.instances import Instance
from reludiff.workflows.regions import REGION_OPTIONS, RegionSource

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

COLUMNS = {
    **dict.fromkeys(("a", "b"), Option("claim", is_path=True)),
    **dict.fromkeys(("name", "comment", "note", "notes", "remarks"), Option("claim")),
    **REGION_OPTIONS,
    **ASKING,
    **{name: option for name, option in OPTIONS.items() if option.role != "file"},
}


def check_header(header: list[str], place: str) -> None:
    """Refuse an unknown column, since a misspelt one would change the question in silence."""
    for column in header:
        if column not in COLUMNS:
            known = get_close_matches(column, COLUMNS, n=1) or sorted(COLUMNS)
            raise InputError(f"{place}: there is no column '{column}'; try {', '.join(known)}")
        if header.count(column) > 1:
            raise InputError(f"{place}: more than one column is named {column}")


def instance_of(
    line: int, cells: dict[str, str], folder: str, limits: dict[str, Any], defaults: Options
) -> Instance:
    """Return what a row asks. Its paths are relative to `folder`.

    `limits` has the batch's own epsilon and rtol, which a row with no other question may lack.
    """
    values = _values(cells, folder)
    asks_otherwise = values.get("top1") or "gap" in values
    question = question_of(values if asks_otherwise else limits | values)
    # A cell that was left empty by mistake must not turn a comparison into another question.
    if "a" not in values or ("b" not in values and (question or "vnnlib" not in values)):
        raise InputError(
            "it must name both networks, a and b, unless it has a vnnlib spec and no other question"
        )
    region = {name: values[name] for name in REGION_OPTIONS if name in values}
    own = {name: values[name] for name in OPTIONS if name in values}
    if "timeout" in own:
        own["timeout"] = min(own["timeout"], defaults.get("timeout") or own["timeout"])
    return Instance(
        line,
        values.get("name", ""),
        values["a"],
        values.get("b"),
        RegionSource(**region),
        question,
        defaults | cast(Options, own),
    )


def _values(cells: dict[str, str], folder: str) -> dict[str, Any]:
    values = {}
    for column, cell in cells.items():
        if not cell:
            continue
        try:
            values[column] = _value(COLUMNS[column], cell)
        except InputError as error:
            raise InputError(f"{column}: {error}") from error
        if COLUMNS[column].is_path and isinstance(values[column], str):
            values[column] = os.path.abspath(os.path.join(folder, cell))
    return values


def _value(option: Option, text: str) -> Any:
    if choices := tuple(_FLAGS) if option.kind is bool else option.choices:
        chosen = next((choice for choice in choices if choice.lower() == text.lower()), None)
        if chosen is None:
            raise InputError(f"'{text}' is none of {', '.join(choices)}")
        return _FLAGS[chosen] if option.kind is bool else chosen
    if not isinstance(option.metavar, tuple):
        return option.read(text)
    if len(text.split()) != len(option.metavar):
        raise InputError(f"give {' and '.join(option.metavar)} with a blank between, not '{text}'")
    return tuple(map(option.read, text.split()))
