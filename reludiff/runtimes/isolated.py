"""An external runtime in a process of its own, so that its crash or hang is only a finding."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

import numpy as np

from reludiff.formats.onnx.editor import Graph
from reludiff.runtimes.base import MESSAGE_LENGTH, Runtime, RuntimeFailure, one_line, receive, send
from reludiff.runtimes.feeds import Tensors
from reludiff.support.arrays import Floats
from reludiff.support.clock import check_time, seconds_left
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    import onnx

_SECONDS_TO_START = 120.0


class Isolated(Runtime):
    """Starts its process when first used, and a new one after a crash or a hang."""

    def __init__(self, name: str, patience: float) -> None:
        self.name = name
        self._patience = patience
        self._process: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    def run(self, model: onnx.ModelProto, feeds: Tensors) -> list[Floats]:
        content = np.frombuffer(model.SerializeToString(), np.uint8)
        request = [content, *(feeds[value.name] for value in Graph(model).inputs)]
        try:
            if self._process is None:
                self._start()
            send(self._channel, "run", request)
            word, arrays = self._reply(self._patience)
        except (EOFError, ConnectionError):
            failure = RuntimeFailure(self.name, "crash", self._cause_of_death())
            self.close()
            raise failure from None
        except BaseException:  # a late answer must not pass for that of the next request
            self.close()
            raise
        if word == "error":
            raise RuntimeFailure(self.name, "error", f"refused the model: {one_line(arrays[0])}")
        return arrays

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None
        self._held.close()

    def _start(self) -> None:
        folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="reludiff-"))
        self._log = os.path.join(folder, "log")
        self._channel, theirs = multiprocessing.Pipe()
        self._held.enter_context(self._channel)
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", self.name]
        settings = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TMPDIR": folder,
            "ORT_DISABLE_TELEMETRY": "1",
        }
        with theirs, open(self._log, "wb") as log:
            process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=os.environ | settings,
                start_new_session=True,  # or Ctrl-C would look like a crash
            )
        self._process = self._held.enter_context(process)
        word, arrays = self._reply(max(self._patience, _SECONDS_TO_START))
        if word == "error":
            raise InputError(f"cannot start the runtime {self.name}: {one_line(arrays[0])}")

    def _reply(self, patience: float) -> tuple[str, list[Floats]]:
        while self._channel.poll(max(0, min(patience, seconds_left()))):
            check_time()
            word, arrays = receive(self._channel)
            if word != "alive":
                return word, arrays
        check_time()
        raise RuntimeFailure(self.name, "hang", f"hung: no answer within {patience:g} s")

    def _cause_of_death(self) -> str:
        assert self._process is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience)
        code = self._process.returncode or 0
        cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
        with open(self._log, "rb") as log:
            log.seek(max(0, os.path.getsize(self._log) - MESSAGE_LENGTH))
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"crashed ({cause})" + (f": {one_line(last_words)}" if last_words else "")
