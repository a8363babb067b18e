"""Filling the data folder with the artifacts' pinned files, from upstream or from a copy."""

from __future__ import annotations

import csv
import hashlib
import http.client
import os
import re
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reludiff.paper.folder import data_folder, shipped_file
from reludiff.support.errors import InputError
from reludiff.support.files import check_writable, read_bytes, read_text, write_bytes

UPSTREAM = "https://raw.githubusercontent.com"
MAX_DOWNLOAD_BYTES = 1 << 28
_SECONDS_OF_SILENCE = 30
_CHUNK = 1 << 16


class Fetched(NamedTuple):
    """The names of the files that were written, were already right, and were not at the source."""

    folder: str
    written: list[str]
    present: list[str]
    missing: list[str]


def fetch(
    source: str = UPSTREAM,
    downloads: Sequence[Download] | None = None,
    progress: Callable[[float, float, str], None] | None = None,
) -> Fetched:
    """Get each file that the data folder lacks, or holds damaged. None is written unchecked.

    Args:
        source: A URL or folder, laid out as upstream is (`OWNER/REPOSITORY/COMMIT/PATH`), as one
            checkout, as a folder of checkouts, or as a data folder.
        progress: Called with the files done, their total, and a note on the current one.
    """
    downloads = pinned_downloads() if downloads is None else downloads
    if not _is_url(source) and not os.path.isdir(source):
        raise InputError(f"{source}: it is neither a folder nor an http or https URL")
    report = progress or (lambda done, total, note: None)
    fetched = Fetched(data_folder(), [], [], [])
    for done, download in enumerate(downloads):

        def on_bytes(size: int, done: int = done, name: str = download.name) -> None:
            report(done, len(downloads), f"{os.path.basename(name)}, {size / 1e6:.1f} MB")

        target = os.path.join(fetched.folder, download.name)
        if os.path.isfile(target) and has_digest(read_bytes(target), download.kept_digest):
            fetched.present.append(download.name)
            continue
        _prepare(target)
        content = _find(download, source, downloads, on_bytes)
        if content is None:
            fetched.missing.append(download.name)
        else:
            write_bytes(target, content)
            fetched.written.append(download.name)
    return fetched


def _prepare(target: str) -> None:
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot make this folder: {error.strerror}") from error
    check_writable(target)


def _find(
    download: Download, source: str, pinned: Sequence[Download], on_bytes: Callable[[int], None]
) -> bytes | None:
    """Return what the data folder should hold, or None if the source does not have it."""
    name, repository, commit, path = download[:4]
    checkout = repository.partition("/")[2]
    for place in (f"{repository}/{commit}/{path}", f"{checkout}/{path}", path, name):
        location = f"{source.rstrip('/')}/{place}"
        content = _read(location, on_bytes)
        if content is None:
            continue
        if has_digest(content, download.kept_digest):
            return content
        if has_digest(content, download.digest):
            return download.convert(content)
        # The two artifacts have different files at one path, and a checkout holds only one.
        if not any(has_digest(content, other.digest) for other in pinned if other.path == path):
            sizes = f" ({len(content):,} bytes, not {download.size:,})" if download.size else ""
            differs = sizes if len(content) != download.size else ""
            raise InputError(f"{location}: its hash is not the pinned one{differs}; it is not kept")
    return None


def _read(location: str, on_bytes: Callable[[int], None]) -> bytes | None:
    if not _is_url(location):
        on_bytes(0)
        return read_bytes(location, MAX_DOWNLOAD_BYTES) if os.path.isfile(location) else None
    content = bytearray()
    try:
        with urllib.request.urlopen(location, timeout=_SECONDS_OF_SILENCE) as response:
            while chunk := response.read(_CHUNK):
                content += chunk
                if len(content) > MAX_DOWNLOAD_BYTES:
                    raise OSError(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
                on_bytes(len(content))
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
            if error.code == http.HTTPStatus.NOT_FOUND:
                return None
        cause = getattr(error, "reason", error)
        raise InputError(
            f"{location}: cannot download it: {cause}; --from takes a mirror or a checkout"
        ) from error
    return bytes(content)


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


_ARTIFACTS = {
    "ReluDiff": ("pauls658/ReluDiff-ICSE2020-Artifact", "c225cb8adeeba999ec3e5e2f7c031027c6eacd5e"),
    "NeuroDiff": (
        "pauls658/NeuroDiff-ASE2020-Artifact",
        "d05fd146e988c551d0f988a164c088ce3c5759d7",
    ),
}


class Download(NamedTuple):
    """A file of the data folder, and the upstream file that it is or is made from.

    A digest is `sha256:HEX` or `git-blob:HEX`. `digest` is the upstream file's, and `kept_digest`
    that of the file in the data folder.
    """

    name: str
    repository: str
    commit: str
    path: str
    size: int | None
    digest: str
    kept_digest: str

    def convert(self, content: bytes) -> bytes:
        """Turn the upstream file into the data folder's."""
        if not self.path.endswith(".h"):
            return content
        source = content.decode()
        if "HAR_test" in source:
            labels = _c_array(source, "HAR_correct_class")[0]
            samples = _c_array(source, "HAR_test")
            rows = [
                [label, *(f"{float(value):.8g}" for value in sample)]
                for label, sample in zip(labels, samples, strict=True)
            ]
        else:
            rows = _c_array(source, "random_pixels")
        return "".join(",".join(row) + "\n" for row in rows).encode()


def pinned_downloads() -> list[Download]:
    """Return every file that `reludiff data fetch` gets."""
    rows = csv.DictReader(read_text(shipped_file("downloads.csv")).splitlines())
    return [
        Download(
            row["name"],
            *_ARTIFACTS[row["artifact"]],
            row["path"],
            int(row["bytes"]) if row["bytes"] else None,
            row["digest"],
            row["converted_digest"] or row["digest"],
        )
        for row in rows
    ]


def has_digest(content: bytes, digest: str) -> bool:
    kind, _, expected = digest.partition(":")
    if kind == "git-blob":
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected
    return hashlib.sha256(content).hexdigest() == expected


def _c_array(source: str, name: str) -> list[list[str]]:
    """Return the innermost lists of a brace-initialised C array."""
    initialiser = source.partition(f" {name}[")[2].partition(";")[0]
    return [re.findall(r"[^\s,]+", row) for row in re.findall(r"\{([^{}]*)\}", initialiser)]
