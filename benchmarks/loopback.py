"""A real Dask scheduler and workers, each a process of its own, that listen on 127.0.0.1 alone."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from distributed import Client

# Dask serves HTTP even with no dashboard, and by default on every interface.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_START_SECONDS = 120


class Cluster:
    """`workers` lists the processes in the order of their start."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._contact = ("--scheduler-file", str(folder / "scheduler.json"))
        self.scheduler = self._start("scheduler", "--port", "0")
        self.workers: list[subprocess.Popen[bytes]] = []
        deadline = time.monotonic() + _START_SECONDS
        while not Path(self._contact[1]).exists():
            if self.scheduler.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the scheduler did not start: {(folder / 'log').read_text()}")
            time.sleep(0.05)
        self.client = stack.enter_context(
            Client(scheduler_file=self._contact[1], set_as_default=False)
        )
        self.address: str = self.client.scheduler.address

    def add_workers(self, count: int, wait: bool = True) -> None:
        """Start workers of one thread. They have no nanny, so one that is killed stays dead."""
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", str(self._folder))
        self.workers += [self._start("worker", *options) for _ in range(count)]
        if wait:
            alive = sum(worker.poll() is None for worker in self.workers)
            self.client.wait_for_workers(alive, timeout=_START_SECONDS)

    def _start(self, role: str, *options: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "dask", role, *_LOOPBACK, *self._contact, *options]
        with open(self._folder / "log", "ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        self._stack.callback(kill, process)
        return process


@contextlib.contextmanager
def loopback_cluster(workers: int) -> Iterator[Cluster]:
    """Yield a cluster whose processes end with the block."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        cluster = Cluster(Path(folder), stack)
        cluster.add_workers(workers, wait=workers > 0)
        yield cluster


def kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
