"""Work on the networks alone, done once for many questions about them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MOST_RESULTS = 8  # of one function, so that those which are never asked for again go

_results: ContextVar[dict[object, dict[Hashable, Any]] | None] = ContextVar("results", default=None)


@contextlib.contextmanager
def remembering() -> Iterator[None]:
    """Let the `remembered` functions keep their results until the block ends."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """While `remembering`, answer the same arguments with the same object.

    The arguments and the result must never change. One that has no hash counts by its identity.
    """

    @functools.wraps(function)
    def recall(*args: P.args, **kwargs: P.kwargs) -> T:
        if (results := _results.get()) is None:
            return function(*args, **kwargs)
        own = results.setdefault(function, {})
        key = tuple(kwargs), *map(_key, (*args, *kwargs.values()))
        # An entry holds its arguments, so that no other object can take their identity.
        entry = own[key] = own.pop(key, None) or (function(*args, **kwargs), args, kwargs)
        if len(own) > _MOST_RESULTS:
            del own[next(iter(own))]
        result: T = entry[0]
        return result

    return recall


@remembered
def _place(*key: Hashable) -> list[Any]:
    return []


def once(key: tuple[Hashable, ...], guess: Callable[[], T]) -> T:
    """While `remembering`, let the first guess under a key stand for the later ones."""
    place = _place(*key)
    if not place:
        place.append(guess())
    first: T = place[0]
    return first


def _key(argument: object) -> Hashable:
    try:
        hash(argument)
    except TypeError:
        return id, id(argument)
    return argument
