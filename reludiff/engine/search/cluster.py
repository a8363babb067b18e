"""The driver: it keeps one task on each thread of each worker, for as long as boxes wait.

It runs on the Dask client's own event loop. So the cluster stays busy while the caller's thread
replays a point or saves a checkpoint, and Ctrl-C cannot strike in the middle of its bookkeeping.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import threading
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import Any

from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Pulse, Search, Start, State, Status
from reludiff.engine.search.dask_connection import (
    ROLL_CALL_SECONDS,
    connected,
    greeted,
    lost_scheduler,
    roll_call,
    submit,
)
from reludiff.engine.search.frontier import Frontier
from reludiff.engine.search.states import empty_state
from reludiff.engine.search.task import Budget, search_boxes
from reludiff.support.errors import InputError
from reludiff.support.floating import in_standard_mode

# While few boxes wait, tasks are short, so that what they split is soon shared out.
LONG_TASK, SHORT_TASK = Budget(0.5, 32), Budget(0.05, 1)
_PLENTY_PER_THREAD = 4

# A box that a task never starts on costs only its bytes, and one that closes at once must not
# cost a round trip.
_MOST_BOXES = 256

_MOST_FAILURES = 3  # in a row, after which a worker gets no more tasks


@contextlib.contextmanager
def cluster_search(
    scheduler: object, problem: Problem, settings: Settings, start: Start
) -> Iterator[Search]:
    """Run a search on the workers of a Dask client, or of the scheduler at an address."""
    frontier = Frontier(empty_state(problem, settings), start, settings.frontier_bytes)
    with connected(scheduler) as client:
        driver = _Driver(client, problem, settings, frontier)
        try:
            driver.start()
            yield driver
        finally:
            driver.stop()


class _Driver:
    """The methods of `Search` are for the caller's thread, and the rest for the event loop."""

    def __init__(
        self, client: Any, problem: Problem, settings: Settings, frontier: Frontier
    ) -> None:
        self._client, self._problem, self._settings = client, problem, settings
        self._frontier = frontier
        self._workers: dict[str, int] = {}  # the threads of each that is not paused
        self._running: dict[Any, tuple[str, int]] = {}  # each Dask future's worker and loan
        self._failures: Counter[str] = Counter()
        self._coroutines: set[asyncio.Task[None]] = set()
        self._has_stopped = False
        self._error: Exception | None = None
        self._has_news = threading.Event()
        self._has_ended = threading.Event()
        self._shared: Any = None
        self.threads = 0

    def start(self) -> None:
        self._client.loop.add_callback(self._spawn, self._call_the_roll)

    def wait(self, seconds: float) -> Status:
        has_news = self._has_news.wait(0 if self._frontier.is_finished else max(seconds, 0))
        if has_news:
            self._has_news.clear()
        if self._frontier.is_finished:
            return "finished"
        if isinstance(self._error, MemoryError):
            return "out of memory"
        if self._error:
            raise self._error
        if self._client.status != "running":
            raise lost_scheduler()
        return "news" if has_news else "running"

    def pulse(self) -> Pulse:
        return self._frontier.pulse()

    def state(self, take_boxes: bool = False) -> State:
        return self._frontier.state(take_boxes)

    def stop(self) -> None:
        """Abandon the running tasks. Their boxes stay open."""
        if not self._has_stopped:
            self._has_stopped = True
            self._client.loop.add_callback(self._end)
            self._has_ended.wait(0.5)

    def _end(self) -> None:
        self._has_stopped = True
        for future in filter(None, [*self._running, self._shared]):
            future.release()
        self._has_ended.set()

    def _spawn(self, work: Callable[..., Any], *arguments: object) -> None:
        """Start a coroutine, whose failure ends the search and reaches the caller."""

        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception as error:
                self._error = self._error or error
                self._end()
                self._has_news.set()

        coroutine = asyncio.ensure_future(guarded())
        self._coroutines.add(coroutine)  # the loop holds only a weak reference
        coroutine.add_done_callback(self._coroutines.discard)

    async def _call_the_roll(self) -> None:
        """Give work to workers that have joined or resumed, and take it back from the others."""
        while not self._has_stopped:
            running, paused = await roll_call(self._client)
            known = set(self._workers)
            if new := [worker for worker in running if worker not in known]:
                try:
                    known |= await greeted(self._client, new)
                except OSError as error:
                    raise lost_scheduler() from error
            self._workers = {worker: running[worker] for worker in running if worker in known}
            self.threads = max(self.threads, sum(self._workers.values()))
            if known - running.keys() and self._shared is not None and not self._shared.done():
                self._recall(keep=())  # every task waits for the problem, which may be stuck
                self._shared.release()
                self._shared = None
            self._recall(keep=self._workers or paused)  # a paused task may end, if nobody else can
            self._deal()
            await asyncio.sleep(ROLL_CALL_SECONDS)
        self._end()

    def _recall(self, keep: Container[str]) -> None:
        """Dask waits for a paused worker for ever, and tries a lost one for half a minute."""
        for future, (worker, loan) in list(self._running.items()):
            if worker not in keep:
                del self._running[future]
                self._frontier.call_in(loan)
                future.release()

    def _deal(self) -> None:
        usable = {w: n for w, n in self._workers.items() if self._failures[w] < _MOST_FAILURES}
        threads = sum(usable.values())
        busy = Counter(worker for worker, _ in self._running.values())
        for worker in (Counter(usable) - busy).elements():
            waiting = self._frontier.waiting
            if self._has_stopped or not waiting:
                return
            # The worst boxes go first and are most of the work, so a task gets well under its
            # thread's share of them, and enough is left for the tasks that end early.
            share = math.ceil(waiting / (_PLENTY_PER_THREAD * threads))
            loan, start = self._frontier.lend(min(_MOST_BOXES, share))
            budget = LONG_TASK if waiting >= _PLENTY_PER_THREAD * threads else SHORT_TASK
            job = partial(search_boxes, self._settings, start, budget)
            future = submit(self._client, job, self._problem_future(), workers=[worker])
            self._running[future] = worker, loan
            self._spawn(self._collect, future)

    def _problem_future(self) -> Any:
        """Send the problem once, as a task: Dask cannot make scattered data again if it is lost."""
        if self._shared is None:
            job, workers = partial(_itself, self._problem), list(self._workers)
            self._shared = submit(self._client, job, workers=workers, allow_other_workers=True)
        return self._shared

    async def _collect(self, future: Any) -> None:
        try:
            outcome = await future
        except Exception as error:
            outcome = error
        future.release()
        if self._has_stopped or future not in self._running:
            return
        worker, loan = self._running.pop(future)
        if isinstance(outcome, Exception):
            self._frontier.call_in(loan)
            self._blame(worker, outcome)
        else:
            self._failures.pop(worker, None)
            self._accept(loan, outcome)
        self._deal()

    @in_standard_mode
    def _accept(self, loan: int, state: State) -> None:
        self._frontier.settle(loan, state)
        is_suspect = state.floor > -math.inf or state.reached.max() >= self._problem.table.threshold
        if (is_suspect and (state.witness_roots >= 0).any()) or self._frontier.is_finished:
            self._has_news.set()

    def _blame(self, worker: str, error: Exception) -> None:
        """Raise if the search cannot go on: the cluster is set up wrongly, or all of it fails."""
        if self._client.status != "running":
            raise lost_scheduler() from error
        if isinstance(error, InputError):
            raise error
        self._failures[worker] += 1
        if any(self._failures[each] < _MOST_FAILURES for each in self._workers):
            return
        if isinstance(error, MemoryError):
            raise error
        raise InputError(
            "tasks fail on every worker (does the scheduler have reludiff too?); "
            f"on {worker} with {type(error).__name__}: {error}"
        ) from error


def _itself(problem: Problem) -> Problem:
    return problem
