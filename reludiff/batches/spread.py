"""Solving a batch's instances side by side on a Dask cluster, each as one task."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from reludiff.batches.instances import BadRow, Instance, Record, key_of, solve
from reludiff.engine.cluster.connection import (
    connected,
    distributed,
    greeted,
    is_abandoned,
    lost_scheduler,
    submit,
)
from reludiff.errors import InputError
from reludiff.result import Progress


def solved_on_cluster(instances: Iterable[Instance], scheduler: object) -> Generator[Record]:
    """Yield the records as they come. Dask runs a lost worker's instance again on another."""
    if not (instances := list(instances)):
        return
    with connected(scheduler) as client:
        client.sync(greeted, client)
        running = {}
        try:
            for instance in instances:
                if key := key_of(instance):
                    running[submit(client, partial(_solve_on_worker, instance, key))] = instance
                else:  # it cannot be read here, and `solve` records why
                    yield solve(instance)
            for future in distributed.as_completed(list(running), loop=client.loop):
                yield _record(future, running[future])
                future.release()
        finally:
            for future in running:
                future.release()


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
