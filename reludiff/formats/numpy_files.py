"""`.npy` and `.npz` files, read within limits and without unpickling."""

from __future__ import annotations

import io
import math
import zlib

import numpy as np

from reludiff.support.arrays import Floats
from reludiff.support.errors import InputError
from reludiff.support.files import MAX_FILE_BYTES

MAX_VALUES = 1 << 28  # 2 GiB as float64

_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGICS = b"PK\x03\x04", b"PK\x05\x06"


def holds_arrays(content: bytes) -> bool:
    return content.startswith((_NPY_MAGIC, *_ZIP_MAGICS))


def read_arrays(content: bytes, name: str, words: bool = False) -> dict[str, Floats]:
    """Return a file's arrays of real numbers, and if asked of words, by name. A `.npy` has none."""
    members = {"": content} if content.startswith(_NPY_MAGIC) else _unzip(content, name)
    arrays = {key: _read_npy(member, name, "biuf" + "U" * words) for key, member in members.items()}
    numeric = {key: array for key, array in arrays.items() if array is not None}
    if not numeric:
        raise InputError(f"{name}: it holds no array of real numbers (objects are never unpickled)")
    return numeric


def _unzip(content: bytes, name: str) -> dict[str, bytes]:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise OSError(f"it unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            return {
                member.filename.removesuffix(".npy"): archive.open(member).read(member.file_size)
                for member in members
            }
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{name}: cannot read it as .npz: {error}") from error


def _read_npy(content: bytes, name: str, kinds: str) -> Floats | None:
    """View the bytes in place: `numpy.load` would first allocate whatever the header promises."""
    from tokenize import TokenError

    file, npy = io.BytesIO(content), np.lib.format
    try:
        is_old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.kind not in kinds:
            return None
        count = math.prod(shape)
        if not 0 <= count * dtype.itemsize <= len(content) - file.tell():
            raise ValueError(f"its header promises shape {shape}, more than it holds")
        if count > MAX_VALUES:
            raise ValueError(f"it has more than the limit of {MAX_VALUES:,} values")
        values = np.frombuffer(content, dtype, count, file.tell())
        return values.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{name}: cannot read its array: {error}") from error
