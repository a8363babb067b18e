"""Reading files within limits, and writing them atomically."""

from __future__ import annotations

import contextlib
import fcntl
import io
import json
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import BinaryIO, TypeAlias, TypeGuard

from reludiff.support.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 24
# An .xls file, or a zip archive whose first member is one of an .xlsx or .ods file.
_WORKBOOK = re.compile(
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|xl/|mimetype)", re.S
)

_pipes: ContextVar[dict[tuple[int, int], bytes] | None] = ContextVar("pipes", default=None)


def is_path(source: object) -> TypeGuard[PathLike]:
    """Whether it names a file, as opposed to being what a file would hold."""
    return isinstance(source, str | os.PathLike)


@contextlib.contextmanager
def keeping_pipes() -> Iterator[None]:
    """Within this block a pipe can be read again, as a file can."""
    kept = _pipes.get()
    token = _pipes.set({} if kept is None else kept)
    try:
        yield
    finally:
        _pipes.reset(token)


def is_stream(path: PathLike) -> bool:
    """Whether a path such as /dev/stdin stands for an open file, and so lies in no folder."""
    return bool(re.fullmatch(r"/dev/stdin|/(dev|proc/\w+)/fd/\d+", os.fspath(path)))


def can_reread(path: PathLike) -> bool:
    """Whether `path` is a regular file, or a pipe whose content has been kept."""
    return os.path.isfile(path) or (os.path.exists(path) and _inode(path) in (_pipes.get() or ()))


def open_stored(path: PathLike, limit: int = MAX_FILE_BYTES) -> BinaryIO:
    """Open a file's own bytes so that they can be sought in. A pipe is read whole for that."""
    if os.path.isfile(path):
        return open(path, "rb")
    kept, inode = _pipes.get(), _inode(path)
    kept = {} if kept is None else kept
    if inode not in kept:
        with open(path, "rb") as file:
            kept[inode] = read_within(file, path, limit)
    return io.BytesIO(kept[inode])


@contextlib.contextmanager
def reading(path: PathLike, limit: int = MAX_FILE_BYTES) -> Iterator[BinaryIO]:
    """Yield a file's content, unpacked if it is gzipped. Faults in reading it name the file."""
    try:
        with open_stored(path, limit) as file:
            start = file.read(64)
            if _WORKBOOK.match(start):
                raise InputError(f"{path}: this is a spreadsheet workbook: save the sheet as CSV")
            if file.seek(0, os.SEEK_END) > limit:
                raise _too_large(path, limit)
            file.seek(0)
            if start.startswith(_GZIP_MAGIC):
                yield from _unpacking(file, path)
            else:
                yield file
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from error


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return a file's content, unpacked if it is gzipped, and at most `limit` bytes long."""
    with reading(path, limit) as file:
        return read_within(file, path, limit)


def read_text(path: PathLike, limit: int = MAX_FILE_BYTES) -> str:
    """Return a text file's content with no byte-order mark, and with every line end as LF."""
    return _checked(_as_text(io.BytesIO(read_bytes(path, limit))).read(), path)


def text_lines(file: BinaryIO, path: PathLike, limit: int = MAX_FILE_BYTES) -> Iterator[str]:
    """Yield what `read_text` would return, a line at a time."""
    left = limit
    with _as_text(file) as text:
        while line := text.readline(left + 1):
            left -= len(line)
            if left < 0:
                raise _too_large(path, limit)
            yield _checked(line, path)


@contextlib.contextmanager
def writing(name: PathLike) -> Iterator[None]:
    """Turn a failure of the system inside the block into an error that names the file."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, which is no fault
        raise
    except OSError as error:
        raise InputError(f"{name}: cannot write it: {error.strerror or error}") from error


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is whole, and vanishes otherwise."""
    with _partial(path) as (file, target):
        yield file
        file.flush()
        os.fsync(file.fileno())
        os.replace(file.name, target)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file atomically, gzipped if its name ends in `.gz`."""
    if os.fspath(path).lower().endswith(".gz"):
        content = zlib.compress(content, wbits=31)
    with replacing(path) as file:
        file.write(content)


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would be lost on it.

    Only a trial tells: permissions say nothing of root, of quotas or of a full disk.
    """
    with _partial(path) as (file, _):
        file.write(b"\n")


@contextlib.contextmanager
def locked(path: PathLike, holder: str = "run") -> Iterator[None]:
    """Keep every other `holder` from `path` during the block, or refuse if one has it now.

    The lock is on a file beside it, since `replacing` would leave it on a file that is gone.
    The system lifts it when the process dies.
    """
    with writing(path):
        folder, name = os.path.split(_target(path))
        lock = os.path.join(folder, f".reludiff-{zlib.crc32(os.fsencode(name)):08x}.lock")
        try:
            descriptor = _lock(lock)
        except BlockingIOError:
            raise InputError(f"{path}: another {holder} is writing to it") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(lock)
        os.close(descriptor)


def _lock(path: str) -> int:
    """Its last holder may delete the file between our opening and our locking it."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise
        except OSError:  # some network file systems have no locks
            return descriptor
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)


@contextlib.contextmanager
def _partial(path: PathLike) -> Iterator[tuple[BinaryIO, str]]:
    """Yield a new file that lasts for the block, and the path that it may be moved to."""
    with writing(path):
        target = _target(path)
        partial = os.path.join(os.path.dirname(target), f".reludiff-{os.urandom(6).hex()}.partial")
        try:
            with open(partial, "xb") as file:
                yield file, target
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)


def _target(path: PathLike) -> str:
    """Follow links to the regular file that a path names, which need not exist yet."""
    target = os.path.realpath(path)
    if os.path.isdir(target) or not os.path.basename(path):
        raise OSError("it names a folder, not a regular file")
    if not os.path.exists(folder := os.path.dirname(target)):
        raise OSError(f"its folder is missing ({folder})")
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError("it is not a regular file")
    return target


def read_within(file: BinaryIO, path: PathLike, limit: int) -> bytes:
    """Read to the end in pieces, since a pipe does not tell its size."""
    pieces, size = [], 0
    while piece := file.read(_CHUNK):
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            raise _too_large(path, limit)
    return b"".join(pieces)


def _inode(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _unpacking(file: BinaryIO, path: PathLike) -> Iterator[BinaryIO]:
    import gzip

    try:
        with gzip.GzipFile(fileobj=file) as unpacked:
            yield unpacked  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is cut short or damaged: {error}") from error


def _as_text(file: BinaryIO) -> io.TextIOWrapper:
    """A byte that cannot be decoded does no harm in a comment, and spoils any number."""
    start = file.read(4)
    file.seek(0)
    return io.TextIOWrapper(file, json.detect_encoding(start), errors="replace")


def _checked(text: str, path: PathLike) -> str:
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    return text


def _too_large(path: PathLike, limit: int) -> InputError:
    return InputError(f"{path}: its content is larger than the limit of {limit:,} bytes")
