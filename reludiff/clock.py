"""Time limits for work in Python, which looks at the clock between its steps."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like KeyboardInterrupt, it is no failure of the work that it cuts short."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Let `check_time` end this thread's work after so long, or sooner under an outer limit."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


def check_time() -> None:
    """Raise OutOfTime if the limit has passed. Call it wherever a loop may last."""
    if seconds_left() < 0:
        raise OutOfTime
