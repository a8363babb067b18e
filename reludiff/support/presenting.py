"""What every kind of result has: it compares by value, and prints as its command does."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", bound=type)


def presentable(module: str, function: str = "summary") -> Callable[[T], T]:
    """Give a dataclass or a named tuple `==`, `str` and a view in notebooks.

    Results are plain data, far below the words for them. So the function that returns a result's
    blocks is named here, as one of `reludiff.report`, and imported when something is printed.
    """

    def shown(result: object, form: str) -> str:
        blocks = getattr(importlib.import_module(f"reludiff.report.{module}"), function)(result)
        return str(getattr(importlib.import_module("reludiff.report.blocks"), form)(blocks))

    def is_equal(result: object, other: object) -> Any:
        return same(result, other) if type(other) is type(result) else NotImplemented

    methods = {
        "__eq__": is_equal,
        "__ne__": lambda result, other: not result == other,  # noqa: SIM201 (a tuple has its own)
        "__hash__": lambda result: hash(type(result)),
        "__str__": lambda result: shown(result, "as_plain_text"),
        "_repr_html_": lambda result: shown(result, "as_html"),
    }

    def decorate(cls: T) -> T:
        for name, method in methods.items():
            setattr(cls, name, method)
        return cls

    return decorate


def same(a: Any, b: Any) -> bool:
    """Compare data with arrays inside. NaN equals NaN, and a field may opt out as in dataclasses.

    A network is its function, and a region its inputs.
    """
    if isinstance(a, np.ndarray | float) or isinstance(b, np.ndarray | float):
        return np.shape(a) == np.shape(b) and bool(np.all((a == b) | ((a != a) & (b != b))))
    if type(a) is not type(b):
        return bool(a == b)
    for identity in ("digest", "definition"):
        if hasattr(a, identity):
            return same(getattr(a, identity)(), getattr(b, identity)())
    if dataclasses.is_dataclass(a):
        names = [field.name for field in dataclasses.fields(a) if field.compare]
        return all(same(getattr(a, name), getattr(b, name)) for name in names)
    if isinstance(a, Mapping):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list):
        beside = (_attributes(each) for each in (a, b))
        return len(a) == len(b) and all(map(same, a, b)) and same(*beside)
    return bool(a == b)


def _attributes(row: object) -> dict[str, Any]:
    """What a subclass of a tuple holds beside its items."""
    return {name: value for name, value in getattr(row, "__dict__", {}).items() if value}
