"""Exit codes, and the guard that ends every command with one of them."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from reludiff.cli.printing import print_aside, warn
from reludiff.support.errors import OUT_OF_MEMORY, InputError
from reludiff.support.files import keeping_pipes
from reludiff.support.text import harmless

if TYPE_CHECKING:
    from reludiff.claim.result import Result

OK = 0
FALSIFIED = 1
BAD_INPUT = 2
UNKNOWN = 3
INTERNAL_ERROR = 4
INTERRUPTED = 130
BROKEN_PIPE = 141

OF_VERDICT = {"verified": OK, "bounded": OK, "falsified": FALSIFIED, "unknown": UNKNOWN}

_WORST_FIRST = (INTERRUPTED, INTERNAL_ERROR, FALSIFIED, BAD_INPUT, UNKNOWN, OK)


def exit_code(result: Result) -> int:
    """Return the exit code that stands for a result."""
    is_cut = result.reason == "interrupted" and result.verdict in ("unknown", "bounded")
    return INTERRUPTED if is_cut else OF_VERDICT[result.verdict]


def worst(codes: Iterable[int]) -> int:
    """Return the exit code that stands for several runs; it is 0 only if all of theirs are."""
    return min(codes, key=_WORST_FIRST.index, default=OK)


def guarded(command: Callable[[], int]) -> int:
    """Run a command, and turn whatever it raises into a message and an exit code."""
    try:
        with _termination_as_interrupt(), keeping_pipes(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return command()
    except SystemExit as stop:  # argparse, after --help or a usage error
        return int(stop.code or OK)
    except InputError as error:
        return _fail(BAD_INPUT, f"error: {error}")
    except MemoryError:  # outside a search, which would end as unknown, with its bounds
        return _fail(BAD_INPUT, f"error: {OUT_OF_MEMORY}")
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except BrokenPipeError:
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get("RELUDIFF_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        cause = f"{type(error).__name__}: {error}"
        return _fail(INTERNAL_ERROR, f"internal error: {cause} (RELUDIFF_TRACEBACK=1 shows where)")
    finally:
        _discard_unwritten()


@contextlib.contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Make SIGTERM act as Ctrl-C does, so that a job that is cancelled still saves and reports."""

    def interrupt(number: int, frame: object) -> None:
        handler = signal.getsignal(signal.SIGINT)  # a search may have put its own in place
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)

    previous = None
    with contextlib.suppress(ValueError):  # only the main thread may set a handler
        previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    warn(str(message))


def _fail(code: int, message: str) -> int:
    """A message may go on in indented lines, which cannot pass for anything else."""
    lines = map(harmless, f"reludiff: {message}".split("\n  "))
    print_aside("\n  ".join(lines))
    return code


def _discard_unwritten() -> None:
    """Python would fail again when it flushes these at exit, and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
