"""The pinned files of the two artifacts, and what the data folder keeps of each."""

from __future__ import annotations

import csv
import hashlib
import re
from typing import NamedTuple

from reludiff.files import read_text
from reludiff.paper.folder import shipped_file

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
