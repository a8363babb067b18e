"""Reaching a cluster, and what every task does on its worker."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import reludiff
from reludiff.errors import InputError, require

distributed = require("distributed", "cluster")

T = TypeVar("T")

CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(scheduler: object) -> Iterator[Any]:
    """Yield the Dask client that was given, or for the time being one at the given address."""
    if isinstance(scheduler, distributed.Client):
        if scheduler.asynchronous or scheduler.status != "running":
            raise InputError("the Dask client must be connected, and not an asynchronous one")
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"a scheduler is a Dask client or an address, not {scheduler!r}")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{scheduler}: cannot reach a Dask scheduler there: {error}") from error
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):  # a scheduler that is gone does not answer
            client.close(timeout=1)


def lost_scheduler() -> InputError:
    return InputError("the connection to the Dask scheduler was lost")


def submit(client: Any, job: Callable[..., object], *futures: Any, **placement: Any) -> Any:
    """Return the future of `job` on the results of `futures`, on a worker of this version."""
    key = f"reludiff-{uuid.uuid4().hex}"
    task = partial(_checked, reludiff.__version__, job)
    return client.submit(task, *futures, key=key, **placement)


def _checked(version: str, job: Callable[..., T], *arguments: object) -> T:
    """To another version, the same numbers may mean other boxes."""
    if version != reludiff.__version__:
        raise InputError(
            f"the worker {distributed.get_worker().address} has reludiff {reludiff.__version__}, "
            f"and this machine {version}: install one version on all"
        )
    return job(*arguments)


def is_abandoned() -> bool:
    """Whether nobody waits for the running task any more. Dask lets such a task run on."""
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"
