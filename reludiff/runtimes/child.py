"""A process for code that may crash or hang, and the messages to and from it."""

from __future__ import annotations

import contextlib
import importlib
import io
import multiprocessing
import os
import resource
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Literal

import numpy as np

from reludiff.runtimes.base import MESSAGE_LENGTH, one_line
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time, seconds_left

SECONDS_TO_START = 120.0


class NoAnswer(Exception):
    """The process crashed or hung, and is gone."""

    def __init__(self, kind: Literal["crash", "hang"], detail: str) -> None:
        super().__init__(detail)
        self.kind, self.detail = kind, detail


class Child:
    """Runs a module, which hands its loop to `attend`. What it prints goes to a scratch file."""

    def __init__(self, module: str) -> None:
        self._held = contextlib.ExitStack()
        folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="reludiff-"))
        self._log = os.path.join(folder, "log")
        self._channel, theirs = multiprocessing.Pipe()
        self._held.enter_context(self._channel)
        settings = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TMPDIR": folder,
            "ORT_DISABLE_TELEMETRY": "1",
        }
        with theirs, open(self._log, "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=os.environ | settings,
                start_new_session=True,  # or Ctrl-C would look like a crash
            )
        self._process = self._held.enter_context(process)

    def ask(self, word: str, arrays: Iterable[Floats], patience: float) -> tuple[str, list[Floats]]:
        """Send a request, and wait while it answers or says "alive" every `patience` seconds."""
        with self._closing_on_failure(patience):
            send(self._channel, word, arrays)
            while self._channel.poll(max(0, min(patience, seconds_left()))):
                check_time()
                word, arrays = receive(self._channel)
                if word != "alive":
                    return word, arrays
            check_time()
            raise NoAnswer("hang", f"hung: no answer within {patience:.3g} s")

    def close(self) -> None:
        self._process.kill()
        self._held.close()

    @contextlib.contextmanager
    def _closing_on_failure(self, patience: float) -> Iterator[None]:
        """A late answer must not pass for that of the next request."""
        try:
            yield
        except (EOFError, ConnectionError):
            cause = self._cause_of_death(patience)
            self.close()
            raise NoAnswer("crash", cause) from None
        except BaseException:
            self.close()
            raise

    def _cause_of_death(self, patience: float) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        code = self._process.returncode or 0
        cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
        with open(self._log, "rb") as log:
            log.seek(max(0, os.path.getsize(self._log) - MESSAGE_LENGTH))
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"crashed ({cause})" + (f": {one_line(last_words)}" if last_words else "")


def attend(serve: Callable[[Connection], None]) -> None:
    """In the child: serve until the parent closes the channel, or dies."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError):
        serve(Connection(int(sys.argv[1])))


def _die_with_parent() -> None:
    """The parent holds our standard input open, so its end is the parent's, even during a hang."""
    os.read(0, 1)
    os._exit(1)


def named_function(name: str) -> Callable[..., Any]:
    """Run a user's module for one function, named as "module:function" or "file.py:function"."""
    place, _, function = name.rpartition(":")
    names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    found: Callable[..., Any] | None = names.get(function)
    if not callable(found):
        raise LookupError(f"{place} has no function {function!r}")
    return found


def described(error: BaseException) -> Floats:
    return np.array(f"{type(error).__name__}: {error}")


def send(channel: Connection, word: str, arrays: Iterable[Floats] = ()) -> None:
    buffer = io.BytesIO()
    for array in (np.array(word), *arrays):
        np.save(buffer, array, allow_pickle=False)
    channel.send_bytes(buffer.getbuffer())


def receive(channel: Connection) -> tuple[str, list[Floats]]:
    content = channel.recv_bytes()
    buffer = io.BytesIO(content)
    arrays = []
    while buffer.tell() < len(content):
        arrays.append(np.load(buffer, allow_pickle=False))
    return str(arrays[0]), arrays[1:]
