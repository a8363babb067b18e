"""The file format.

A file is the line `reludiff certificate VERSION`, then one zlib stream. That holds one line of
JSON, then the arrays whose shapes the JSON gives, little-endian and in the order of `_ARRAYS`.

`statement` says how the JSON and the arrays state the claim, and which version that takes.
"""

from __future__ import annotations

import json
import math
import re
import zlib
from typing import Any

import numpy as np

from reludiff.certificate.contents import (
    TUNING_FIELDS,
    Certificate,
    CertificateError,
    Hint,
    Proof,
)
from reludiff.certificate.statement import (
    POINTS,
    VERSIONS,
    Statement,
    claim_of,
    statement_of,
    typed,
)
from reludiff.claim.claim import Claim
from reludiff.claim.focus import Focus
from reludiff.claim.result import plain
from reludiff.lowering import Link, Matching
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import MAX_FILE_BYTES, PathLike, read_bytes, write_bytes

MAX_BYTES = MAX_FILE_BYTES  # once unpacked
MAX_JSON_BYTES = 1 << 24
MAX_ROWS = 1 << 22  # boxes in the region, and hints

_MAGIC = b"reludiff certificate "

# The type of each array, and its number of dimensions. `hints` has the columns node, case and
# how many rows of `neurons` and `tuning` belong to the hint.
_ARRAYS = {
    "lower": ("<f8", 2),
    "upper": ("<f8", 2),
    "inner": ("<f8", 3),
    "samples": ("<f8", 2),
    "radii": ("<f8", 1),
    "directions": ("<f8", 2),
    "witness": ("<f8", 1),
    "tree": ("<u4", 1),
    "hints": ("<u4", 2),
    "multipliers": ("<f4", 2),
    "neurons": ("<u4", 1),
    "tuning": ("<f4", 2),
}


def refuse_unstorable(claim: Claim) -> None:
    """Raise InputError for a claim that no file can state."""
    if len(json.dumps(plain(statement_of(claim).fields))) > MAX_JSON_BYTES:
        raise InputError(
            f"the claim is too large for a certificate: the limit is {MAX_JSON_BYTES >> 20} MiB"
        )


def write_certificate(path: PathLike, certificate: Certificate) -> None:
    """Write a certificate atomically."""
    claim, evidence, empty = certificate
    version, fields, arrays = statement_of(claim)
    fields |= {"empty": empty} if empty else {}
    if isinstance(evidence, Proof) and not len(evidence.tree):
        version = max(version, POINTS)
    if isinstance(evidence, Proof):
        fields["matching"] = evidence.matching and [list(link) for link in evidence.matching]
        fields |= {"focus": evidence.focus} if evidence.focus else {}
        arrays |= {"tree": evidence.tree} | _hint_arrays(evidence.hints)
    else:
        arrays["witness"] = evidence
    arrays = {
        name: np.asarray(arrays[name], _ARRAYS[name][0]) for name in _ARRAYS if name in arrays
    }
    fields["shapes"] = {name: array.shape for name, array in arrays.items()}
    head = json.dumps(plain(fields)).encode()
    content = b"".join([head, b"\n", *(array.tobytes() for array in arrays.values())])
    if len(content) > MAX_BYTES or len(head) > MAX_JSON_BYTES or _has_too_many_rows(arrays):
        raise InputError(f"{path}: the evidence is too large for a certificate")
    write_bytes(path, b"%s%d\n%s" % (_MAGIC, version, zlib.compress(content)))


def read_certificate(path: PathLike) -> Certificate:
    """Read a certificate, without checking what it says.

    Raises:
        InputError: The file is missing, is no certificate, or has a version that we do not know.
        CertificateError: It is cut short or damaged.
    """
    version, stream = _first_line(read_bytes(path), path)
    content = _unpacked(stream)
    try:
        end = content.index(b"\n", 0, MAX_JSON_BYTES + 1)
        fields = json.loads(content[:end])
        arrays = _arrays(fields["shapes"], memoryview(content)[end + 1 :])
        claim = claim_of(Statement(version, fields, arrays))
        if "witness" in arrays:
            return Certificate(claim, arrays["witness"])
        hints = _hints(arrays) if "hints" in arrays else ()
        empty = typed(fields.get("empty", ""), str) or None
        matching, focus = _matching(fields["matching"]), Focus.from_json(fields.get("focus"))
        return Certificate(claim, Proof(matching, arrays["tree"], hints, focus), empty)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CertificateError(f"the file is malformed: {cause}") from error


