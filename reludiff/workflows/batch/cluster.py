"""Solving a batch's instances side by side on a Dask cluster, each as one task."""

from __future__ import annotations

import math
import queue
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from reludiff.claim.result import Progress
from reludiff.engine.search.dask_connection import (
    ROLL_CALL_SECONDS,
    connected,
    greeted,
    is_abandoned,
    lost_scheduler,
    roll_call,
    submit,
)
from reludiff.support.errors import InputError
from reludiff.workflows.batch.instances import BadRow, Instance, Record, keys_of, solve

_ANSWER_SECONDS = 2  # a worker that is short of memory may be too slow to ask


def solved_on_cluster(instances: Iterable[Instance], scheduler: object) -> Generator[Record]:
    """Yield the records as they come. Dask runs a lost worker's instance again on another."""
    if not (instances := list(instances)):
        return
    with connected(scheduler) as client:
        client.sync(greeted, client)
        tasks = _Tasks(client)
        try:
            for instance in instances:
                if keys := keys_of(instance):
                    tasks.add(instance, keys[0])
                else:  # it cannot be read here, and `solve` records why
                    yield solve(instance)
            yield from tasks.records()
        finally:
            tasks.release()


class _Tasks:
    """The instances that are on the cluster, each with its key, by their Dask futures."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._open: dict[Any, tuple[Instance, str]] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._last_staffed = time.monotonic()

    def add(self, instance: Instance, key: str) -> None:
        future = submit(self._client, partial(_solve_on_worker, instance, key))
        self._open[future] = instance, key
        future.add_done_callback(self._ended.put)

    def records(self) -> Iterator[Record]:
        while self._open:
            try:
                future = self._ended.get(timeout=ROLL_CALL_SECONDS)
            except queue.Empty:
                yield from self._call_the_roll()
                continue
            self._last_staffed = time.monotonic()
            if future in self._open:
                record = _record(future, self._open[future][0])
                self._drop(future)
                yield record

    def release(self) -> None:
        for future in list(self._open):
            self._drop(future)

    def _drop(self, future: Any) -> tuple[Instance, str]:
        future.release()
        return self._open.pop(future)

    def _call_the_roll(self) -> Iterator[Record]:
        """Move what waits on a paused worker. Give up what has waited its time limit for any."""
        if self._client.status != "running":
            raise lost_scheduler()
        running, paused = self._client.sync(roll_call, self._client)
        started = self._started_on(paused)
        if running or any(started.values()):
            self._last_staffed = time.monotonic()
        waited = time.monotonic() - self._last_staffed
        for future, (instance, _) in list(self._open.items()):
            limit = instance.options.get("timeout") or math.inf
            if future.done():
                continue
            if running and started.get(future.key) is False:
                self.add(*self._drop(future))
            elif waited >= limit:
                self._drop(future)
                cause = f"the cluster had no running worker within its time limit of {limit:g} s"
                yield BadRow(instance.line, instance.name, cause).record("timeout")

    def _started_on(self, workers: set[str]) -> dict[str, bool]:
        """Return whether each task that these workers hold has begun."""
        if not workers:
            return {}
        ask = partial(self._client.run, _started, workers=list(workers), on_error="ignore")
        try:
            answers = self._client.sync(ask, callback_timeout=_ANSWER_SECONDS)
        except (OSError, KeyError):  # too slow, or gone since
            return {}
        return {key: has_begun for answer in answers.values() for key, has_begun in answer.items()}


def _started(dask_worker: Any) -> dict[str, bool]:
    state = dask_worker.state
    return {task.key: False for task in state.ready} | {task.key: True for task in state.executing}


def _solve_on_worker(instance: Instance, key: str) -> Record:
    """A worker runs as many tasks as it has threads, so by default each takes one."""

    def end_if_abandoned(progress: Progress) -> None:
        if is_abandoned():
            raise KeyboardInterrupt

    options = instance.options | {"threads": instance.options.get("threads") or 1}
    return solve(replace(instance, options=options), end_if_abandoned, key)


def _record(future: Any, instance: Instance) -> Record:
    try:
        return future.result()
    except InputError:  # about the cluster, since `solve` makes a record of any other
        raise
    except Exception as error:
        if future.cancelled():
            raise lost_scheduler() from error
        cause = f"its task failed: {type(error).__name__}: {error}"
        return BadRow(instance.line, instance.name, cause).record("internal")
