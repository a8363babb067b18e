"""The page for a batch."""

from __future__ import annotations

from reludiff.report import figures
from reludiff.report.batch_rows import caveats, tally, verdict_table, worst_verdict
from reludiff.report.page import Section, check_report, files_section, write_page
from reludiff.support.files import PathLike
from reludiff.support.text import Table, counted, index_ranges
from reludiff.workflows.batch import Batch, label_of
from reludiff.workflows.batch.instances import Record


def write_batch_report(path: PathLike, batch: Batch) -> None:
    """Write one self-contained HTML page on a batch, for a reviewer."""
    check_report(path)
    answers = [record for record in batch.records if record["verdict"] != "error"]
    verdicts = [record["verdict"] for record in batch.records]
    networks = dict.fromkeys(record[side] for record in answers for side in "ab")
    files = [("list", batch.instances), ("results", batch.out)]
    sections = [
        Section(
            "Verdicts", table=verdict_table("instance", ((label_of(r), r) for r in batch.records))
        ),
        _errors([record for record in batch.records if record["verdict"] == "error"]),
        _times(answers, batch.total),
        _claims(answers),
        files_section([*files, *(("network", network) for network in networks)]),
    ]
    headline = f"{counted(batch.total, 'instance')}: {tally(verdicts, batch.total)}."
    unfinished = ["unknown"] if len(verdicts) < batch.total else []
    write_page(path, batch.instances, worst_verdict(verdicts + unfinished), headline, sections)


def _errors(records: list[Record]) -> Section | None:
    fields = [(f"line {record['line']}", record["error"]) for record in records]
    return Section("Rows that could not be run", fields=fields) if fields else None


def _times(answers: list[Record], total: int) -> Section | None:
    seconds = [record["seconds"] for record in answers if record["reason"] is None]
    if len(seconds) < 2:
        return None
    return Section("Time to decide", figure=figures.decided_in_time(seconds, total))


def _claims(answers: list[Record]) -> Section | None:
    rows: list[tuple[object, ...]] = [
        (
            r["line"],
            r["claim"],
            r["region"],
            index_ranges(r["outputs"]),
            r["units"],
            r["arithmetic"],
        )
        for r in answers
    ]
    table = Table(("line", "claim", "region", "outputs", "units", "arithmetic"), rows)
    return Section("What was checked", caveats(answers), table=table) if rows else None
