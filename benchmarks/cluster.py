"""Time an ACAS Xu property on Dask workers of one thread, and the driver's cost per task.

The runs are: no cluster, one worker, two workers, and two of which one is killed midway. The exit
code is 1 if their verdicts differ.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import psutil

from benchmarks.command import launch
from benchmarks.loopback import Cluster, kill, loopback_cluster
from benchmarks.paper_suites import add_hard_property, hard_network
from reludiff import load, paper_property, truncate, verify
from reludiff.claim.result import Progress, Result
from reludiff.cli.printing import print_fields, print_table, say
from reludiff.engine.search import cluster as driver
from reludiff.engine.search.task import Budget

_BRIEF_TASK, _BRIEF_SECONDS = Budget(0.005, 1), 5


class Costs(NamedTuple):
    """The tasks so far, and the processor seconds of each kind of process."""

    tasks: float
    driver: float
    scheduler: float
    workers: float

    @classmethod
    def of(cls, cluster: Cluster) -> Costs:
        tasks = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
        processes = cluster.scheduler, *cluster.workers
        scheduler, *workers = (sum(psutil.Process(p.pid).cpu_times()[:2]) for p in processes)
        return cls(sum(tasks.values()), time.process_time(), scheduler, sum(workers))


def measured(solve: Callable[..., Result], cluster: Cluster) -> tuple[Result, Costs]:
    solve(scheduler=cluster.client, depth=4)  # so that the workers' imports are not timed
    before = Costs.of(cluster)
    result = solve(scheduler=cluster.client)
    return result, Costs(*(b - a for a, b in zip(before, Costs.of(cluster), strict=True)))


def with_a_kill(solve: Callable[..., Result], cluster: Cluster, after_nodes: int) -> Result:
    victim = cluster.workers[0]

    def kill_midway(progress: Progress) -> None:
        if progress.nodes >= after_nodes and victim.returncode is None:
            kill(victim)

    result = solve(scheduler=cluster.client, progress=kill_midway)
    if victim.returncode is None:
        raise RuntimeError("the search ended before the worker was killed")
    return result


def costs_of_brief_tasks(solve: Callable[..., Result], cluster: Cluster) -> Costs:
    """Tasks follow each other so fast that heartbeats and the like hardly count."""
    with mock.patch.multiple(driver, LONG_TASK=_BRIEF_TASK, SHORT_TASK=_BRIEF_TASK):
        return measured(partial(solve, timeout=_BRIEF_SECONDS), cluster)[1]


def print_costs(usual: Costs, brief: Costs, alone: float) -> None:
    """The driver and the scheduler each have one thread, so the slower of them is the limit."""
    on_worker = 1000 * usual.workers / usual.tasks
    fields = [
        ("Workers' processor time over no cluster's", f"{usual.workers / alone:.2f}"),
        ("A task on its worker", f"{on_worker:.0f} ms, the mean of {usual.tasks:.0f}"),
    ]
    for name, seconds in (("driver", brief.driver), ("scheduler", brief.scheduler)):
        cost = 1000 * seconds / brief.tasks
        limit = f"{on_worker / cost:.0f} worker threads would fill it"
        fields.append((f"A task on the {name}", f"{cost:.2f} ms: {limit}"))
    print_fields(fields)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_hard_property(parser, 8)


def run(args: argparse.Namespace) -> int:
    a = load(hard_network(args.prop))
    solve = partial(verify, a, truncate(a), paper_property(args.prop, a), args.epsilon)

    started = time.process_time()
    results = {"no cluster, one thread": solve(threads=1)}
    alone = time.process_time() - started
    with loopback_cluster(1) as cluster:
        one, _ = measured(solve, cluster)
        cluster.add_workers(1)
        two, costs = measured(solve, cluster)
        brief = costs_of_brief_tasks(solve, cluster)
        killed = with_a_kill(solve, cluster, two.nodes // 2)
    results |= {"one worker": one, "two workers": two, "two, one killed midway": killed}

    print_table(
        ("run", "verdict", "boxes", "seconds", "speed over one worker", "idle share"),
        [
            (name, r.verdict, r.nodes, r.seconds, one.seconds / r.seconds, r.idle_share)
            for name, r in results.items()
        ],
    )
    say()
    print_costs(costs, brief, alone)
    return int(len({result.verdict for result in results.values()}) > 1)


if __name__ == "__main__":
    launch("cluster")
