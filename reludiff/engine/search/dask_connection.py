"""Reaching a cluster, and what every task does on its worker."""

from __future__ import annotations

import contextlib
import logging
import pkgutil
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import reludiff
from reludiff.support.errors import InputError, require

distributed = require("distributed", "cluster")

T = TypeVar("T")

CONNECT_SECONDS = 10
ROLL_CALL_SECONDS = 0.25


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
        _close(client)


def _close(client: Any) -> None:
    """A client whose scheduler is gone gets no answer, and would log a traceback for it."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("distributed.client")
    log.addFilter(drop)
    try:
        with contextlib.suppress(OSError):
            client.close(timeout=1)
    finally:
        log.removeFilter(drop)


def lost_scheduler() -> InputError:
    return InputError("the connection to the Dask scheduler was lost")


def submit(client: Any, job: Callable[..., object], *futures: Any, **placement: Any) -> Any:
    """Return the future of `job` on the results of `futures`, on a worker of this version."""
    key = f"reludiff-{uuid.uuid4().hex}"
    task = partial(_checked, reludiff.__version__, job)
    return client.submit(task, *futures, key=key, **placement)


async def roll_call(client: Any) -> tuple[dict[str, int], set[str]]:
    """Return the threads of each worker that starts tasks, and the workers that do not.

    Dask pauses a worker that is short of memory: it finishes its tasks, and starts no others.
    """
    try:
        running, present = await client.scheduler.ncores_running(), await client.scheduler.ncores()
    except (OSError, AttributeError) as error:  # a client that has closed has no `scheduler`
        raise lost_scheduler() from error
    return running, present.keys() - running.keys()


async def greeted(client: Any, workers: list[str] | None = None) -> set[str]:
    """Return the workers that answer, of these or of all, and refuse any without this version.

    The question uses the standard library alone: a worker that cannot unpickle a task dies of it.
    """
    answers = await client.run(
        pkgutil.resolve_name, "reludiff:__version__", workers=workers, on_error="return"
    )
    answers = {worker: each for worker, each in answers.items() if not isinstance(each, OSError)}
    for worker, answer in answers.items():
        _check_version(worker, answer, reludiff.__version__)
    return set(answers)


def _checked(version: str, job: Callable[..., T], *arguments: object) -> T:
    """A task can reach a worker that joined, or was started again, since the greeting."""
    _check_version(distributed.get_worker().address, reludiff.__version__, version)
    return job(*arguments)


def _check_version(worker: str, found: object, wanted: str) -> None:
    """To another version, the same numbers may mean other boxes."""
    if found != wanted:
        has = f"reludiff {found}" if isinstance(found, str) else f"no reludiff ({found})"
        raise InputError(
            f"the worker {worker} has {has}, and this machine {wanted}: install one version on all"
        )


def is_abandoned() -> bool:
    """Whether nobody waits for the running task any more. Dask lets such a task run on."""
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"
