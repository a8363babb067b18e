"""The search on this machine's threads, with SciPy's OpenBLAS for wide layers where that pays."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from reludiff.engine import _native
from reludiff.engine.problem import Problem, Settings
from reludiff.engine.search import Pulse, Search, Start, State, Status
from reludiff.network import Dense
from reludiff.support.arrays import Floats

# Importing SciPy's BLAS takes about as long as a hundred passes through a layer of this size.
_WIDE = 512 * 512

_lock = threading.Lock()
_users = 0
_one_thread = contextlib.ExitStack()


class _LocalSearch:
    def __init__(self, search: _native.Search, threads: int) -> None:
        self._search, self.threads = search, threads

    def wait(self, seconds: float) -> Status:
        return self._search.wait(seconds)

    def pulse(self) -> Pulse:
        return Pulse(**self._search.progress())

    def state(self, take_boxes: bool = False) -> State:
        return State(**self._search.snapshot(take_boxes))

    def stop(self) -> None:
        self._search.stop()


@contextlib.contextmanager
def local_search(problem: Problem, settings: Settings, start: Start) -> Iterator[Search]:
    """Run a search on this machine's threads. They have ended when the block does."""
    with _prepared(problem, settings) as prepared:
        search = _native.Search(prepared, *start)
        del start  # the core has its own copy, and there may be very many boxes
        try:
            search.start()
            yield _LocalSearch(search, settings.threads)
        finally:
            search.stop()


def bound_once(
    problem: Problem, settings: Settings, root: int = 0, path: tuple[int, ...] = ()
) -> tuple[Floats, Floats]:
    """Make one pass over one box, on the caller's thread.

    Returns a bound per case, after (neurons, 3, 2) ranges: for the inputs and then each stage's
    neurons, the ends of A's sum, of B's and of their difference.
    """
    with _prepared(problem, settings) as prepared:
        return prepared.bound_once(root, path)


@contextlib.contextmanager
def _prepared(problem: Problem, settings: Settings) -> Iterator[_native.Prepared]:
    with gemms(problem, settings) as capsules:
        joint, table, evaluation = problem.joint, problem.table, problem.evaluation
        if problem.is_exhaustive and evaluation and evaluation.rounds:
            settings = settings._replace(branching="inputs")  # no neuron's sign lessens the noise
        prepared = _native.Prepared(joint, table, problem.lower, problem.upper, settings, capsules)
        if problem.halfspaces is not None:
            prepared.set_halfspaces(problem.halfspaces)
        evaluate = evaluation.on(table, problem.free) if evaluation else None
        prepared.set_grid(problem.whole, evaluation, evaluate)
        yield prepared


@contextlib.contextmanager
def gemms(problem: Problem, settings: Settings) -> Iterator[tuple[object, ...]]:
    """Yield capsules of sgemm and dgemm, or none where the core's own kernels are the faster.

    Meanwhile OpenBLAS is held to one thread. The search's threads then own the cores, and each
    product runs on its caller's thread, whose rounding mode the core has set.
    """
    capsules = _capsules() if _pays(problem, settings) else ()
    if not capsules:
        yield ()
        return
    _hold(1)
    try:
        yield capsules
    finally:
        _hold(-1)


def _pays(problem: Problem, settings: Settings) -> bool:
    if settings.blas is not None:
        return settings.blas
    if settings.passes == "forward" or (settings.kernel or _native.kernels()[-1]) != "portable":
        return False
    maps = [term.a or term.b for stage in problem.joint.stages for term in stage.terms]
    return any(isinstance(each, Dense) and each.weights.size >= _WIDE for each in maps)


def _capsules() -> tuple[object, ...]:
    from scipy.linalg import cython_blas

    capsules = tuple(cython_blas.__pyx_capi__[name] for name in ("sgemm", "dgemm"))
    # A capsule's name is its signature. A build with 64-bit integers does not fit the core's.
    return capsules if all("char *, int *, int *, int *" in repr(c) for c in capsules) else ()


def _hold(change: int) -> None:
    """The limit is the whole process's, so overlapping searches share one."""
    from threadpoolctl import threadpool_limits

    global _users
    with _lock:
        if _users == 0:
            _one_thread.enter_context(threadpool_limits(1, "blas"))
        _users += change
        if _users == 0:
            _one_thread.close()
