"""The cores and the memory that this process may use, which a container can make far fewer."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import resource
from collections.abc import Iterator

_PAGE = os.sysconf("SC_PAGE_SIZE")
_PROCESS = "/proc/self"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _group_cores(_PROCESS)))


def memory_allowance() -> int:
    """Return three quarters of the bytes that the process can still take without being stopped."""
    mapped, resident = [int(pages) * _PAGE for pages in _words(f"{_PROCESS}/statm")[:2]] or (0, 0)
    room = min(os.sysconf("SC_PHYS_PAGES") * _PAGE, _group_memory(_PROCESS)) - resident
    addresses, _ = resource.getrlimit(resource.RLIMIT_AS)
    if addresses != resource.RLIM_INFINITY:
        room = min(room, addresses - mapped)
    return max(int(room), 0) * 3 // 4


@functools.cache
def _group_memory(process: str) -> float:
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    words = [w for group in _groups(process, "memory") for n in names for w in _words(group + n)]
    return min((int(word) for word in words if word.isdecimal()), default=math.inf)


@functools.cache
def _group_cores(process: str) -> float:
    """No quota is written as "max" or as -1."""
    names, cores = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"), math.inf
    for group in _groups(process, "cpu"):
        match [word for name in names for word in _words(group + name)]:
            case [quota, period] if quota.isdecimal():
                cores = min(cores, int(quota) / int(period))
    return cores


def _groups(process: str, controller: str) -> Iterator[str]:
    """Yield the folder of the process's control group, of version 1 or 2, and those above it.

    A group's limit holds for all below it. A container may have only part of the tree mounted.
    """
    paths = {}
    for line in _lines(f"{process}/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _lines(f"{process}/mountinfo"):
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            steps = os.path.relpath(paths[kind], root).split("/")
            for depth in range(1 if steps[0] == ".." else len(steps) + 1):
                yield os.path.join(mount, *steps[:depth], "")


def _words(path: str) -> list[str]:
    return " ".join(_lines(path)).split()


def _lines(path: str) -> list[str]:
    """Each of these files is absent from some systems."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return [os.fsdecode(line) for line in file.read().splitlines()]
    return []
