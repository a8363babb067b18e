"""Digests of the code and of files, so that nothing stored outlives what it was made from."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

import reludiff
from reludiff.engine import _native

CHECKOUT = Path(__file__).resolve().parent.parent


@functools.cache
def code_version() -> str:
    """Cover the package as it is installed, with its compiled core, and the benchmarks' code."""
    folders = Path(reludiff.__file__).parent, CHECKOUT / "benchmarks", CHECKOUT / "nnets"
    sources = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    compiled = sorted(Path(_native.__file__).parents[1].rglob("*.so"))
    return hashlib.sha256("".join(map(digest_of, sources + compiled)).encode()).hexdigest()[:16]


def digest_of(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_size, status.st_ctime_ns)


@functools.cache
def _digest(path: Path, size: int, changed: int) -> str:
    """The size and the time are there to tell the cache when to read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
