"""Reading files within limits, and writing them atomically."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import zlib
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from reludiff.errors import InputError

PathLike: TypeAlias = "str | os.PathLike[str]"

MAX_FILE_BYTES = 1 << 30
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 24


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return a file's content, unpacked if it is gzipped, and at most `limit` bytes long."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise _too_large(path, limit)
            content = _read_within(file, path, limit)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    return _gunzip(content, path, limit) if content.startswith(_GZIP_MAGIC) else content


def read_text(path: PathLike, limit: int = MAX_FILE_BYTES) -> str:
    """Return a text file's content with no byte-order mark, and with every line end as LF."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(content: bytes, path: PathLike) -> str:
    """Return what `read_text` would, from the content of the file at `path`."""
    try:
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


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


def _read_within(file: BinaryIO, path: PathLike, limit: int) -> bytes:
    """Read to the end in pieces, since a pipe does not tell its size."""
    pieces, size = [], 0
    while piece := file.read(_CHUNK):
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            raise _too_large(path, limit)
    return b"".join(pieces)


def _gunzip(content: bytes, path: PathLike, limit: int) -> bytes:
    import gzip
    import io

    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            return _read_within(file, path, limit)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is cut short or damaged: {error}") from error


def _too_large(path: PathLike, limit: int) -> InputError:
    return InputError(f"{path}: its content is larger than the limit of {limit:,} bytes")
