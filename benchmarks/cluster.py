"""Time an ACAS Xu property on Dask workers of one thread, and the driver's cost per task.

The runs are: no cluster, one worker, two workers, and two of which one is killed midway. The exit
code is 1 if their verdicts differ.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import psutil

from benchmarks.loopback import Cluster, kill, loopback_cluster
from benchmarks.networks import acas_name, paper_network
from reludiff import load, paper_property, truncate, verify
from reludiff.cli.exits import guarded
from reludiff.cli.parsing import Parser
from reludiff.cli.printing import print_fields, print_table, say
from reludiff.engine.cluster import driver
from reludiff.engine.cluster.task import Budget
from reludiff.result import Progress, Result

HARD_PROPERTIES = {7: "1_9", 8: "2_9"}  # each is about one network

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


def measured(run: Callable[..., Result], cluster: Cluster) -> tuple[Result, Costs]:
    run(scheduler=cluster.client, depth=4)  # so that the workers' imports are not timed
    before = Costs.of(cluster)
    result = run(scheduler=cluster.client)
    return result, Costs(*(b - a for a, b in zip(before, Costs.of(cluster), strict=True)))


def with_a_kill(run: Callable[..., Result], cluster: Cluster, after_nodes: int) -> Result:
    victim = cluster.workers[0]

    def kill_midway(progress: Progress) -> None:
        if progress.nodes >= after_nodes and victim.returncode is None:
            kill(victim)

    result = run(scheduler=cluster.client, progress=kill_midway)
    if victim.returncode is None:
        raise RuntimeError("the search ended before the worker was killed")
    return result


def costs_of_brief_tasks(run: Callable[..., Result], cluster: Cluster) -> Costs:
    """Tasks follow each other so fast that heartbeats and the like hardly count."""
    with mock.patch.multiple(driver, LONG_TASK=_BRIEF_TASK, SHORT_TASK=_BRIEF_TASK):
        return measured(partial(run, timeout=_BRIEF_SECONDS), cluster)[1]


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


def main() -> int:
    parser = Parser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--prop", type=int, choices=HARD_PROPERTIES, default=8, help="default: 8")
    parser.add_argument("--epsilon", type=float, default=0.01, help="default: %(default)s")
    args = parser.parse_args()
    a = load(paper_network(acas_name(HARD_PROPERTIES[args.prop])))
    run = partial(verify, a, truncate(a), paper_property(args.prop, a), args.epsilon)

    started = time.process_time()
    results = {"no cluster, one thread": run(threads=1)}
    alone = time.process_time() - started
    with loopback_cluster(1) as cluster:
        one, _ = measured(run, cluster)
        cluster.add_workers(1)
        two, costs = measured(run, cluster)
        brief = costs_of_brief_tasks(run, cluster)
        killed = with_a_kill(run, cluster, two.nodes // 2)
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
    sys.exit(guarded(main))
