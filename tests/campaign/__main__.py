"""The soundness campaign: seeded cases, each held against an independent oracle.

Exits with 1 on a wrong verdict or bound, on a crash, or if too few cases were decided.
"""

import argparse
import itertools
import math
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pprint import pprint

from threadpoolctl import threadpool_limits

from tests.campaign.families import FAMILIES, FROM_FILES, family_of
from tests.campaign.runner import run_case, run_cases
from tests.campaign.tally import Tally

_BATCH = 25


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--cases", type=int, help="run this many cases")
    length.add_argument("--minutes", type=float, help="run for this long")
    length.add_argument("--replay", type=int, nargs="+", metavar="SEED", help="show these cases")
    parser.add_argument("--seed", type=int, default=0, help="the first case's; the rest count up")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--family", choices=FAMILIES, nargs="+", default=list(FAMILIES))
    which.add_argument(
        "--files",
        dest="family",
        action="store_const",
        const=list(FROM_FILES),
        help="the families that go from files through the public interface",
    )
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first fault")
    return parser.parse_args(arguments)


def batches(args):
    end = time.monotonic() + (math.inf if args.minutes is None else 60 * args.minutes)
    seeds = (seed for seed in itertools.count(args.seed) if family_of(seed) in args.family)
    seeds = itertools.islice(seeds, args.cases)
    while time.monotonic() < end and (batch := list(itertools.islice(seeds, _BATCH))):
        yield batch


def trials(args):
    """Cases run in other processes, so that the seeds of one that dies are known."""
    with ProcessPoolExecutor(args.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        started = ((batch, pool.submit(run_cases, batch)) for batch in batches(args))
        pending = deque(itertools.islice(started, args.jobs + 1))
        try:
            while pending:
                yield from pending[0][1].result()
                pending.popleft()
                pending.extend(itertools.islice(started, 1))
        except BrokenProcessPool:
            sys.exit(f"a process died in seeds {pending[0][0][0]} to {pending[-1][0][-1]}")


def main(arguments=None):
    args, tally, start = parse(arguments), Tally(), time.monotonic()
    for trial in (run_case(s, pprint) for s in args.replay) if args.replay else trials(args):
        tally.add(trial)
        if trial.fault:
            print(f"{trial.verdict} seed {trial.seed} ({trial.family}): {trial.fault}", flush=True)
            if args.fail_fast:
                break
    complaints = ", ".join(tally.complaints())
    print(tally.table())
    print(f"{tally.total['cases']} cases in {time.monotonic() - start:.0f} s:", end=" ")
    print(f"FAILED: {complaints}" if complaints else "no wrong verdict or bound")
    return int(bool(complaints))


if __name__ == "__main__":
    sys.exit(main())
