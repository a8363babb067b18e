"""The results of a batch: a file of JSON lines that is only ever appended to."""

from __future__ import annotations

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO, get_args

from reludiff.claim.result import Verdict
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike, locked, writing
from reludiff.workflows.batch.instances import VERSION, Instance, Record, keys_of

MAX_LINE_BYTES = 1 << 28

_LINE_START = b'{"batch": '
_FIELDS = {
    *("key", "name", "timeout", "verdict", "reason", "upper_bound", "lower_bound"),
    *("seconds", "nodes", "notes", "claim", "region", "outputs", "units", "arithmetic"),
}


class Journal:
    """The records of earlier runs, and the place for new ones."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file, self._path = file, path
        self._answers: dict[str, list[Record]] = defaultdict(list)
        self._errors: set[str] = set()
        for record in self._read():
            if record["verdict"] == "error":
                self._errors.add(json.dumps(record))
            else:
                self._answers[record["key"]].append(record)

    def answer(self, instance: Instance) -> Record | None:
        """Take an earlier record that answers this instance, unless more time or memory might."""
        keys = keys_of(instance) if self._answers else []
        records = next((self._answers[key] for key in keys if self._answers.get(key)), [])
        limit = instance.options.get("timeout") or float("inf")
        for record in reversed(records):
            has_more_time = record["reason"] == "timeout" and limit > (record["timeout"] or 0)
            if not (has_more_time or record["reason"] == "memory" or _has_false_zero(record)):
                records.remove(record)
                return record | instance.whose()
        return None

    def append(self, record: Record) -> None:
        """Put a record on the disk. An error that an earlier run recorded is not repeated."""
        line = json.dumps(record, allow_nan=False)
        if line not in self._errors:
            self._write(f"{line}\n".encode())

    def _read(self) -> Iterator[Record]:
        """Yield the records, and then mend a last line that a kill has cut short."""
        self._file.seek(0)
        lines = iter(lambda: self._file.readline(MAX_LINE_BYTES), b"")
        for number, line in enumerate(lines, 1):
            is_last = not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES
            if is_last and _is_cut(line):
                self._file.truncate(self._file.tell() - len(line))
                return
            if line.strip():
                yield _record(line, f"{self._path}, line {number}")
            if is_last:
                self._write(b"\n")

    def _write(self, content: bytes) -> None:
        with writing(self._path):
            self._file.write(content)
            self._file.flush()
            os.fsync(self._file.fileno())


@contextlib.contextmanager
def open_journal(path: PathLike) -> Iterator[Journal]:
    """Open or create the results. Any other file is refused, and left as it is."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: the results must go to a regular file, to resume from")
    with locked(path, "batch"):
        with writing(path):
            file = open(path, "a+b")  # noqa: SIM115
        try:
            with writing(path):
                journal = Journal(file, path)
            yield journal
        finally:
            with writing(path):  # closing tries again what a full disk refused
                file.close()


def _has_false_zero(record: Record) -> bool:
    """Records with no field `overflow` give 0 as found, even where no input could be measured."""
    return "overflow" not in record and record["upper_bound"] is None and not record["lower_bound"]


def _is_cut(line: bytes) -> bool:
    """Whether a line is the start of a record, and not a whole one. A crash can leave zeros."""
    start = line.rstrip(b"\0")[: len(_LINE_START)]
    return _LINE_START.startswith(start) and _parsed(line) is None


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _record(line: bytes, place: str) -> Record:
    record = _parsed(line)
    if isinstance(record, dict) and "batch" in record:
        if record["batch"] != VERSION:
            raise InputError(f"{place}: its format is {record['batch']}, not {VERSION}")
        if record.get("verdict") == "error" or _is_answer(record):
            return record
    raise InputError(f"{place}: this is not a result of a batch; mend it, or choose another file")


def _is_answer(record: Record) -> bool:
    complete = record.keys() >= _FIELDS and isinstance(record["key"], str)
    return complete and record["verdict"] in get_args(Verdict)