def _first_line(content: bytes, path: PathLike) -> tuple[int, bytes]:
    """Return the version, and what follows."""
    if not content or not _MAGIC.startswith(content[: len(_MAGIC)]):
        raise InputError(f"{path}: this is not a certificate")
    line = re.match(_MAGIC + rb"(\d{1,9})\n", content)
    if not line:
        raise CertificateError("the file is cut short or damaged in its first line")
    if int(line[1]) not in VERSIONS:
        raise InputError(
            f"{path}: it has format version {int(line[1])}, "
            f"and this reludiff reads 1 to {VERSIONS[-1]}"
        )
    return int(line[1]), content[line.end() :]


def _unpacked(stream: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    try:
        content = unpacker.decompress(stream, MAX_BYTES + 1)
    except zlib.error as error:
        raise CertificateError(f"the file is damaged: {error}") from error
    if len(content) > MAX_BYTES:
        raise CertificateError(f"the file unpacks to more than the limit of {MAX_BYTES:,} bytes")
    if not unpacker.eof:
        raise CertificateError("the file is cut short")
    if unpacker.unused_data:
        raise CertificateError("the file is damaged: it goes on after its end")
    return content


def _arrays(shapes: dict[str, Any], data: memoryview) -> dict[str, Floats]:
    arrays = {}
    for name, (dtype, dimensions) in _ARRAYS.items():
        if name in typed(shapes, dict):
            shape = [typed(size, int) for size in shapes[name]]
            if len(shape) != dimensions or min(shape) < 0:
                raise ValueError(f"{name} has the wrong shape")
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)
            data = data[arrays[name].nbytes :]
    if data:
        raise ValueError("it holds more than its arrays")
    if _has_too_many_rows(arrays):
        raise ValueError(f"it has more than the limit of {MAX_ROWS:,} boxes or hints")
    return arrays


def _has_too_many_rows(arrays: dict[str, Floats]) -> bool:
    return any(len(arrays.get(name, ())) > MAX_ROWS for name in ("lower", "hints"))


def _matching(links: list[Any] | None) -> Matching | None:
    def indices(neurons: list[int] | None) -> Indices | None:
        return None if neurons is None else np.array([typed(i, int) for i in neurons], np.int64)

    if links is None:
        return None
    return tuple(
        Link(typed(a, int), typed(b, int), indices(neurons_a), indices(neurons_b))
        for a, b, neurons_a, neurons_b in links
    )


def _hint_arrays(hints: tuple[Hint, ...]) -> dict[str, Any]:
    if not hints:
        return {}
    return {
        "hints": [(hint.node, hint.case, len(hint.neurons)) for hint in hints],
        "multipliers": [hint.multipliers for hint in hints],
        "neurons": np.concatenate([hint.neurons for hint in hints]),
        "tuning": np.concatenate([hint.tuning for hint in hints]),
    }


def _hints(arrays: dict[str, Floats]) -> tuple[Hint, ...]:
    nodes, cases, counts = arrays["hints"].T.tolist()
    neurons, tuning = arrays["neurons"], arrays["tuning"]
    if len(neurons) != sum(counts) or tuning.shape != (len(neurons), TUNING_FIELDS):
        raise ValueError("its hints do not fit together")
    starts = np.cumsum(counts[:-1], dtype=np.int64)
    columns = nodes, cases, arrays["multipliers"], *(np.split(x, starts) for x in (neurons, tuning))
    return tuple(Hint(*fields) for fields in zip(*columns, strict=True))
