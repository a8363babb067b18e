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

import psutil

from benchmarks.loopback import Cluster, kill, loopback_cluster
from benchmarks.networks import acas_name, paper_network
from reludiff import load, paper_property, truncate, verify
from reludiff.cli.exits import guarded
from reludiff.cli.parsing import Parser
from reludiff.cli.printing import print_fields, print_table, say
from reludiff.result import Progress, Result

HARD_PROPERTIES = {7: "1_9", 8: "2_9"}  # each is about one network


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


def print_costs(costs: Costs, alone: float) -> None:
    """The driver and the scheduler each have one thread, so the slower of them is the limit."""
    driver, scheduler, worker = (1000 * seconds / costs.tasks for seconds in costs[1:])
    print_fields(
        [
            ("Tasks on two workers", int(costs.tasks)),
            ("Processor time per task", f"{worker:.0f} ms on its worker"),
            ("", f"{driver:.2f} ms on the driver"),
            ("", f"{scheduler:.2f} ms on the scheduler"),
            ("Worker threads that fill the driver", round(worker / driver)),
            ("Worker threads that fill the scheduler", round(worker / scheduler)),
            ("Workers' processor time over no cluster's", costs.workers / alone),
        ]
    )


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
    print_costs(costs, alone)
    return int(len({result.verdict for result in results.values()}) > 1)


if __name__ == "__main__":
    sys.exit(guarded(main))
