"""The columns of a list, and the instance that a row's cells stand for."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, cast, get_args

from reludiff.arguments.region_source import RegionSource
from reludiff.arguments.values import at_least, number, output_list, seconds
from reludiff.batches.instances import Instance
from reludiff.engine.options import Branching, Options
from reludiff.errors import InputError
from reludiff.network import Arithmetic
from reludiff.question import HowFar, Question, SameClass, Within
from reludiff.result import Method, Units

_PATHS = ("a", "b", "box", "vnnlib", "center")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise InputError(f"'{text}' is none of {', '.join(choices)}")
        return text.lower()

    return read


def _flag(text: str) -> bool:
    return _FLAGS[_one_of(*_FLAGS)(text)]


def _two_numbers(text: str) -> tuple[float, ...]:
    if len(text.split()) != 2:
        raise InputError(f"give two numbers with a blank between them, not '{text}'")
    return tuple(map(number, text.split()))


COLUMNS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys((*_PATHS, "name", "comment", "note", "notes", "remarks"), str),
    **dict.fromkeys(("epsilon", "gap", "confidence", "perturb", "radius"), number),
    **dict.fromkeys(("prop", "pixels", "pixel_seed", "layer", "depth"), at_least(0)),
    **dict.fromkeys(("top1", "argmin", "three_pixels", "logits"), _flag),
    "clip": _two_numbers,
    "outputs": output_list,
    "timeout": seconds,
    "units": _one_of(*get_args(Units)),
    "arithmetic": _one_of(*get_args(Arithmetic)),
    "method": _one_of(*get_args(Method)),
    "branching": _one_of(*get_args(Branching)),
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
    line: int, cells: dict[str, str], folder: str, epsilon: float | None, defaults: Options
) -> Instance:
    """Return what a row asks. Its paths are relative to `folder`."""
    values = _values(cells, folder)
    if not {"a", "b"} <= values.keys():
        raise InputError("it must name both networks, a and b")
    region = {
        field.name: values[field.name] for field in fields(RegionSource) if field.name in values
    }
    own = {name: values[name] for name in Options.__annotations__ if name in values}
    if "timeout" in own:
        own["timeout"] = min(own["timeout"], defaults.get("timeout") or own["timeout"])
    return Instance(
        line,
        values.get("name", ""),
        values["a"],
        values["b"],
        RegionSource(**region),
        _question(values, epsilon),
        defaults | cast(Options, own),
    )


def _values(cells: dict[str, str], folder: str) -> dict[str, Any]:
    values = {}
    for column, cell in cells.items():
        if not cell:
            continue
        try:
            values[column] = COLUMNS[column](cell)
        except InputError as error:
            raise InputError(f"{column}: {error}") from error
        if column in _PATHS:
            values[column] = os.path.abspath(os.path.join(folder, cell))
    return values


def _question(values: dict[str, Any], epsilon: float | None) -> Question | None:
    if ("epsilon" in values) + ("gap" in values) + values.get("top1", False) > 1:
        raise InputError("give only one of epsilon, top1 and gap")
    if values.get("top1"):
        return SameClass(values.get("confidence"), values.get("argmin", False))
    if "confidence" in values or values.get("argmin"):
        raise InputError("argmin and confidence go with top1")
    if "gap" in values:
        return HowFar(values["gap"])
    epsilon = values.get("epsilon", epsilon)
    return None if epsilon is None else Within(epsilon)
