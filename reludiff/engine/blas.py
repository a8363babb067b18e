"""SciPy's OpenBLAS, for products of wide layers."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from reludiff.engine._native import kernels
from reludiff.engine.problem import Problem, Settings
from reludiff.network import Dense

# Importing SciPy's BLAS takes about as long as a hundred passes through a layer of this size.
_WIDE = 512 * 512

_lock = threading.Lock()
_users = 0
_one_thread = contextlib.ExitStack()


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
    if settings.passes == "forward" or (settings.kernel or kernels()[-1]) != "portable":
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
