"""The words for a comparison by `difftest`."""

from __future__ import annotations

from reludiff.report.blocks import Block, Fields, Notes
from reludiff.report.one_result import scope
from reludiff.testing import tables
from reludiff.testing.findings import Comparison, Finding, headline


def summary(comparison: Comparison) -> list[Block]:
    """Return the verdict, the layers, what the verifier made of them, and the runtimes' faults."""
    blocks: list[Block] = [comparison.summary, "", Fields(tables.overview(comparison))]
    for table in (tables.runtime_table(comparison), tables.layer_table(comparison)):
        if table.rows:
            blocks += ["", table]
    notes = comparison.notes
    if (proof := comparison.verification) is not None:
        checked = [field for field in scope(proof) if field[0] in ("Region", "Arithmetic")]
        blocks += ["", Fields(checked), "", tables.proof_table(comparison)]
        notes += proof.notes
    for sentence in filter(None, [tables.cause(comparison), *tables.statistics(comparison)]):
        blocks += ["", sentence]
    for finding in comparison.findings:
        title = "Finding" if finding.sample is None else f"Sample {finding.sample}"
        blocks += ["", *finding_summary(title, finding)]
    return [*blocks, Notes(notes)]


def finding_summary(title: str, finding: Finding) -> list[Block]:
    return [f"{title}: {headline(finding)}", f"  {finding.detail}"]
