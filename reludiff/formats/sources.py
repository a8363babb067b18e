"""Opening a source of samples or radii, in a file or in memory, as a table or as named arrays."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from reludiff.claim.intake import Intake
from reludiff.formats.columns import arrays_in
from reludiff.formats.labels import LABEL_NAMES
from reludiff.formats.numpy_files import holds_arrays, read_arrays
from reludiff.formats.tables import Table
from reludiff.support.arrays import Floats
from reludiff.support.files import (
    MAX_FILE_BYTES,
    is_path,
    read_bytes,
    read_within,
    reading,
    text_lines,
)

MAX_TABLE_CHARACTERS = 1 << 28


class Held(NamedTuple):
    """Samples that wait in memory for a model: named arrays, or a file's content."""

    name: str
    content: dict[str, Floats] | bytes

    @classmethod
    def of(cls, source: Any, name: str = "the samples") -> Held:
        """Take a path, an array, a mapping or a DataFrame."""
        if isinstance(source, Held):
            return source
        if not is_path(source):
            return cls(name, arrays_in(source, name))
        return cls(os.fspath(source), read_bytes(source))

    @property
    def has_names(self) -> bool:
        """Whether they may name their parts. Asking refuses a table whose rows differ in length."""
        with opened(self) as content:
            if isinstance(content, Table):
                return bool(content.titles or content.skipped) and all(content.rows(()))
            return list(content) != [""]


def name_of(source: Any) -> str:
    """Return what messages call a source of samples."""
    if isinstance(source, Held):
        return source.name
    return os.fspath(source) if is_path(source) else "the samples"


@contextlib.contextmanager
def opened(source: Any, intake: Intake | None = None) -> Iterator[Table | dict[str, Floats]]:
    """Yield a source's table, or its arrays. Words count as data if the intake takes any."""
    name = name_of(source)
    titles = [intake.name_of(i).lower() for i in intake.strings] if intake else []
    content = None if is_path(source) else Held.of(source).content
    if isinstance(content, dict):
        yield content
        return
    with reading(source) if content is None else io.BytesIO(content) as file:
        start = file.read(8)
        file.seek(0)
        if holds_arrays(start):
            yield read_arrays(read_within(file, name, MAX_FILE_BYTES), name, bool(titles))
        else:
            yield Table(text_lines(file, name, MAX_TABLE_CHARACTERS), name, (*LABEL_NAMES, *titles))
