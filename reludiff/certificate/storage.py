"""The file format.

A file is the line `reludiff certificate VERSION`, then one zlib stream. That holds one line of
JSON, then the arrays whose shapes the JSON gives, little-endian and in the order of `_ARRAYS`.

In version 1 the region is a union of boxes. In version 2 it is samples and their perturbation, and
a witness holds parameters. In version 3 the region has steps, which a witness counts, or the proof
has no tree and leaves the checker to evaluate every point. A file has the lowest version that can
state its claim.
"""

from __future__ import annotations

import json
import math
import re
import zlib
from fractions import Fraction
from typing import Any, TypeVar, get_args

import numpy as np

from reludiff.certificate.contents import (
    TUNING_FIELDS,
    Certificate,
    CertificateError,
    Hint,
    Proof,
)
from reludiff.claim.claim import Claim, Side
from reludiff.claim.focus import Focus
from reludiff.claim.grid import SteppedBox
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import SameClass, Within
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units, plain
from reludiff.claim.sweep import Sweep
from reludiff.claim.values import fraction
from reludiff.lowering import Link, Matching
from reludiff.network import Arithmetic
from reludiff.support.arrays import Floats, Indices
from reludiff.support.errors import InputError
from reludiff.support.files import MAX_FILE_BYTES, PathLike, read_bytes, write_bytes

VERSIONS = _BOXES, _SWEEP, _POINTS = 1, 2, 3
MAX_BYTES = MAX_FILE_BYTES  # once unpacked
MAX_JSON_BYTES = 1 << 24
MAX_ROWS = 1 << 22  # boxes in the region, and hints

_MAGIC = b"reludiff certificate "

# The type of each array, and its number of dimensions. `hints` has the columns node, case and
# how many rows of `neurons` and `tuning` belong to the hint.
_ARRAYS = {
    "lower": ("<f8", 2),
    "upper": ("<f8", 2),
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

T = TypeVar("T")


def write_certificate(path: PathLike, certificate: Certificate) -> None:
    """Write a certificate atomically."""
    claim, evidence, empty = certificate
    version, own, arrays = _region_parts(claim.region)
    fields = claim.terms() | {"digests": claim.digests, "region": claim.region.description}
    layout = max(claim.region.shapes, key=len)  # it fixes the sizes that a model leaves open
    fields |= {"layout": layout} if len(layout) > 1 else {}
    fields |= own | {"question": fields["question"][1]} | ({"empty": empty} if empty else {})
    if claim.region.whole is not None or (isinstance(evidence, Proof) and not len(evidence.tree)):
        version = _POINTS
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
        claim = _claim(fields, _region(version, fields, arrays))
        if "witness" in arrays:
            return Certificate(claim, arrays["witness"])
        hints = _hints(arrays) if "hints" in arrays else ()
        empty = _typed(fields.get("empty", ""), str) or None
        matching, focus = _matching(fields["matching"]), Focus.from_json(fields.get("focus"))
        return Certificate(claim, Proof(matching, arrays["tree"], hints, focus), empty)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CertificateError(f"the file is malformed: {cause}") from error


def _region_parts(region: Region) -> tuple[int, dict[str, Any], dict[str, Any]]:
    """Return the version that a region needs, its fields and its arrays."""
    if isinstance(region, SteppedBox):
        return _POINTS, {"grid": region.terms()}, {}
    if not isinstance(region, Sweep):
        lower, upper = zip(*((box.lower, box.upper) for box in region.boxes), strict=True)
        return _BOXES, {}, {"lower": lower, "upper": upper}
    return _SWEEP, {"perturbation": region.perturbation.terms()}, region.arrays()


def _region(version: int, fields: dict[str, Any], arrays: dict[str, Floats]) -> Region:
    label = _typed(fields["region"], str)
    layout = [_typed(size, int) for size in _typed(fields.get("layout", []), list)]
    if version == _POINTS and "grid" in fields:
        lower, upper, steps = (
            [*map(_rational, fields["grid"][k])] for k in ("lower", "upper", "step")
        )
        grid = SteppedBox(lower, upper, steps, shape=layout or [-1])
        grid.description = label
        return grid
    if version == _BOXES or (version == _POINTS and "perturbation" not in fields):
        ends = zip(arrays["lower"], arrays["upper"], strict=True)
        return Region([Box(*each).reshaped(layout or [-1]) for each in ends], label)
    terms = fields["perturbation"]
    radius = arrays["radii"] if terms["radius"] is None else fraction(_typed(terms["radius"], str))
    amounts = terms["brightness"], terms["contrast"], *terms["clip"]
    brightness, contrast, low, high = (fraction(_typed(each, str)) for each in amounts)
    step = fraction(_typed(terms["step"], str)) if version == _POINTS and "step" in terms else None
    directions = arrays.get("directions")
    perturbation = Perturbation(radius, brightness, contrast, directions, (low, high), step)
    samples = arrays["samples"]
    sweep = perturbation.sweep(samples.reshape(len(samples), *(layout or [-1])), label)
    sweep.description = label
    return sweep


def _rational(text: object) -> Fraction:
    if not re.fullmatch(r"-?\d{1,2300}(/[1-9]\d{0,2300})?", ratio := _typed(text, str), re.ASCII):
        raise ValueError(f"{ratio[:40]!r} is no fraction")
    return Fraction(ratio)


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
        if name in _typed(shapes, dict):
            shape = [_typed(size, int) for size in shapes[name]]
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


def _claim(fields: dict[str, Any], region: Region) -> Claim:
    digest_a, digest_b = (_typed(digest, str) for digest in fields["digests"])
    if fields["units"] not in get_args(Units) or fields["arithmetic"] not in get_args(Arithmetic):
        raise ValueError("its units or its arithmetic are unknown")
    if fields.get("channels_last") not in (None, *get_args(Side)):
        raise ValueError("its layout is unknown")
    return Claim(
        digests=(digest_a, digest_b),
        region=region,
        question=_question(fields["question"]),
        outputs=tuple(_typed(output, int) for output in fields["outputs"]),
        layer=None if fields["layer"] is None else _typed(fields["layer"], int),
        logits=_typed(fields["logits"], bool),
        units=fields["units"],
        arithmetic=fields["arithmetic"],
        as_written=_typed(fields.get("as_written", False), bool),
        channels_last=fields.get("channels_last"),
    )


def _question(fields: dict[str, Any]) -> Within | SameClass:
    if "epsilon" in _typed(fields, dict):
        return Within(_typed(fields["epsilon"], float))
    confidence = None if fields["confidence"] is None else _typed(fields["confidence"], float)
    return SameClass(confidence, _typed(fields["argmin"], bool), fields.get("scores"))


def _matching(links: list[Any] | None) -> Matching | None:
    def indices(neurons: list[int] | None) -> Indices | None:
        return None if neurons is None else np.array([_typed(i, int) for i in neurons], np.int64)

    if links is None:
        return None
    return tuple(
        Link(_typed(a, int), _typed(b, int), indices(neurons_a), indices(neurons_b))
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


def _typed(value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} belongs")
    return value
