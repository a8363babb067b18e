"""When work in Python may be cut short: at a time limit, or by Ctrl-C."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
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


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back Python's handlers of Ctrl-C and SIGTERM, which only the main thread runs."""
    caught: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                handlers[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
