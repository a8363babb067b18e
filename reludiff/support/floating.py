"""Standard IEEE arithmetic for a call, whatever another library has switched on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

try:
    from reludiff._floating import StandardMode
except ModuleNotFoundError as error:
    raise ImportError(
        "reludiff's compiled modules are missing. Python started in a checkout finds ./reludiff "
        "before an installed copy: run it from another folder, or install with `pip install -e .`"
    ) from error

P = ParamSpec("P")
R = TypeVar("R")


def in_standard_mode(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function with rounding to nearest and with subnormals kept, then restore the caller's.

    Under flush-to-zero even `0 < 5e-324` is false, so reading, comparing and folding numbers all
    need this, and not the bounds alone.
    """

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with StandardMode():
            return function(*args, **kwargs)

    return wrapped
