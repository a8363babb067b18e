"""Running a list of instances."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from reludiff.claim.options import Epsilon, Options, question_of
from reludiff.claim.result import SCHEMA, Progress
from reludiff.support.errors import InputError
from reludiff.support.files import PathLike
from reludiff.workflows.batch.instances import BadRow, Instance, Record, solve
from reludiff.workflows.batch.journal import open_journal
from reludiff.workflows.batch.lists import read_list


@dataclass(frozen=True)
class Batch:
    """What a list came to.

    Attributes:
        total: How many rows the list has.
        records: A JSON object for each row, in order; fewer than `total` after Ctrl-C.
    """

    instances: str
    out: str
    total: int
    records: tuple[Record, ...]

    def to_json(self) -> dict[str, Any]:
        counts = dict(Counter(record["verdict"] for record in self.records))
        return {"schema": SCHEMA, "total": self.total, "counts": counts, "records": self.records}


def batch(
    instances: PathLike,
    out: PathLike,
    epsilon: Epsilon | None = None,
    *,
    rtol: float | None = None,
    on_record: Callable[[Record, int], None] | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Decide each row of a list, and append one JSON line for it to `out`.

    Rows that `out` already answers are not run again. A bad row gets a record of the verdict
    `error`, and the batch goes on. Ctrl-C returns the records so far.

    Args:
        epsilon, rtol: Each for the rows that lack it, and have no other question in their columns.
        on_record: Called with each row's record, new or earlier, and the number of rows.
        options: For the rows that do not set them. A time limit holds for each row. With a
            `scheduler`, each row is a task, whose worker must see the same files.
    """
    question_of({"epsilon": epsilon, "rtol": rtol})
    for name in ("certificate", "checkpoint"):
        if options.get(name) is not None:
            raise InputError(f"a {name} belongs to one instance, and not to a batch")
    progress, scheduler = options.pop("progress", None), options.pop("scheduler", None)
    rows = read_list(instances, epsilon, options, rtol)
    records: list[Record] = []

    def report(record: Record) -> None:
        records.append(record)
        if on_record:
            on_record(record, len(rows))

    def unanswered() -> Iterator[Instance]:
        for row in rows:
            if isinstance(row, BadRow):
                journal.append(row.record())
                report(row.record())
            elif earlier := journal.answer(row):
                report(earlier)
            else:
                yield row

    solved = contextlib.closing(_solved(unanswered(), scheduler, progress))
    with open_journal(out) as journal, contextlib.suppress(KeyboardInterrupt), solved as new:
        for record in new:
            is_last = record["reason"] == "interrupted"
            if not is_last or record["verdict"] in ("verified", "falsified"):
                record |= {"reason": None} if is_last else {}
                try:
                    journal.append(record)
                finally:  # an answer that the disk refuses is still an answer
                    report(record)
            if is_last:
                break
    records.sort(key=lambda record: record["line"])
    return Batch(os.fspath(instances), os.fspath(out), len(rows), tuple(records))


def _solved(
    instances: Iterable[Instance], scheduler: object, progress: Callable[[Progress], None] | None
) -> Generator[Record]:
    if scheduler is None:
        return (solve(instance, progress) for instance in instances)
    from reludiff.workflows.batch.cluster import solved_on_cluster

    return solved_on_cluster(instances, scheduler)


def label_of(record: Record) -> str:
    """Return what a table calls a row: its line, and its name or else that of its last network."""
    name = record["name"] or os.path.basename(record.get("b", ""))
    return f"line {record['line']}: {name}" if name else f"line {record['line']}"
